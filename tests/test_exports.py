import bbi
import numpy as np
import pybigtools
import pyBigWig
import pytest
from helpers import SLICE, random_sequence, read_rows, read_track, snapshot, write_fasta
from reference import sigmoid

import scanner
from scanner.exports.bed import Bed


@pytest.mark.parametrize("size", [1, 10])
def test_both_readers_and_every_zoom_record_agree_with_the_store(scan, size):
    result = scan(genome=SLICE, bin=size, exclude="chr20_slice:200,001-900,000")
    values = np.repeat(result.store.track("chr20_slice"), size).astype(float)
    np.testing.assert_array_equal(read_track(result.track, "chr20_slice"), values)
    with pyBigWig.open(str(result.track)) as file:
        np.testing.assert_array_equal(file.values("chr20_slice", 0, len(values)), values)
    with bbi.open(str(result.track)) as file:
        summary = file.info["summary"]
    assert summary["basesCovered"] == np.isfinite(values).sum()
    assert (summary["min"], summary["max"]) == (np.nanmin(values), np.nanmax(values))

    file = pybigtools.open(str(result.track))
    assert len(file.zooms()) >= 5
    for level in file.zooms():
        covered = 0
        for start, end, record in file.zoom_records(level, "chr20_slice"):
            under = values[start:end][np.isfinite(values[start:end])]
            covered += len(under)
            assert record["bases_covered"] == len(under)
            assert (record["min_val"], record["max_val"]) == (under.min(), under.max())
            assert abs(record["sum"] - under.sum()) <= 1e-4 * under.sum()
            assert abs(record["sum_squares"] - under @ under) <= 1e-4 * (under @ under)
        assert covered == summary["basesCovered"]


def test_every_contig_is_found_whatever_its_place_in_the_genome(scan, tmp_path):
    names = ["chr2", "chr10", "Chr3", "chr1", "10", "chr1_random"]
    contigs = {name: random_sequence(200, seed) for seed, name in enumerate(names)}
    result = scan(genome=write_fasta(tmp_path / "mixed.fa", contigs))
    file = pybigtools.open(str(result.track))
    assert list(file.chroms()) == ["10", "Chr3", "chr1", "chr10", "chr1_random", "chr2"]
    for name in names[:4]:
        assert np.isfinite(read_track(result.track, name)).sum() == 100


def test_narrowpeak_has_the_logit_and_the_summits_offset(scan, tmp_path):
    bed = read_rows(scan().peaks)
    scan(peaks=tmp_path / "out.narrowPeak")
    narrow = read_rows(tmp_path / "out.narrowPeak")
    assert len(bed) == 6
    for plain, row in zip(bed, narrow, strict=True):
        assert row[:6] == plain[:6]
        assert row[7:] == ["-1", "-1", plain[6] - plain[1]]
        assert abs(1000 * sigmoid(float(row[6])) - row[4]) < 0.51


def test_an_exported_track_is_the_scans(scan, tmp_path):
    result = scan()
    (copy,) = scanner.export(result.store.path, tmp_path / "{tf}.bigWig")
    assert copy.name == "ref.bigWig"
    assert copy.read_bytes() == result.track.read_bytes()


def test_export_replaces_another_file_only_by_force(scan, tmp_path):
    result, mine = scan(), tmp_path / "mine.bed"
    mine.write_text("my own")
    with pytest.raises(scanner.ScanError, match="did not write it"):
        scanner.export(result.store.path, mine)
    assert mine.read_text() == "my own"
    scanner.export(result.store.path, mine, force=True)
    assert mine.read_text() == result.peaks.read_text()


def test_a_failed_export_leaves_the_old_file_and_nothing_else(scan, tmp_path, monkeypatch):
    def fill_disk(self, request, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    scan()
    before = snapshot(tmp_path)
    monkeypatch.setattr(Bed, "write", fill_disk)
    with pytest.raises(scanner.ScanError, match=r"out\.bed: No space left"):
        scan(threshold=0.9)
    assert snapshot(tmp_path) == before


def test_a_file_that_appears_during_the_scan_is_kept(scan, tmp_path, monkeypatch):
    write = Bed.write

    def write_slowly(self, request, path):
        (tmp_path / "out.bed").write_text("my own")
        write(self, request, path)

    monkeypatch.setattr(Bed, "write", write_slowly)
    with pytest.raises(scanner.ScanError, match="did not write it"):
        scan()
    assert (tmp_path / "out.bed").read_text() == "my own"
