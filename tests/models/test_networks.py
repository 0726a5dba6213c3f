"""The architectures, their files, and training on labelled sequences."""

import copy
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import CTCF_SITE, planted, random_sequence

import scanner
from scanner.core.bases import encode, reverse_complement
from scanner.core.errors import ScanError
from scanner.engines.base import create_engine, resolve_engine, sequence_logits
from scanner.engines.devices import choose_devices
from scanner.models.model import Model
from scanner.models.model_files import parse_model
from scanner.models.network_spec import Design
from scanner.models.networks import ARCHITECTURES

torch = pytest.importorskip("torch")

from scanner.models.layers import rescaled  # noqa: E402
from scanner.training.learners import GenericLearner, loss_of  # noqa: E402

CODES = np.random.default_rng(0).integers(0, 4, (12, 101), np.uint8)
BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def untrained(architecture, length=101, standardised=False, **options):
    """Batch norm gets scales of both signs, and statistics of its own."""
    torch.manual_seed(0)
    learner = GenericLearner(Design(architecture, length, options), standardised)
    for layer in learner.modules():
        if hasattr(layer, "running_mean"):
            layer.weight.data.normal_()
            layer.running_mean.normal_(0, 0.1)
    return learner


def as_model(learner, **changes):
    card = {"name": "net", **learner.design.as_card(), **changes}
    return parse_model(Model(learner.model().tensors, card).to_bytes(), "net.safetensors")


@pytest.fixture
def sequences(tmp_path):
    rows = [f"{planted(101, {30 + i % 40: CTCF_SITE}, seed=i)}\t1\n" for i in range(150)]
    rows += [f"{random_sequence(101, seed=1000 + i)}\t0\n" for i in range(150)]
    (tmp_path / "train.tsv").write_text("".join(rows[::3] + rows[1::3]))
    (tmp_path / "test.tsv").write_text("".join(rows[2::3]))


@pytest.mark.parametrize(
    ("architecture", "options", "engine"),
    [
        ("dssca", {"filters": 20, "shapes": ["HelT", "Roll"]}, "fused"),
        ("dssca", {"filters": 8, "shapes": [], "attention": False}, "fused"),
        ("dssca", {"filters": 8, "fusion": "data", "shapes": ["MGW"]}, "torchscript"),
        ("dssca", {"filters": 8, "layers": 2, "attention": False}, "torchscript"),
        *((name, {}, "torchscript") for name in ARCHITECTURES if name not in ("dssca", "matrix")),
    ],
)
def test_a_saved_network_scans_as_it_was_trained(architecture, options, engine):
    learner = untrained(architecture, standardised=True, **options)
    expected = learner.logits(CODES[:3])
    assert np.ptp(expected) > 1e-5
    model = as_model(learner)
    assert resolve_engine("auto", model) == engine
    codes = np.r_[CODES[0], 4].astype(np.uint8)
    assert create_engine("auto", model).window_logits(codes) == pytest.approx(
        [expected[0], np.nan], abs=2e-5, nan_ok=True
    )
    calibrated = sequence_logits(rescaled(model, 0.5, -2), CODES[:3], "forward")
    assert 2 * (calibrated + 2) == pytest.approx(expected, abs=2e-5)


def test_the_default_is_the_published_network():
    assert sum(tensor.numel() for tensor in untrained("dssca").parameters()) == 23_825


@pytest.mark.parametrize(
    ("length", "options"),
    [
        (101, {"filters": 70}),
        (60, {"filters": 9, "shapes": ["MGW", "Roll"]}),
        (44, {"filters": 5, "attention": False, "fusion": "data"}),
    ],
)
def test_a_step_by_the_cpu_kernels_is_torchs(length, options):
    quick, codes, bound = untrained("dssca", length, **options), CODES[:, :length], CODES[:, 0] < 2
    literal = copy.deepcopy(quick.network).double()
    loss_of(quick(codes), bound).backward()
    inputs = [rows.double() for rows in quick.inputs(torch.tensor(codes))]
    loss_of(literal(*inputs), bound).backward()
    for ours, theirs in zip(quick.parameters(), literal.parameters(), strict=True):
        assert ours.grad.numpy() == pytest.approx(theirs.grad.numpy(), rel=1e-3, abs=1e-5)
    for ours, theirs in zip(quick.network.buffers(), literal.buffers(), strict=True):
        if ours.is_floating_point():  # batch norm's running statistics
            assert ours.numpy() == pytest.approx(theirs.numpy(), rel=1e-3, abs=1e-5)
    assert quick.logits(codes) == pytest.approx(literal.eval()(*inputs).detach().numpy(), abs=1e-4)


def test_another_length_scores_sequences_and_does_not_scan(scan):
    learner, codes = untrained("dssca", 60, filters=4), CODES[:, :60].copy()
    expected = (learner.logits(codes) + learner.logits(reverse_complement(codes))) / 2
    codes[0], expected[0] = encode("N" * 60), np.nan
    model = as_model(learner)
    assert sequence_logits(model, codes) == pytest.approx(expected, abs=1e-4, nan_ok=True)
    with pytest.raises(ScanError, match="not trained on 101 bp"):
        scan(model=model)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"length": 10**9}, "length must be from 5 to 2,000"),
        ({"length": "101"}, "length must be"),
        ({"options": {"filters": 10**9}}, "filters must be from 1 to 1,024"),
        ({"options": {"filters": 15}}, "has shape"),
        ({"options": {"k": 3}}, "no option 'k'"),
        ({"options": [1]}, "options are no object"),
        ({"architecture": "cnn", "options": {}}, "lacks the tensor"),
        ({"architecture": "dssca", "options": {"shapes": [["EP"]]}}, "shapes must be among"),
    ],
)
def test_a_card_that_does_not_fit_is_refused(changes, message):
    with pytest.raises(ScanError, match=message):
        as_model(untrained("deepbind"), **changes)


