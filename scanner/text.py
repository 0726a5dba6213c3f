"""The one way that users' text files are opened."""

import lzma
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from isal.igzip_lib import IsalError
from xopen import xopen

from scanner.errors import ScanError

BGZIP_START = re.compile(rb"\x1f\x8b\x08\x04.{8}BC", re.DOTALL)
_BGZIP_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


@contextmanager
def read_text(path: Path) -> Iterator[TextIO]:
    """Open a text file, compressed or not, with any line endings."""
    # Given a descriptor, xopen goes by the content: downloads are often not what their name says.
    with os.fdopen(os.open(path, os.O_RDONLY), "rb") as raw:
        if path.is_file() and _ends_between_blocks(raw.fileno()):
            raise ScanError(f"{path} is a bgzip file cut short (truncated); copy it again")
        try:
            with xopen(raw, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
                yield file
        except (EOFError, IsalError, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # the system's; gzip's and bzip2's have no number
                raise
            raise ScanError(f"{path} is cut short or damaged ({error}); copy it again") from error


def _ends_between_blocks(descriptor: int) -> bool:
    """Such a bgzip file would read as a shorter one."""
    if not BGZIP_START.match(os.pread(descriptor, 64, 0)):
        return False
    size = len(_BGZIP_END)
    return os.pread(descriptor, size, max(os.fstat(descriptor).st_size - size, 0)) != _BGZIP_END
