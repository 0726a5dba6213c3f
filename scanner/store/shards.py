"""The files of zarr's sharded arrays, for callers that write each one whole.

zarr's own arrays spend 2 to 5 ms of Python on every read, write or creation, in one thread for the
whole process: more than it takes to score a chunk with a matrix or on a GPU. A shard is its
compressed blocks, each one's offset and size, and the CRC-32C of those numbers.
"""

from collections.abc import Sequence
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray

from scanner.store.place import Place

_BLOSC = Blosc("zstd", 1, Blosc.SHUFFLE)
_ABSENT = 2**64 - 1  # the offset and size of a block that holds only the fill value
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}


class DamagedShardError(Exception):
    """A shard is missing, or is not as it was written."""


def array_metadata(
    dtype: np.dtype[Any], shape: Sequence[int], shard: Sequence[int], block: Sequence[int]
) -> dict[str, Any]:
    """Return the `zarr.json` of an array whose files are named c.0, c.1, and so on."""
    blosc = {"typesize": dtype.itemsize, "cname": "zstd", "clevel": 1, "shuffle": "shuffle"}
    sharding = {
        "chunk_shape": block,
        "codecs": [_BYTES, {"name": "blosc", "configuration": blosc | {"blocksize": 0}}],
        "index_codecs": [_BYTES, {"name": "crc32c"}],
        "index_location": "end",
    }
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": shard}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }


def _checksum(index: bytes) -> bytes:
    return google_crc32c.value(index).to_bytes(4, "little")


def packed_block(values: NDArray[Any], length: int, fill: int = 0) -> bytes:
    """Compress a block, filled up to `length` values."""
    whole = np.full(length, fill, values.dtype)
    whole[: len(values)] = values
    return _BLOSC.encode(whole)


def shard_of(packed: Sequence[bytes], count: int) -> bytes:
    """Return a shard with room for `count` blocks."""
    index, sizes = np.full((count, 2), _ABSENT, "<u8"), np.array([*map(len, packed)])
    index[: len(sizes)] = np.column_stack([sizes.cumsum() - sizes, sizes])
    return b"".join([*packed, index.tobytes(), _checksum(index.tobytes())])


def read_blocks(place: Place, arrays: dict[str, NDArray[Any]], number: int, count: int) -> None:
    """Copy block `number` of `count` from each shard to its array, unless the block is absent."""
    ranges, index_bytes = [], 16 * count + 4
    indexes = place.read_ranges((key, -index_bytes, 0) for key in arrays)
    for key, index in zip(arrays, indexes, strict=True):
        if len(index) != index_bytes or _checksum(index[:-4]) != index[-4:]:
            raise DamagedShardError
        offset, size = np.frombuffer(index, "<u8", 2, 16 * number).tolist()
        if offset != _ABSENT:
            ranges.append((key, offset, offset + size))
    for (key, start, end), block in zip(ranges, place.read_ranges(ranges), strict=True):
        if len(block) != end - start:
            raise DamagedShardError
        array = arrays[key]
        try:
            array[:] = np.frombuffer(_BLOSC.decode(block), array.dtype, len(array))
        except (RuntimeError, ValueError) as error:
            raise DamagedShardError from error
