"""The one way that users' text files are opened."""

import gzip
import lzma
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from isal.igzip_lib import IsalError
from xopen import xopen

from scanner.errors import ScanError


@contextmanager
def read_text(path: Path) -> Iterator[TextIO]:
    """Open a text file, compressed or not, with any line endings."""
    try:
        with xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
            yield file
    except (EOFError, gzip.BadGzipFile, IsalError, lzma.LZMAError) as error:
        raise ScanError(f"{path} is cut short or damaged ({error}); copy it again") from error
