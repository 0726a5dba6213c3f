"""Peak candidates and hits: in a part for each chunk, and then in the finished scan's tables.

A part is a header of fixed size, and then each factor's rows, deflated on their own so that a task
that gathers one factor reads no other's. A table has a zarr array for each column.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from isal import isal_zlib
from isal.igzip_lib import IsalError
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.errors import ScanError
from scanner.core.scores import Peaks
from scanner.store.arrays import (
    GROUP,
    Files,
    checksum,
    is_intact,
    packed_block,
    shard_checksums,
    shard_of,
    sharded_metadata,
)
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


_BLOCK_ROWS = 2**17  # read at once
_BLOCKS_PER_FILE = 8


@dataclass(frozen=True)
class PeakTable:
    name: str  # within its scan
    row: np.dtype[np.void]
    rows: int
    absent: tuple[str, ...] = ()  # columns that are not stored, and read as zeros

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(name for name in self.row.names or () if name not in self.absent)

    @property
    def block_rows(self) -> int:
        return min(max(self.rows, 1), _BLOCK_ROWS)

    @property
    def blocks_per_file(self) -> int:
        return _BLOCKS_PER_FILE if self.rows > _BLOCK_ROWS else 1

    def file_of(self, column: str, block: int) -> str:
        return f"{self.name}/{column}/c.{block // self.blocks_per_file}"

    def file_names(self) -> list[str]:
        firsts = range(0, -(-self.rows // self.block_rows), self.blocks_per_file)
        return [self.file_of(column, block) for column in self.columns for block in firsts]

    def metadata(self) -> dict[str, bytes]:
        sizes = [self.rows], [self.block_rows * self.blocks_per_file], [self.block_rows]
        return {f"{self.name}/zarr.json": GROUP} | {
            f"{self.name}/{column}/zarr.json": sharded_metadata(self.row[column], *sizes)
            for column in self.columns
        }

    def fill(self, files: Files, batches: Iterable[Peaks]) -> dict[str, str]:
        """Write each file whole and once, so that doing this twice at a time is harmless.

        Return their checksums.
        """
        size, blocks, checksums = self.block_rows, self.blocks_per_file, dict[str, str]()
        held, start, count = np.empty(size * blocks, self.row), 0, 0
        files.write(self.metadata())
        for rows in batches:
            while len(rows):
                taken = min(len(rows), len(held) - count)
                held[count : count + taken], rows, count = rows[:taken], rows[taken:], count + taken
                if count == min(len(held), self.rows - start):
                    cut = np.split(held[:count], range(size, count, size))
                    shards = {
                        self.file_of(column, start // size): shard_of(
                            [packed_block(block[column], size) for block in cut], blocks
                        )
                        for column in self.columns
                    }
                    files.write(shards)
                    checksums |= {name: shard_checksums(it, blocks) for name, it in shards.items()}
                    start, count = start + count, 0
        return checksums

    def read_block(self, files: Files, number: int) -> Peaks:
        size, blocks = self.block_rows, self.blocks_per_file
        block = np.zeros(min(size, self.rows - number * size), self.row)
        columns = {self.file_of(column, number): block[column] for column in self.columns}
        files.read_blocks(columns, number % blocks, blocks, size)
        return block

    def blocks_of(self, start: int, end: int) -> Iterator[tuple[int, slice]]:
        """Yield the number of each block that holds any of these rows, and which of its own."""
        size = self.block_rows
        for first in range(start - start % size, end, size):
            yield first // size, slice(max(start - first, 0), end - first)
