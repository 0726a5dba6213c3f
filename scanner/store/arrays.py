"""The files of zarr arrays, each written whole and checked when it is read.

zarr's own arrays read a lost file as zeros, and spend 2 to 5 ms of Python on every access, in one
thread for the whole process: more than it takes to score a chunk with a matrix or on a GPU. So the
files are made here, with zarr's codecs. A small array is one compressed file. A large one is in
shards: compressed blocks, each one's offset and size, and the CRC-32C of those numbers.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import Blosc, VLenUTF8, Zstd
from numpy.typing import NDArray

from scanner.core.errors import ScanError
from scanner.store.storage import Location, Storage

GROUP = b'{"zarr_format": 3, "node_type": "group"}'

_BLOSC = Blosc("zstd", 1, Blosc.SHUFFLE)
_ABSENT = 2**64 - 1  # the offset and size of a block that holds only the fill value
_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_DIGITS = 8  # of a checksum


class DamagedFileError(ScanError):
    """A file of a store is missing, or is not as it was written."""

    def __init__(self, location: Location, *keys: str) -> None:
        super().__init__(location, *keys)
        self.keys = keys  # more than one where files contradict each other

    @property
    def finding(self) -> str:
        location = self.args[0]
        files = " or ".join(f"{location}/{key}" for key in self.keys)
        return f"{location} has lost data: {files} is missing or damaged"

    def __str__(self) -> str:
        return f"{self.finding}; run the scan's own command to repair it, or copy the store again"


def checksum(content: bytes) -> str:
    return f"{google_crc32c.value(content):08x}"


def _metadata(
    data_type: str, shape: Sequence[int], chunk: Sequence[int], **fields: object
) -> bytes:
    array = {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": data_type,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        # A chunk is the file c.0, not c/0: quotas count folders too.
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": 0,
    }
    return json.dumps(array | fields).encode()


def small_metadata(data_type: str, *shape: int) -> bytes:
    """Return the `zarr.json` of an array that is one file."""
    zstd = {"name": "zstd", "configuration": {"level": 0, "checksum": False}}
    if data_type == "string":
        text = {"name": "vlen-utf8", "configuration": {}}
        return _metadata(data_type, shape, shape, codecs=[text, zstd], fill_value="")
    return _metadata(data_type, shape, shape, codecs=[_BYTES, zstd])


def sharded_metadata(
    dtype: np.dtype[Any],
    shape: Sequence[int],
    shard: Sequence[int],
    block: Sequence[int],
    **fields: object,
) -> bytes:
    blosc = {"typesize": dtype.itemsize, "cname": "zstd", "clevel": 1, "shuffle": "shuffle"}
    sharding = {
        "chunk_shape": block,
        "codecs": [_BYTES, {"name": "blosc", "configuration": blosc | {"blocksize": 0}}],
        "index_codecs": [_BYTES, {"name": "crc32c"}],
        "index_location": "end",
    }
    codecs = [{"name": "sharding_indexed", "configuration": sharding}]
    fields.setdefault("fill_value", dtype.type(0).item())
    return _metadata(dtype.name, shape, shard, codecs=codecs, **fields)


def packed_array(values: NDArray[Any]) -> bytes:
    """Return the file of a small array. Text has the type `object`."""
    plain = VLenUTF8().encode(values) if values.dtype == object else np.ascontiguousarray(values)
    return Zstd(level=0).encode(plain)


def _unpacked_text(plain: bytes) -> NDArray[Any]:
    if int.from_bytes(plain[:4], "little") > len(plain):  # the codec would make room for them all
        raise ValueError("more texts than bytes")
    return VLenUTF8().decode(plain)


def packed_block(values: NDArray[Any], length: int, fill: int = 0) -> bytes:
    """Compress a block of a shard, filled up to `length` values."""
    whole = np.full(length, fill, values.dtype)
    whole[: len(values)] = values
    return _BLOSC.encode(whole)


def _index_checksum(index: bytes) -> bytes:
    return google_crc32c.value(index).to_bytes(4, "little")


def _index_bytes(blocks: int) -> int:
    return 16 * blocks + 4


def shard_of(packed: Sequence[bytes], count: int) -> bytes:
    """Return a shard with room for `count` blocks."""
    index, sizes = np.full((count, 2), _ABSENT, "<u8"), np.array([*map(len, packed)])
    index[: len(sizes)] = np.column_stack([sizes.cumsum() - sizes, sizes])
    return b"".join([*packed, index.tobytes(), _index_checksum(index.tobytes())])


def shard_checksums(shard: bytes, count: int) -> str:
    """Return a shard's checksum, and then each block's, so that one can be read alone."""
    index = np.frombuffer(shard[-_index_bytes(count) : -4], "<u8").reshape(count, 2).tolist()
    return "".join(map(checksum, [shard, *(shard[at : at + size] for at, size in index)]))


def is_intact(content: bytes, checksums: str) -> bool:
    return bool(content) and checksum(content) == checksums[:_DIGITS]


@dataclass(frozen=True)
class Files:
    """The files under one folder of a store. Format 1 has no checksums."""

    storage: Storage
    prefix: str
    checksums: Mapping[str, str] | None

    def damage(self, *names: str) -> DamagedFileError:
        return DamagedFileError(self.storage.location, *(self.prefix + name for name in names))

    def write(self, contents: Mapping[str, bytes]) -> dict[str, str]:
        """Write files that are no shards, and return their checksums."""
        self.storage.write_all({self.prefix + name: it for name, it in contents.items()})
        return {name: checksum(content) for name, content in contents.items()}

    def restore(self, contents: Mapping[str, bytes]) -> None:
        """Write those of the files that are not so already."""
        found = self.storage.read_all(self.prefix + name for name in contents)
        pairs = zip(contents.items(), found, strict=True)
        self.write({name: content for (name, content), stored in pairs if content != stored})

    def damaged(self) -> list[str]:
        """Read every file that has a checksum, and name those that differ from it."""
        checksums = self.checksums or {}
        found = self.storage.read_all(self.prefix + name for name in checksums)
        pairs = zip(checksums.items(), found, strict=True)
        return [name for (name, its), content in pairs if not is_intact(content, its)]

    def array(
        self,
        name: str,
        dtype: Any,
        size: int | None = None,
        is_sound: Callable[[NDArray[Any]], Any] = len,
    ) -> NDArray[Any]:
        """Read a small array, flat. Format 1 has no file for one whose `size` values are all 0."""
        content = self.storage.read(self.prefix + name)
        if self.checksums is not None and not is_intact(content, self.checksums.get(name, "")):
            raise self.damage(name)
        try:
            if dtype is object:
                values = _unpacked_text(Zstd().decode(content))
            elif content or self._exists(name):
                values = np.frombuffer(Zstd().decode(content), dtype)
            else:
                values = np.zeros(size or 0, dtype)
            if size in (None, len(values)) and is_sound(values):
                return values
        except (MemoryError, OverflowError, RuntimeError, SystemError, ValueError) as error:
            raise self.damage(name) from error
        raise self.damage(name)

    def _exists(self, name: str) -> bool:
        folder, _, file = (self.prefix + name).rpartition("/")
        return file in self.storage.names(folder)

    def read_blocks(
        self, arrays: Mapping[str, NDArray[Any]], number: int, count: int, length: int
    ) -> None:
        """Copy block `number` of each shard to its array, unless the block is absent.

        A shard has `count` blocks of `length` values.
        """
        size = _index_bytes(count)
        indexes = self.storage.read_ranges((self.prefix + name, -size, None) for name in arrays)
        ranges = {}
        for name, index in zip(arrays, indexes, strict=True):
            if len(index) != size or _index_checksum(index[:-4]) != index[-4:]:
                raise self.damage(name)
            start, block_bytes = np.frombuffer(index, "<u8", 2, 16 * number).tolist()
            if start != _ABSENT:
                ranges[name] = self.prefix + name, start, start + block_bytes
        blocks = dict(zip(ranges, self.storage.read_ranges(ranges.values()), strict=True))
        for name, array in arrays.items():
            block = blocks.get(name, b"")
            if self.checksums is not None:
                at = _DIGITS * (number + 1)
                if checksum(block) != self.checksums.get(name, "")[at : at + _DIGITS]:
                    raise self.damage(name)
            if name in ranges:
                array[:] = self._unpacked(name, block, array.dtype, length)[: len(array)]

    def _unpacked(self, name: str, block: bytes, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
        # Blosc trusts the sizes in a block's header, and would read or write beyond its buffers.
        plain, packed = (int.from_bytes(block[at : at + 4], "little") for at in (4, 12))
        if (plain, packed) != (length * dtype.itemsize, len(block)):
            raise self.damage(name)
        try:
            return np.frombuffer(_BLOSC.decode(block), dtype)
        except RuntimeError as error:
            raise self.damage(name) from error
