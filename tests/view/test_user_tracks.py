"""The user's own bigWig and BED files, and the genes, a locus at a time."""

import numpy as np
import pyBigWig
import pytest

import scanner
from scanner.view.user_tracks import gene_track, read_tracks

LENGTHS = {"chr1": 1_000_000, "chr2": 500}


def write_bigwig(path, length=1_000_000):
    with pyBigWig.open(str(path), "w") as file:
        file.addHeader([("1", length)])
        file.addEntries(["1"] * 3, [100, 110, 700_300], [110, 120, 700_301], [2.0, -5.0, 9.0])
    return path


def test_signal_keeps_its_extremes_at_any_zoom_under_the_genomes_names(tmp_path):
    (track,) = read_tracks(write_bigwig(tmp_path / "chip.bw"), LENGTHS)
    assert track.name == "chip.bw" and not track.covers("chr2")
    np.testing.assert_equal(track.values("chr1", 99, 112, 500), [np.nan, *[2] * 10, -5, -5])
    wide = track.values("chr1", 0, 1_000_000, 100)
    assert (wide[0], np.nanmax(wide[69:72])) == (-5, 9) and np.isnan(wide[2:68]).all()
    assert np.isnan(track.values("chr2", 0, 500, 10)).all()


def test_intervals_are_those_that_reach_into_the_range(tmp_path):
    rng = np.random.default_rng(0)
    starts = rng.integers(0, 9000, 200)
    ends = starts + rng.choice([1, 20, 3000], 200)
    lines = (f"1\t{start}\t{ends[i]}\tp{i}\n" for i, start in enumerate(starts))
    (bed := tmp_path / "peaks.bed").write_text("".join(lines))
    (track,) = read_tracks([bed], LENGTHS)
    for start in (*starts[:20], *ends[:20]):
        expected = {f"p{i}" for i in np.flatnonzero((starts < start + 50) & (ends > start))}
        assert set(track.rows("chr1", start, start + 50)["name"]) == expected
    assert not len(track.rows("chr2", 0, 500))


def test_files_of_one_name_are_told_apart(tmp_path):
    paths = [tmp_path / folder / "peaks.bed" for folder in "ab"]
    for path in paths:
        path.parent.mkdir()
        path.write_text("chr1\t1\t2\n")
    assert [it.name for it in read_tracks(paths, LENGTHS)] == list(map(str, paths))


def test_another_assembly_is_refused(tmp_path):
    with pytest.raises(scanner.ScanError, match="gives chr1 900,000 bp"):
        read_tracks(write_bigwig(tmp_path / "chip.bw", 900_000), LENGTHS)


@pytest.mark.parametrize("name", ["chip.bedGraph", "coverage.txt"])
def test_a_bedgraph_is_the_signal_that_its_bigwig_is(tmp_path, name):
    rng = np.random.default_rng(0)
    edges, values = np.unique(rng.integers(0, 2000, 300)), rng.integers(-40, 99, 300) / 4
    kept = np.flatnonzero(rng.random(len(edges) - 1) < 0.8)
    starts, ends, values = edges[kept].tolist(), edges[kept + 1].tolist(), values[kept].tolist()
    lines = [f"1\t{start}\t{ends[i]}\t{values[i]}\n" for i, start in enumerate(starts)]
    (tmp_path / name).write_text("track type=bedGraph\n" + "".join(rng.permutation(lines)))
    with pyBigWig.open(str(tmp_path / "chip.bw"), "w") as file:
        file.addHeader([("1", LENGTHS["chr1"])], maxZooms=0)
        file.addEntries(["1"] * len(starts), starts, ends, values)
    text, binary = read_tracks([tmp_path / name, tmp_path / "chip.bw"], LENGTHS)
    for asked in ("chr1", 0, 2500, 50), ("chr1", 703, 790, 500), ("chr2", 0, 500, 10):
        np.testing.assert_equal(text.values(*asked), binary.values(*asked))


def test_numbered_peaks_are_no_signal_and_a_bedgraph_may_not_overlap(tmp_path):
    for name in "peaks.bg.bed", "signal.bg":
        (tmp_path / name).write_text("chr1\t0\t50\t1\nchr1\t40\t90\t2\n")
    (peaks,) = read_tracks(tmp_path / "peaks.bg.bed", LENGTHS)
    assert peaks.named("2") == [("chr1", 40, 90)]
    with pytest.raises(scanner.ScanError, match="its intervals overlap"):
        read_tracks(tmp_path / "signal.bg", LENGTHS)


def test_genes_come_with_a_known_assembly():
    assert gene_track(LENGTHS) is None
    rows = gene_track({"20": 63_025_520}).rows("20", 43_030_000, 43_040_000)
    assert "HNF4A" in rows["name"]
