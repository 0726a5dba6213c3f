import json
from types import SimpleNamespace

import numpy as np
import pytest
import reference
import torch
from helpers import planted, random_model, random_sequence, read_rows, snapshot, write_fasta

import scanner
from scanner.core.bases import encode
from scanner.genome.references import open_genome
from scanner.training import peak_examples, peak_recipe
from scanner.training.learners import Branch, DsscaLearner
from scanner.training.optimise import Muon
from scanner.training.peak_examples import hold_out, merge_summits, read_summits
from scanner.training.summit_motif import learn_motif

SITE = "GGATGACGCAAG"
LENGTH, SPACING = 400_000, 2000


def write_peaks(path, summits):
    path.write_text("".join(f"{name}\t{at - 100}\t{at + 100}\n" for name, at in summits))
    return path


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Four contigs with a site every 2 kb, on either strand. The peaks leave out contig d."""
    folder, rng = tmp_path_factory.mktemp("training"), np.random.default_rng(0)
    centres = range(SPACING // 2, LENGTH, SPACING)
    strands = [SITE, reference.reverse_complement(SITE)]
    contigs = {
        name: planted(LENGTH, {at: strands[i % 2] for i, at in enumerate(centres)}, seed)
        for seed, name in enumerate("abcd")
    }
    summits = [(name, at + rng.integers(-15, 16)) for name in "abc" for at in centres]
    return SimpleNamespace(
        folder=folder,
        genome=write_fasta(folder / "genome.fa", contigs),
        peaks=write_peaks(folder / "peaks.bed", summits),
        summits=summits,
    )


@pytest.fixture(scope="module", autouse=True)
def _short_rounds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(peak_recipe, "_FEWEST_STEPS", 500)
        patch.setattr(peak_recipe, "_MINED_RATES", [peak_recipe.RATE])
        yield


@pytest.fixture(scope="module")
def trained(data):
    out = data.folder / "mine.safetensors"
    scanner.train(data.genome, peaks=data.peaks, out=out, quiet=True, workers=2)
    return out


def test_a_trained_model_finds_the_sites_of_a_contig_it_never_saw(data, trained, tmp_path):
    store = scanner.scan(data.genome, model=trained, regions="d", out=tmp_path / "d.bw", workers=1)
    rows = read_rows(tmp_path / "d.bed")
    right = [row for row in rows if abs(row[6] % SPACING - SPACING // 2) <= 3]
    assert len(right) >= 180 and len(right) >= 0.9 * len(rows)
    assert np.mean([row[5] == "+-"[row[6] // SPACING % 2] for row in right]) > 0.98
    # Calibrated: the track sums to the number of bases within 50 bp of a summit.
    assert 10 * np.nansum(store.track("d")) == pytest.approx(200 * 101, rel=0.15)


def test_the_card_and_precision(data, trained, command):
    (card,) = json.loads(command("models", trained, "--json").out)
    assert (card["name"], card["sources"], card["format_version"]) == ("mine", ["peaks.bed"], 2)
    assert card["training"]["sites"] + card["measured"]["summits"] == 600
    low, high = card["measured"]["precision_interval"]
    assert 0.8 < low <= card["measured"]["precision"] <= high
    assert "cross-fitted" in command("models", trained).out

    scan = ["--model", trained, "--genome", data.genome, "--regions", "d", "--out", "d.bw"]
    assert command(*scan, "--precision", 0.3).status == 0


def test_a_seed_gives_the_same_file_whatever_the_workers(data, trained, command, tmp_path):
    half = len(data.summits) // 2
    files = [
        write_peaks(tmp_path / "1.bed", data.summits[:half]),
        write_peaks(tmp_path / "2.bed", data.summits[half:]),
    ]
    words = ["--peaks", *files, "--genome", data.genome, "--out", "again.safetensors"]
    assert command("train", *words, "--workers", 1, "--device", "cpu").status == 0
    again = scanner.load_model(tmp_path / "again.safetensors")
    assert again.checksum == scanner.load_model(trained).checksum


def test_few_peaks_need_a_start(data, trained, tmp_path):
    options = {"peaks": data.peaks, "regions": "a:1-300000", "out": tmp_path / "m.safetensors"}
    with pytest.raises(scanner.ScanError, match=r"150 distinct peaks are too few.*--start"):
        scanner.train(data.genome, **options)
    model = scanner.train(data.genome, start=trained, quiet=True, **options)
    assert model.card["training"]["start"] == "mine"
    report = scanner.evaluate(data.genome, model=model, peaks=data.peaks, regions="a:300001-400000")
    assert report["average_precision"] > 0.95


def test_peaks_of_another_assembly_are_an_error(data, tmp_path):
    moved = write_peaks(tmp_path / "moved.bed", [(name, at + 700) for name, at in data.summits])
    with pytest.raises(scanner.ScanError, match=r"near chance.*another assembly"):
        scanner.train(data.genome, peaks=moved, out=tmp_path / "m.safetensors", quiet=True)
    assert not (tmp_path / "m.safetensors").exists()


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["--out", "mine.safetensors"], 1, "mine.safetensors exists"),
        (["--out", "mine.safetensors", "--start", "mine.safetensors", "--force"], 1, "an input"),
        (["--out", "no/m.safetensors"], 1, "does not exist"),
        (["--out", "m.bed"], 2, "must end in .safetensors"),
        (["--peaks", "missing.bed"], 1, "no such peak file"),
        (["--regions", "d"], 1, "no peak"),
        (["--start", "CTFC"], 1, "did you mean CTCF"),
    ],
)
def test_refusals_come_before_any_work(data, command, tmp_path, words, status, message):
    (tmp_path / "mine.safetensors").write_text("a week of work")
    before = snapshot(tmp_path)
    result = command(
        "train", "--peaks", data.peaks, "--genome", data.genome, "--out", "m.safetensors", *words
    )
    assert (result.status, len(result.err.splitlines())) == (status, 1)
    assert message in result.err
    assert snapshot(tmp_path) == before


def test_background_keeps_to_contigs_with_peaks_and_out_of_the_blacklist(data):
    genome = open_genome(data.genome)
    summits = read_summits(data.peaks, genome, exclude="b:1-390000")
    background = peak_examples.sample_background(genome, summits.regions, np.random.default_rng(0))
    tiles = background.tiles[
        peak_examples.is_unbound(background.tiles, peak_examples.summit_places(genome, summits))
    ]
    contig, position = np.divmod(tiles["place"], 2**40)
    assert set(contig) == {0, 1, 2}
    assert position[contig == 1].min() >= 390_100
    assert np.abs(position % SPACING - SPACING // 2).min() > 385
    for row in (0, 1000, -1):
        expected = genome.read("abc"[contig[row]], position[row] - 100, position[row] + 1)
        np.testing.assert_array_equal(background.windows(tiles[[row]], 0)[0], expected)


def test_a_site_by_a_gap_gives_only_clean_windows(tmp_path):
    path = write_fasta(tmp_path / "g.fa", {"c": "N" * 500 + random_sequence(200) + "N" * 500})
    genome = open_genome(path)
    for summit, usable in [
        (519, False),
        (520, True),
        (600, True),
        (679, True),
        (680, False),
        (300, False),
    ]:
        sites = peak_examples.gather_sites(
            genome, read_summits(write_peaks(tmp_path / "p.bed", [("c", summit)]), genome)
        )
        assert len(sites) == usable
        if usable:
            assert (
                peak_examples.site_windows(sites, np.zeros(81, int), np.arange(-40, 41)).max() < 4
            )


@pytest.mark.parametrize("contigs, whole", [(20, True), (3, False)])
def test_contigs_are_held_out_by_peak_count_or_blocks_if_they_are_few(tmp_path, contigs, whole):
    names = [f"c{i}" for i in range(contigs)]
    genome = open_genome(write_fasta(tmp_path / "g.fa", dict.fromkeys(names, "ACGT" * 50_000)))
    peaks = [
        (name, at) for i, name in enumerate(names) for at in range(500, 199_000, 500 + 200 * i)
    ]
    summits = read_summits(write_peaks(tmp_path / "p.bed", peaks), genome)
    sites = peak_examples.gather_sites(genome, summits)
    held = hold_out(genome, summits.regions, sites, np.random.default_rng(0))
    assert 0.149 <= peak_examples.lie_in(genome, held, sites).mean() <= 0.225
    assert all(rows.tolist() == [[0, 200_000]] for rows in held.values()) == whole


def test_near_summits_merge_into_their_median():
    positions, support = merge_summits(np.array([500, 100, 200, 210, 601, 20]))
    assert (positions.tolist(), support.tolist()) == ([150, 500, 601], [4, 1, 1])


@pytest.fixture
def windows():
    return encode(random_sequence(40 * 101)).reshape(40, 101).copy()


@pytest.mark.parametrize("name, channels, sparse", [("seq", 64, True), ("shape", 21, False)])
def test_the_cpu_kernels_give_torchs_values_and_gradients(windows, name, channels, sparse):
    torch.manual_seed(0)
    branch, slopes = Branch(name, channels, sparse), torch.randn(40)
    branch.bias.data.normal_(-1, 0.5)  # so that the ReLU cuts some maxima off
    branch.gain.data.normal_()
    output = torch.randn(channels, requires_grad=True)
    kept = torch.nn.functional.dropout(torch.ones(40, channels), 0.2)

    def run(pool, attend):
        moments = branch.moments.clone()
        term = attend(*pool(windows), output, kept, moments)
        return term, moments, torch.autograd.grad(term, [output, *branch.parameters()], slopes)

    ours = run(branch.pool_on_cpu, branch.attend_on_cpu)
    theirs = run(branch.pool_in_torch, branch.attend_in_torch)
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=1e-3)


@pytest.mark.parametrize("filters, of_shape, hidden", [(128, 128, 8), (40, 16, 3), (48, 0, 8)])
def test_a_learner_takes_over_and_gives_back_the_published_network(
    windows, filters, of_shape, hidden
):
    tensors = random_model(0, filters, hidden, shape_filters=of_shape or 1).tensors
    tensors["output.2.weight"][:, filters + of_shape :] = 0
    for branch in ("seq", "shape"):
        tensors[f"convolution_{branch}_1.2.weight"] **= 2
    sequences = ["".join("ACGT"[code] for code in window) for window in windows]
    expected = [reference.logit(tensors, sequence) for sequence in sequences]
    learner = DsscaLearner.starting_from(tensors, windows)
    assert learner.output.in_features == filters + of_shape
    np.testing.assert_allclose(learner.logits(windows), expected, atol=1e-4)
    returned = learner.model().tensors
    np.testing.assert_allclose(
        [reference.logit(returned, s) for s in sequences], expected, atol=1e-4
    )


@pytest.mark.parametrize("filters", [128, 40])
def test_muon_steps_along_the_gradients_singular_vectors_alike(filters):
    torch.manual_seed(0)
    weights = torch.zeros(filters, 16, 4, requires_grad=True)
    left, _, right = torch.linalg.svd(torch.randn(filters, 64), full_matrices=False)
    weights.grad = (left * torch.logspace(0, -1, len(right)) @ right).view_as(weights)
    Muon([weights], rate=1, weight_decay=0).step()
    lengths = -(left.T @ weights.detach().flatten(1) @ right.T)
    torch.testing.assert_close(lengths, lengths.diag().diag(), atol=1e-3, rtol=0)
    assert 0 < lengths.diag().max() < 2 * lengths.diag().min()  # the gradient's differ tenfold


def test_a_motif_must_mark_the_summit():
    def sites(centres):
        return np.array(
            [encode(planted(301, dict.fromkeys(centres, SITE), seed)) for seed in range(200)]
        )

    found = learn_motif(sites([150]))
    assert "".join("ACGT"[base] for base in found.log_odds.argmax(axis=1)) == SITE
    assert learn_motif(sites([])) is None
    assert learn_motif(sites([80, 150, 220])) is None
