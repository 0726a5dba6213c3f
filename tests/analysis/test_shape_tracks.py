import numpy as np
import pandas as pd
import pytest
from helpers import random_sequence, read_track, write_fasta
from reference import shape_rows

import scanner
from scanner.analysis import shape_tracks as shape_module

SHAPES = ["EP", "HelT", "MGW", "ProT", "Roll"]
WINDOWS = [random_sequence(101, seed) for seed in range(3)]


@pytest.fixture
def genome(tmp_path, monkeypatch):
    monkeypatch.setattr(shape_module, "_STRETCH", 37)
    contigs = {"z": f"{WINDOWS[0]}R{WINDOWS[1].lower()}", "none": "", "a": WINDOWS[2], "N": "NNN"}
    return write_fasta(tmp_path / "genome.fa", contigs)


def expected(window):
    """What a model sees of a window, with no value where it sees zeros for want of one."""
    rows = shape_rows(window)
    rows[:, [0, 99, 100]] = rows[[0, 2, 3], 1] = np.nan
    return rows.T


def test_shapes_are_those_that_a_model_reads(genome):
    table = scanner.shape_tracks(genome)
    first, second, third = map(expected, WINDOWS)
    gap = np.full((1, 5), np.nan)
    np.testing.assert_allclose(
        table[SHAPES], np.r_[first, gap, second, third, gap, gap, gap], 0, 1e-9
    )
    assert list(table.start) == [*range(203), *range(101), *range(3)]
    part = scanner.shape_tracks(genome, regions="z:31-90", exclude="z:41-50")
    np.testing.assert_array_equal(part[SHAPES], table[SHAPES].iloc[np.r_[30:40, 50:90]])


def test_a_whole_genome_is_refused_as_a_data_frame(genome, monkeypatch):
    monkeypatch.setattr(shape_module, "MAX_FRAME_BASES", 203)
    assert len(scanner.shape_tracks(genome, regions="z")) == 203
    with pytest.raises(scanner.UsageError, match="limit is 203 bases"):
        scanner.shape_tracks(genome)


def test_files_hold_the_same_values(genome, command, tmp_path):
    table = scanner.shape_tracks(genome)
    for out in ("shape.bw", "shape.tsv"):
        assert command("shape", "--genome", genome, "--out", out, "--workers", 1).status == 0
    written = pd.read_csv(tmp_path / "shape.tsv", sep="\t")
    pd.testing.assert_frame_equal(written, table.astype({"chrom": str}))
    for shape in SHAPES:
        values = [read_track(tmp_path / f"shape.{shape}.bw", name) for name in "zaN"]
        np.testing.assert_allclose(np.concatenate(values), table[shape], atol=1e-5)
    assert "exists" in command("shape", "--genome", genome, "--out", "shape").err
    for out in ("shape.csv", "shape.xlsx", "shape.bw.gz"):
        assert command("shape", "--genome", genome, "--out", out).status == 2


def test_tracks_with_no_value_still_open(genome, tmp_path):
    paths = scanner.shape_tracks(genome, regions="N", out=tmp_path / "{shape}_only.bw", workers=1)
    assert [path.name for path in paths] == [f"{shape}_only.bw" for shape in SHAPES]
    assert all(np.isnan(read_track(path, "N")).all() for path in paths)
