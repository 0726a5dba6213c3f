"""An unfinished scan's file for each chunk that is done. It holds the chunk's peak candidates.

A file is a header of fixed size, and then each factor's rows, deflated on their own so that a task
that gathers one factor reads no other's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.errors import ScanError
from scanner.core.scores import Peaks
from scanner.store.arrays import checksum, is_intact
from scanner.store.storage import AT_ONCE, Storage

PartHeaders = NDArray[np.void]


class ChunkBases(NamedTuple):
    checksum: int  # of all that the chunk was scored from
    known: int  # how many of those selected are A, C, G or T


class Parts:
    def __init__(self, storage: Storage, key: str, factors: int, row: np.dtype[np.void]) -> None:
        self._storage, self._key, self._row = storage, key, row
        self._header = np.dtype(
            [
                ("header_checksum", "S8"),  # of all that follows it
                ("rows_checksum", "S8"),
                ("track_checksums", f"S{8 * (factors + 1)}"),  # none if it has no value
                ("chunk", "<i8"),
                ("bases_checksum", "<u4"),
                ("known_bases", "<i8"),
                ("filled_bins", "<i8"),
                ("rows", "<i8", (factors,)),
                ("offsets", "<i8", (factors + 1,)),
            ]
        )

    def write(
        self,
        chunk: int,
        bases: ChunkBases,
        filled_bins: int,
        track_checksums: str,
        peaks: Sequence[Peaks],
    ) -> None:
        blocks = [isal_zlib.compress(rows.tobytes(), 1) for rows in peaks]
        body, offsets = b"".join(blocks), np.cumsum([self._header.itemsize, *map(len, blocks)])
        numbers = chunk, *bases, filled_bins, [*map(len, peaks)], offsets
        header = np.array(("", checksum(body), track_checksums, *numbers), self._header).tobytes()
        self._storage.write(
            f"{self._key}/{chunk}", checksum(header[8:]).encode() + header[8:] + body
        )

    def headers(self, chunks: Sequence[int]) -> PartHeaders:
        """Describe those of `chunks` that have a part whose header is whole."""
        names, size = set(self._storage.names(self._key)), self._header.itemsize
        listed = [chunk for chunk in chunks if str(chunk) in names]
        found = self._storage.read_ranges((f"{self._key}/{chunk}", 0, size) for chunk in listed)
        whole = {
            chunk: header
            for chunk, header in zip(listed, found, strict=True)
            if header[:8] == checksum(header[8:]).encode() and len(header) == size
        }
        headers = np.frombuffer(b"".join(whole.values()), self._header)
        return headers[headers["chunk"] == list(whole)]

    def intact(self, headers: PartHeaders) -> PartHeaders:
        """Read the parts, and keep those whose rows are whole too."""
        files = self._storage.read_all(f"{self._key}/{chunk}" for chunk in headers["chunk"])
        pairs = zip(files, headers["rows_checksum"].astype(str), strict=True)
        kept = [is_intact(file[self._header.itemsize :], its) for file, its in pairs]
        return headers[np.array(kept, bool)]

    def peaks(self, ranges: Integers) -> Iterator[Peaks]:
        """Yield the candidates at each row of `ranges`: chunk, start, end and their number."""
        for first in range(0, len(ranges), AT_ONCE):
            batch = ranges[first : first + AT_ONCE].tolist()
            keyed = [(f"{self._key}/{chunk}", start, end) for chunk, start, end, _ in batch]
            blocks = self._storage.read_ranges(keyed)
            for (key, *_), (*_, rows), block in zip(keyed, batch, blocks, strict=True):
                try:
                    yield np.frombuffer(isal_zlib.decompress(block), self._row).reshape(rows)
                except (IsalError, ValueError) as error:
                    raise ScanError(
                        f"{self._storage.location}/{key} was damaged; "
                        "the same command scans that chunk again"
                    ) from error

    def delete(self) -> None:
        self._storage.delete(self._key)
