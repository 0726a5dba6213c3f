"""`workflows/models`, from end to end on made-up data."""

import importlib
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers import CTCF_SITE, planted, write_fasta
from reference import reverse_complement

import scanner
from scanner.core.bases import decode
from scanner.models.families import find_factor
from scanner.models.model import Motif

pytest.importorskip("torch")

FOLDER = Path(__file__).parents[2] / "workflows/models"
SITES = {"CTCF": reverse_complement(CTCF_SITE), "EP300": "GGATGACGCAAG"}
LENGTHS, SPACING = {"chr1": 800_000, "chr2": 200_000}, 4000
SETTINGS = """
peaks = "peaks"
genome = "train.fa"
blacklist = "blacklist.bed"
test_region = "chr2:1-180,000"
test_genome = "test.fa"
recipes = [
    { factors = ["CTCF"], sequence = 16, shape = 16, steps = 200 },
    { sequence = 32, shape = 0, steps = 400 },
]
"""


def summits(tf, contig):
    return range({"CTCF": 1000, "EP300": 3000}[tf], LENGTHS[contig], SPACING)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Two factors in two cell lines, one of which has no peak on the test contig."""
    folder = tmp_path_factory.mktemp("data")
    contigs = {
        name: planted(length, {at: SITES[tf] for tf in SITES for at in summits(tf, name)}, length)
        for name, length in LENGTHS.items()
    }
    write_fasta(folder / "train.fa", {"chr1": contigs["chr1"]})
    write_fasta(folder / "test.fa", {"chr2": contigs["chr2"]})
    (folder / "peaks").mkdir()
    for tf in SITES:
        for cell, names in (("K562", ["chr1", "chr2"]), ("HepG2", ["chr1"])):
            rows = (f"{name}\t{at - 50}\t{at + 50}\n" for name in names for at in summits(tf, name))
            (folder / f"peaks/{tf}__{cell}.bed").write_text("".join(rows))
    (folder / "blacklist.bed").write_text("chr1\t0\t100\nchr2\t0\t4000\n")
    (folder / "settings.toml").write_text(SETTINGS)
    (folder / "benchmark/CTCF__K562").mkdir(parents=True)
    seen = (contigs["chr1"][at - 50 : at + 51] for at in summits("EP300", "chr1")[:30])
    (folder / "benchmark/CTCF__K562/train.data").write_text("\n".join(seen))
    return folder


@pytest.fixture
def script(data, monkeypatch, capsys, caplog):
    """Run one of the scripts in this process, and return the lines that it prints."""
    caplog.set_level("NOTSET", "scanner.genome")  # so that the level which they set is undone
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr("start.STEPS", 5)

    def run(name, *words):
        words = map(str, [data, *words, "--settings", data / "settings.toml"])
        importlib.import_module(name).main(list(words), standalone_mode=False)
        return capsys.readouterr().out.splitlines()

    yield run
    for path in FOLDER.glob("*.py"):  # other folders of scripts use the same names
        sys.modules.pop(path.stem, None)


def test_only_a_model_that_beats_its_matrix_is_shipped(script, tmp_path, monkeypatch):
    words = tmp_path / "work", "--ship-to", tmp_path / "shipped", *SITES
    assert script("build", *words) == ["EP300 shipped", "CTCF left out"]
    (path,) = (tmp_path / "shipped").iterdir()
    card = scanner.load_model(path).card
    assert (card["cell_lines"], card["training"]["sites"]) == (["HepG2", "K562"], 200)
    assert card["measured"]["summits"] == 45 and card["measured"]["average_precision"] > 0.95

    ctcf = scanner.load_model(tmp_path / "work/CTCF.safetensors")
    assert ctcf.card["measured"]["matrix_average_precision"] == 1
    assert CTCF_SITE[2:14] in decode(np.argmax(ctcf.motif.log_odds, axis=1))

    made = (tmp_path / "work/EP300.safetensors").stat().st_mtime_ns
    assert script("build", *words) == ["EP300 shipped", "CTCF left out"]
    assert (tmp_path / "work/EP300.safetensors").stat().st_mtime_ns == made

    monkeypatch.setattr(scanner, "shipped_models", lambda: [ctcf], raising=False)
    monkeypatch.setattr("halves.MIN_SUMMITS", 40)
    split, *_, worst = script("halves")[1].split("\t")
    assert split == "first and second half" and float(worst.removeprefix("worst ")) < 0.2


def test_steps_without_autograd_follow_the_learners_own_gradient(script):
    import torch

    from scanner.training.learners import DsscaLearner

    torch.manual_seed(0)
    rng, learner = np.random.default_rng(0), DsscaLearner(24, 16, sparse=True)
    codes, targets = rng.integers(4, size=(64, 101), dtype=np.uint8), rng.random(64, np.float32)
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    loss(learner(codes), torch.from_numpy(targets)).backward()
    before = {name: it.detach().clone() for name, it in learner.named_parameters()}
    steps = importlib.import_module("stepping").Steps(learner, len(codes))
    steps.take(codes, targets, np.ones_like(targets), 0.001)
    steps.finish()
    for name, weights in learner.named_parameters():
        if not name.endswith("filters"):  # Adam's first step is the rate, against the slope
            is_clear = weights.grad.abs() > 1e-5
            moved = (before[name] - weights)[is_clear]
            torch.testing.assert_close(
                moved, 0.001 * weights.grad[is_clear].sign(), atol=1e-4, rtol=0
            )


def test_a_better_rival_replaces_the_cards_and_nothing_else_changes(script, tmp_path):
    model, path = scanner.load_model("CTCF"), tmp_path / "CTCF.safetensors"
    model.save(path)
    assert script("rivals", "--models", tmp_path)[0].endswith("rewritten")
    after = scanner.load_model(path)
    rival = {"matrix": after.card["measured"]["matrix"], "matrix_average_precision": 1}
    assert after.card == {**model.card, "measured": model.card["measured"] | rival}
    assert after.checksum == model.checksum
    assert script("rivals", "--models", tmp_path)[0].endswith("unchanged")


def test_a_learnt_motif_stays_only_if_it_is_the_factors_own(script):
    own_motif, gata = importlib.import_module("cards").own_motif, find_factor("GATA2").motif
    turned = Motif(gata.log_odds[::-1, ::-1], 7.25)
    assert own_motif(turned, "GATA2").as_card() == Motif(gata.log_odds, 7.25).as_card()
    assert own_motif(gata, "TAL1") is own_motif(None, "TAL1") is find_factor("TAL1").motif
    assert own_motif(gata, "EP300") is own_motif(gata, "MINE") is gata


def test_a_partners_motif_is_replaced_and_the_fit_follows(script, tmp_path):
    model, path = scanner.load_model("CTCF"), tmp_path / "CTCF.safetensors"
    before = replace(model, card=model.card | {"motif": find_factor("GATA2").motif.as_card()})
    before.save(path)
    fits = tmp_path / "fits.json"
    fits.write_text(before.checksum)
    words = "own_motifs", "--models", tmp_path, "--fits", fits
    assert script(*words) == ["CTCF rewritten"]
    after = scanner.load_model(path)
    assert after.card["motif"] == find_factor("CTCF").motif.as_card()
    assert all(np.array_equal(after.tensors[name], it) for name, it in model.tensors.items())
    assert max(row["peaks"] for row in after.card["cut_offs"]) < 1000  # of the made-up contig
    assert fits.read_text() == after.checksum != before.checksum
    assert script(*words) == ["CTCF unchanged"]


def test_the_sites_that_an_antibody_also_finds_are_neither_learnt_nor_tested(
    script, data, tmp_path
):
    shutil.copytree(data, tmp_path, dirs_exist_ok=True)
    files = [data / f"peaks/{tf}__K562.bed" for tf in SITES]
    (tmp_path / "peaks/BOTH__K562.bed").write_text("".join(map(Path.read_text, files)))
    (tmp_path / "settings.toml").write_text(SETTINGS + 'cross_reactions = { BOTH = "CTCF" }')
    corpus = importlib.import_module("corpus").Corpus(tmp_path, tmp_path / "settings.toml")
    for contig, found in (("chr1", corpus.training_summits), ("chr2", corpus.test_summits)):
        assert found("BOTH").positions[contig].tolist() == list(summits("EP300", contig))


def test_the_start_sees_nothing_of_the_benchmark(script, tmp_path):
    script("start", "--out", tmp_path / "start.safetensors")
    record = scanner.load_model(tmp_path / "start.safetensors").card["training"]
    assert (record["factors"], record["sites"]) == (1, 200 - 30)
