"""A network's peak candidates, or several matrices' hits, once finished: an array a column."""

import json
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from scanner.results import Peaks
from scanner.store.place import Place
from scanner.store.shards import (
    DamagedShardError,
    array_metadata,
    packed_block,
    read_blocks,
    shard_of,
)

Row = np.dtype[np.void]

_BLOCK_ROWS = 2**17  # read at once
_BLOCKS_PER_FILE = 8


def _blocking(rows: int) -> tuple[int, int]:
    """Return the rows in a block, and the blocks in a file."""
    return min(max(rows, 1), _BLOCK_ROWS), _BLOCKS_PER_FILE if rows > _BLOCK_ROWS else 1


def fill_table(place: Place, key: str, row: Row, total: int, batches: Iterable[Peaks]) -> None:
    """Write each file whole and once, so that doing this twice at a time is harmless."""
    (size, blocks), names = _blocking(total), row.names or ()
    nodes = {
        f"{key}/{name}": array_metadata(row[name], [total], [size * blocks], [size])
        for name in names
    }
    nodes[key] = {"zarr_format": 3, "node_type": "group"}
    place.write_all({f"{at}/zarr.json": json.dumps(node).encode() for at, node in nodes.items()})

    held, start, count = np.empty(size * blocks, row), 0, 0
    for rows in batches:
        while len(rows):
            taken = min(len(rows), len(held) - count)
            held[count : count + taken], rows, count = rows[:taken], rows[taken:], count + taken
            if count == min(len(held), total - start):
                cut, file = np.split(held[:count], range(size, count, size)), start // len(held)
                shards = {
                    f"{key}/{name}/c.{file}": [packed_block(it[name], size) for it in cut]
                    for name in names
                }
                place.write_all({at: shard_of(packed, blocks) for at, packed in shards.items()})
                start, count = start + count, 0


def count_rows(place: Place, key: str) -> int:
    try:
        return json.loads(place.read(f"{key}/summit/zarr.json") or b"")["shape"][0]
    except ValueError as error:
        raise DamagedShardError from error


def read_block(place: Place, key: str, row: Row, total: int, number: int) -> Peaks:
    size, blocks = _blocking(total)
    block, (file, within) = np.zeros(min(size, total - number * size), row), divmod(number, blocks)
    columns = {f"{key}/{name}/c.{file}": block[name] for name in row.names or ()}
    read_blocks(place, columns, within, blocks)
    return block


def read_rows(block_at: Callable[[int], Peaks], start: int, end: int) -> Iterator[Peaks]:
    for first in range(start - start % _BLOCK_ROWS, end, _BLOCK_ROWS):
        yield block_at(first // _BLOCK_ROWS)[max(start - first, 0) : end - first]
