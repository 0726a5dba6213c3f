"""A finished scan's peak candidates, or its matrices' hits: tables of an array a column."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from scanner.core.scores import Peaks
from scanner.store.arrays import (
    GROUP,
    Files,
    packed_block,
    shard_checksums,
    shard_of,
    sharded_metadata,
)

_BLOCK_ROWS = 2**17  # read at once
_BLOCKS_PER_FILE = 8


@dataclass(frozen=True)
class PeakTable:
    name: str  # within its scan
    row: np.dtype[np.void]
    rows: int

    @property
    def columns(self) -> tuple[str, ...]:
        return self.row.names or ()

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
