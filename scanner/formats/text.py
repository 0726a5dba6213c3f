"""The one way that users' text files are opened."""

import io
import lzma
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from isal.igzip_lib import IsalError
from xopen import xopen

from scanner.core.errors import ScanError

BGZIP_START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC\x02\x00(..)", re.DOTALL)  # and its size
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_LARGEST_BLOCK = 2**16


@contextmanager
def read_text(path: Path) -> Iterator[TextIO]:
    """Open a text file, compressed or not, with any line endings."""
    # Given a descriptor, xopen goes by the content: downloads are often not what their name says.
    with io.BufferedReader(_Watched(os.open(path, os.O_RDONLY))) as raw:
        try:
            if raw.seekable():  # refuse a file at once, and a pipe at its end
                start = max(os.fstat(raw.fileno()).st_size - _LARGEST_BLOCK, 0)
                _require_whole(os.pread(raw.fileno(), _LARGEST_BLOCK, start))
            with xopen(raw, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
                yield file
        except (EOFError, IsalError, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # the system's; gzip's and bzip2's have no number
                raise
            raise ScanError(f"{path} is cut short or damaged ({error}); copy it again") from error


def readable(file_name: str) -> str:
    """Make a file's name fit for text: Python holds a byte that is not UTF-8 as a surrogate."""
    return re.sub(r"[\ud800-\udfff]", "_", file_name)


def _require_whole(tail: bytes) -> None:
    """A bgzip file cut between blocks would read as a shorter one. Plain gzip may follow one."""
    ends = (it.start() + int.from_bytes(it[1], "little") + 1 for it in BGZIP_START.finditer(tail))
    if max(ends, default=-1) >= len(tail) and not tail.endswith(_BGZIP_END):
        raise EOFError("a truncated bgzip file")


class _Watched(io.FileIO):
    _tail = b""

    def readinto(self, buffer: Any) -> int | None:
        if not (count := super().readinto(buffer)):
            _require_whole(self._tail)
        elif not self.seekable():
            self._tail = (self._tail + buffer[:count])[-_LARGEST_BLOCK:]
        return count
