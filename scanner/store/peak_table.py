"""One model's peak candidates in a finished scan: an array for each column."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import zarr

from scanner.results import PEAK, Peaks
from scanner.store.arrays import CODEC, FLAT_KEYS
from scanner.store.place import Place

_COLUMNS = PEAK.names or ()
_BLOCK_ROWS = 2**17  # read at once
_BLOCKS_PER_FILE = 8


def create_table(group: zarr.Group, rows: int) -> None:
    block = min(max(rows, 1), _BLOCK_ROWS)
    shard = block * (_BLOCKS_PER_FILE if rows > block else 1)
    for name in _COLUMNS:
        group.create_array(
            name,
            shape=(rows,),
            dtype=PEAK[name],
            chunks=(block,),
            shards=(shard,),
            compressors=CODEC,
            chunk_key_encoding=FLAT_KEYS,
        )


def fill_table(group: zarr.Group, batches: Iterable[Peaks]) -> None:
    """Write each file whole and once, so that doing this twice at a time is harmless."""
    arrays: dict[str, Any] = {name: group[name] for name in _COLUMNS}
    columns = {name: it.with_config({"write_empty_chunks": True}) for name, it in arrays.items()}
    (total,), (per_file,) = columns["summit"].shape, columns["summit"].shards
    held, start, count = np.empty(per_file, PEAK), 0, 0
    for rows in batches:
        while len(rows):
            taken = min(len(rows), per_file - count)
            held[count : count + taken], rows, count = rows[:taken], rows[taken:], count + taken
            if count == min(per_file, total - start):
                for name, column in columns.items():
                    column[start : start + count] = np.ascontiguousarray(held[name][:count])
                start, count = start + count, 0


def is_whole(place: Place, key: str) -> bool:
    """Tell whether every column has all its files. zarr would read a lost one as zeros."""
    summits: Any = place.group(key)["summit"]
    files = range(-(-summits.shape[0] // summits.shards[0]))
    return all(place.have_content(f"{key}/{name}/c.{file}" for name in _COLUMNS for file in files))


def read_table(group: zarr.Group) -> Iterator[Peaks]:
    columns: dict[str, Any] = {name: group[name] for name in _COLUMNS}
    (rows,) = columns["summit"].shape
    for start in range(0, rows, _BLOCK_ROWS):
        block = np.empty(min(_BLOCK_ROWS, rows - start), PEAK)
        for name, column in columns.items():
            block[name] = column[start : start + _BLOCK_ROWS]
        yield block
