"""The axis that a store's tracks share: every contig's bins end to end, and the part scanned."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from scanner.core.bases import Integers
from scanner.core.errors import ScanError
from scanner.core.scores import Peaks
from scanner.core.spans import contains, subtract
from scanner.genome.regions import Regions, contigs_of, places


class Pieces(NamedTuple):
    """The regions that reach into a range of bins, one entry each."""

    contig: Integers
    start: Integers  # of the part inside the range
    end: Integers
    region_start: Integers
    region_end: Integers


@dataclass(frozen=True, eq=False)
class Layout:
    names: list[str]  # in byte order, which is the order of bigWig and of sorted BED
    lengths: Integers
    regions: Integers  # n × (contig, start, end), sorted
    bin: int

    @classmethod
    def of_genome(cls, lengths: dict[str, int], regions: Regions, bin: int) -> Self:
        names = sorted(lengths, key=str.encode)
        scanned = [contig for contig, name in enumerate(names) if name in regions]
        intervals = [regions[names[contig]] for contig in scanned]
        contigs = np.repeat(scanned, [len(rows) for rows in intervals])
        table = np.column_stack([contigs, np.concatenate(intervals)])
        return cls(names, np.array([lengths[name] for name in names]), table, bin)

    def with_bin(self, bin: int) -> Self:
        return self if bin == self.bin else replace(self, bin=bin)

    @cached_property
    def region_places(self) -> Integers:
        """n × (start, end), with all contigs on one axis."""
        return places(self.regions[:, :1], self.regions[:, 1:])

    def within(self, regions: Regions) -> Self:
        """Keep only what these regions share with the layout's own."""
        ours = self.region_places
        theirs = self.of_genome(self.contig_lengths, regions, self.bin).region_places
        if not len(shared := subtract(ours, subtract(ours, theirs))):
            raise ScanError("no base of --regions was scanned; choose others, or scan them first")
        contigs = contigs_of(shared[:, :1])
        return replace(self, regions=np.hstack([contigs, shared - places(contigs, 0)]))

    @property
    def checksum(self) -> str:
        numbers = (it.astype("<i8").tobytes() for it in (self.lengths, self.regions))
        return hashlib.sha256(b"\n".join([*map(str.encode, self.names), *numbers])).hexdigest()

    @cached_property
    def contig_lengths(self) -> dict[str, int]:
        return dict(zip(self.names, self.lengths.tolist(), strict=True))

    @cached_property
    def first_bins(self) -> Integers:
        """Each contig's first bin, and then the length of the axis."""
        return np.concatenate([[0], np.cumsum(-(-self.lengths // self.bin))])

    @property
    def total_bases(self) -> int:
        """Of all regions."""
        return int(np.diff(self.regions[:, 1:]).sum())

    @cached_property
    def _region_bins(self) -> tuple[Integers, Integers]:
        """Each region's first and last bin."""
        contig, start, end = self.regions.T
        origin = self.first_bins[contig]
        return origin + start // self.bin, origin + (end - 1) // self.bin

    def chunks(self, chunk_bins: int) -> list[int]:
        """Return the chunks that hold anything to scan."""
        first, last = (bins // chunk_bins for bins in self._region_bins)
        size = int(last[-1]) + 2
        depth = np.cumsum(
            np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size)
        )
        return np.flatnonzero(depth).tolist()

    def pieces(self, bins: slice) -> Pieces:
        first, last = self._region_bins
        rows = slice(last.searchsorted(bins.start), first.searchsorted(bins.stop))
        contig, start, end = self.regions[rows].T.copy()
        low, high = (
            (edge - self.first_bins[contig]) * self.bin for edge in (bins.start, bins.stop)
        )
        return Pieces(contig, np.maximum(start, low), np.minimum(end, high), start, end)

    def trimmed(self, bins: slice) -> slice:
        """Narrow a range of bins that reaches into a region to its first and last that do."""
        first, last = self._region_bins
        low, high = first[last.searchsorted(bins.start)], last[first.searchsorted(bins.stop) - 1]
        return slice(max(bins.start, int(low)), min(bins.stop, int(high) + 1))

    def bases(self, bins: slice) -> int:
        pieces = self.pieces(bins)
        return int((pieces.end - pieces.start).sum())

    def describe(self, bins: slice) -> str:
        """Name a range of bins as a user would."""
        contig, start, end, *_ = self.pieces(bins)
        last = "" if contig[0] == contig[-1] else f"{self.names[contig[-1]]}:"
        return f"{self.names[contig[0]]}:{start[0] + 1:,}-{last}{end[-1]:,}"


def inside(part: Layout | None, blocks: Iterator[Peaks]) -> Iterator[Peaks]:
    """Keep the peaks or hits whose summit lies in the regions of `part`, or without it all."""
    if part is None:
        return blocks
    return (it[contains(part.region_places, places(it["contig"], it["summit"]))] for it in blocks)
