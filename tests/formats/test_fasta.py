import gzip
import os

import pysam
import pytest
from helpers import fasta_text, random_sequence

from scanner import ScanError
from scanner.core.bases import encode
from scanner.formats.fasta import read_records

RECORDS = {"a": random_sequence(250), "empty": "", "b": "acgtNRacgt"}
CLEAN = fasta_text(RECORDS)


@pytest.mark.parametrize("block", [7, 2**22])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        gzip.compress(CLEAN.encode()),
        ("\ufeff\n" + CLEAN.replace("\n", " \r\n\r\n")).encode(),
        CLEAN.replace(">a", "> a described\there").replace("\n", "\r").rstrip().encode(),
    ],
    ids=["clean", "gzip", "windows", "described"],
)
def test_saved_forms_read_alike(tmp_path, monkeypatch, content, block):
    monkeypatch.setattr("scanner.formats.fasta._BLOCK", block)
    (tmp_path / "in.fa").write_bytes(content)
    found = [(name, codes.tolist()) for name, codes in read_records(tmp_path / "in.fa")]
    assert found == [(name, encode(bases).tolist()) for name, bases in RECORDS.items()]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "an empty file"),
        (b"@read\nACGT\n+\nIIII\n", "FASTQ"),
        (b">p\nMEEPQSDPSVEPPLSQETFSDLWKLL\n", "protein"),
        (b"ACGTACGT\n", "without a '>name'"),
        (b">a\nACGT\n>b\n1 ACGT\n", r"record 2 \(b\) has a character"),
        (b">a\nACGT\n>\nACGT\n", "record 2 has no printable name"),
        (b">1 ACGT 1\n>2 ACGT 0\n", "names but no sequence"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
    ],
)
def test_other_files_are_refused_by_their_look(tmp_path, content, message):
    (tmp_path / "in.fa").write_bytes(content)
    with pytest.raises(ScanError, match=message):
        list(read_records(tmp_path / "in.fa"))


def test_a_bgzip_file_that_ends_between_blocks_is_refused(tmp_path):
    with pysam.BGZFile(str(path := tmp_path / "in.fa.gz"), "wb") as file:
        file.write(CLEAN.encode())
    assert len(list(read_records(path))) == len(RECORDS)
    (joined := tmp_path / "joined.gz").write_bytes(path.read_bytes() + gzip.compress(b">c\nAC\n"))
    assert len(list(read_records(joined))) == len(RECORDS) + 1
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(ScanError, match="cut short"):
        list(read_records(path))


def test_so_is_one_that_comes_through_a_pipe(tmp_path):
    with pysam.BGZFile(str(path := tmp_path / "in.fa.gz"), "wb") as file:
        file.write(CLEAN.encode())

    def piped(content):
        reading, writing = os.pipe()
        with os.fdopen(reading), os.fdopen(writing, "wb") as sender:
            sender.write(content)
            sender.close()
            return list(read_records(f"/dev/fd/{reading}"))

    assert len(piped(path.read_bytes())) == len(RECORDS)
    with pytest.raises(ScanError, match="cut short"):
        piped(path.read_bytes()[:-28])
