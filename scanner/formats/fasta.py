"""FASTA read from start to end, and telling it from the files that end up in its place."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from scanner.core.bases import Codes
from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, input_file
from scanner.formats.contigs import check_contig, check_count
from scanner.formats.indexed_fasta import (
    CODE_OF_BYTE,
    MAX_HEADER_BYTES,
    NO_BASE,
    WHITESPACE,
    Record,
)
from scanner.formats.text import BGZIP_START, read_text

_TWO_BIT = (bytes.fromhex("4327411a"), bytes.fromhex("1a412743"))
_LOOKS = {
    r"\Z": "an empty file",
    r"@[^\n]*\n[^\n]*\n\+": "FASTQ reads",
    r"<": "a web page, perhaps from a failed download",
    r"LOCUS|ID   ": "a GenBank or EMBL record",
    r"version https://git-lfs": "a Git LFS pointer",
    r"(?i:[acgtn\s]+)\Z": "sequence without a '>name' line",
    r"[^>]": "text without a '>name' line at its start",
}


def genome_format(path: Path) -> Literal["2bit", "plain", "bgzip", "stream"]:
    """Name the file's format, or refuse it with what it looks like."""
    if not path.is_file():
        raise ScanError(f"{path} is a pipe or device; a genome is read more than once, so save it")
    with path.open("rb") as file:
        magic = file.read(64)
    if magic[:4] in _TWO_BIT:
        return "2bit"
    with read_text(path) as text:
        start = text.read(2**16).lstrip()
    if look := mistaken_for_genome(start):
        raise ScanError(f"{path} looks like {look}, not a genome; give a DNA FASTA or 2bit file")
    return "bgzip" if BGZIP_START.match(magic) else "plain" if magic[:1] == b">" else "stream"


def mistaken_for_genome(start: str) -> str | None:
    for pattern, look in _LOOKS.items():
        if re.match(pattern, start):
            return look
    letters = re.sub(r">.*|[^A-Z]", "", start.upper())
    if sum(map(letters.count, "EFILPQ")) > len(letters) / 20:
        return "protein FASTA"
    if letters.count("U") > max(letters.count("T"), len(letters) / 20):
        return "RNA (U for T)"
    return None


_BLOCK = 2**22
HEADER_LINE = re.compile(r">(.*)")
_LONG_HEADER = re.compile(rf"\n>.{{{MAX_HEADER_BYTES - 1}}}")


def text_blocks(path: Path) -> Iterator[str]:
    """Yield the file in pieces that cut no header."""
    with read_text(path) as file:
        while block := file.read(_BLOCK):
            yield block + file.readline(MAX_HEADER_BYTES)


def check_limits(path: Path) -> None:
    """Pass over the file in constant memory, before an index of any size is built."""
    contigs = 0
    for block in text_blocks(path):
        if ">" in block:
            lines = "\n" + block
            contigs += lines.count("\n>")
            check_count(path, contigs)
            if _LONG_HEADER.search(lines):
                raise ScanError(f"{path} has a header over the limit of 1 MB; shorten it")


def _parts(path: Path) -> Iterator[str | bytes]:
    """Yield each header as text, and the bases that follow it as blocks of bytes."""
    for block in text_blocks(path):
        for index, part in enumerate(HEADER_LINE.split(block) if ">" in block else [block]):
            yield part.strip() if index % 2 else part.encode().translate(None, WHITESPACE)


def rewrite_fasta(path: Path, fasta: Path, fai: Path) -> None:
    headers: dict[str, str] = {}
    offsets: list[int] = []
    lengths: list[int] = []
    with fasta.open("wb") as out:
        for part in filter(lambda part: part != b"", _parts(path)):
            if isinstance(part, bytes):
                lengths[-1] += out.write(part)
                continue
            name = re.split(r"[ \t]", part, maxsplit=1)[0]
            check_contig(path, len(headers) + 1, name)
            if name in headers:
                raise ScanError(
                    f"{path} has two contigs named {name}: '>{headers[name]}' and '>{part[:100]}'; "
                    "a name is the header's first word, so rename one"
                )
            out.write(b"\n>%s\n" % name.encode())
            headers[name] = part[:100]
            offsets.append(out.tell())
            lengths.append(0)
    with fai.open("w", encoding="utf-8") as index:
        for name, offset, length in zip(headers, offsets, lengths, strict=True):
            print(name, *Record(length, offset, length, length + 1), sep="\t", file=index)


_CODE_OR_NO_BASE = CODE_OF_BYTE.tobytes()


def read_records(path: PathLike) -> Iterator[tuple[str, Codes]]:
    """Yield each record's name, the first word of its header, and its codes, which may be none."""
    name = None
    pieces: list[bytes] = []
    for opening, piece in record_pieces(path):
        if opening is not None:
            if name is not None:
                yield name, np.frombuffer(b"".join(pieces), np.uint8)
            name, pieces = opening, []
        pieces.append(piece)
    if name is not None:
        yield name, np.frombuffer(b"".join(pieces), np.uint8)


def record_pieces(path: PathLike) -> Iterator[tuple[str | None, bytes]]:
    """Yield codes a few Mb at most at a time, under a name if they open a record, else None."""
    file = input_file(path, "FASTA")
    name, number, has_bases = "", 0, False
    for block in text_blocks(file):
        if not number:
            _require_dna(file, block.lstrip()[: 2**16])
        parts = HEADER_LINE.split(block) if ">" in block else [block]
        for header, lines in zip([None, *parts[1::2]], parts[::2], strict=True):
            if header is not None:
                number += 1
                name = _name(file, number, header)
            codes = lines.encode().translate(_CODE_OR_NO_BASE, WHITESPACE)
            if NO_BASE in codes:
                raise ScanError(
                    f"{file}: record {number:,} ({name[:60]}) has a character that is no base; "
                    "sequence lines may hold letters only"
                )
            has_bases = has_bases or bool(codes)
            if number:
                yield None if header is None else name, codes
    if not number:
        _require_dna(file, "")
    if not has_bases:
        raise ScanError(f"{file} has names but no sequence; put it on the lines after each '>name'")


def _require_dna(file: Path, start: str) -> None:
    if look := mistaken_for_genome(start):
        raise ScanError(f"{file} looks like {look}; give a FASTA file of DNA sequences")


def _name(file: Path, number: int, header: str) -> str:
    words = header.split(maxsplit=1)
    if len(header) >= MAX_HEADER_BYTES - 1:
        raise ScanError(
            f"{file}: record {number:,} has a header over the limit of 1 MB; shorten it"
        )
    if not (words and words[0].isprintable()):
        raise ScanError(f"{file}: record {number:,} has no printable name after its '>'; add one")
    return words[0]
