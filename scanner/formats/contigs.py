"""A genome's contigs, as each of its formats gives random access to them."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from scanner.core.bases import Codes, N
from scanner.core.errors import ScanError

MAX_CONTIGS = 2_000_000
MAX_NAME_BYTES = 255


class Genome(ABC):
    """Random access to a genome's bases. Threads may share it."""

    def __init__(self, path: Path, lengths: dict[str, int]) -> None:
        self.path = path
        self.lengths = lengths
        for number, name in enumerate(lengths, 1):
            check_contig(path, number, name)
        if not any(lengths.values()):
            raise ScanError(f"{path} has names but no sequence; it may be cut short")

    @abstractmethod
    def _read_inside(self, contig: str, start: int, end: int) -> Codes: ...

    def read(self, contig: str, start: int, end: int) -> Codes:
        """Return the codes of [start, end), with N beyond the contig's ends."""
        codes = np.full(end - start, N, np.uint8)
        first, last = max(start, 0), min(end, self.lengths[contig])
        if first < last:
            codes[first - start : last - start] = self._read_inside(contig, first, last)
        return codes


def check_count(path: Path, contigs: int) -> None:
    if contigs > MAX_CONTIGS:
        raise ScanError(f"{path} has over {MAX_CONTIGS:,} contigs, the limit; drop the shortest")


def check_contig(path: Path, number: int, name: str) -> None:
    check_count(path, number)
    if not name or not name.isprintable():
        raise ScanError(f"{path}: record {number} has no printable name after its '>'; give it one")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise ScanError(
            f"{path}: the name {name[:30]!r}… is over {MAX_NAME_BYTES} bytes, the limit; shorten it"
        )
