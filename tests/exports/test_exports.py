import gzip
import shutil
import subprocess

import bbi
import numpy as np
import pybigtools
import pyBigWig
import pysam
import pytest
from browsing import program
from helpers import (
    SLICE,
    random_sequence,
    read_rows,
    read_track,
    real_sequence,
    snapshot,
    write_fasta,
)
from reference import sigmoid

import scanner
from scanner.exports import PEAK_FORMATS, TRACK_FORMATS, endings_of
from scanner.exports.peak_files import Bed, TabixBed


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


def bigbed_rows(path):
    with bbi.open(str(path)) as file:
        return [
            list(map(str, row))
            for name, length in file.chromsizes.items()
            if length
            for row in file.fetch_intervals(name, 0, length, iterator=True)
        ]


def text_rows(text):
    return [line.split("\t") for line in text.splitlines()]


@pytest.mark.parametrize("threshold, count", [(0.5, 6), (1, 0)])
@pytest.mark.parametrize("ending", [".bed", ".bed.gz", ".narrowPeak", ".narrowPeak.gz"])
def test_bedtools_accepts_sorted_peaks(scan, tmp_path, ending, threshold, count):
    peaks = tmp_path / f"peaks{ending}"
    scan(peaks=peaks, threshold=threshold)
    (tmp_path / "all.bed").write_text("chr10\t0\t650\nchr2\t0\t2503\none\t0\t101\n")
    words = ["intersect", "-sorted", "-nonamecheck", "-c", "-a", tmp_path / "all.bed", "-b", peaks]
    run = subprocess.run([program("bedtools"), *words], capture_output=True, text=True, check=True)
    assert run.stderr == ""
    assert sum(int(row[3]) for row in text_rows(run.stdout)) == count


@pytest.mark.parametrize("ending", [".bed", ".narrowPeak"])
@pytest.mark.parametrize("threshold", [0.5, 1])
def test_bgzipped_peaks_are_the_plain_ones_with_an_index(scan, tmp_path, ending, threshold):
    plain, packed = tmp_path / f"pics é{ending}", tmp_path / f"pics é{ending}.gz"
    for path in (plain, packed):
        scan(peaks=path, threshold=threshold)
    assert gzip.decompress(packed.read_bytes()) == plain.read_bytes()
    with pysam.TabixFile(str(packed)) as file:
        for line in plain.read_text().splitlines():
            contig, start, *_ = line.split("\t")
            assert list(file.fetch(contig, int(start), int(start) + 1)) == [line]
        assert file.contigs == (["chr10", "chr2", "one"] if threshold < 1 else [])


