import gzip
import os
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import py2bit
import pysam
import pytest
from genome_files import WRITERS, two_bit
from helpers import SLICE, fasta_text, random_sequence, real_sequence, snapshot, write_fasta

from scanner import ScanError
from scanner.formats.twobit import write_two_bit
from scanner.genome.references import open_genome

CONTIGS = {"a": random_sequence(250), "empty": "", "b": "acgtNNRYK" * 20, "c": "ACG"}
TEXT = fasta_text(CONTIGS)


def assert_holds(path, contigs):
    genome = open_genome(path)
    assert genome.lengths == {name: len(bases) for name, bases in contigs.items()}
    for name, bases in contigs.items():
        expected = ["ACGT".find(base) % 5 for base in f"NN{bases.upper()}NN"]
        assert genome.read(name, -2, len(bases) + 2).tolist() == expected
        assert genome.read(name, 59, 122).tolist() == (expected + [4] * 122)[61:124]


SPELLINGS = {
    "clean": TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "joined files with a bom each": TEXT.replace(">", "\ufeff>"),
    "joined files with no final newline": TEXT.replace("\n>c", ">c"),
    "blank lines": "\n" + TEXT.replace(">", "\n\n>") + "\n\n",
    "blank line within": TEXT[:64] + "\n" + TEXT[64:],
    "no final newline": TEXT.rstrip(),
    "one line a contig": fasta_text(CONTIGS, width=1000),
    "uneven": TEXT[:90] + "\n" + TEXT[90:],
    "trailing spaces": TEXT.replace("\n", " \n"),
    "descriptions": TEXT.replace(">a", ">a Homo sapiens 5'->3' é").replace(">b", ">b\tx"),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_read_alike_and_nothing_is_written_beside_them(tmp_path, spelling, writer):
    WRITERS[writer](tmp_path / "genome", SPELLINGS[spelling].encode())
    before = snapshot(tmp_path)
    assert_holds(tmp_path / "genome", CONTIGS)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("writer", WRITERS)
def test_a_genome_in_utf16(tmp_path, writer):
    WRITERS[writer](tmp_path / "genome", TEXT.encode("utf-16"))
    assert_holds(tmp_path / "genome", CONTIGS)


@pytest.mark.parametrize("writer", ["plain", "bgzip"])
@pytest.mark.parametrize(
    "new",
    [
        fasta_text(CONTIGS, width=50),
        TEXT.replace(">a", ">z"),
        TEXT.replace(">a", ">a more"),
        fasta_text({**CONTIGS, "a": CONTIGS["a"][:-1], "b": CONTIGS["b"][:-1]}),
        fasta_text({**CONTIGS, "c": "ACGT"}),
        fasta_text({**CONTIGS, "d": "TT"}),
        fasta_text({"a": CONTIGS["a"][:-1]}),
        fasta_text({"a": CONTIGS["a"]}, width=50),
    ],
    ids=[
        "width",
        "name",
        "description",
        "shorter",
        "longer",
        "added",
        "only a part",
        "rewrapped part",
    ],
)
def test_a_stale_index_is_not_believed_even_if_newer(tmp_path, writer, new):
    path = tmp_path / "genome.fa"
    WRITERS[writer](path, TEXT.encode())
    pysam.faidx(str(path))
    WRITERS[writer](path, new.encode())
    os.utime(path, (0, 0))
    records = (record.split("\n") for record in new.split(">")[1:])
    assert_holds(path, {header.split()[0]: "".join(lines) for header, *lines in records})


def test_a_file_rewritten_under_its_old_date_is_read_afresh(tmp_path):
    for contigs in ({"a": "ACGT" * 50}, {"a": "TGCA" * 50}):
        path = tmp_path / "genome.fa.gz"
        path.write_bytes(gzip.compress(fasta_text(contigs).encode(), compresslevel=0))
        os.utime(path, (0, 0))
        assert_holds(path, contigs)


def test_a_current_index_is_used_and_a_gzip_is_converted_once(tmp_path, caplog):
    caplog.set_level("INFO", "scanner")
    shutil.copy(SLICE, tmp_path / "bgzip.fa.gz")
    pysam.faidx(str(tmp_path / "bgzip.fa.gz"))
    open_genome(tmp_path / "bgzip.fa.gz")
    assert caplog.messages == []
    (tmp_path / "gzip.fa.gz").write_bytes(gzip.compress(TEXT.encode()))
    for _ in range(2):
        open_genome(tmp_path / "gzip.fa.gz")
    assert caplog.text.count("converting it once") == 1


def test_ranges_across_bgzip_blocks():
    genome, expected = (
        open_genome(SLICE),
        np.array(["ACGT".find(b) for b in real_sequence().upper()]),
    )
    for start, length in np.random.default_rng(0).integers(1, [1_300_000, 200_000], (30, 2)):
        np.testing.assert_array_equal(
            genome.read("chr20_slice", start, start + length), expected[start : start + length]
        )


def test_a_long_contig_is_never_held_whole(tmp_path):
    (tmp_path / "long.fa.gz").write_bytes(gzip.compress(b">a\n" + b"ACGT" * 25_000_000, 1))
    tracemalloc.start()
    codes = open_genome(tmp_path / "long.fa.gz").read("a", 99_999_996, 100_000_001)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert codes.tolist() == [0, 1, 2, 3, 4]
    assert peak < 40_000_000


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "an empty file"),
        (b"@read\nACGT\n+\nIIII\n", "FASTQ"),
        (b">p\nMEGDAVEAIVEESETFIKGKERKTYQRRREGGQEEDACHLPQNQ\n", "protein"),
        (b">r\nACGUUGCAUU\n", "RNA"),
        (b"<!DOCTYPE html><title>404</title>", "web page"),
        (b"ACGT\nACGT\n", "without a '>name' line"),
        (TEXT.encode("utf-16-le"), "UTF-16"),
        (b">a\n", "no sequence"),
        (b">\nACGT\n", "no printable name"),
        (b">a one\nACGT\n>b\nAC\n>a two\nACGT\n", "'>a one' and '>a two'"),
        (gzip.compress(fasta_text({"a": real_sequence()[:300_000]}).encode())[:-2000], "cut short"),
        (SLICE.read_bytes()[:200_000], "cut short"),
        (b"BZh9 and then no bzip2", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_what_they_look_like(tmp_path, content, message):
    (tmp_path / "genome").write_bytes(content)
    with pytest.raises(ScanError, match=message):
        open_genome(tmp_path / "genome")


def test_a_character_that_is_no_base_is_located(tmp_path):
    genome = open_genome(write_fasta(tmp_path / "genome.fa", {"a": "ACGT" * 30 + "121ACGT"}))
    with pytest.raises(ScanError, match="no base at a:121"):
        genome.read("a", 0, 200)


@pytest.mark.parametrize("name, writer", [("genome.fa.gz", "plain"), ("genome.fa", "gzip")])
def test_the_content_decides_and_not_the_name(tmp_path, name, writer):
    WRITERS[writer](tmp_path / name, TEXT.encode())
    assert_holds(tmp_path / name, CONTIGS)


def test_a_failed_download_is_named_as_such(tmp_path):
    (tmp_path / "hg19.fa.gz").write_text("<html><h1>Not Found</h1></html>")
    with pytest.raises(ScanError, match="web page"):
        open_genome(tmp_path / "hg19.fa.gz")


@pytest.mark.parametrize("order", "<>")
def test_2bit_in_either_byte_order(tmp_path, order):
    (tmp_path / "genome").write_bytes(two_bit({**CONTIGS, "last": ""}, order))
    assert_holds(tmp_path / "genome", {**CONTIGS, "last": ""})


def test_2bit_cut_anywhere_is_refused(tmp_path, capfd):
    content = two_bit({"a": "ACgtNNAC" * 3, "b": "nnACGTTGCAA"})
    for size in range(4, len(content)):
        (tmp_path / "cut.2bit").write_bytes(content[:size])
        with pytest.raises(ScanError, match=r"cut\.2bit is a 2bit file cut short"):
            open_genome(tmp_path / "cut.2bit")
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "old, new, message",
    [
        (b"\1y", b"\1x", "two contigs of the same name"),
        (b"\x1a\0\0\0\0", b"\x1a\1\0\0\0", "64-bit offsets; convert it"),
        (b"\x1a\0\0\0\0\2\0\0", b"\x1a\0\0\0\0\2\0\x7f", "over 2,000,000 contigs"),
    ],
)
def test_2bit_that_cannot_be_used_says_why(tmp_path, old, new, message):
    (tmp_path / "g.2bit").write_bytes(two_bit({"x": "ACGT", "y": "TT"}).replace(old, new))
    with pytest.raises(ScanError, match=message):
        open_genome(tmp_path / "g.2bit")


