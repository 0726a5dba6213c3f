import json

import numpy as np
import pytest
import zarr
from helpers import CTCF_SITE, REFERENCE, planted, read_rows, real_sequence, write_fasta
from reference import reverse_complement

import scanner
from scanner.accessibility import cell_types
from scanner.core.bases import encode
from scanner.kinds.own_sites import NO_MATCH, best_bits, ctcf_motif
from scanner.models.atlas_layout import STEP
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model, Motif
from scanner.training.atlas_calibration import calibrate_steps
from scanner.training.peak_examples import Summits

SITE = "GGATGACGCAAG"
MOTIF = Motif(np.where(np.eye(4)[encode(SITE)], 1.8, -3.0), 15.0)
OWN, OTHERS = [500, 2500], [1500, 3500, 4500]


def rows_at(*pairs):
    return [{"threshold": at, "precision": share, "peaks": 10**6} for at, share in pairs]


# The reference finds CTCF's sites. Here it stands for a factor that is found there, and reads SITE.
FACTOR = REFERENCE.with_card(
    name="TF",
    motif=MOTIF.as_card(),
    own_sites={"min_bits": 15.0},
    cut_offs=rows_at((0.2, 0.7), (0.6, 0.9)),
    indirect_cut_offs=rows_at((0.2, 0.3), (0.6, 0.7)),
)


@pytest.fixture
def genome(tmp_path):
    sites = dict.fromkeys(OWN + OTHERS, CTCF_SITE) | {520: SITE, 2480: reverse_complement(SITE)}
    return write_fasta(tmp_path / "genome.fa", {"c": planted(5000, sites, seed=5)})


def plain_bits(text, log_odds):
    width, scores = len(log_odds), [NO_MATCH]
    for strand in (text, reverse_complement(text)):
        words = (strand[at : at + width] for at in range(len(text) - width + 1))
        scores += [log_odds[range(width), encode(it)].sum() for it in words if "N" not in it]
    return max(scores)


@pytest.mark.parametrize("width", [1, 4, 7, 19, 40])
def test_the_best_match_is_that_of_a_plain_search(width):
    rng = np.random.default_rng(width)
    text = "".join(rng.choice(list("ACGTN"), 400, p=[0.245] * 4 + [0.02]))
    log_odds, starts = rng.normal(0, 2, (width, 4)).round(3), rng.integers(-30, 400, 40)
    ends = starts + rng.integers(0, 102, 40)
    found = best_bits(encode(text), Motif(log_odds, 0), starts, ends)
    pieces = [text[max(start, 0) : max(end, 0)] for start, end in zip(starts, ends, strict=True)]
    assert found == pytest.approx([plain_bits(it, log_odds) for it in pieces])


def near(rows, sites):
    return [site for site in sites if any(abs(row[6] - site) < 50 for row in rows)]


def test_indirect_adds_the_peaks_without_the_motif_and_changes_nothing_else(scan, tmp_path):
    own, every = scan("own", model=FACTOR), scan("every", model=FACTOR, indirect=True, chunk=130)
    unmarked = scan("unmarked", model=FACTOR.with_card("own_sites"))
    rows = read_rows(every.peaks)
    assert near(read_rows(own.peaks), OWN + OTHERS) == OWN
    assert near([row for row in rows if row[3].endswith("_indirect")], OWN + OTHERS) == OTHERS
    assert [row for row in rows if not row[3].endswith("_indirect")] == read_rows(own.peaks)
    assert every.peaks.read_text().replace("_indirect", "") == unmarked.peaks.read_text()
    assert own.track.read_bytes() == every.track.read_bytes() == unmarked.track.read_bytes()

    # The same file is written again for the other choice, with no new scan.
    scan("own", model=FACTOR, indirect=True)
    assert own.peaks.read_bytes() == every.peaks.read_bytes()
    (stored,) = zarr.open_group(tmp_path / "own.zarr", mode="r")["scans"].group_values()
    is_called = stored["peaks/0/logit"][:] >= 0
    marks = [row[3].endswith("_indirect") for row in rows]
    assert stored["peaks/0/indirect"][:][is_called].tolist() == marks


