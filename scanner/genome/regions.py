"""Sets of bases: what `--regions` and `--exclude` select."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.errors import ScanError
from scanner.files import PathLike, input_file, listed
from scanner.genome.bed import Rows, fit_to_genome, read_bed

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
