"""Telling a genome from the other files that end up in its place."""

import re
from pathlib import Path
from typing import Literal

from scanner.errors import ScanError
from scanner.text import BGZIP_START, read_text

_TWO_BIT = (bytes.fromhex("4327411a"), bytes.fromhex("1a412743"))
_LOOKS = {
    r"\Z": "an empty file",
    r"@[^\n]*\n[^\n]*\n\+": "FASTQ reads",
    r"<": "a web page, perhaps from a failed download",
    r"LOCUS|ID   ": "a GenBank or EMBL record",
    r"version https://git-lfs": "a Git LFS pointer",
    r"PK\x03\x04": "a zip archive or Word document",
    r"(?s:.{257})ustar": "a tar archive",
    r"\ufffd{0,2}\x00?>\x00": "UTF-16 text (save it as UTF-8)",
    r"[^>]*\x00": "a binary file",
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