@pytest.mark.parametrize("indirect", [False, True])
def test_every_reader_of_peaks_makes_the_same_choice(genome, command, tmp_path, indirect):
    FACTOR.save(tmp_path / "TF.safetensors")
    REFERENCE.save(tmp_path / "ref.safetensors")
    (tmp_path / "genes.bed").write_text("c\t100\t900\tgene\t0\t+\n")
    option = ["--indirect"] * indirect
    models = ["--model", "TF.safetensors", "--model", "ref.safetensors"]
    for words in (
        ["plan", *models, "--genome", genome, "--out", "{tf}.bw", "--store", "s.zarr", *option],
        ["part", "s.zarr", 1],
        ["finish", "s.zarr"],
        ["export", "s.zarr", "--tf", "TF", "--out", "again.bed", *option],
        ["annotate", "s.zarr", "--tf", "TF", "--genes", "genes.bed", "--out", "a.tsv", *option],
        ["view", "s.zarr", "--no-serve", *option],
    ):
        assert command(*words).status == 0
    rows, store = read_rows(tmp_path / "TF.bed"), scanner.open_store("s.zarr")
    assert near(rows, OWN + OTHERS) == OWN + OTHERS * indirect
    assert near(read_rows(tmp_path / "ref.bed"), OWN + OTHERS) == OWN + OTHERS
    assert read_rows(tmp_path / "again.bed") == rows
    assert [row[3] for row in read_rows(tmp_path / "a.tsv")[1:]] == [row[3] for row in rows]
    assert json.loads((tmp_path / "s.view/summaries/TF.json").read_text())["peaks"] == len(rows)
    assert scanner.cobinding(store, indirect=indirect, quiet=True)["sites_a"][0] == len(rows)
    assert store.peaks("TF", indirect=indirect)["summit"].tolist() == [row[6] for row in rows]
    frame = store.peak_frame("TF", indirect=indirect)
    assert frame.get("indirect", np.zeros(1)).sum() == len(OTHERS) * indirect


def test_explain_searches_for_own_sites(genome):
    def shown(**options):
        found = scanner.explain(model=FACTOR, genome=genome, sites_only=True, quiet=True, **options)
        positions = found.sites["pos"]
        return [at for at in OWN + OTHERS if (abs(positions - at) < 10).any()]

    assert shown(sites=2) == OWN
    assert shown(sites=5, indirect=True) == OWN + OTHERS


def test_a_peak_on_ctcfs_motif_is_no_own_site(scan, caplog):
    rival = scan(model=FACTOR.with_card(own_sites={"min_bits": 15.0, "ctcf_bits": 14.0}))
    assert read_rows(rival.peaks) == []
    assert "--indirect adds" in caplog.text


def test_a_precision_is_looked_up_for_the_peaks_that_are_asked_for(monkeypatch):
    assert CutOff(precision=0.6).for_model(FACTOR) == 0.2
    assert CutOff(precision=0.6, indirect=True).for_model(FACTOR) == 0.6
    assert CutOff(precision=0.6, indirect=True).for_model(FACTOR.with_card("own_sites")) == 0.2
    with pytest.raises(scanner.ScanError, match=r"too few own sites.*--indirect"):
        CutOff(precision=0.6).for_model(FACTOR.with_card(cut_offs=[]))

    def table(threshold):
        return {"threshold": threshold, "cut_offs": [[threshold, 0.7, 0.5, 10**6]]}

    fit = {"chromatin": [], "joint": [], **table(0.4), "own_sites": table(0.3)}
    monkeypatch.setattr(cell_types, "_fit_for", lambda _: ("own", {"ranked": fit}))
    marked, unmarked = (
        cell_types.for_cell_type(it, True) for it in (FACTOR, FACTOR.with_card("own_sites"))
    )
    choices = CutOff(), CutOff(precision=0.6), CutOff(precision=0.6, indirect=True)
    assert [it.for_model(marked) for it in choices] == [0.3, 0.3, 0.4]
    assert [it.for_model(unmarked) for it in choices] == [0.4, 0.4, 0.4]


