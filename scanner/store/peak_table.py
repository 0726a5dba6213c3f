"""A network's peak candidates, or several matrices' hits, once finished: an array a column."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import zarr

from scanner.results import Peaks
from scanner.store.arrays import CODEC, FLAT_KEYS
from scanner.store.place import Place

Row = np.dtype[np.void]

_BLOCK_ROWS = 2**17  # read at once
_BLOCKS_PER_FILE = 8


def create_table(group: zarr.Group, row: Row, rows: int) -> None:
    block = min(max(rows, 1), _BLOCK_ROWS)
    shard = block * (_BLOCKS_PER_FILE if rows > block else 1)
    for name in row.names or ():
        group.create_array(
            name,
            shape=(rows,),
            dtype=row[name],
            chunks=(block,),
            shards=(shard,),
            compressors=CODEC,
            chunk_key_encoding=FLAT_KEYS,
        )


def open_columns(group: zarr.Group, row: Row) -> dict[str, Any]:
    return {name: group[name] for name in row.names or ()}


def fill_table(group: zarr.Group, row: Row, batches: Iterable[Peaks]) -> None:
    """Write each file whole and once, so that doing this twice at a time is harmless."""
    arrays = open_columns(group, row)
    columns = {name: it.with_config({"write_empty_chunks": True}) for name, it in arrays.items()}
    (total,), (per_file,) = columns["summit"].shape, columns["summit"].shards
    held, start, count = np.empty(per_file, row), 0, 0
    for rows in batches:
        while len(rows):
            taken = min(len(rows), per_file - count)
            held[count : count + taken], rows, count = rows[:taken], rows[taken:], count + taken
            if count == min(per_file, total - start):
                for name, column in columns.items():
                    column[start : start + count] = np.ascontiguousarray(held[name][:count])
                start, count = start + count, 0


def is_whole(place: Place, key: str, columns: dict[str, Any]) -> bool:
    """Tell whether every column has all its files. zarr would read a lost one as zeros."""
    files = range(-(-columns["summit"].shape[0] // columns["summit"].shards[0]))
    return all(place.have_content(f"{key}/{name}/c.{file}" for name in columns for file in files))


def read_block(columns: dict[str, Any], row: Row, number: int) -> Peaks:
    start = number * _BLOCK_ROWS
    block = np.empty(min(_BLOCK_ROWS, columns["summit"].shape[0] - start), row)
    for name, column in columns.items():
        block[name] = column[start : start + _BLOCK_ROWS]
    return block


def read_rows(block_at: Callable[[int], Peaks], start: int, end: int) -> Iterator[Peaks]:
    for first in range(start - start % _BLOCK_ROWS, end, _BLOCK_ROWS):
        yield block_at(first // _BLOCK_ROWS)[max(start - first, 0) : end - first]
