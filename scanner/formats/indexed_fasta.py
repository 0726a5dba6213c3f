"""FASTA, plain or bgzipped, through a `.fai` index that is never taken on trust."""

import functools
import os
import re
import weakref
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError

from scanner.core.bases import Codes
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError
from scanner.formats.contigs import MAX_CONTIGS, Genome, check_contig
from scanner.formats.fasta import (
    CODE_OF_BYTE,
    MAX_HEADER_BYTES,
    NO_BASE,
    SPACE,
    WHITESPACE,
    parse_fasta,
)


class StaleIndexError(Exception):
    """An index does not describe the file."""


class PlainFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        self.size = os.fstat(self._descriptor).st_size

    def read(self, start: int, end: int) -> bytes:
        return os.pread(self._descriptor, end - start, start)


class BgzipFile:
    """Uncompressed ranges, through a `.gzi` index. Each block read is checked against both."""

    def __init__(self, path: Path, gzi: Path) -> None:
        self.path, self.gzi = path, gzi
        self._file = PlainFile(path)
        words = np.fromfile(gzi, "<i8")
        if len(words) % 2 == 0 or words[0] != len(words) // 2:
            raise StaleIndexError
        self._places = np.concatenate([[0], words[1::2], [self._file.size]])
        self._starts = np.concatenate([[0], words[2::2]])
        self._block = functools.lru_cache(maxsize=4)(self._inflate)  # small contigs share blocks
        self.size = int(self._starts[-1]) + len(self._block(len(self._starts) - 1))

    def _inflate(self, block: int) -> bytes:
        start, end = self._places[block : block + 2].tolist()
        if not 0 <= start < end <= start + 2**17:
            raise StaleIndexError
        content, compressed = b"", self._file.read(start, end)
        try:
            while compressed:  # the index passes over empty blocks
                inflater = isal_zlib.decompressobj(wbits=31)
                content += inflater.decompress(compressed)
                if not inflater.eof:
                    raise StaleIndexError
                compressed = inflater.unused_data
        except IsalError as error:
            raise StaleIndexError from error
        starts = self._starts[block : block + 2]
        if len(starts) == 2 and len(content) != starts[1] - starts[0]:
            raise StaleIndexError
        return content

    def read(self, start: int, end: int) -> bytes:
        first, last = self._starts.searchsorted([start, end - 1], "right") - 1
        skipped = int(self._starts[first])
        return b"".join(map(self._block, range(first, last + 1)))[start - skipped : end - skipped]


_BETWEEN_RECORDS = re.compile(rb"(?:^|\S\s*\n)\s*>[ \t]*(\S+)[^\r\n]*\r?\n")


@kernel
def _codes_of(text: Codes) -> Codes:
    """Unlike bytes.translate, this releases the GIL, which a GPU's threads would queue for."""
    codes, count = np.empty(len(text), np.uint8), 0
    for byte in text:
        if CODE_OF_BYTE[byte] != SPACE:
            codes[np.uintp(count)] = CODE_OF_BYTE[byte]
            count += 1
    return codes[:count]


class IndexEntry(NamedTuple):
    """A line of a `.fai` file."""

    length: int
    offset: int
    line_bases: int
    line_bytes: int

    def byte_of(self, base: int) -> int:
        line, column = divmod(base, self.line_bases)
        return self.offset + line * self.line_bytes + column


def read_index(fai: Path) -> dict[str, IndexEntry]:
    try:
        with fai.open(encoding="utf-8") as lines:
            rows = [line.rstrip("\r\n").split("\t") for line in islice(lines, MAX_CONTIGS + 1)]
        return {name: IndexEntry(*map(int, numbers)) for name, *numbers in rows}
    except (TypeError, ValueError) as error:
        raise StaleIndexError from error


class IndexedFasta(Genome):
    def __init__(self, path: Path, file: PlainFile | BgzipFile, fai: Path) -> None:
        """Open `file` as the genome at `path`, or raise `StaleIndexError`."""
        self.file = file
        self.fai = fai
        self._entries = read_index(fai)
        try:
            self._check_borders()
        except (ArithmeticError, ValueError) as error:
            raise StaleIndexError from error
        super().__init__(path, {name: entry.length for name, entry in self._entries.items()})

    def _check_borders(self) -> None:
        """Only a record's header may lie between its first base and the base before."""
        position = 0
        for name, entry in self._entries.items():
            if not 0 < entry.offset - position <= MAX_HEADER_BYTES or entry.length < 0:
                raise StaleIndexError
            header = _BETWEEN_RECORDS.fullmatch(self.file.read(position, entry.offset))
            if not header or header[1] != name.encode():
                raise StaleIndexError
            position = entry.offset
            if entry.length:
                self._letters(entry, 0, min(entry.length, 1000))
                position = entry.byte_of(entry.length - 1)
        if not 0 <= self.file.size - position <= MAX_HEADER_BYTES:
            raise StaleIndexError
        if len(self.file.read(position, self.file.size).rstrip()) > 1:
            raise StaleIndexError

    def _letters(self, entry: IndexEntry, start: int, end: int) -> Codes:
        raw = self.file.read(entry.byte_of(start), entry.byte_of(end - 1) + 1)
        line_ends = raw[entry.line_bytes - 1 - start % entry.line_bases :: entry.line_bytes]
        codes = _codes_of(np.frombuffer(raw, np.uint8))
        if len(codes) != end - start or (
            entry.length > entry.line_bases and line_ends.strip(b"\n")
        ):
            raise StaleIndexError
        return codes

    def _read_inside(self, contig: str, start: int, end: int) -> Codes:
        try:
            codes = self._letters(self._entries[contig], start, end)
        except StaleIndexError as error:
            raise ScanError(
                f"{self.path} is damaged or differs from its index at {contig}:{start + 1}-{end}; "
                "delete its .fai file, or copy it again"
            ) from error
        if codes[place := codes.argmax()] == NO_BASE:
            raise ScanError(
                f"{self.path} has a character that is no base at {contig}:{start + place + 1}; "
                "sequence lines may hold letters only"
            )
        return codes


def rewrite_fasta(path: Path, fasta: Path, fai: Path) -> None:
    """Copy any FASTA to a plain one with a line for each contig, and index that."""
    headers: dict[str, str] = {}
    offsets: list[int] = []
    lengths: list[int] = []
    with fasta.open("wb") as out:
        for header, lines in parse_fasta(path):
            if header is not None:
                name = re.split(r"[ \t]", header, maxsplit=1)[0]
                check_contig(path, len(headers) + 1, name)
                if name in headers:
                    raise ScanError(
                        f"{path} has two contigs named {name}: '>{headers[name]}' and "
                        f"'>{header[:100]}'; a name is the header's first word, so rename one"
                    )
                out.write(b"\n>%s\n" % name.encode())
                headers[name] = header[:100]
                offsets.append(out.tell())
                lengths.append(0)
            lengths[-1] += out.write(lines.encode().translate(None, WHITESPACE))
    with fai.open("w", encoding="utf-8") as index:
        for name, offset, length in zip(headers, offsets, lengths, strict=True):
            print(name, *IndexEntry(length, offset, length, length + 1), sep="\t", file=index)