def test_without_torch_a_variant_loads_and_a_rival_names_the_cure(tmp_path):
    as_model(untrained("dssca", filters=4, attention=False)).save(tmp_path / "plain.safetensors")
    as_model(untrained("deepbind")).save(tmp_path / "rival.safetensors")
    code = """import sys, scanner; sys.modules["torch"] = None
for name in ("plain", "rival"): print(scanner.load_model(name + ".safetensors").name)"""
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "net\n"
    assert "ScanError: the architecture deepbind needs torch" in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        ("--recipe", "paper", "--filters", 32, "--shapes", "none", "--epochs", 15),
        ("--arch", "deepbind", "--epochs", 40),
    ],
)
def test_training_learns_a_motif(command, tmp_path, sequences, options):
    trained = command("train", "--sequences", "train.tsv", "--out", "m.safetensors", *options)
    assert trained.status == 0, trained.err
    result = command("evaluate", "--sequences", "test.tsv", "--model", "m.safetensors", "--json")
    assert json.loads(result.out)["roc_auc"] > 0.9


def test_the_seed_decides_the_model(command, tmp_path, sequences):
    options = "--sequences", "train.tsv", "--recipe", "paper", "--epochs", 1, "--shapes", "roll,EP"
    for name, seed in zip("abc", (1, 1, 2), strict=True):
        command("train", *options, "--filters", 4, "--seed", seed, "--out", f"{name}.safetensors")
    a, b, c = (scanner.load_model(tmp_path / f"{name}.safetensors") for name in "abc")
    assert a.checksum == b.checksum != c.checksum
    assert a.card["options"]["shapes"] == ["EP", "Roll"]
    assert len(a.card["training"]["validation_roc_auc"]) == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "either --peaks"),
        (("--peaks", "a.bed"), "--peaks needs --genome"),
        (("--peaks", "a.bed", "--genome", "g.fa", "--epochs", 1), "--epochs has no meaning"),
        (("--peaks", "a.bed", "--genome", "g.fa", "--start", "MAX", "--layers", 2), "its own"),
        (("--sequences", "train.tsv", "--genome", "g.fa"), "--genome has no meaning"),
        (("--sequences", "train.tsv", "--arch", "matrix"), "--arch must be one of"),
        (("--sequences", "train.tsv", "--arch", "danq", "--layers", 2), "danq has no option"),
        (("--sequences", "train.tsv", "--shapes", "twist"), "shapes must be among"),
    ],
)
def test_options_that_do_not_go_together_are_refused(command, words, message):
    result = command("train", "--out", "m.safetensors", *words)
    assert (result.status, message in result.err) == (2, True)


def test_one_filter_recovers_deepbinds_planted_motif(tmp_path):
    check = runpy.run_path(BENCHMARKS / "planted_motif.py")["check"]
    accuracy, counts, _ = check(tmp_path)
    assert accuracy > 0.95
    found = ["".join(np.compress(row > row.sum() / 3, list("ACGT"))) for row in counts]
    assert found == ["C", "AT", "CG", "G", "T"]


def test_the_experiments_resume_from_their_cache(tmp_path, sequences, monkeypatch, capsys, caplog):
    caplog.set_level("NOTSET", "scanner.genome")  # so that the level which it sets is undone
    folder, out = tmp_path / "sets/one", tmp_path / "out"
    folder.mkdir(parents=True)
    for part in ("train", "test"):
        (tmp_path / f"{part}.tsv").rename(folder / f"{part}.data")
    cut = ["--only", "filters", "--folds", "1", "--epochs", "1", "--seeds", "2"]
    monkeypatch.setattr(sys, "argv", ["paper", str(folder.parent), "--out", str(out), *cut])

    def trainings():
        with pytest.raises(SystemExit, match="0"):
            runpy.run_path(str(BENCHMARKS / "paper"))
        return capsys.readouterr().err.count("rows, seed")

    assert trainings() == 6
    table = [line.split("\t")[:7] for line in (out / "filters.tsv").read_text().splitlines()]
    min((out / "cache").glob("*.safetensors")).unlink()
    assert trainings() == 1
    assert [
        line.split("\t")[:7] for line in (out / "filters.tsv").read_text().splitlines()
    ] == table
    assert (out / "filters.png").read_bytes().startswith(b"\x89PNG")


def test_a_card_runs_a_network_that_has_no_fused_form(machine, monkeypatch):
    model = as_model(untrained("deepbind"))
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert choose_devices("cuda", "auto", [scanner.load_model("CTCF"), model]) == ["cuda:0"]
    on_card, on_cpu = (create_engine("auto", model, device) for device in ("cuda:0", "cpu"))
    codes = CODES[:2].ravel()
    assert on_card.window_logits(codes) == pytest.approx(on_cpu.window_logits(codes), abs=1e-4)
