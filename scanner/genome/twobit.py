"""UCSC's 2bit format, through Biopython: py2bit searches the list of contigs at every read."""

import io
import threading
import weakref
from pathlib import Path
from typing import Any

from Bio.SeqIO.TwoBitIO import TwoBitIterator

from scanner.bases import Codes, encode
from scanner.errors import ScanError
from scanner.genome.genome import Genome, check_count


class _WholeReads(io.BufferedReader):
    """Biopython would take the missing numbers of a truncated file for zeros."""

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        if len(content) < (size or 0):
            raise EOFError("it ends early")
        return content


class TwoBit(Genome):
    def __init__(self, path: Path) -> None:
        file = _WholeReads(io.FileIO(path))
        weakref.finalize(self, file.close)
        self._position = threading.Lock()
        try:
            count = _contig_count(path, file.peek(16))
            records: dict[str, Any] = TwoBitIterator(file).sequences
            self._sequences = {name: bases.upper() for name, bases in records.items()}
            # The bases of the last contig are the end of the file.
            bytes(next(reversed(records.values()))[-1:])
        except (EOFError, MemoryError, RuntimeError, StopIteration, ValueError) as error:
            raise ScanError(f"{path} is a 2bit file cut short or damaged; copy it again") from error
        if len(records) < count:
            raise ScanError(f"{path} has two contigs of the same name; rename one")
        super().__init__(path, {name: len(bases) for name, bases in records.items()})

    def _read_inside(self, contig: str, start: int, end: int) -> Codes:
        with self._position:
            return encode(str(self._sequences[contig][start:end]))


def _contig_count(path: Path, header: bytes) -> int:
    version, count = (
        int.from_bytes(header[at : at + 4], "big" if header[0] == 0x1A else "little")
        for at in (4, 8)
    )
    if version == 1:
        raise ScanError(f"{path} is a 2bit file with 64-bit offsets; convert it with twoBitToFa")
    check_count(path, count)
    return count
