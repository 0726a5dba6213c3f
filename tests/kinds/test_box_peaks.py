import dataclasses
from itertools import pairwise

import numpy as np
import pytest
from helpers import (
    CTCF_SITE,
    REFERENCE,
    SLICE,
    planted,
    read_rows,
    read_track,
    real_sequence,
    write_fasta,
)
from reference import reverse_complement

import scanner
from scanner.core.bases import encode
from scanner.core.scores import FLOOR_LOGIT, probability
from scanner.engines.base import create_engine
from scanner.kinds.box_peaks import FLOOR_REACH, REACH, call_peaks
from scanner.models.model import Motif
from scanner.training.peak_examples import distance_to

SPACINGS = range(25, 121)


def with_motif(consensus):
    log_odds = np.array([[1.5 if base == b else -2.0 for b in "ACGT"] for base in consensus])
    card = {**REFERENCE.card, "motif": Motif(log_odds, min_bits=8).as_card()}
    return dataclasses.replace(REFERENCE, card=card)


def test_columns_and_order(scan):
    rows = read_rows(scan(model=with_motif(CTCF_SITE)).peaks)
    assert [(row[0], *row[5:]) for row in rows] == [
        ("chr10", "+", 20, 21),
        ("chr10", "+", 630, 631),
        ("chr2", "+", 400, 401),
        ("chr2", "-", 1000, 1001),
        ("chr2", "+", 2100, 2101),
        ("one", "+", 50, 51),
    ]
    assert [rows[i][1:3] for i in (0, 1, 2, 5)] == [[0, 71], [580, 650], [350, 451], [0, 101]]
    assert len({row[3] for row in rows}) == len(rows)


def test_without_a_motif_summits_come_from_the_track_and_have_no_strand(scan):
    rows = read_rows(scan().peaks)
    assert np.abs(np.array([row[6] for row in rows]) - [20, 630, 400, 1000, 2100, 50]).max() <= 5
    assert {row[5] for row in rows} == {"."}


def test_a_palindrome_has_no_strand(scan, tmp_path):
    palindrome = CTCF_SITE[:12] + reverse_complement(CTCF_SITE[:12])
    path = write_fasta(tmp_path / "p.fa", {"c": planted(600, {300: CTCF_SITE, 327: palindrome})})
    (row,) = (
        row
        for row in read_rows(scan(genome=path, model=with_motif(palindrome)).peaks)
        if row[6] == 327
    )
    assert row[5] == "."


def test_the_shipped_ctcf_model_knows_the_usual_orientation(scan):
    rows = read_rows(scan(model=None, tf="CTCF", regions="chr2").peaks)
    assert [row[5] for row in rows] == ["+", "-", "+"]


@pytest.mark.parametrize("distance", [40, 60, 85, 100, 140])
def test_close_sites_are_split(scan, tmp_path, distance):
    sites = {300: CTCF_SITE, 300 + distance: reverse_complement(CTCF_SITE)}
    path = write_fasta(tmp_path / "pair.fa", {"c": planted(800, sites, seed=0)})
    first, second = read_rows(scan(genome=path, chunk=320).peaks)
    assert abs(first[6] - 300) <= 5 and abs(second[6] - 300 - distance) <= 5
    assert first[2] <= second[1]


def scored(model, sequence):
    codes = encode(sequence)
    return create_engine("fused", model).base_logits(codes), codes


def summits_above(threshold, logits, codes, motif):
    peaks = call_peaks(logits, codes, motif)
    return peaks["summit"][probability(peaks["logit"]) >= threshold]


def sites_of(model, kind):
    """Return the motif's consensus, or the strongest sites of a real sequence."""
    if kind == "planted":
        return ["".join("ACGT"[code] for code in model.motif.log_odds.argmax(axis=1))]
    peaks = call_peaks(*scored(model, real_sequence()), model.motif)
    best = np.sort(peaks, order="logit")["summit"][-8:]
    return [real_sequence()[summit - 12 : summit + 13] for summit in best]


@pytest.mark.parametrize("kind", ["planted", "real"])
@pytest.mark.parametrize("tf", ["CTCF", "CEBPB", "MAFK"])
def test_strong_pairs_give_both_sites_at_every_spacing_and_single_sites_one(tf, kind):
    model, rng = scanner.load_model(tf), np.random.default_rng(0)
    sites, spacings = sites_of(model, kind), np.repeat(SPACINGS, 4)
    starts = 200 + 500 * np.arange(len(spacings))
    centres = np.array([starts, starts + spacings])
    first, second = (
        {
            centre: reverse_complement(site) if number & bit else site
            for number, (centre, site) in enumerate(
                zip(row, rng.choice(sites, len(row)), strict=True)
            )
        }
        for bit, row in zip((1, 2), centres, strict=True)
    )
    length, is_strong = 500 * len(spacings), np.ones(len(spacings), bool)
    for alone, row in zip((first, second), centres, strict=True):
        track = scored(model, planted(length, alone))
        is_there = distance_to(summits_above(0.8, *track, model.motif), row) <= 5
        called = summits_above(model.threshold, *track, model.motif)
        around = called.searchsorted(row + 60) - called.searchsorted(row - 60)
        assert np.mean(around[is_there] == 1) >= 0.95
        is_strong &= is_there
    assert is_strong.sum() >= 50

    track = scored(model, planted(length, first | second))
    for motif in (model.motif, None):
        gives_both = (
            distance_to(summits_above(model.threshold, *track, motif), centres) <= 10
        ).all(0)
        for parity in (0, 1):
            assert gives_both[is_strong & (spacings % 2 == parity)].mean() >= 0.95


