"""Byte ranges of a plain or bgzipped file. Reads keep no position, so threads may share one."""

import functools
import os
import weakref
from pathlib import Path

import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError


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
