"""Walking over the regions that a factor's summits speak for, a piece at a time."""

from typing import NamedTuple

from scanner.bases import Codes
from scanner.genome.genome import Genome
from scanner.genome.regions import Regions

SEGMENT_BASES = 100_000
MARGIN = 1000  # read on both sides of a segment; a multiple of the measure's tile


class Segment(NamedTuple):
    contig: str
    start: int
    end: int

    @property
    def origin(self) -> int:
        """The coordinate of the first code that `read` returns."""
        return self.start - self.start % MARGIN - MARGIN

    def read(self, genome: Genome) -> Codes:
        return genome.read(self.contig, self.origin, self.end + -self.end % MARGIN + MARGIN)


def segments_of(regions: Regions) -> list[Segment]:
    """Cut regions at every multiple of `SEGMENT_BASES`."""
    return [
        Segment(contig, max(low, start), min(low + SEGMENT_BASES, end))
        for contig, intervals in regions.items()
        for start, end in intervals.tolist()
        for low in range(start - start % SEGMENT_BASES, end, SEGMENT_BASES)
    ]
