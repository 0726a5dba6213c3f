"""A network is one file: with nothing else changed, every command takes it."""

import json
import sys

import pytest
from helpers import CTCF_SITE, planted, read_rows, write_fasta

import scanner
from scanner.core.bases import encode
from scanner.engines.base import sequence_logits
from scanner.models import networks
from scanner.models.model import Model
from scanner.models.network_spec import Design

pytest.importorskip("torch")

from scanner.training import peak_recipe, trainer
from scanner.training.learners import GenericLearner

TINY = """
import torch
from torch import Tensor, nn

from scanner.models.network_spec import MAX_LENGTH, Option

LENGTHS = range(9, MAX_LENGTH + 1)
OPTIONS = {"filters": Option(16, range(1, 65))}


class Tiny(nn.Module):
    def __init__(self, length: int, filters: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(5, filters, 9)
        self.verdict = nn.Linear(filters, 1)

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        rows = torch.cat([sequence, shape[:, 4:] / 10], 1)
        return self.verdict(self.convolution(rows).amax(2))[:, 0]


build = Tiny
"""
SUMMITS = range(600, 90_000, 1200)
BASES = planted(90_000, dict.fromkeys(SUMMITS, CTCF_SITE))


@pytest.fixture(autouse=True)
def _tiny(tmp_path, monkeypatch):
    (tmp_path / "tiny.py").write_text(TINY)
    monkeypatch.setattr(networks, "__path__", [*networks.__path__, str(tmp_path)])
    networks.ARCHITECTURES.append("tiny")
    yield
    networks.ARCHITECTURES.remove("tiny")
    sys.modules.pop(f"{networks.__name__}.tiny", None)


def test_it_is_saved_as_it_was_trained_though_it_cannot_take_standardised_shapes():
    learner = GenericLearner(Design("tiny", 101, {}), standardised=True)
    codes = encode(BASES[:303]).reshape(3, 101)
    saved = Model(learner.model().tensors, {"name": "m", "architecture": "tiny"})
    assert sequence_logits(saved, codes, "forward") == pytest.approx(
        learner.logits(codes), abs=1e-5
    )


def test_it_learns_from_sequences(command, tmp_path):
    rows = (f"{BASES[at - 50 - 300 * i :][:101]}\t{1 - i}\n" for at in SUMMITS for i in (0, 1))
    (tmp_path / "set.tsv").write_text("".join(rows))
    words = "--sequences", "set.tsv", "--arch", "tiny", "--filters", 6, "--out", "m.safetensors"
    assert command("train", *words).status == 0
    (card,) = json.loads(command("models", "m.safetensors", "--json").out)
    assert (card["architecture"], card["options"]) == ("tiny", {"filters": 6})
    result = command("evaluate", "--sequences", "set.tsv", "--model", "m.safetensors", "--json")
    assert json.loads(result.out)["roc_auc"] > 0.9


def test_it_learns_from_peaks_and_scans(command, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "MIN_SITES", 50)
    for name, value in {"_FEWEST_STEPS": 100, "RATE": 0.1, "_MINED_RATES": [0.05]}.items():
        monkeypatch.setattr(peak_recipe, name, value)
    genome = write_fasta(tmp_path / "g.fa", {"c": BASES})
    (tmp_path / "p.bed").write_text("".join(f"c\t{at}\t{at + 1}\n" for at in SUMMITS))
    words = "--genome", genome, "--workers", 1
    trained = command(
        "train", *words, "--peaks", "p.bed", "--arch", "tiny", "--out", "m.safetensors"
    )
    assert trained.status == 0, trained.err
    assert scanner.load_model("m.safetensors").card["measured"]["recall"] > 0.9

    words += "--model", "m.safetensors", "--regions", "c:1-3600"
    assert command("scan", *words, "--out", "out.bw").status == 0
    found = [row[6] for row in read_rows(tmp_path / "out.bed")]
    assert len(found) <= 5 and all(pytest.approx(at, abs=50) in found for at in SUMMITS[:3])
    result = command("evaluate", *words, "--peaks", "p.bed", "--json")
    assert json.loads(result.out)["average_precision"] > 0.7

    write_fasta(tmp_path / "two.fa", {"site": BASES[550:651], "none": BASES[:101]})
    command("score", "--model", "m.safetensors", "--sequences", "two.fa", "--out", "scores.tsv")
    site, none = (float(row[2]) for row in read_rows(tmp_path / "scores.tsv")[1:])
    assert site > 5 * none