@pytest.mark.parametrize("network", ["dssca", "atlas"])
def test_each_networks_peaks_are_marked_by_the_rule_in_any_chunks(network, tmp_path):
    rule = {"min_bits": 6.001, "ctcf_bits": 5.001}
    model, text = scanner.load_model("CEBPB", network).with_card(own_sites=rule), real_sequence()
    genome = write_fasta(tmp_path / "g.fa", {"c": text[:60_000]})
    peaks, again = (
        scanner.scan(
            genome, model=model, store=tmp_path / f"{it}.zarr", chunk=it, quiet=True
        ).peaks(threshold=0.01, indirect=True)
        for it in (100_000, 2_120)
    )
    assert peaks.tobytes() == again.tobytes()
    width, expected = len(model.motif.log_odds), []
    for start, end, summit in peaks[["start", "end", "summit"]].tolist():
        own = text[max(start - width // 2, summit - 50) : min(end + (width - 1) // 2, summit + 51)]
        around = text[max(summit - 100, 0) : summit + 101]
        expected.append(
            plain_bits(own.upper(), model.motif.log_odds) < 6.0005
            or plain_bits(around.upper(), ctcf_motif().log_odds) > 5.0005
        )
    assert peaks["indirect"].tolist() == expected
    assert 0 < sum(expected) < len(expected)


@pytest.fixture(scope="module")
def calibrated():
    """Hills every 800 bp, in turn on SITE, on nothing, and on SITE beside CTCF's motif."""
    rng, centres = np.random.default_rng(0), np.arange(420, 720_000, 800)
    sites = dict.fromkeys([*centres[::3], *centres[2::3]], SITE)
    text = planted(720_000, sites | dict.fromkeys(centres[2::3] + 30, CTCF_SITE))
    logits, heights = np.full(len(text) // STEP, -20, np.float32), rng.normal(0, 1.5, len(centres))
    for side in (-1, 0, 1):
        logits[centres // STEP + side] = heights - 0.1 * abs(side)
    truth = centres[rng.random(len(centres)) < 1 / (1 + np.exp(-heights))]
    summits = Summits({"c": truth}, {"c": np.ones_like(truth)}, {"c": np.array([[0, len(text)]])})

    def run(ctcf_sites=None, **card):
        factor = Model({}, {"name": "TF", "motif": MOTIF.as_card()} | card)
        return calibrate_steps(logits, encode(text), factor, summits, "c", ctcf_sites)[1]

    run.text, run.centres = text, centres
    return run


def test_calibration_chooses_a_match_that_a_fifth_of_the_moved_peaks_hold(calibrated):
    card, text = calibrated(), calibrated.text
    moved = [
        plain_bits(text[at + 250 : at + 351], MOTIF.log_odds) for at in calibrated.centres[::3]
    ]
    lower = max(bits for bits in moved if bits < card["own_sites"]["min_bits"])
    shares = [
        np.mean(np.array(moved) >= it) for it in (card["own_sites"]["min_bits"], lower - 0.01)
    ]
    assert shares[0] < 0.25 and shares[1] > 0.15
    own, every = (card[table][0] for table in ("cut_offs", "indirect_cut_offs"))
    assert every["peaks"] >= 890
    assert own["peaks"] == pytest.approx(300 * (1 + shares[0]), abs=25)
    assert own["recall"] == pytest.approx(own["peaks"] / every["peaks"], abs=0.06)
    assert card["measured"]["recall"] < 0.5 < 0.75 < card["measured"]["indirect_recall"]


def test_calibration_keeps_own_sites_off_ctcfs_known_sites(calibrated):
    few, many = (calibrated(calibrated.centres[::it]) for it in (100, 1))
    assert few["own_sites"]["ctcf_bits"] == 14 and few["cut_offs"]
    assert many["own_sites"]["ctcf_bits"] < 10 and many["measured"]["own_motif_share"] == 0
    assert many["threshold"] > 0.1  # not the floor, for want of a table


@pytest.mark.parametrize(
    ("card", "fields"),
    [
        ({"motif": None}, []),
        ({"binds_dna": False}, []),
        ({"name": "RAD21_HeLa"}, []),
        ({"motif": None, "binds_dna": True}, ["ctcf_bits"]),
        ({"name": "CTCFL"}, ["min_bits"]),
        ({"motif": ctcf_motif().as_card()}, ["min_bits"]),
    ],
)
def test_which_models_have_a_rule(calibrated, card, fields):
    assert [*calibrated(**card).get("own_sites", [])] == fields
