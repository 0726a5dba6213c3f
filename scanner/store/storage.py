"""A store's files by key, in a folder or on object storage."""

import contextlib
import errno
import os
import re
import shutil
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scanner.core.errors import ScanError, UsageError, require_extra
from scanner.core.paths import PathLike, written_whole
from scanner.core.threads import map_ahead

PARTIAL = ".partial-"  # begins the name of a file that is still being written
AT_ONCE = 32  # requests, whose time is mostly waiting

# A key, a start and an end. A negative start counts from the file's end, and None is that end.
Range = tuple[str, int, int | None]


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


class Storage(ABC):
    """Pickled, it is only its location: each process uses its own credentials."""

    def __init__(self, location: Location, writable: bool) -> None:
        self.location, self.writable = location, writable
        self._absolute = location.absolute()

    def __reduce__(self) -> tuple[Any, ...]:
        return storage_at, (self._absolute, self.writable)

    @abstractmethod
    def names(self, key: str = "") -> list[str]:
        """List a folder. One that is missing is empty."""

    @abstractmethod
    def read_ranges(self, ranges: Iterable[Range]) -> list[bytes]:
        """A file that is missing reads as an empty one."""

    @abstractmethod
    def write_all(self, contents: Mapping[str, bytes]) -> None:
        """Each file appears whole or not at all."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """Delete a file or a folder, if it is there."""

    def read(self, key: str) -> bytes:
        return self.read_ranges([(key, 0, None)])[0]

    def read_all(self, keys: Iterable[str]) -> Iterator[bytes]:
        """Yield whole files, holding few at a time."""
        keys = list(keys)
        for first in range(0, len(keys), AT_ONCE):
            yield from self.read_ranges((key, 0, None) for key in keys[first : first + AT_ONCE])

    def write(self, key: str, content: bytes) -> None:
        self.write_all({key: content})


class Folder(Storage):
    """Files are flushed before they take their names, so that they outlast a crash of the node."""

    _absolute: Path

    def names(self, key: str = "") -> list[str]:
        try:
            return [path.name for path in (self._absolute / key).iterdir()]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def read_ranges(self, ranges: Iterable[Range]) -> list[bytes]:
        return [self._read(*each) for each in ranges]

    def _read(self, key: str, start: int, end: int | None) -> bytes:
        try:
            with (self._absolute / key).open("rb") as file:
                file.seek(start if start >= 0 else max(file.seek(0, os.SEEK_END) + start, 0))
                return file.read(None if end is None else end - start)
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        list(map_ahead(self._write, contents.items(), AT_ONCE))

    def _write(self, item: tuple[str, bytes]) -> None:
        key, content = item
        path = self._absolute / key
        if not path.parent.is_dir():  # making the root too would bring a deleted store back
            for folder in reversed(Path(key).parents[:-1]):
                (self._absolute / folder).mkdir(exist_ok=True)
        with written_whole(path, uuid.uuid4().hex) as partial:
            partial.write_bytes(content)
        descriptor = os.open(path.parent, os.O_RDONLY)
        with contextlib.suppress(OSError):  # some network file systems cannot flush a folder
            os.fsync(descriptor)
        os.close(descriptor)

    def delete(self, key: str) -> None:
        if (path := self._absolute / key).is_dir():
            # A straggler may be adding a file, which the next run then sweeps up.
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)


class Bucket(Storage):
    def __init__(
        self, url: Url, writable: bool, before_change: Callable[[], None] = lambda: None
    ) -> None:
        super().__init__(url, writable)
        self._before_change = before_change

    @cached_property
    def _s3(self) -> Any:
        import s3fs

        # Other nodes write here too, so nothing is remembered.
        return s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)

    def _url(self, key: str) -> str:
        return f"{self.location}/{key}"

    def names(self, key: str = "") -> list[str]:
        try:
            paths = self._s3.ls(self._url(key), detail=False)
        except FileNotFoundError:
            return []
        return [name for path in paths if (name := path.rpartition("/")[2])]

    def read_ranges(self, ranges: Iterable[Range]) -> list[bytes]:
        if not (requests := [(self._url(key), start, end) for key, start, end in ranges]):
            return []
        urls, starts, ends = map(list, zip(*requests, strict=True))
        replies = self._s3.cat_ranges(urls, starts, ends, batch_size=AT_ONCE, on_error="return")
        for reply in replies:
            # A range beyond the end of a file is an invalid argument.
            is_empty = isinstance(reply, FileNotFoundError)
            is_empty |= getattr(reply, "errno", None) == errno.EINVAL
            if isinstance(reply, Exception) and not is_empty:
                raise reply
        return [reply if isinstance(reply, bytes) else b"" for reply in replies]

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        self._before_change()
        self._s3.pipe({self._url(key): it for key, it in contents.items()}, batch_size=AT_ONCE)

    def delete(self, key: str) -> None:
        self._before_change()
        with contextlib.suppress(FileNotFoundError):
            self._s3.rm(self._url(key), recursive=True)


def storage_at(location: Location, writable: bool) -> Storage:
    return Folder(location, writable) if isinstance(location, Path) else Bucket(location, writable)


@contextlib.contextmanager
def explain_s3_errors(location: Location) -> Iterator[None]:
    """Explain a server that is out of reach or refuses us. Its client has many kinds of error."""
    try:
        yield
    except Exception as error:
        if isinstance(location, Path) or isinstance(error, ScanError):
            raise
        raise ScanError(
            f"cannot use {location}: {error}; check the bucket, AWS_ENDPOINT_URL and credentials"
        ) from error
