"""Peaks as bgzipped text with a tabix index."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scanner.exports.bed import Bed, NarrowPeak
from scanner.exports.formats import Request, require_contigs_within
from scanner.genome.htslib import quiet_pysam
from scanner.store.layout import Layout

MAX_CONTIG_LENGTH = 2**29


@contextmanager
def _htslib() -> Iterator[Any]:
    with quiet_pysam() as pysam:
        try:
            yield pysam
        except OSError as error:  # pysam drops the system's reason
            raise OSError(error.strerror or f"{error}; is the disk full?") from error


class TabixBed(Bed):
    index_ending = ".tbi"

    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, MAX_CONTIG_LENGTH, "tabix", "write the peaks as .bed or .bb")

    def write(self, request: Request, path: Path) -> None:
        with _htslib() as pysam, pysam.BGZFile(str(path.absolute()), "wb") as file:
            for block in self.blocks(request):
                file.write(block)

    def write_index(self, path: Path, index: Path) -> None:
        with _htslib() as pysam:
            pysam.tabix_index(str(path.absolute()), preset="bed", index=str(index.absolute()))


class TabixNarrowPeak(TabixBed, NarrowPeak):
    """The lines of the one, written as the other."""
