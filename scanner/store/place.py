"""Where a store lies, in a folder or on object storage, and its files by key."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import zarr
from zarr.abc.store import ByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.abc.store import Store as Backend
from zarr.core.buffer import default_buffer_prototype
from zarr.core.common import concurrent_map
from zarr.core.sync import collect_aiterator, sync
from zarr.storage import FsspecStore

from scanner.errors import UsageError, require_extra
from scanner.files import PathLike
from scanner.store.folder import DurableFolder, read_range

PARTIAL = ".partial-"  # begins the name of a file that is still being written
AT_ONCE = 32  # requests, whose time is mostly waiting


@dataclass(frozen=True)
class Url:
    text: str

    def __str__(self) -> str:
        return self.text

    @property
    def name(self) -> str:
        return self.text.rpartition("/")[2]

    def absolute(self) -> "Url":
        return self


Location = Path | Url


def locate(given: PathLike | Url) -> Location:
    text = str(given) if isinstance(given, Url) else os.fspath(given)
    if not re.match(r"[\w+:]+://", text):
        return Path(text).expanduser()
    # The refused text is not repeated, since it may hold a secret.
    if not re.fullmatch(r"s3://[\w.-]+(/[^/@?#*\[]+)+/?", text):
        raise UsageError(
            "a store's URL must look like s3://BUCKET/NAME.zarr; "
            "credentials and the endpoint come from the AWS_* variables or ~/.aws"
        )
    require_extra("s3fs", "s3", "a store on S3")
    return Url(text.rstrip("/"))


class Place:
    """Pickled, it is only its location: each process uses its own credentials."""

    def __init__(self, location: Location, writable: bool) -> None:
        self.location = location
        self.writable = writable
        self._absolute = location.absolute()

    def __reduce__(self) -> tuple[Any, ...]:
        return Place, (self._absolute, self.writable)

    @cached_property
    def backend(self) -> Backend:
        if isinstance(self._absolute, Path):
            return DurableFolder(self._absolute, read_only=not self.writable)
        fresh = {"use_listings_cache": False}  # other nodes write here too
        return FsspecStore.from_url(self._absolute.text, fresh, read_only=not self.writable)

    def group(self, key: str = "") -> zarr.Group:
        mode: Any = "r+" if self.writable else "r"
        return zarr.open_group(
            self.backend, path=key, mode=mode, zarr_format=3, use_consolidated=False
        )

    def names(self, key: str = "") -> list[str]:
        return list(collect_aiterator(self.backend.list_dir(key)))

    def read(self, key: str) -> bytes | None:
        return sync(read_key(self.backend, key))

    def read_ranges(self, ranges: Iterable[tuple[str, int, int]]) -> list[bytes]:
        """Read each key from a start to an end, or from a negative start to 0, the file's end.

        A missing file reads as an empty one.
        """
        if isinstance(self._absolute, Path):  # zarr would take all threads' reads through one
            return [read_range(self._absolute / key, start, end) for key, start, end in ranges]
        requests = [(self.backend, key, _byte_range(start, end)) for key, start, end in ranges]
        return [content or b"" for content in sync(concurrent_map(requests, read_key, AT_ONCE))]

    def have_content(self, keys: Iterable[str]) -> list[bool]:
        """Tell files from what a crash or a purge leaves: none, an empty one, or zeros."""
        return [any(start) for start in self.read_ranges((key, 0, 16) for key in keys)]

    def write(self, key: str, content: bytes) -> None:
        sync(write_key(self.backend, key, content))

    def write_all(self, contents: dict[str, bytes]) -> None:
        sync(
            concurrent_map([(self.backend, *item) for item in contents.items()], write_key, AT_ONCE)
        )

    def delete(self, key: str) -> None:
        sync(self.backend.delete(key))

    def delete_folder(self, key: str) -> None:
        sync(self.backend.delete_dir(key))


def _byte_range(start: int, end: int) -> ByteRequest:
    return SuffixByteRequest(-start) if start < 0 else RangeByteRequest(start, end)


async def read_key(
    backend: Backend, key: str, byte_range: ByteRequest | None = None
) -> bytes | None:
    content = await backend.get(key, default_buffer_prototype(), byte_range)
    return None if content is None else content.to_bytes()


async def write_key(backend: Backend, key: str, content: bytes) -> None:
    await backend.set(key, default_buffer_prototype().buffer.from_bytes(content))
