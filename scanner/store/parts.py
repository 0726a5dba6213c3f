"""An unfinished scan's file for each chunk that is done. It holds the chunk's peak candidates.

A file is a row of 64-bit numbers (`Index`), and then each model's rows, deflated on their own so
that a task that gathers one model reads no other's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError

from scanner.errors import ScanError
from scanner.results import Peaks
from scanner.store.layout import Integers
from scanner.store.place import AT_ONCE, Place


class Index(NamedTuple):
    """What some parts say of themselves, a row each."""

    chunk: Integers
    checksum: Integers  # of the bases scored
    filled_bins: Integers
    rows: Integers  # parts × models
    offsets: Integers  # parts × (models + 1)


class Parts:
    def __init__(self, place: Place, key: str, models: int, row: np.dtype[np.void]) -> None:
        self._place, self._key, self._models, self._row = place, key, models, row
        self._header_bytes = 8 * (3 + 2 * models)

    def write(self, chunk: int, checksum: int, filled_bins: int, peaks: Sequence[Peaks]) -> None:
        blocks = [isal_zlib.compress(rows.tobytes(), 1) for rows in peaks]
        offsets = np.cumsum([self._header_bytes, *map(len, blocks)])
        header = np.array([checksum, filled_bins, *map(len, peaks), *offsets], "<i8")
        self._place.write(f"{self._key}/{chunk}", b"".join([header.tobytes(), *blocks]))

    def index(self, chunks: Sequence[int]) -> Index:
        """Describe those of `chunks` that have a part."""
        names, size = set(self._place.names(self._key)), self._header_bytes
        listed = [chunk for chunk in chunks if str(chunk) in names]
        headers = self._place.read_ranges((f"{self._key}/{chunk}", 0, size) for chunk in listed)
        whole = {
            chunk: header
            for chunk, header in zip(listed, headers, strict=True)
            if len(header) == size and any(header)  # a crash can leave nothing, or zeros
        }
        table = np.frombuffer(b"".join(whole.values()), "<i8").reshape(-1, size // 8)
        rows, offsets = np.hsplit(table[:, 2:], [self._models])
        return Index(np.array(list(whole), np.int64), table[:, 0], table[:, 1], rows, offsets)

    def peaks(self, ranges: Integers) -> Iterator[Peaks]:
        """Yield the candidates at each row of `ranges`: chunk, start, end and their number."""
        for first in range(0, len(ranges), AT_ONCE):
            batch = ranges[first : first + AT_ONCE].tolist()
            keyed = [(f"{self._key}/{chunk}", start, end) for chunk, start, end, _ in batch]
            blocks = self._place.read_ranges(keyed)
            for (key, *_), (*_, rows), block in zip(keyed, batch, blocks, strict=True):
                try:
                    yield np.frombuffer(isal_zlib.decompress(block), self._row).reshape(rows)
                except (IsalError, ValueError) as error:
                    self._place.delete(key)
                    raise ScanError(
                        f"{self._place.location}/{key} was damaged; "
                        "the same command scans that chunk again"
                    ) from error

    def delete(self) -> None:
        self._place.delete_folder(self._key)
