import logging
import warnings

import numpy as np
import pytest
import reference
from helpers import REFERENCE, SLICE, random_model, read_rows, read_track, write_fasta

import scanner

TRACK_TOLERANCE = 0.0006  # rounding to thousandths; 0.0015 is promised


@pytest.fixture(scope="module")
def expected(contigs):
    return {
        name: reference.track(REFERENCE.tensors, bases) for name, bases in contigs.items() if bases
    }


def binned(values, size, statistic):
    with warnings.catch_warnings(action="ignore"):
        bins = [statistic(values[i : i + size]) for i in range(0, len(values), size)]
    return np.repeat(bins, size)[: len(values)]


@pytest.mark.parametrize("engine", ["fused", "torchscript"])
def test_per_base_track_is_the_reference(scan, expected, engine):
    result = scan(bin=1, chunk=333, engine=engine)
    for name, values in expected.items():
        np.testing.assert_allclose(read_track(result.track, name), values, atol=TRACK_TOLERANCE)
        np.testing.assert_allclose(result.store.track(name), values, atol=TRACK_TOLERANCE)
    assert np.isfinite(read_track(result.track, "one")).sum() == 1
    assert np.isfinite(read_track(result.track, "hundred")).sum() == 0


@pytest.mark.parametrize("strand", ["forward", "reverse"])
def test_one_strand_with_random_weights(scan, contigs, strand):
    model = random_model(7)
    values = read_track(scan(model=model, bin=1, strand=strand, chunk=250).track, "chr10")
    expected = reference.track(model.tensors, contigs["chr10"], strand)
    np.testing.assert_allclose(values, expected, atol=TRACK_TOLERANCE)


@pytest.mark.parametrize(
    "size, name, statistic",
    [(10, "mean", np.nanmean), (7, "max", np.nanmax), (1000, "mean", np.nanmean)],
)
def test_bins_count_from_each_contigs_start(scan, expected, size, name, statistic):
    result = scan(bin=size, bin_stat=name, chunk=450)
    for contig, values in expected.items():
        track = read_track(result.track, contig)
        np.testing.assert_allclose(track, binned(values, size, statistic), atol=TRACK_TOLERANCE)


def test_files_do_not_depend_on_chunks_or_workers(scan):
    options = {"genome": SLICE, "regions": "chr20_slice:1-150,000", "threshold": 0.01}
    whole = scan("whole", **options)
    assert len(read_rows(whole.peaks)) > 200
    for name, chunk, workers in [("small", 1_030, 1), ("parallel", 20_000, 3)]:
        other = scan(name, chunk=chunk, workers=workers, **options)
        assert other.track.read_bytes() == whole.track.read_bytes()
        assert other.peaks.read_bytes() == whole.peaks.read_bytes()
        assert (other.store.peaks(threshold=0.01) == whole.store.peaks(threshold=0.01)).all()


def test_peaks_do_not_depend_on_the_bin(scan):
    assert (
        scan("a", bin=1).peaks.read_text()
        == scan("b", bin=500, bin_stat="max").peaks.read_text()
        != ""
    )


def test_regions_equal_the_whole_scan_inside_and_are_empty_outside(scan, tmp_path):
    bed = tmp_path / "regions.bed"
    bed.write_text("chr2\t383\t422\nchr2\t424\t611\nchr2\t903\t2200\n")
    whole = scan("whole")
    part = scan("part", regions=[bed, "one"], exclude="chr2:991-1,013", chunk=300)

    expected, inside = read_track(whole.track, "chr2"), np.zeros(2503, bool)
    inside[383:422] = inside[424:611] = inside[903:990] = inside[1013:2200] = True
    np.testing.assert_array_equal(
        read_track(part.track, "chr2"), np.where(inside, expected, np.nan)
    )
    assert np.isnan(read_track(part.track, "chr10")).all()

    clipped, _excluded, kept, single = (row for row in read_rows(whole.peaks) if row[0] != "chr10")
    clipped[1:3] = 383, 422
    assert read_rows(part.peaks) == [clipped, kept, single]


@pytest.mark.parametrize("strand", ["both", "reverse"])
def test_scattered_regions_have_the_very_bins_and_peaks_of_a_whole_scan(scan, tmp_path, strand):
    rng = np.random.default_rng(0)
    lengths, gaps = rng.integers(1, 250, 200), rng.integers(1, 1400, 200)
    ends, inside = np.cumsum(lengths + gaps), np.zeros(200_000, bool)
    regions = np.column_stack([ends - lengths, ends])
    np.savetxt(tmp_path / "regions.bed", regions, "chr20_slice\t%d\t%d")
    for start, end in regions:
        inside[start:end] = True
    options = {"genome": SLICE, "bin": 1, "strand": strand}
    whole = scan("whole", regions="chr20_slice:1-200,000", **options).store
    part = scan("part", regions=tmp_path / "regions.bed", **options).store

    values, its_values = (store.track("chr20_slice:1-200,000") for store in (whole, part))
    np.testing.assert_array_equal(its_values, np.where(inside, values, np.nan))
    peaks, its_peaks = (store.peaks(threshold=0.01) for store in (whole, part))
    columns = ["summit", "logit", "strand"]
    assert its_peaks[columns].tolist() == peaks[inside[peaks["summit"]]][columns].tolist()
    assert len(its_peaks) > 30


def test_a_genome_of_gaps_gives_files_that_open(scan, tmp_path):
    import pyBigWig

    result = scan(genome=write_fasta(tmp_path / "gaps.fa", {"a": "N" * 5000, "b": "ACGT"}))
    assert np.isnan(read_track(result.track, "a")).all()
    with pyBigWig.open(str(result.track)) as file:
        assert file.chroms() == {"a": 5000, "b": 4}
        assert not file.intervals("a")
    assert result.peaks.read_text() == ""
    assert len(result.store.peaks()) == 0


def test_several_models_equal_separate_scans(scan, tmp_path):
    other = random_model(5, name="../other one")
    scan(model=[REFERENCE, other], out=tmp_path / "{tf}.bw", workers=2, chunk=1000)
    assert scanner.open_store(tmp_path / "factors.zarr").factors == ["ref", "../other one"]
    for model, stem in [(REFERENCE, "ref"), (other, "_._other_one")]:
        alone = scan(f"alone-{stem}", model=model)
        assert (tmp_path / f"{stem}.bw").read_bytes() == alone.track.read_bytes()
        assert (tmp_path / f"{stem}.bed").read_bytes() == alone.peaks.read_bytes()


def test_no_track_gives_the_same_peaks(scan):
    bare = scan("bare", track=False)
    assert not bare.track.exists()
    assert bare.peaks.read_text() == scan("full").peaks.read_text()
    with pytest.raises(scanner.ScanError, match="no track"):
        bare.store.track("chr2")


def test_a_model_without_a_cut_off_gets_a_notice(scan, caplog):
    with caplog.at_level(logging.WARNING):
        scan(model=random_model(0))
    assert "no cut-off of its own; using 0.5" in caplog.text


def test_the_local_cluster_listens_on_loopback_only_and_stops():
    import psutil

    from scanner.pipeline.runners import local_cluster

    def listening():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    before = listening()
    with local_cluster(2) as client:
        assert client.submit(abs, -1).result() == 1
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
    assert listening() == before
