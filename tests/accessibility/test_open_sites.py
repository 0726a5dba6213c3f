"""From an accessibility file to the state of every 10 bases."""

import gzip
import os

import numpy as np
import pyBigWig
import pytest

from scanner import ScanError
from scanner.accessibility import states
from scanner.accessibility.open_site_files import covered_regions, read_open_sites
from scanner.genome.regions import places
from scanner.kinds.matrix_hits import as_boxes

LENGTHS = {"chr1": 3_000_000, "chr2": 40_000}
RNG = np.random.default_rng(0)
SUMMITS = np.sort(RNG.choice(np.arange(1000, 2_999_000, 400), 150, replace=False)) + 5
SIGNALS = RNG.permutation(150) + 5.0


def narrow_peaks(name="chr1", signals=SIGNALS, flank=75):
    return [
        f"{name}\t{at - flank}\t{at + flank}\t.\t0\t.\t{signal}\t-1\t-1\t{flank}"
        for at, signal in zip(SUMMITS, signals, strict=True)
    ]


@pytest.fixture
def read(tmp_path):
    def sites(lines, lengths=LENGTHS):
        (path := tmp_path / "open.bed").write_text("\n".join(lines))
        return read_open_sites(path, lengths)

    return sites


def write_bigwig(path, values, header=(("chr1", 3_000_000),)):
    """Write a value for every 10 bases, with an independent writer."""
    with pyBigWig.open(str(path), "w") as file:
        file.addHeader(list(header), maxZooms=0)
        file.addEntries(header[0][0], 0, values=values.astype(float).tolist(), span=10, step=10)
    return path


def test_only_the_order_of_the_signals_counts(read):
    sites = read(narrow_peaks())
    assert sites.summits.tolist() == SUMMITS.tolist() and sites.is_ranked
    assert (np.diff(sites.strengths[SIGNALS.argsort()]) >= 0).all() and np.ptp(sites.strengths) > 8
    assert read(narrow_peaks(signals=np.log(SIGNALS) - 3)).checksum == sites.checksum
    assert read(narrow_peaks(signals=SIGNALS[::-1])).checksum != sites.checksum


def test_a_comma_groups_thousands_or_marks_decimals(read):
    ranks = SIGNALS.argsort().argsort()
    grouped = [f"{990 + rank:,}" for rank in ranks]
    decimal = [f"{(990 + rank) / 1000:g}".replace(".", ",") for rank in ranks]
    for signals in (grouped, decimal):
        assert read(narrow_peaks(signals=signals)).checksum == read(narrow_peaks()).checksum


def test_a_deeper_experiment_leaves_the_strong_sites_alone(read):
    weak = [f"chr1\t{at + 130}\t{at + 280}\t.\t0\t.\t1\t-1\t-1\t75" for at in SUMMITS]
    deep = read(narrow_peaks() + weak)
    assert deep.strengths[::2].tolist() == read(narrow_peaks()).strengths.tolist()


def test_scaffolds_are_ranked_as_a_chromosome_is(read):
    signals = RNG.permutation(300)
    whole = [f"chr1 {at}9000 {at}9150 . {it}" for at, it in enumerate(signals)]
    pieces = [f"s{at:03} 9000 9150 . {it}" for at, it in enumerate(signals)]
    cut = read(pieces, {f"s{at:03}": 10_000 for at in range(300)})
    assert abs(cut.strengths - read(whole).strengths).max() <= 1


def test_one_chromosome_of_a_genome_has_the_same_sites(read):
    lines = narrow_peaks() + narrow_peaks("chr3", SIGNALS + 90)
    alone, both = read(lines), read(lines, {**LENGTHS, "chr3": 3_000_000})
    assert both.strengths[:150].tolist() == alone.strengths.tolist()


def test_files_as_people_save_them(read, tmp_path):
    clean, lines = read(narrow_peaks()).checksum, narrow_peaks()
    again = [line.replace("\t-1\t75", "\t-1\t95") for line in narrow_peaks(signals=SIGNALS / 99)]
    scores = [f"chr1 {at - 75} {at + 75} x {it}" for at, it in zip(SUMMITS, SIGNALS, strict=True)]
    thick = [f"{line} + {line.split()[1]} {line.split()[2]} 0" for line in scores]
    annotated = [f"{line} + {distance}" for distance, line in enumerate(scores)]
    assert read(annotated).checksum == clean
    header = ["track name=x", "chrom\tstart\tend", ""]
    for other in (lines[::-1] + lines, lines + again, header + narrow_peaks("1"), scores, thick):
        assert read(other).checksum == clean
    (path := tmp_path / "x.gz").write_bytes(gzip.compress("\r\n".join(lines).encode("utf-8-sig")))
    assert read_open_sites(path, LENGTHS).checksum == clean


def test_a_pipe_loses_no_peak(read):
    reading, writing = os.pipe()
    with os.fdopen(reading):
        with os.fdopen(writing, "w") as pipe:
            pipe.write("\n".join(narrow_peaks()[:90]))
        piped = read_open_sites(f"/dev/fd/{reading}", LENGTHS)
    assert piped.checksum == read(narrow_peaks()[:90]).checksum


def test_three_columns_have_no_rank_and_an_uncertain_summit(read, caplog):
    sites = read(["chr2\t100\t250", "chr2\t1000\t1400", "chr2\t1300\t1600", "chr2\t39950\t40050"])
    assert (sites.summits - places(1, 0)).tolist() == [175, 1300, 39975]
    assert sites.blurs.tolist() == [0, 100, 0] and not sites.is_ranked
    assert "ranks no peak" in caplog.text and "clipped 1" in caplog.text


