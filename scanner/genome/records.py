"""A FASTA of sequences, read once from start to end. Unlike a genome, it may repeat a name."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from scanner.bases import Codes
from scanner.errors import ScanError
from scanner.files import PathLike, input_file
from scanner.genome.fasta import CODE_OF_BYTE, MAX_HEADER_BYTES, NO_BASE, WHITESPACE
from scanner.genome.rewrite import HEADER_LINE, text_blocks
from scanner.genome.sniff import mistaken_for_genome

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
        block = block.replace("\ufeff", "")  # joined files carry a mark each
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
