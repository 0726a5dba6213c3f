"""Sorted stretches of one contig. The engines' users need these without the file libraries."""

import numpy as np
from numpy.typing import NDArray

Intervals = NDArray[np.int64]  # n × (start, end): sorted, apart, from 0, end excluded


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


def contains(intervals: Intervals, positions: NDArray[np.int64]) -> NDArray[np.bool_]:
    return intervals.ravel().searchsorted(positions, "right") % 2 == 1


def joined_ranges(firsts: NDArray[np.int64] | int, counts: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return, end to end, so many numbers from each first one on."""
    return np.arange(counts.sum()) + (firsts + counts - counts.cumsum()).repeat(counts)