def test_threads_may_share_a_2bit_genome(tmp_path):
    contigs = {base: base * 20_000 for base in "ACGT"}
    (tmp_path / "g.2bit").write_bytes(two_bit(contigs))
    genome = open_genome(tmp_path / "g.2bit")
    with ThreadPoolExecutor(4) as pool:
        codes = pool.map(lambda name: set(genome.read(name, 0, 20_000)), "ACGT" * 100)
    assert list(codes) == [{0}, {1}, {2}, {3}] * 100


@pytest.mark.parametrize("long_offsets", [False, True])
def test_written_2bit_is_read_by_another_library(tmp_path, monkeypatch, long_offsets):
    monkeypatch.setattr("scanner.formats.twobit._BLOCK", 8)
    if long_offsets:
        monkeypatch.setattr("scanner.formats.twobit._MAX_BASES_WITH_SHORT_OFFSETS", 0)
    contigs = {"gaps": "NNACGTNNNNNNNNNNNNACGTACNNNNNNNNAN", "n": "N" * 8, "a": CONTIGS["a"]}
    genome = open_genome(write_fasta(tmp_path / "g.fa", {"empty": "", **contigs}))
    write_two_bit(genome, tmp_path / "g.2bit")
    with py2bit.open(str(tmp_path / "g.2bit")) as file:
        assert {name: file.sequence(name) for name in file.chroms()} == contigs
