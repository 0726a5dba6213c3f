"""The files of zarr's sharded arrays, for callers that write each one whole.

zarr's own arrays spend 2 to 5 ms of Python on every read, write or creation, in one thread for the
whole process: more than it takes to score a chunk with a matrix or on a GPU. A shard is its
compressed blocks, each one's offset and size, and the CRC-32C of those numbers.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc
from numpy.typing import NDArray
from zarr.abc.store import RangeByteRequest, SuffixByteRequest
from zarr.core.common import concurrent_map
from zarr.core.sync import sync

from scanner.store.place import AT_ONCE, Place, read_key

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


def shard_of(blocks: Iterable[NDArray[Any]], count: int, length: int, fill: int = 0) -> bytes:
    """Return a shard with room for `count` blocks, each filled up to `length` values."""
    packed = []
    for block in blocks:
        whole = np.full(length, fill, block.dtype)
        whole[: len(block)] = block
        packed.append(_BLOSC.encode(whole))
    index, sizes = np.full((count, 2), _ABSENT, "<u8"), np.array([*map(len, packed)])
    index[: len(sizes)] = np.column_stack([sizes.cumsum() - sizes, sizes])
    return b"".join([*packed, index.tobytes(), _checksum(index.tobytes())])


async def _packed_block(place: Place, key: str, number: int, count: int) -> bytes | None:
    end = await read_key(place.backend, key, SuffixByteRequest(16 * count + 4)) or b""
    if len(end) != 16 * count + 4 or _checksum(end[:-4]) != end[-4:]:
        raise DamagedShardError
    offset, size = np.frombuffer(end, "<u8", 2, 16 * number).tolist()
    if offset == _ABSENT:
        return None
    block = await read_key(place.backend, key, RangeByteRequest(offset, offset + size))
    if block is None or len(block) != size:
        raise DamagedShardError
    return block


def read_blocks(place: Place, arrays: dict[str, NDArray[Any]], number: int, count: int) -> None:
    """Copy block `number` of `count` from each shard to its array, unless the block is absent."""
    requests = [(place, key, number, count) for key in arrays]
    blocks = sync(concurrent_map(requests, _packed_block, AT_ONCE))
    for array, block in zip(arrays.values(), blocks, strict=True):
        try:
            if block is not None:
                array[:] = np.frombuffer(_BLOSC.decode(block), array.dtype, len(array))
        except (RuntimeError, ValueError) as error:
            raise DamagedShardError from error
