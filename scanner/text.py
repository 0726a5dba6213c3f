"""The one way that users' text files are opened."""

import lzma
import os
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
    # Given a descriptor, xopen goes by the content: downloads are often not what their name says.
    with os.fdopen(os.open(path, os.O_RDONLY), "rb") as raw:
        try:
            with xopen(raw, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
                yield file
        except (EOFError, IsalError, lzma.LZMAError, OSError) as error:
            if getattr(error, "errno", None):  # the system's; gzip's and bzip2's have no number
                raise
            raise ScanError(f"{path} is cut short or damaged ({error}); copy it again") from error
