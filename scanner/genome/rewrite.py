"""Any FASTA, streamed into a plain one with a line per contig and its index."""

import re
from collections.abc import Iterator
from pathlib import Path

from scanner.errors import ScanError
from scanner.genome.fasta import MAX_HEADER_BYTES, WHITESPACE, Record
from scanner.genome.genome import check_contig
from scanner.text import read_text

_BLOCK = 2**22


def _parts(path: Path) -> Iterator[str | bytes]:
    """Yield each header as text, and the bases that follow it as blocks of bytes."""
    with read_text(path) as file:
        while block := file.read(_BLOCK):
            first, *records = block.split(">") if ">" in block else [block]
            yield first.encode().translate(None, WHITESPACE)
            records.reverse()
            while records:
                record = records.pop()
                while "\n" not in record and records:  # a '>' within a description
                    record += ">" + records.pop()
                if "\n" not in record:
                    record += file.readline(MAX_HEADER_BYTES)
                header, _, bases = record.partition("\n")
                if len(header) >= MAX_HEADER_BYTES:
                    raise ScanError(f"{path} has a header over the limit of 1 MB; shorten it")
                yield header.strip()
                yield bases.encode().translate(None, WHITESPACE)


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
