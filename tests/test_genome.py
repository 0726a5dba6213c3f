import gzip
import os
import shutil
import tracemalloc

import numpy as np
import pysam
import pytest
from helpers import SLICE, fasta_text, random_sequence, real_sequence, snapshot, write_fasta

from scanner import ScanError
from scanner.genome.opening import open_genome

CONTIGS = {"a": random_sequence(250), "empty": "", "b": "acgtNNRYK" * 20, "c": "ACG"}
TEXT = fasta_text(CONTIGS)


def assert_holds(path, contigs):
    genome = open_genome(path)
    assert genome.lengths == {name: len(bases) for name, bases in contigs.items()}
    for name, bases in contigs.items():
        expected = ["ACGT".find(base) % 5 for base in f"NN{bases.upper()}NN"]
        assert genome.read(name, -2, len(bases) + 2).tolist() == expected
        assert genome.read(name, 59, 122).tolist() == (expected + [4] * 122)[61:124]


def write_bgzip(path, content):
    with pysam.BGZFile(str(path), "wb") as file:
        file.write(content)


SPELLINGS = {
    "clean": TEXT,
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "bom": "\ufeff" + TEXT,
    "blank lines": "\n" + TEXT.replace(">", "\n\n>") + "\n\n",
    "blank line within": TEXT[:64] + "\n" + TEXT[64:],
    "no final newline": TEXT.rstrip(),
    "one line a contig": fasta_text(CONTIGS, width=1000),
    "uneven": TEXT[:90] + "\n" + TEXT[90:],
    "trailing spaces": TEXT.replace("\n", " \n"),
    "descriptions": TEXT.replace(">a", ">a Homo sapiens 5'->3' é").replace(">b", ">b\tx"),
}
WRITERS = {
    "plain": lambda path, content: path.write_bytes(content),
    "gzip": lambda path, content: path.write_bytes(gzip.compress(content)),
    "bgzip": write_bgzip,
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_read_alike_and_nothing_is_written_beside_them(tmp_path, spelling, writer):
    WRITERS[writer](tmp_path / "genome", SPELLINGS[spelling].encode())
    before = snapshot(tmp_path)
    assert_holds(tmp_path / "genome", CONTIGS)
    assert snapshot(tmp_path) == before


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
        fasta_text({"a": CONTIGS["a"]}),
    ],
    ids=["width", "name", "description", "shorter", "longer", "added", "removed"],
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
    assert len(caplog.messages) == 1 and "converting it once" in caplog.text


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
        (TEXT.encode("utf-16"), "UTF-16"),
        (b">a\n", "no sequence"),
        (b">\nACGT\n", "no printable name"),
        (b">a one\nACGT\n>b\nAC\n>a two\nACGT\n", "'>a one' and '>a two'"),
        (gzip.compress(fasta_text({"a": real_sequence()[:300_000]}).encode())[:-2000], "cut short"),
        (SLICE.read_bytes()[:200_000], "cut short"),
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
