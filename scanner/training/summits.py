"""A factor's ChIP-seq summits, and the part of the genome that they speak for."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.errors import ScanError
from scanner.core.paths import Source, listed, source_name
from scanner.formats.contigs import Genome
from scanner.formats.intervals import Rows
from scanner.genome.regions import (
    Regions,
    Selection,
    contains,
    count_bases,
    read_bed,
    select_regions,
)

PeakFiles = Source | list[Source] | tuple[Source, ...]

MERGE_DISTANCE = 100
UNBOUND_DISTANCE = 400  # nearer to a summit than this, a place counts as neither bound nor unbound


@dataclass(frozen=True)
class Summits:
    """By contig. A contig without peaks is left out, as the experiment may not have covered it."""

    positions: dict[str, Integers]  # sorted, including those outside `regions`
    support: dict[str, Integers]  # how many peaks were merged into each
    regions: Regions

    def inside(self, contig: str) -> NDArray[np.bool_]:
        return contains(self.regions[contig], self.positions[contig])

    def between(self, contig: str, start: int, end: int) -> Integers:
        first, last = self.positions[contig].searchsorted([start, end])
        return self.positions[contig][first:last]

    @property
    def per_base(self) -> float:
        return len(self) / count_bases(self.regions)

    def __len__(self) -> int:
        return sum(int(self.inside(contig).sum()) for contig in self.regions)


def merge_summits(positions: Integers) -> tuple[Integers, Integers]:
    """Merge each chain of near summits into its median; also return how many each stands for."""
    ordered = np.sort(positions)
    first = np.flatnonzero(
        np.diff(ordered, prepend=ordered[0] - 2 * MERGE_DISTANCE) > MERGE_DISTANCE
    )
    count = np.diff(first, append=len(ordered))
    return (ordered[first + (count - 1) // 2] + ordered[first + count // 2]) // 2, count


def distance_to(summits: Integers, positions: Integers) -> Integers:
    """Return how far each position is from the nearest of some sorted summits."""
    after = summits.searchsorted(positions).clip(max=len(summits) - 1)
    return np.minimum(
        abs(summits[after] - positions), abs(summits[(after - 1).clip(0)] - positions)
    )


def pool_summits(files: Iterable[Rows], regions: Regions) -> Summits:
    """Pool the summits of the contigs of `regions`. There may be none."""
    pooled: dict[str, list[Integers]] = {}
    for peaks in files:
        for contig in peaks.keys() & regions.keys():
            pooled.setdefault(contig, []).append(peaks[contig][:, 2])
    merged = {name: merge_summits(np.concatenate(pooled[name])) for name in sorted(pooled)}
    return Summits(
        positions={name: positions for name, (positions, _) in merged.items()},
        support={name: support for name, (_, support) in merged.items()},
        regions={name: regions[name] for name in merged},
    )


def read_summits(
    peaks: PeakFiles, genome: Genome, regions: Selection = None, exclude: Selection = None
) -> Summits:
    """Pool the summits of BED or narrowPeak files."""
    files = [read_bed(source, genome.lengths) for source in listed(peaks)]
    if not (summits := pool_summits(files, select_regions(genome.lengths, regions, exclude))):
        raise ScanError(
            f"no peak of {', '.join(map(source_name, listed(peaks)))} lies in the regions in use"
        )
    return summits
