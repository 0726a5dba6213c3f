import gzip

import numpy as np
import pytest

from scanner import ScanError
from scanner.core.spans import merge, subtract
from scanner.genome.regions import read_bed, read_regions

LENGTHS = {"chr1": 2_000_000, "chrM": 500, "HLA-A*01:01": 300}
BED = "chr1\t10\t20\nchr1\t1000000\t1000050\nchrM\t0\t500\n"
EXPECTED = {"chr1": [[10, 20], [1_000_000, 1_000_050]], "chrM": [[0, 500]]}


def regions(selection):
    return {name: rows.tolist() for name, rows in read_regions(selection, LENGTHS).items()}


@pytest.mark.parametrize(
    "text, expected",
    [
        ("chr1:1,000,001-1,000,050", {"chr1": [[1_000_000, 1_000_050]]}),
        ("1:5–9", {"chr1": [[4, 9]]}),
        ("chr1:7", {"chr1": [[6, 7]]}),
        ("MT", {"chrM": [[0, 500]]}),
        ("chrM:401-9000", {"chrM": [[400, 500]]}),
        ("HLA-A*01:01", {"HLA-A*01:01": [[0, 300]]}),
        ("HLA-A*01:01:2-3", {"HLA-A*01:01": [[1, 3]]}),
    ],
)
def test_typed_regions_count_from_one(text, expected):
    assert regions(text) == expected


@pytest.mark.parametrize(
    "content",
    [
        BED.encode(),
        gzip.compress(BED.encode()),
        BED.replace("\n", "\r\n").encode("utf-8-sig"),
        ('browser position chr1:1-9\ntrack name="a b"\n# note\n\n' + BED + "\t\t\n").encode(),
        ("chrom\tstart\tend\n" + BED).encode(),
        BED.replace("\t", "  ").encode(),
        BED.replace("chr1", '"chr1"').replace("1000000\t", "1e+06\t").encode(),
        b"MT\t0\t600\n1\t1000000\t1000050\nchr1\t15\t20\nchr1\t10\t17\nchr9\t1\t2",
    ],
    ids=["clean", "gzip", "windows", "comments", "header", "spaces", "from R", "untidy"],
)
def test_bed_spellings_read_alike(tmp_path, content):
    (tmp_path / "x.bed").write_bytes(content)
    assert regions(tmp_path / "x.bed") == EXPECTED


@pytest.mark.parametrize(
    "line, message",
    [
        ("chr1\t30\t20", "line 4: the start 30 lies after the end 20"),
        ("chr1\tten\t20", "line 4: 'ten' is no position"),
        ("chr1\t1.000\t2.000", "line 4: '1.000' is no position"),
        ("chr1\t1.23E+06\t1.24E+06", "line 4: '1.23E"),
        ("chr1\t-5\t20", "line 4: '-5' is no position"),
        ("chr1,5,20", "line 4: expected contig, start and end"),
        ("chrM\t700\t800", "chrM:800, but chrM is 500 bp long; is it from another assembly"),
    ],
)
def test_bad_lines_are_refused_with_their_place(tmp_path, line, message):
    (tmp_path / "x.bed").write_text(BED + line)
    with pytest.raises(ScanError, match=rf"x\.bed.*{message}"):
        regions(tmp_path / "x.bed")


def test_the_summit_is_narrowpeaks_or_the_midpoint(tmp_path):
    rest = "\t.\t0\t.\t1\t-1\t-1\t"
    (tmp_path / "x").write_text(f"chr1\t100\t200{rest}7\nchr1\t100\t200{rest}-1\nchr1\t10\t20\n")
    assert read_bed(tmp_path / "x", LENGTHS)["chr1"][:, 2].tolist() == [107, 150, 15]
    (tmp_path / "from pandas").write_text(f"chr1\t100.0\t200.0{rest}7.0\n")
    assert read_bed(tmp_path / "from pandas", LENGTHS)["chr1"].tolist() == [[100, 200, 107]]


def test_text_for_numbers_on_the_first_line_is_no_header(tmp_path):
    (tmp_path / "x.bed").write_text("chr1\tten\ttwenty\n" + BED)
    with pytest.raises(ScanError, match="line 1: 'ten' is no position"):
        regions(tmp_path / "x.bed")


def test_overruns_aliases_and_absent_contigs_get_notices(tmp_path, caplog):
    (tmp_path / "x.bed").write_text("MT\t0\t600\nMT\t400\t501\nchr9\t1\t2\n")
    assert regions(tmp_path / "x.bed") == {"chrM": [[0, 500]]}
    for notice in ("reading MT as chrM", "leaving out chr9", "clipped 2 interval"):
        assert notice in caplog.text


def test_an_empty_file_gets_a_notice(tmp_path, caplog):
    (tmp_path / "x.bed").touch()
    assert regions(tmp_path / "x.bed") == {}
    assert "x.bed holds no interval" in caplog.text


def test_an_exact_name_comes_before_an_alias():
    assert list(read_regions("1", {"chr1": 5, "1": 5})) == ["1"]


def test_no_name_in_common_shows_both_spellings(tmp_path):
    (tmp_path / "x.bed").write_text("scaffold_1\t0\t9\n")
    with pytest.raises(ScanError, match="names scaffold_1, but the genome has chr1, chrM"):
        regions(tmp_path / "x.bed")


def test_interval_arithmetic_agrees_with_sets():
    def bases(intervals):
        return {base for start, end in intervals for base in range(start, end)}

    rng = np.random.default_rng(0)
    for _ in range(300):
        kept, removed = (np.sort(rng.integers(0, 40, (rng.integers(5), 2))) for _ in range(2))
        result = subtract(merge(kept), merge(removed))
        assert bases(result) == bases(kept) - bases(removed)
        assert (np.diff(result.ravel()) > 0).all()


def test_columns_after_narrowpeaks_keep_the_summit_and_bed12_has_none(tmp_path):
    narrow, blocks = "\t.\t0\t.\t1\t-1\t-1\t2", "\t.\t0\t+\t100\t200\t0\t2\t10,20,\t0,80,"
    rows = [narrow + "\tGENE", narrow + "\t5.0\t5.0\t100\t200", blocks]
    (tmp_path / "x").write_text("".join(f"chr1\t100\t200{rest}\n" for rest in rows))
    assert read_bed(tmp_path / "x", LENGTHS)["chr1"][:, 2].tolist() == [102, 102, 150]
