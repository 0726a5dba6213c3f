"""UCSC's 2bit format."""

from pathlib import Path

import py2bit

from scanner.bases import Codes, encode
from scanner.errors import ScanError
from scanner.genome.genome import Genome


class TwoBit(Genome):
    def __init__(self, path: Path) -> None:
        try:
            self._file = py2bit.open(str(path))
            super().__init__(path, self._file.chroms())
            # The last bases of the last contig are the end of the file.
            name, length = next(item for item in reversed(self.lengths.items()) if item[1])
            self._file.sequence(name, length - 1, length)
        except RuntimeError as error:
            raise ScanError(f"{path} looks like a 2bit file cut short; copy it again") from error

    def _read_inside(self, contig: str, start: int, end: int) -> Codes:
        return encode(self._file.sequence(contig, start, end))
