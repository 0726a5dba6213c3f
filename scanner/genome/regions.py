"""Regions in a genome: as they were given, and merged into the bases that they select."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, Integers
from scanner.core.errors import ScanError
from scanner.core.paths import Source, input_file, is_frame, listed, source_name
from scanner.formats.contigs import Genome
from scanner.formats.interval_layouts import RANGE
from scanner.formats.intervals import INTERVAL, IntervalRows, Rows, read_intervals
from scanner.genome.assemblies import suggest_assembly
from scanner.genome.contig_names import match_names

logger = logging.getLogger(__name__)

Intervals = NDArray[np.int64]  # n × (start, end): sorted, apart, from 0, end excluded
Regions = dict[str, Intervals]
Selection = Source | Iterable[Source] | None

_FILE_NAME = re.compile(r"(?i)^[^:]*(/|\.(bed|bb|gz|txt|[ct]sv|xls|g[ft]f|saf|\w+peak)$)")
_RANGE = re.compile(r"(.+):\s*(\d[\d,]{0,18})\s*(?:[-–]\s*(\d[\d,]{0,18}))?")


def merge(intervals: NDArray[np.int64]) -> Intervals:
    starts, ends = intervals[intervals[:, 0] < intervals[:, 1], :2].T
    order = starts.argsort()
    starts, reach = starts[order], np.maximum.accumulate(ends[order])
    apart = starts[1:] > reach[:-1]
    return np.column_stack(
        [np.r_[starts[:1], starts[1:][apart]], np.r_[reach[:-1][apart], reach[-1:]]]
    )


def subtract(kept: Intervals, removed: Intervals) -> Intervals:
    edges = np.union1d(kept, removed)
    pieces = np.column_stack([edges[:-1], edges[1:]])
    return merge(pieces[contains(kept, edges[:-1]) & ~contains(removed, edges[:-1])])


def count_bases(regions: Regions) -> int:
    return sum(int(np.diff(intervals).sum()) for intervals in regions.values())


def contains(intervals: Intervals, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
    return intervals.ravel().searchsorted(positions, "right") % 2 == 1


@dataclass(frozen=True, eq=False)
class RegionSet:
    """Intervals as they were given: in their order, unmerged, with names, strands and summits."""

    contig_names: list[str]
    rows: IntervalRows  # records of `INTERVAL`, whose contig is an index into `contig_names`

    def __len__(self) -> int:
        return len(self.rows)

    def by_contig(self) -> dict[str, Integers]:
        """Return the indices of the rows on each contig that has any."""
        order = self.rows["contig"].argsort(kind="stable")
        groups = np.split(order, np.bincount(self.rows["contig"]).cumsum()[:-1])
        return {name: it for name, it in zip(self.contig_names, groups, strict=False) if len(it)}

    def merged(self) -> Regions:
        bounds = np.column_stack([self.rows["start"], self.rows["end"]])
        return {contig: merge(bounds[its]) for contig, its in self.by_contig().items()}

    def fitted(self, lengths: Mapping[str, int], source: str) -> "RegionSet":
        """Return the rows on the genome's contigs, under its names and clipped to their ends."""
        matched = match_names(self.contig_names, lengths, source)
        found = self.renamed([matched.get(name) for name in self.contig_names])
        rows = found.rows
        limits = np.array([lengths[name] for name in found.contig_names], np.int64)[rows["contig"]]
        overruns = rows["end"] > limits
        if (beyond := overruns & (rows["start"] >= limits)).any():
            reach = {name: int(rows["end"][its].max()) for name, its in found.by_contig().items()}
            contig = found.contig_names[rows["contig"][beyond.argmax()]]
            raise ScanError(
                f"{source} reaches {contig}:{reach[contig]:,}, but {contig} is "
                f"{lengths[contig]:,} bp long; {suggest_assembly(lengths, reach)}"
            )
        if overruns.any():
            logger.warning(
                f"{source}: clipped {overruns.sum():,} interval(s) at the end of their contig"
            )
        rows["end"] = np.minimum(rows["end"], limits)
        rows["summit"] = np.minimum(rows["summit"], limits - 1)
        return found

    def renamed(self, names: Sequence[str | None]) -> "RegionSet":
        """Give each contig a new name, which several may share, or None to drop its rows."""
        kept = {name: number for number, name in enumerate(dict.fromkeys(filter(None, names)))}
        numbers = np.array([kept.get(it or "", -1) for it in names], np.int32)[self.rows["contig"]]
        rows = self.rows[numbers >= 0]
        rows["contig"] = numbers[numbers >= 0]
        return RegionSet(list(kept), rows)