def test_an_index_is_an_output_like_any_other(scan, tmp_path, monkeypatch, caplog):
    peaks, index = tmp_path / "out.bed.gz", tmp_path / "out.bed.gz.tbi"
    index.write_text("my own")
    before = snapshot(tmp_path)
    with pytest.raises(scanner.ScanError, match=r"\.tbi exists"):
        scan(peaks=peaks)
    assert snapshot(tmp_path) == before

    scan(peaks=peaks, force=True)
    first = index.read_bytes()
    index.unlink()
    scan(peaks=peaks)
    assert index.read_bytes() == first
    with caplog.at_level("INFO", "scanner"):
        scan(peaks=peaks)
    assert "out.bed.gz is up to date" in caplog.text

    def fail(self, path, index):
        index.write_text("half")
        raise OSError(28, "No space left on device")

    before = snapshot(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(scanner.ScanError, match="No space"):
        patch.setattr(TabixBed, "write_index", fail)
        scan(peaks=peaks, threshold=1)
    assert snapshot(tmp_path) == before
    scan(peaks=peaks, threshold=1)
    assert index.read_bytes() != first


@pytest.mark.parametrize("threshold", [0.5, 1])
def test_bigbed_holds_the_beds_rows_and_their_description(scan, tmp_path, threshold):
    result = scan(threshold=threshold)
    (path,) = scanner.export(result.store.path, tmp_path / "out.bb", threshold=threshold)
    rows = text_rows(result.peaks.read_text())
    assert bigbed_rows(path) == rows
    with bbi.open(str(path)) as file:
        assert file.is_bigbed
        assert file.schema["columns"][3:] == ["name", "score", "strand", "thickStart", "thickEnd"]
    covered = pybigtools.open(str(path)).info()["summary"]["basesCovered"]
    assert covered == sum(int(row[2]) - int(row[1]) for row in rows)


@pytest.mark.parametrize("fanout", [2, 3, 256])
def test_bigbed_indexes_of_any_depth_find_each_peak(scan, tmp_path, monkeypatch, fanout):
    monkeypatch.setattr("scanner.formats.bbi._FANOUT", fanout)
    monkeypatch.setattr("scanner.formats.bbi._PEAKS_PER_BLOCK", 2)
    contigs = {f"c{i}": real_sequence()[i * 3000 : (i + 1) * 3000] for i in range(19)}
    result = scan(genome=write_fasta(tmp_path / "g.fa", contigs), threshold=0.01)
    (path,) = scanner.export(result.store.path, tmp_path / "out.bigBed", threshold=0.01)
    rows = text_rows(result.peaks.read_text())
    assert len(rows) > 30 and bigbed_rows(path) == rows
    rust = pybigtools.open(str(path))
    with pyBigWig.open(str(path)) as file:
        for contig, start, end, *rest in rows:
            place = contig, int(start) + 1, int(start) + 2
            assert file.entries(*place) == [(int(start), int(end), "\t".join(rest))]
            assert list(rust.records(*place)) == [(int(start), int(end), *rest)]


def test_a_forced_file_that_is_restored_is_the_users_again(scan, tmp_path):
    mine = tmp_path / "out.bed"
    mine.write_text("my own")
    shutil.copy2(mine, tmp_path / "backup")
    scan(force=True)
    shutil.copy2(tmp_path / "backup", mine)
    with pytest.raises(scanner.ScanError, match="did not write it"):
        scan()
    assert mine.read_text() == "my own"


@pytest.mark.parametrize("size", [1, 7])
def test_slabs_and_sections_of_any_size_hold_the_track(scan, tmp_path, monkeypatch, contigs, size):
    """Chunks smaller and larger than a slab, with gaps and cut bins on the borders."""
    monkeypatch.setattr("scanner.exports.tracks.SLAB_BINS", 64)
    options = {"bin": size, "exclude": ["chr2:451-453", "chr2:900-1100"]}
    small, large = scan("a", chunk=100, **options), scan("b", chunk=1500, workers=3, **options)
    assert small.track.read_bytes() == large.track.read_bytes()
    file = pybigtools.open(str(small.track))
    for name in filter(contigs.get, contigs):
        values = small.store.track(name).repeat(size)[: len(contigs[name])].astype(float)
        if name == "chr2":
            values[450:453] = values[899:1100] = np.nan
        np.testing.assert_array_equal(read_track(small.track, name), values)
        for level in file.zooms():
            records = [record for *_, record in file.zoom_records(level, name)]
            assert sum(it["bases_covered"] for it in records) == np.isfinite(values).sum()
            assert sum(it["sum"] for it in records) == pytest.approx(np.nansum(values), 1e-5)


def test_help_and_errors_name_every_format(scan, command):
    store = scan().store.path
    for option, formats in [("--out", TRACK_FORMATS), ("--peaks", PEAK_FORMATS)]:
        texts = [
            command("--help").out,
            command("export", "--help").out,
            command("export", store, "--out", "x.gff").err,
            command("--tf", "CTCF", "--genome", "genome.fa", option, "x.gff").err,
        ]
        assert all(endings_of(formats) in " ".join(text.split()) for text in texts)


def test_regions_cut_peaks_and_tracks_and_the_files_follow_them(scan, tmp_path):
    whole = scan(exclude="chr2:1,196-1,300")
    store, (bed, track) = whole.store.path, (tmp_path / it for it in ("part.bed", "part.bw"))
    rows = read_rows(whole.peaks)
    summit = next(row[6] for row in rows if row[0] == "chr2")
    for first, last in (summit, 1250), (summit + 1, 2503):
        for path in bed, track:
            scanner.export(store, path, regions=f"chr2:{first + 1}-{last}")
        assert read_rows(bed) == [it for it in rows if it[0] == "chr2" and first <= it[6] < last]
        expected = read_track(whole.track, "chr2")
        expected[:first] = expected[last:] = np.nan
        np.testing.assert_array_equal(read_track(track, "chr2"), expected)
    scanner.export(store, bed)
    assert read_rows(bed) == rows
    with pytest.raises(scanner.ScanError, match="no base of --regions was scanned"):
        scanner.export(store, bed, regions="chr2:1,201-1,210")


def test_regions_cut_the_hits_of_every_matrix(genome, tmp_path):
    matrices = [scanner.load_motif(it) for it in ("MA0139.1", "MA1929.1")]
    store = scanner.scan(genome, model=matrices, hits=tmp_path / "all.tsv", p_value=0.001).path
    scanner.export(store, hits=tmp_path / "part.tsv", regions="chr2", p_value=0.001)
    header, *rows = read_rows(tmp_path / "all.tsv")
    kept = [row for row in rows if row[2] == "chr2"]
    assert read_rows(tmp_path / "part.tsv") == [header, *kept]
    assert len(kept) < len(rows) and len({row[0] for row in kept}) == 2
