"""Training the atlas, on a small genome with planted motifs."""

import copy
import dataclasses
import io

import numpy as np
import pytest
import torch
from helpers import write_fasta
from numpy.testing import assert_allclose, assert_array_equal

import scanner
from scanner.core.bases import N, decode, encode, reverse_complement
from scanner.engines.atlas import CpuAtlas
from scanner.formats.contigs import Genome
from scanner.models.atlas_layout import STEP, VIEW, bare_atlas, word_rows
from scanner.models.atlas_network import cell_matches, word_sums
from scanner.models.model import Model
from scanner.training import atlas_output
from scanner.training.atlas_calibration import calibrate_steps
from scanner.training.atlas_examples import Output, gather_examples
from scanner.training.atlas_kernels import Matches, WordSums
from scanner.training.atlas_learner import Start
from scanner.training.atlas_recipe import AtlasTraining, Recipe
from scanner.training.metrics import precision_recall
from scanner.training.optimise import seeded
from scanner.training.peak_examples import Summits, distance_to

LENGTH = 600_000
MOTIFS = {"A": "TGACGTCATTGC", "B": "CCAGGGGGCGCA", "new": "GAATTCTAGAAC"}
RECIPE = Recipe(steps=150, sites=32, background=32, filters=32, channels=32, units=32)
TAUGHT = dataclasses.replace(RECIPE, steps=100, dropout=0, weight_decay=0, direct_decay=0)
REGIONS = {"train": np.array([[0, LENGTH]])}