@pytest.mark.parametrize(
    "lines, message",
    [
        ([], "no open site"),
        (["scaffold\t1\t200"], "names scaffold, but the genome has chr1"),
        (["chr1\t1\t200", "chr2\t50000\t50200"], "chr2 is 40,000 bp long.*another assembly"),
        (["chr1\t1\t200", "chr1\tx\t5"], "line 2"),
        (["chr1 1 9 . 4", "chr1 50 90 . NA", "chr1 200 300 . 5"], "line 2.*signal"),
        ([f"chr1\t{at}\t{at + 10}\t{at % 7}" for at in range(0, 500, 10)], "bedGraph.*bigWig"),
    ],
)
def test_refusals(read, lines, message):
    with pytest.raises(ScanError, match=message):
        read(lines)


def test_reads_are_not_taken_for_peaks(read):
    starts = RNG.integers(0, 2_000_000, 12_000)
    with pytest.raises(ScanError, match=r"too many.*call peaks"):
        read([f"chr1\t{at}\t{at + 50}" for at in starts])


def test_a_bigwig_gives_the_sites_of_its_peaks(read, tmp_path):
    summits = np.r_[SUMMITS, 1_000_005]  # one lies on the border between two blocks
    values = RNG.poisson(0.3, 300_000).astype(float)
    for at, signal in zip(summits // 10, np.r_[SIGNALS, 4.0], strict=True):
        values[at - 12 : at + 13] += signal * np.bartlett(25)
    found = read_open_sites(write_bigwig(tmp_path / "a.bw", values), LENGTHS)
    nearest = abs(found.summits[:, None] - summits).argmin(axis=0)
    assert abs(found.summits[nearest] - summits).max() <= 30 and len(found.summits) < 300
    assert abs(found.strengths[nearest[:-1]] - read(narrow_peaks()).strengths).max() <= 1
    scaled = write_bigwig(tmp_path / "a.bw", np.where(values, values / 64, -2), [("1", 3_000_000)])
    assert read_open_sites(scaled, LENGTHS, workers=2).checksum == found.checksum


def test_bad_bigwigs(tmp_path):
    path = write_bigwig(tmp_path / "a.bw", np.ones(4000), [("chr2", 40_000)])
    with pytest.raises(ScanError, match="no open site"):
        read_open_sites(path, LENGTHS)
    with pytest.raises(ScanError, match=r"chr2 40,000 bp, but it is 41,000.*another assembly"):
        read_open_sites(path, {"chr2": 41_000})
    whole = path.read_bytes()
    block = int.from_bytes(whole[16:24], "little") + 20  # within the first block of data
    for damaged in (whole[:-60], whole[:40], whole[:block] + bytes(20) + whole[block + 20 :]):
        path.write_bytes(damaged)
        with pytest.raises(ScanError, match=r"a\.bw.*whole bigWig"):
            read_open_sites(path, LENGTHS)


def test_a_contig_with_no_site_is_closed_if_short_and_unknown_if_long(read, caplog):
    lengths = {**LENGTHS, "chr3": 9_000_000}
    sites, regions = read(narrow_peaks(), lengths), dict.fromkeys(lengths)
    assert list(covered_regions(sites, regions, lengths, "x.bed")) == ["chr1", "chr2"]
    assert "chr3; leaving" in caplog.text and "chr2; scoring" in caplog.text
    with pytest.raises(ScanError, match="on chr1, but none on chr2"):
        covered_regions(sites, {"chr2": None}, lengths, "x.bed")


def test_states_are_as_defined(read):
    wide = ["chr2\t5000\t5900", "chr2\t6100\t6700\t.\t0\t.\t9\t-1\t-1\t60", "chr2\t20\t170"]
    sites = read(
        [line + "\t.\t0\t.\t3" * (line.count("\t") == 2) for line in wide] + narrow_peaks()
    )
    stretches = np.array(
        [[SUMMITS[40] - 3005, SUMMITS[44] + 995], places(1, np.array([-160, 9000]))]
    )
    found = np.unravel_index(states.Openness(sites).states(stretches), states.SHAPE)

    at = np.concatenate([np.arange(start + 5, end, 10) for start, end in stretches])[:, None]
    offsets, weights = sites.summits - at, sites.strengths + 2
    site = abs(offsets).argmin(axis=1)
    outside = np.maximum(sites.edges[::2] - at, at - sites.edges[1::2]).clip(0).min(axis=1)
    distance = np.maximum(np.minimum(abs(offsets).min(axis=1), 125 + outside), sites.blurs[site])
    others = np.arange(len(weights)) != site[:, None]
    neighbours = ((offsets >= -1000) & (offsets < 1000) & others) @ weights
    around = ((offsets >= -100_000) & (offsets < 100_000)) @ weights
    expected = [
        np.digitize(distance, states.DISTANCES) - 1,
        sites.strengths[site] * (distance < 2000),
        np.digitize(neighbours, states._NEIGHBOURS) - 1,
        np.digitize(around, states._SURROUNDINGS) - 1,
    ]
    np.testing.assert_array_equal(found, expected)
    assert all(len(np.unique(column)) > 1 for column in expected)


def test_a_matrix_site_becomes_a_box():
    logits = RNG.normal(size=5000).astype(np.float32)
    logits[2000:2100] = np.nan
    best = [np.fmax.reduce(logits[max(i - 42, 0) : i + 43]) for i in range(len(logits))]
    np.testing.assert_array_equal(as_boxes(logits, np.float32(2)), np.array(best) + 2 + 0 * logits)
