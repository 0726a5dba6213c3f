"""Any FASTA as a stream: checked, and copied to a plain one with a line per contig."""

import re
from collections.abc import Iterator
from pathlib import Path

from scanner.errors import ScanError
from scanner.genome.fasta import MAX_HEADER_BYTES, WHITESPACE, Record
from scanner.genome.genome import check_contig, check_count
from scanner.text import read_text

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
        block = block.replace("\ufeff", "")  # joined files carry a mark each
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
