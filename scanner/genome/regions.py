"""Sets of bases: what `--regions` and `--exclude` select."""

import logging
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, Integers
from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, input_file, listed
from scanner.formats.contigs import Genome
from scanner.formats.intervals import Rows, bed_lines
from scanner.genome.assemblies import suggest_assembly
from scanner.genome.contig_names import match_names

logger = logging.getLogger(__name__)

Intervals = NDArray[np.int64]  # n × (start, end): sorted, apart, from 0, end excluded
Regions = dict[str, Intervals]
Selection = PathLike | Iterable[PathLike] | None

_FILE_NAME = re.compile(r"(?i)^[^:]*(/|\.(bed|gz|txt|\w+peak)$)")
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


def _read(item: PathLike, lengths: Mapping[str, int]) -> Rows:
    text = os.fspath(item).strip()
    # Names such as HLA-A*01:01 look like ranges, so an exact name comes first.
    if text in lengths:
        return {text: np.array([[0, lengths[text], 0]])}
    if Path(item).expanduser().exists() or _FILE_NAME.search(text):
        return read_bed(input_file(item, "BED"), lengths)
    if ":" not in text:
        (contig,) = fit_to_genome({text: np.zeros((1, 3), np.int64)}, lengths, "the region")
        return _read(contig, lengths)
    if not (match := _RANGE.fullmatch(text)):
        raise ScanError(f"cannot read the region {text!r}; write it like chr20:1,000,001-2,000,000")
    first, last = (int(number.replace(",", "")) for number in (match[2], match[3] or match[2]))
    if not 1 <= first <= last < 2**62:
        raise ScanError(f"the region {text} must start at 1 or later, and not after its end")
    return fit_to_genome(
        {match[1]: np.array([[first - 1, last, 0]])}, lengths, f"the region {text}"
    )


def read_regions(selection: Selection, lengths: Mapping[str, int]) -> Regions:
    """Join BED files, contigs and ranges written as in IGV."""
    found: dict[str, list[NDArray[np.int64]]] = {}
    for item in listed(selection):
        for contig, rows in _read(item, lengths).items():
            found.setdefault(contig, []).append(rows)
    return {contig: merge(np.concatenate(rows)) for contig, rows in found.items()}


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


def read_bed(path: Path, lengths: Mapping[str, int]) -> Rows:
    """Read intervals in the genome's names and within its contigs."""
    columns: dict[str, array[int]] = defaultdict(lambda: array("q"))
    for _, fields, interval in bed_lines(path, lengths):
        columns[fields[0]].extend(interval)
    if not columns:
        logger.warning(f"{path} holds no interval")
    rows = {
        name: np.frombuffer(values, np.int64).reshape(-1, 3) for name, values in columns.items()
    }
    return fit_to_genome(rows, lengths, str(path))


def fit_to_genome(rows: Rows, lengths: Mapping[str, int], source: str) -> Rows:
    fitted: Rows = {}
    clipped = 0
    matched = match_names(rows, lengths, source)
    for name, contig in matched.items():
        length, starts, ends = lengths[contig], rows[name][:, 0], rows[name][:, 1]
        if ((starts >= length) & (ends > length)).any():
            reach = {matched[each]: int(rows[each][:, 1].max()) for each in matched}
            raise ScanError(
                f"{source} reaches {contig}:{ends.max():,}, but {contig} is {length:,} bp long; "
                + suggest_assembly(lengths, reach)
            )
        clipped += int((ends > length).sum())
        inside = np.minimum(rows[name], [length, length, length - 1])
        fitted[contig] = np.concatenate([fitted[contig], inside]) if contig in fitted else inside
    if clipped:
        logger.warning(f"{source}: clipped {clipped:,} interval(s) at the end of their contig")
    return fitted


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
