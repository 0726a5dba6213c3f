"""A genome's file as a store and its workers know it: by its path, and by signs of any change."""

import weakref
from pathlib import Path
from typing import Self

import msgspec
from isal import isal_zlib

from scanner.errors import ScanError
from scanner.files import input_file
from scanner.genome.genome import Genome
from scanner.genome.opening import file_stamp, open_genome

_BLOCK = 2**22

# Opening checks every contig, so a scan's own threads use the genome that it has opened.
_OPEN: "weakref.WeakValueDictionary[GenomeFile, Genome]" = weakref.WeakValueDictionary()


def _file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            checksum = isal_zlib.crc32(block, checksum)
    return checksum


class GenomeFile(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    stamp: str
    checksum: int | None = None  # lets another node use a copy at the same path

    @classmethod
    def opened(cls, path: Path) -> tuple[Self, Genome]:
        # Stamped before it is read, so that a change in between is noticed.
        file = cls(str(path.absolute()), file_stamp(path))
        _OPEN[file] = genome = open_genome(path)
        return file, genome

    def open(self) -> Genome:
        return _OPEN.get(self) or open_genome(self.path)

    def with_checksum(self) -> Self:
        checksum = _file_checksum(Path(self.path))
        self.require_same()
        return type(self)(self.path, self.stamp, checksum)

    def require_same(self) -> str:
        """Check the file as this node sees it, and return its stamp here."""
        path = input_file(self.path, "genome")
        stamp = file_stamp(path)
        if stamp != self.stamp and (self.checksum is None or _file_checksum(path) != self.checksum):
            raise ScanError(
                f"{path} is not the file that the scan began with; "
                "give every node that file, or run the scan or plan again"
            )
        return stamp
