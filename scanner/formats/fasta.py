"""FASTA read from start to end, and telling it from the files that end up in its place."""

import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from scanner.core.bases import CODE_OF_LETTER, Codes
from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, input_file
from scanner.formats.contigs import check_count
from scanner.formats.text import BGZIP_START, read_text

MAX_HEADER_BYTES = 2**20
WHITESPACE = string.whitespace.encode()
SPACE, NO_BASE = 254, 255
_BASES = (string.ascii_letters + "-.*").encode()
CODE_OF_BYTE = np.array(
    [CODE_OF_LETTER[byte] if byte in _BASES else NO_BASE for byte in range(256)], np.uint8
)
CODE_OF_BYTE[list(WHITESPACE)] = SPACE

_BLOCK = 2**22
_SAMPLE = 2**16  # characters by which a file is recognised
_HEADER = re.compile(r">(.*)")
_HEADER_AND_BASES = re.compile(r"(?im)^[ \t]*>.*\n\s*[ACGTURYSWKMBDHVN]+[ \t]*$")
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


def parse_fasta(path: Path) -> Iterator[tuple[str | None, str]]:
    """Yield sequence lines a few Mb at most at a time: with the header before them, or None."""
    is_begun = False
    with read_text(path) as file:
        while block := file.read(_BLOCK):
            block += file.readline(MAX_HEADER_BYTES)  # so that no header is cut
            if not is_begun:
                if not (block := block.lstrip()):
                    continue
                _require_dna(path, block[:_SAMPLE])
            lines, *records = _HEADER.split(block) if ">" in block else [block]
            if is_begun:
                yield None, lines
            is_begun, headers = True, records[::2]
            if max(map(len, headers), default=0) >= MAX_HEADER_BYTES - 1:
                raise ScanError(f"{path} has a header over the limit of 1 MB; shorten it")
            yield from zip(map(str.strip, headers), records[1::2], strict=True)
    if not is_begun:
        _require_dna(path, "")


def record_pieces(path: PathLike) -> Iterator[tuple[str | None, bytes]]:
    """Yield codes as `parse_fasta` does lines, under the first word of a header."""
    file, code_of_byte = input_file(path, "FASTA"), CODE_OF_BYTE.tobytes()
    name, number, has_bases = "", 0, False
    for header, lines in parse_fasta(file):
        if header is not None:
            number, name = number + 1, header and header.split(maxsplit=1)[0]
            if not (name and name.isprintable()):
                raise ScanError(
                    f"{file}: record {number:,} has no printable name after its '>'; add one"
                )
        codes = lines.encode().translate(code_of_byte, WHITESPACE)
        if NO_BASE in codes:
            raise ScanError(
                f"{file}: record {number:,} ({name[:60]}) has a character that is no base; "
                "sequence lines may hold letters only"
            )
        has_bases = has_bases or bool(codes)
        yield None if header is None else name, codes
    if not has_bases:
        raise ScanError(f"{file} has names but no sequence; put it on the lines after each '>name'")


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


def check_genome_limits(path: Path) -> None:
    """Pass over the file in constant memory, before an index of any size is built."""
    contigs = 0
    for header, _ in parse_fasta(path):
        contigs += header is not None
        check_count(path, contigs)


def is_fasta(path: Path) -> bool:
    """Tell it from a table, each of whose lines may start with '>' too."""
    with read_text(path) as file:
        return bool(_HEADER_AND_BASES.search(file.read(_SAMPLE)))


def genome_format(path: Path) -> Literal["2bit", "plain", "bgzip", "stream"]:
    """Name the file's format, or refuse it with what it looks like."""
    if not path.is_file():
        raise ScanError(f"{path} is a pipe or device; a genome is read more than once, so save it")
    with path.open("rb") as file:
        magic = file.read(64)
    if magic[:4] in _TWO_BIT:
        return "2bit"
    with read_text(path) as text:
        start = text.read(_SAMPLE).lstrip()
    _require_dna(path, start, ", not a genome; give a DNA FASTA or 2bit file")
    return "bgzip" if BGZIP_START.match(magic) else "plain" if magic[:1] == b">" else "stream"


def _require_dna(
    path: Path, start: str, advice: str = "; give a FASTA file of DNA sequences"
) -> None:
    looks = [look for pattern, look in _LOOKS.items() if re.match(pattern, start)]
    letters = re.sub(r">.*|[^A-Z]", "", start.upper())
    if sum(map(letters.count, "EFILPQ")) > len(letters) / 20:
        looks.append("protein FASTA")
    if letters.count("U") > max(letters.count("T"), len(letters) / 20):
        looks.append("RNA (U for T)")
    if looks:
        raise ScanError(f"{path} looks like {looks[0]}{advice}")