@pytest.mark.parametrize("is_tandem", [False, True])
@pytest.mark.parametrize("tf", ["CTCF", "MAFK", "SPI1", "REST"])
def test_an_array_gives_each_site(tf, is_tandem):
    model, missed = scanner.load_model(tf), 0
    (site,) = sites_of(model, "planted")
    for spacing in SPACINGS:
        centres = 200 + spacing * np.arange(12)
        sequence = planted(centres[-1] + 200, dict.fromkeys(centres, site), spacing)
        if is_tandem:
            sequence = sequence[:188] + 12 * sequence[188 : 188 + spacing] + sequence[:188]
        called = summits_above(model.threshold, *scored(model, sequence), model.motif)
        missed += (distance_to(called, centres) > 1).sum()
    assert missed <= 0.02 * 12 * len(SPACINGS)


def test_a_tandem_array_has_peaks_all_along_even_without_a_motif():
    flank = planted(200, {})
    track = scored(scanner.load_model("CTCF"), flank + 20 * planted(60, {30: CTCF_SITE}) + flank)
    inside = np.arange(410, 1190)  # where the track repeats; at the ends it follows the weights
    assert distance_to(summits_above(0.5, *track, None), inside).max() <= 65


def test_a_poor_match_beside_a_site_keeps_its_own_score():
    logits = np.full(1000, -7, np.float32)
    logits[358:443], logits[443:473] = 5, -2
    codes = encode(planted(1000, {400: CTCF_SITE, 430: CTCF_SITE}))
    peaks = call_peaks(logits, codes, with_motif(CTCF_SITE).motif)
    assert peaks[["summit", "logit"]].tolist() == [(400, 5), (430, -2)]


@pytest.fixture(scope="module")
def crowded():
    """Sites at any distance from each other, some of them beside gaps."""
    model, rng = scanner.load_model("CEBPB"), np.random.default_rng(0)
    centres = 200 + np.cumsum(rng.choice([*range(12, 130), *[900] * 30], 1000))
    choices = [*sites_of(model, "planted"), *sites_of(model, "real"), "NNN"]
    sites = dict(zip(centres, rng.choice(choices, len(centres)), strict=True))
    return *scored(model, planted(centres[-1] + 400, sites)), model.motif


def test_a_peak_depends_on_nothing_beyond_its_reach(crowded):
    logits, codes, motif = crowded
    assert REACH == 321  # the checksums of released stores cover this margin
    peaks = call_peaks(logits, codes, motif)
    assert len(peaks) > 700
    for peak in peaks[peaks["summit"] >= REACH]:
        near = slice(peak["summit"] - REACH, peak["summit"] + REACH + 1)
        found = call_peaks(logits[near], codes[near], motif)
        for column in ("start", "end", "summit"):
            found[column] += near.start
        assert peak in found


def test_bases_far_from_the_floor_can_be_cut_out(crowded):
    logits, codes, motif = crowded
    high = np.flatnonzero(logits >= FLOOR_LOGIT)
    kept = np.flatnonzero(distance_to(high, np.arange(len(logits))) <= FLOOR_REACH)
    assert (np.diff(kept) > 1).sum() > 50
    found = call_peaks(logits[kept], codes[kept], motif)
    for column in ("start", "end", "summit"):
        found[column] = kept[found[column]]
    assert found.tolist() == call_peaks(logits, codes, motif).tolist()


@pytest.mark.parametrize("chunk", [360, 399, 400, 401, 440])
def test_a_site_on_a_chunk_border_is_one_peak(scan, chunk):
    cut = scan("cut", regions="chr2", bin=1, chunk=chunk)
    assert read_rows(cut.peaks) == read_rows(scan("whole", regions="chr2").peaks)
    assert len(read_rows(cut.peaks)) == 3


def test_a_weak_site_does_not_take_its_neighbours_score():
    logits = np.full(1000, -7, np.float32)
    logits[358:443], logits[443:528] = 5, -2
    peaks = call_peaks(logits, np.zeros(1000, np.uint8), None)
    assert np.abs(peaks["summit"] - [400, 485]).max() <= 2
    assert peaks["logit"].tolist() == [5, -2]


def test_peaks_account_for_a_real_track(scan):
    result = scan(genome=SLICE, bin=1)
    track, rows = read_track(result.track, "chr20_slice"), read_rows(result.peaks)
    assert len(rows) > 50
    assert all(before[2] <= after[1] for before, after in pairwise(rows))
    tops = np.array([1000 * track[row[1] : row[2]].max() for row in rows])
    shortfall = tops - [row[4] for row in rows]
    assert shortfall.min() > -1.01 and np.mean(shortfall < 1.01) > 0.9

    covered = np.zeros(len(track), bool)
    for row in rows:
        covered[row[1] : row[2]] = True
    assert covered[track > 0.6].mean() > 0.98


@pytest.mark.parametrize("threshold", [0.01, 0.2, 0.8])
def test_exporting_at_a_cut_off_equals_scanning_at_it(scan, tmp_path, threshold):
    options = {"genome": SLICE, "regions": "chr20_slice:1-300000"}
    (exported,) = scanner.export(
        scan("default", **options).store.path, tmp_path / "x.bed", threshold=threshold
    )
    assert (
        exported.read_text()
        == scan("other", threshold=threshold, **options).peaks.read_text()
        != ""
    )
    assert min(row[4] for row in read_rows(exported)) >= 1000 * threshold
