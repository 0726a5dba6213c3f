"""The genome that a store was scanned from, in the form that IGV reads."""

from itertools import accumulate
from pathlib import Path

from scanner.core.bases import decode
from scanner.core.errors import ScanError
from scanner.core.paths import PathLike
from scanner.formats.contigs import Genome
from scanner.genome.references import file_stamp, open_genome
from scanner.pipeline.reuse import changed_region
from scanner.store.queries import Store
from scanner.store.scans import Scan

_BLOCK = 2**20


def scanned_genome(store: Store, scan: Scan, given: PathLike | None) -> Genome:
    """Open the store's genome where it was, or where it is said to be now."""
    source = store.header.genome
    if given is None and not Path(source.path).is_file():
        raise ScanError(
            f"{store.path} was made from {source.path}, which is gone; "
            "say where it is now with --genome"
        )
    genome = open_genome(given or source.path)
    is_touched = file_stamp(genome.path) != source.stamp
    if genome.lengths != store.layout.contig_lengths or (
        is_touched and changed_region(genome, scan)
    ):
        raise ScanError(
            f"{genome.path} is not the genome that {store.path} was made from; "
            "give that one with --genome"
        )
    return genome


class FlatFasta:
    """A genome of any form as a FASTA with one line per contig."""

    def __init__(self, genome: Genome) -> None:
        self._genome = genome
        self._contigs = [
            (name, f">{name}\n".encode(), length)
            for name, length in genome.lengths.items()
            if length
        ]
        sizes = (len(header) + length + 1 for _, header, length in self._contigs)
        *self._starts, _ = accumulate(sizes, initial=0)

    def index(self) -> str:
        return "".join(
            f"{name}\t{length}\t{start + len(header)}\t{length}\t{length + 1}\n"
            for (name, header, length), start in zip(self._contigs, self._starts, strict=True)
        )

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            for name, header, length in self._contigs:
                file.write(header)
                for first in range(0, length, _BLOCK):
                    codes = self._genome.read(name, first, min(first + _BLOCK, length))
                    file.write(decode(codes).encode())
                file.write(b"\n")
