import dataclasses
from itertools import pairwise

import numpy as np
import pytest
from helpers import CTCF_SITE, REFERENCE, SLICE, planted, read_rows, read_track, write_fasta
from reference import reverse_complement

import scanner
from scanner.models.model import Motif
from scanner.pipeline.peaks import call_peaks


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
