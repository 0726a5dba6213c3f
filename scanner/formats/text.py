"""The one way that users' text files are opened, however they are compressed or encoded."""

import codecs
import io
import lzma
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from isal.igzip_lib import IsalError
from xopen import xopen

from scanner.core.errors import ScanError

BGZIP_START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC\x02\x00(..)", re.DOTALL)  # and its size
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")
_LARGEST_BLOCK = 2**16
_ARCHIVES = {
    rb"PK\x03\x04": "a zip archive, Excel workbook or Word document",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook or Word document",
    rb"(?s:.{257})ustar": "a tar archive",
}


class BinaryFileError(ScanError):
    """A file is no text. `start` has its first bytes, decompressed, which tell its format."""

    start = b""


@contextmanager
def read_text(path: Path, errors: str = "replace") -> Iterator[TextIO]:
    """Open UTF-8 or UTF-16 text, compressed or not, with any line endings.

    What is read holds no byte order mark and no NUL: a binary file raises `BinaryFileError`.
    With `errors="surrogateescape"`, bytes of another encoding can be written out as they came.
    """
    # Given a descriptor, xopen goes by the content: downloads are often not what their name says.
    with io.BufferedReader(_BgzipEndCheck(os.open(path, os.O_RDONLY))) as raw:
        try:
            if raw.seekable():  # refuse a file at once, and a pipe at its end
                start = max(os.fstat(raw.fileno()).st_size - _LARGEST_BLOCK, 0)
                _require_whole(os.pread(raw.fileno(), _LARGEST_BLOCK, start))
            with xopen(raw, "rb", threads=0) as content:
                utf8 = _AsUtf8(path, content, errors)
                yield io.TextIOWrapper(utf8, "utf-8", errors)  # type: ignore[type-var]
        except (EOFError, IsalError, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # the system's; gzip's and bzip2's have no number
                raise
            raise ScanError(f"{path} is cut short or damaged ({error}); copy it again") from error


def readable(file_name: str) -> str:
    """Make a file's name fit for text: Python holds a byte that is not UTF-8 as a surrogate."""
    return re.sub(r"[\ud800-\udfff]", "_", file_name)


class _AsUtf8(io.BufferedIOBase):
    """Text in any of the encodings, as UTF-8 with no byte order marks."""

    def __init__(self, path: Path, content: IO[bytes], errors: str) -> None:
        self._blocks = self._transcode(path, content, errors)

    def readable(self) -> bool:
        return True

    def read1(self, size: int = -1) -> bytes:
        return next(self._blocks, b"")  # TextIOWrapper takes a block of any size

    def read(self, size: int | None = -1) -> bytes:
        return b"".join(self._blocks)  # and calls this only to read to the end

    @staticmethod
    def _transcode(path: Path, content: IO[bytes], errors: str) -> Iterator[bytes]:
        start = block = content.read(_LARGEST_BLOCK)
        is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        encoding, errors = ("utf-16", "replace") if is_utf16 else ("utf-8", errors)
        decoder = codecs.getincrementaldecoder(encoding)(errors)
        while block:
            following = content.read(_LARGEST_BLOCK)
            text = decoder.decode(block, final=not following)
            if "\0" in text:
                raise _binary_file_error(path, start)
            if text := text.replace("\ufeff", ""):  # joined files carry a mark each
                yield text.encode(errors=errors)
            block = following


def _binary_file_error(path: Path, start: bytes) -> BinaryFileError:
    looks = (look for pattern, look in _ARCHIVES.items() if re.match(pattern, start))
    look = next(looks, "a binary file, or UTF-16 without its byte order mark")
    error = BinaryFileError(f"{path} looks like {look}; give a text file, saved as UTF-8")
    error.start = start
    return error


def _require_whole(tail: bytes) -> None:
    """A bgzip file cut between blocks would read as a shorter one. Plain gzip may follow one."""
    ends = (it.start() + int.from_bytes(it[1], "little") + 1 for it in BGZIP_START.finditer(tail))
    if max(ends, default=-1) >= len(tail) and not tail.endswith(_BGZIP_END):
        raise EOFError("a truncated bgzip file")


class _BgzipEndCheck(io.FileIO):
    _tail = b""

    def readinto(self, buffer: Any) -> int | None:
        if not (count := super().readinto(buffer)):
            _require_whole(self._tail)
        elif not self.seekable():
            self._tail = (self._tail + buffer[:count])[-_LARGEST_BLOCK:]
        return count