def _joined(sets: list[RegionSet]) -> RegionSet:
    if len(sets) == 1:
        return sets[0]
    names = [name for each in sets for name in each.contig_names]
    rows = np.concatenate([np.empty(0, INTERVAL), *(each.rows for each in sets)])
    firsts = np.cumsum([0, *(len(each.contig_names) for each in sets)])[:-1]
    rows["contig"] += np.repeat(firsts, [len(each) for each in sets]).astype(np.int32)
    return RegionSet(names, rows).renamed(names)


def _typed(texts: list[str], lengths: Mapping[str, int]) -> RegionSet:
    """Read contigs, and ranges as IGV writes them."""
    source = f"the region {texts[0]}" if len(texts) == 1 else "the list of regions"
    names, bounds = [], []
    for text in texts:
        # Names such as HLA-A*01:01 look like ranges, so an exact name comes first.
        match = None if text in lengths else _RANGE.fullmatch(text) or RANGE.fullmatch(text)
        if not match and ":" in text and text not in lengths:
            raise ScanError(
                f"cannot read the region {text!r}; write it like chr20:1,000,001-2,000,000"
            )
        first, last = 1, -1
        if match:
            first, last = (int(it.replace(",", "")) for it in (match[2], match[3] or match[2]))
            if not 1 <= first <= last < 2**62:
                raise ScanError(
                    f"the region {text} must start at 1 or later, and not after its end"
                )
        names.append(match[1] if match else text)
        bounds.append((first - 1, last))
    # Each name is matched alone, so that a mistyped one is an error and is not just left out.
    matched = {it: match_names([it], lengths, source)[it] for it in dict.fromkeys(names)}
    names = [matched[name] for name in names]
    rows = np.zeros(len(texts), INTERVAL)
    rows["contig"], rows["name"], rows["strength"] = np.arange(len(texts)), "", np.nan
    rows["start"], ends = np.array(bounds).T
    rows["end"] = np.where(ends < 0, [lengths[name] for name in names], ends)
    rows["summit"] = (rows["start"] + rows["end"]) // 2
    return RegionSet(names, rows).renamed(names).fitted(lengths, source)


def read_peaks(source: Source, lengths: Mapping[str, int], what: str = "peak") -> RegionSet:
    """Read a file or a data frame of intervals, in the genome's names and within its contigs."""
    given = source if is_frame(source) else input_file(source, what)
    if not (found := RegionSet(*read_intervals(given, lengths))):
        logger.warning(f"{source_name(given)} holds no interval")
    return found.fitted(lengths, source_name(given))


def read_region_set(selection: Selection, lengths: Mapping[str, int]) -> RegionSet:
    """Read files, data frames, contigs and ranges, one after the other."""

    def is_typed(item: Source) -> bool:
        if is_frame(item):
            return False
        text = os.fspath(item).strip()
        return text in lengths or not (Path(item).expanduser().exists() or _FILE_NAME.search(text))

    sets = []
    for typed, items in groupby(listed(selection), is_typed):
        if typed:
            sets.append(_typed([os.fspath(item).strip() for item in items], lengths))
        else:
            sets += [read_peaks(item, lengths, "BED") for item in items]
    return _joined(sets)


def read_regions(selection: Selection, lengths: Mapping[str, int]) -> Regions:
    return read_region_set(selection, lengths).merged()


def select_regions(
    lengths: Mapping[str, int], regions: Selection, exclude: Selection, skipped: Iterable[str] = ()
) -> Regions:
    """Return `regions`, or without them all contigs but those `skipped`, less `exclude`."""
    if listed(regions):
        chosen = read_regions(regions, lengths)
    else:
        chosen = {name: np.array([[0, length]]) for name, length in lengths.items() if length}
        for name in skipped:
            chosen.pop(name, None)
    for contig, removed in read_regions(exclude, lengths).items():
        if contig in chosen:
            chosen[contig] = subtract(chosen[contig], removed)
    chosen = {contig: intervals for contig, intervals in chosen.items() if len(intervals)}
    if not chosen:
        raise ScanError("no base is selected; check --regions and --exclude")
    return chosen


def read_bed(source: Source, lengths: Mapping[str, int]) -> Rows:
    """Return the start, end and summit of the peaks of a file or data frame, by contig."""
    peaks = read_peaks(source, lengths)
    columns = np.column_stack([peaks.rows[name] for name in ("start", "end", "summit")])
    return {contig: columns[its] for contig, its in peaks.by_contig().items()}


_CONTIG_BITS = 40


def places(contigs: Integers | int, positions: Integers) -> Integers:
    return (np.int64(contigs) << _CONTIG_BITS) + positions


def contigs_of(places: Integers) -> Integers:
    return places >> _CONTIG_BITS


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
