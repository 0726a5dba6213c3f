"""FASTA, plain or bgzipped, through a `.fai` index that is never taken on trust."""

import functools
import os
import re
import string
import weakref
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError

from scanner.core.bases import CODE_OF_LETTER, Codes
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError
from scanner.formats.contigs import MAX_CONTIGS, Genome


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


MAX_HEADER_BYTES = 2**20
WHITESPACE = string.whitespace.encode()

_SPACE, NO_BASE = 254, 255
_BASES = (string.ascii_letters + "-.*").encode()
CODE_OF_BYTE = np.array(
    [CODE_OF_LETTER[byte] if byte in _BASES else NO_BASE for byte in range(256)], np.uint8
)
CODE_OF_BYTE[list(WHITESPACE)] = _SPACE
_BETWEEN_RECORDS = re.compile(rb"(?:^|\S\s*\n)\s*>[ \t]*(\S+)[^\r\n]*\r?\n")


@kernel
def _codes_of(text: Codes) -> Codes:
    """Unlike bytes.translate, this releases the GIL, which a GPU's threads would queue for."""
    codes, count = np.empty(len(text), np.uint8), 0
    for byte in text:
        if CODE_OF_BYTE[byte] != _SPACE:
            codes[np.uintp(count)] = CODE_OF_BYTE[byte]
            count += 1
    return codes[:count]


class Record(NamedTuple):
    """A line of a `.fai` file."""

    length: int
    offset: int
    line_bases: int
    line_bytes: int

    def byte_of(self, base: int) -> int:
        line, column = divmod(base, self.line_bases)
        return self.offset + line * self.line_bytes + column


def read_index(fai: Path) -> dict[str, Record]:
    try:
        with fai.open(encoding="utf-8") as lines:
            rows = [line.rstrip("\r\n").split("\t") for line in islice(lines, MAX_CONTIGS + 1)]
        return {name: Record(*map(int, numbers)) for name, *numbers in rows}
    except (TypeError, ValueError) as error:
        raise StaleIndexError from error


class Fasta(Genome):
    def __init__(self, path: Path, file: PlainFile | BgzipFile, fai: Path) -> None:
        """Open `file` as the genome at `path`, or raise `StaleIndexError`."""
        self.file = file
        self.fai = fai
        self._records = read_index(fai)
        try:
            self._check_borders()
        except (ArithmeticError, ValueError) as error:
            raise StaleIndexError from error
        super().__init__(path, {name: record.length for name, record in self._records.items()})

    def _check_borders(self) -> None:
        """Only a record's header may lie between its first base and the base before."""
        position = 0
        for name, record in self._records.items():
            if not 0 < record.offset - position <= MAX_HEADER_BYTES or record.length < 0:
                raise StaleIndexError
            header = _BETWEEN_RECORDS.fullmatch(self.file.read(position, record.offset))
            if not header or header[1] != name.encode():
                raise StaleIndexError
            position = record.offset
            if record.length:
                self._letters(record, 0, min(record.length, 1000))
                position = record.byte_of(record.length - 1)
        if not 0 <= self.file.size - position <= MAX_HEADER_BYTES:
            raise StaleIndexError
        if len(self.file.read(position, self.file.size).rstrip()) > 1:
            raise StaleIndexError

    def _letters(self, record: Record, start: int, end: int) -> Codes:
        raw = self.file.read(record.byte_of(start), record.byte_of(end - 1) + 1)
        line_ends = raw[record.line_bytes - 1 - start % record.line_bases :: record.line_bytes]
        codes = _codes_of(np.frombuffer(raw, np.uint8))
        if len(codes) != end - start or (
            record.length > record.line_bases and line_ends.strip(b"\n")
        ):
            raise StaleIndexError
        return codes

    def _read_inside(self, contig: str, start: int, end: int) -> Codes:
        try:
            codes = self._letters(self._records[contig], start, end)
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