class Planted(Genome):
    def __init__(self):
        super().__init__(None, {"train": LENGTH, "test": LENGTH})
        rng = np.random.default_rng(0)
        self.codes, self.sites = {}, {name: {} for name in MOTIFS}
        for contig in self.lengths:
            codes = self.codes[contig] = rng.integers(4, size=LENGTH, dtype=np.uint8)
            places = rng.permutation(np.arange(1000, LENGTH - 1000, 1000))[:450].reshape(3, -1)
            for (name, word), own in zip(MOTIFS.items(), np.sort(places), strict=True):
                self.sites[name][contig] = own = own + rng.integers(100, size=len(own))
                for site in own:
                    turn = reverse_complement if site % 2 else np.array
                    codes[site - 6 : site + 6] = turn(encode(word))

    def _read_inside(self, contig, start, end):
        return self.codes[contig][start:end]

    def summits(self, name, contig):
        own = self.sites[name][contig]
        return Summits({contig: own}, {contig: np.ones_like(own)}, {contig: REGIONS["train"]})

    def precision(self, name, logits):
        """Return the average precision of one output's steps along the test contig."""
        sites = self.sites[name]["test"]
        is_far = distance_to(sites, np.arange(len(logits)) * STEP) > 400
        unbound = logits[is_far & ~np.isnan(logits)]
        return precision_recall(logits[sites // STEP], unbound).average_precision


GENOME = Planted()
OUTPUTS = [Output(name, GENOME.sites[name], frozenset(REGIONS)) for name in "AB"]


def new_training(recipe=RECIPE, teachers=()):
    examples = gather_examples(GENOME, REGIONS, OUTPUTS)
    starts = [Start(np.eye(4)[encode(MOTIFS[name])], [i]) for i, name in enumerate("AB")]
    return AtlasTraining(examples, OUTPUTS, starts, recipe, torch.device("cpu"), teachers)


@pytest.fixture(scope="module")
def trained():
    with seeded(0):
        training = new_training()
        for _ in range(RECIPE.steps):
            training.step()
    return training


def test_the_kernels_have_the_values_and_gradients_of_plain_torch():
    rng = np.random.default_rng(0)
    codes = torch.tensor(rng.integers(4, size=(3, VIEW), dtype=np.uint8))
    filters = torch.tensor(rng.integers(-1300, 1300, (32, 24, 4)) / 512).float().requires_grad_()
    bias = torch.full([32], -7.0001, requires_grad=True)
    words = torch.tensor(rng.normal(size=(2080, 8))).float().requires_grad_()
    cells = cell_matches(codes.long(), filters, bias)
    plain = cells, cells[1:-1].amax(0), word_sums(codes.long(), words, torch.tensor(word_rows()))
    fast = *Matches.apply(codes, filters, bias), WordSums.apply(codes, words)
    slopes = [torch.tensor(rng.normal(size=it.shape)).float() for it in plain]
    results = [
        (*each, *torch.autograd.grad(each, (filters, bias, words), slopes))
        for each in (plain, fast)
    ]
    for expected, found in zip(*results, strict=True):
        assert_allclose(found.detach(), expected.detach(), atol=1e-4)


def test_labels_follow_the_distance_and_what_an_output_covers():
    near = Output("near", {"train": np.array([5000])}, frozenset(["train"]))
    examples = gather_examples(GENOME, REGIONS, [near, Output("absent", {}, frozenset())])
    row = abs(examples.tiles["place"] - 5000).argmin()
    shifts = 5000 - examples.tiles["place"][row] + np.array([0, -75, 200, 300])
    is_bound, weights, is_guess = examples.labels(np.full(4, row), shifts)
    assert is_bound.T.tolist() == [[1, 1, 0, 0], [0, 0, 0, 0]]
    assert weights.T.tolist() == [[1, 0.5, 0, 1], [0, 0, 0, 1]]
    assert is_guess.T.tolist() == [[False] * 4, [False, False, False, True]]
    window = examples.windows(np.array([row]), shifts[:1])[0]
    assert_array_equal(window, GENOME.codes["train"][4899:5102])


def test_a_site_weighs_the_root_of_its_support():
    summits, support = {"train": np.array([5000, 9000])}, {"train": np.array([9, 1])}
    output = Output("", summits, frozenset(REGIONS), support=support)
    examples = gather_examples(GENOME, REGIONS, [output])
    rows = examples.tiles["place"].searchsorted([5000, 9000, 7000])
    shifts = np.array([5000, 9000, 7000]) - examples.tiles["place"][rows]
    assert examples.labels(rows, shifts)[1].ravel().tolist() == [1.5, 0.5, 1]


def test_a_fragment_fills_a_view_with_its_own_bases():
    genome = Planted()
    codes = genome.codes["train"]
    codes[:1000] = codes[1200:] = N
    examples = gather_examples(genome, REGIONS, OUTPUTS)
    assert examples.tiles[["place", "in_fragment"]].tolist() == [(1100, True)]
    window = examples.windows(np.array([0]), np.array([20]))[0]
    assert_array_equal(window, codes[1000:1200].take(range(19, 222), mode="wrap"))


def test_the_engine_scores_as_the_learner_does_and_finds_unseen_sites(trained):
    engine = CpuAtlas(bare_atlas(trained.learner.weights()))
    views = GENOME.codes["test"][: 50 * VIEW].reshape(-1, VIEW)
    expected = trained.learner.eval()(torch.tensor(views)).detach().T
    assert_allclose(engine.view_logits(views), expected, atol=1e-4)
    first, second = engine.logits(GENOME.codes["test"])
    assert min(GENOME.precision("A", first), GENOME.precision("B", second)) > 0.8
    assert GENOME.precision("A", second) < 0.1


def test_bfloat16_learns_the_sites_too():
    with seeded(0):
        training = new_training(dataclasses.replace(RECIPE, bfloat16=True))
        for _ in range(RECIPE.steps):
            training.step()
    logits = CpuAtlas(bare_atlas(training.learner.weights())).logits(GENOME.codes["test"])
    assert GENOME.precision("A", logits[0]) > 0.8


def test_a_resumed_training_ends_with_the_same_weights():
    with seeded(0):
        recipe = dataclasses.replace(RECIPE, steps=54)
        whole, resumed, file = new_training(recipe), new_training(recipe), io.BytesIO()
        for _ in range(54):
            if whole.done == 50:
                torch.save(whole.state(), file)
            whole.step()
        resumed.restore(torch.load(io.BytesIO(file.getvalue())))
        for _ in range(4):
            resumed.step()
    for name, tensor in whole.learner.weights().items():
        assert_array_equal(resumed.learner.weights()[name], tensor)


def test_a_taught_network_ends_between_its_teachers(trained):
    first, second = copy.deepcopy(trained.state()), copy.deepcopy(trained.state())
    second["learner"]["output.bias"] += torch.tensor([0.5, -0.5])
    with seeded(0):
        student = new_training(TAUGHT, [first, second])
        for _ in range(TAUGHT.steps):
            student.step()
    views = torch.tensor(GENOME.codes["test"][: 500 * VIEW].reshape(-1, VIEW))
    moved = (student.learner.eval()(views) - trained.learner.eval()(views)).detach().mean(0)
    assert_allclose(moved, [0.25, -0.25], atol=0.15)


def test_train_refuses_peaks_that_the_sequence_does_not_explain(trained, tmp_path):
    genome = write_fasta(tmp_path / "g.fa", {"train": decode(GENOME.codes["train"])})
    rows = (f"train\t{site}\t{site + 100}\n" for site in range(1400, LENGTH - 1000, 2000))
    (peaks := tmp_path / "p.bed").write_text("".join(rows))
    start, out = bare_atlas(trained.learner.weights()), tmp_path / "new.safetensors"
    with pytest.raises(scanner.ScanError, match="another assembly"):
        scanner.train(genome, peaks=peaks, start=start, out=out, workers=1, quiet=True)


def test_train_adds_a_motif_that_the_atlas_has_not_seen(trained, tmp_path):
    genome = write_fasta(tmp_path / "g.fa", {name: decode(it) for name, it in GENOME.codes.items()})
    rows = (f"train\t{site - 50}\t{site + 50}\n" for site in GENOME.sites["new"]["train"])
    (peaks := tmp_path / "p.bed").write_text("".join(rows))
    start, out = bare_atlas(trained.learner.weights()), tmp_path / "new.safetensors"
    scanner.train(genome, peaks=peaks, start=start, out=out, workers=1, quiet=True)
    store = scanner.scan(genome, model=out, regions="test", store=tmp_path / "x.zarr", workers=1)
    distances = distance_to(GENOME.sites["new"]["test"], store.peaks()["summit"])
    assert len(distances) > 75
    assert np.mean(distances <= 6) > 0.7


def test_own_filters_change_only_the_outputs_that_get_them(trained):
    before, rng = trained.learner.weights(), np.random.default_rng(0)
    examples = atlas_output.sample_windows(GENOME, GENOME.summits("B", "train"), rng)
    with seeded(0):
        after = atlas_output.with_own_filters(before, [1], examples, 150, rng)
    old, new = (CpuAtlas(bare_atlas(it)).logits(GENOME.codes["test"]) for it in (before, after))
    assert_array_equal(new[0], old[0])
    assert np.nanmax(abs(new[1] - old[1])) > 0.5
    assert GENOME.precision("B", new[1]) > 0.8


def test_calibration_finds_the_line_that_the_truth_was_drawn_from():
    rng = np.random.default_rng(0)
    hills = rng.normal(-4, 2, 20_000)
    logits = np.full((len(hills), 10), -30, np.float32)
    logits[:, 4:7] = hills[:, None]  # the steps within 50 bp of a summit on the middle one
    is_bound = rng.random(len(hills)) < 1 / (1 + np.exp(-(0.7 * hills - 1)))
    sites, length = np.flatnonzero(is_bound) * 10 * STEP + 220, logits.size * STEP
    summits = Summits({"c": sites}, {"c": np.ones_like(sites)}, {"c": np.array([[0, length]])})
    codes, factor = np.zeros(length, np.uint8), Model({}, {"name": "drawn"})
    line, card = calibrate_steps(logits.ravel(), codes, factor, summits, "c")
    assert_allclose(line, (0.7, -1), atol=0.15)
    assert card["measured"]["summits"] == len(sites)
    for row in card["cut_offs"][::10]:
        called = line[0] * hills + line[1] >= np.log(row["threshold"] / (1 - row["threshold"]))
        assert row["precision"] == pytest.approx(is_bound[called].mean(), abs=0.01)
