"""What people type and paste into the search box."""

import numpy as np
import pytest

import scanner
from scanner.page.locus_search import LocusSearch
from scanner.view.user_tracks import known_genes, read_tracks

LENGTHS = {"chr20": 63_025_520, "HLA-A*01:01": 3503, "un_7": 900}


@pytest.fixture(scope="module")
def search():
    rows = [("chr20", 10, 90, "peak_1"), ("chr20", 100, 200, "twice"), ("un_7", 1, 9, "twice")]
    tracks = read_tracks(np.rec.fromrecords(rows, names="chrom,start,end,name"), LENGTHS)
    return LocusSearch(LENGTHS, ["CTCF", "CTCF un"], known_genes(LENGTHS), tracks)


@pytest.mark.parametrize(
    "text",
    [
        "chr20:1,200,000-1,500,000",
        "Chr20 : 1200000 - 1500000",
        "20:1,200,000–1,500,000",
        "chr20: 1 200 000 \u2014 1 500 000",
        "chr20:1\u202f200\u202f000−1\u00a0500\u00a0000",
        "chr20:1.200.000-1.500.000",
        "chr20:1200000..1500000",
        "chr20 1200000 1500000",
        "chr20 1,200,000 1,500,000",
        "chr20\t1200000\t1500000\tpeak 7\t0\t+",
        "chr20 1200000 1500000 peak_7 0 +",
        "chr20-1200000-1500000",
        "chr20_1200000_1500000",
        "chr20:1200000:1500000",
        "chr20:1200000-1500000(+)",
        "chr20:1.2Mb-1,500 kb",
        "chr20:1.2-1.5 Mb",
    ],
)
def test_a_range_as_people_write_it(search, text):
    assert search.find(text) == (("chr20", 1_199_999, 1_500_000), False, "")


@pytest.mark.parametrize(
    "text, locus",
    [
        ("chr20:1 200 000", ("chr20", 1_199_999, 1_200_000)),
        ("chr20 100 200", ("chr20", 99, 200)),
        ("20", ("chr20", 0, 63_025_520)),
        ("HLA-A*01:01", ("HLA-A*01:01", 0, 3503)),
        ("HLA-A*01:01:5-9", ("HLA-A*01:01", 4, 9)),
        ("un_7:0-50", ("un_7", 0, 50)),
        ("peak_1", ("chr20", 10, 90)),
    ],
)
def test_other_places(search, text, locus):
    assert search.find(text).locus == locus


def test_genes_peak_names_and_a_range_past_the_end(search):
    contig, start, end = search.find("hnf4a").locus
    assert contig == "chr20" and start < 43_030_000 < end < start + 100_000
    assert search.find("HNF4A+2kb")[:2] == ((contig, start - 2000, end + 2000), False)
    assert search.peak_names("CTCF_un_7_12_indirect") == [(0, "un_7", 11)]
    assert search.peak_names("CTCF_un_7_901") == []
    assert search.find("un_7:800-1000")[::2] == (
        ("un_7", 799, 900),
        "un_7 ends at 900, so the range was cut there",
    )


@pytest.mark.parametrize(
    "text, message",
    [
        ("chr20:1,20,000-1,500,000", "cannot read"),
        ("chr20:1200000-", "cannot read"),
        ("chr20:-5", "cannot read"),
        ("chr20:100-200-300", "cannot read"),
        ("chr20:1.5-2.5", "cannot read"),
        ("rs1883832", "give the position"),
        ("chr20:1.23E+07", "cannot read"),
        ("chr20:1 200", "cannot read"),
        ("chr20:100-200 chr20:300-400", "cannot read"),
        ("chr20:2000-1000", "before its start"),
        ("chr20:70,000,000-70,001,000", "only 63,025,520 bp long"),
        ("chr21:1-100", "no contig “chr21”"),
        ("HNF4AA", "do you mean HNF4A"),
        ("TP53", "which the genome lacks"),
        ("twice", "2 intervals"),
        (__file__, "no gene, contig or peak"),
    ],
)
def test_what_cannot_be_read_is_said_so(search, text, message):
    with pytest.raises(scanner.ScanError, match=message):
        search.find(text)
