"""pysam, without the messages that its C library prints beside ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def quiet_pysam() -> Iterator[Any]:
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        yield pysam
    finally:
        pysam.set_verbosity(verbosity)
