"""A factor's track at any zoom, and the stretches of which it says nothing."""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import N
from scanner.core.spans import Intervals, merge, subtract
from scanner.formats.contigs import Genome
from scanner.genome.regions import places
from scanner.store.layout import Layout
from scanner.store.results import Result

# Thousandths. Read with a sign, the store's mark for no value is -1, which any value outdoes.
Heights = NDArray[np.int16]

_CELL = 2**8  # bins whose maximum is remembered, so that a wide view reads the store only once
_TILE = 2**20  # bins whose cells are worked out together
_STRETCH = 2**20  # bases whose gaps are found together
_finding_gaps = threading.Lock()  # every row of a page asks for the same ones at once


class Profile(NamedTuple):
    """The highest value in each of some equal columns, which count from the contig's start."""

    start: int
    step: int
    heights: Heights

    def without_value(self) -> Intervals:
        starts = self.start + self.step * np.flatnonzero(self.heights < 0)
        return merge(np.column_stack([starts, starts + self.step]))


def track_profile(result: Result, contig: int, start: int, end: int, columns: int) -> Profile:
    """Give a range one to two times so many columns, or its own bins if those are fewer."""
    size = result.scan.layout.bin
    width = 2 ** max(((end - start) // (size * columns)).bit_length() - 1, 0)
    first, last = start // (size * width) * width, -(-end // (size * width)) * width
    if width < _CELL:
        heights = _highest(_bins(result, contig, first, last), width)
    else:
        tiles = range(first // _TILE, -(-last // _TILE))
        cells = np.concatenate([_cells(result, contig, tile) for tile in tiles])
        heights = _highest(
            cells[first % _TILE // _CELL :][: (last - first) // _CELL], width // _CELL
        )
    return Profile(first * size, width * size, heights)


def _highest(heights: Heights, width: int) -> Heights:
    return heights.reshape(-1, width).max(axis=1)


def _bins(result: Result, contig: int, first: int, last: int) -> Heights:
    """Return some of a contig's bins, with no value beyond its end."""
    origin, limit = result.scan.layout.first_bins[contig : contig + 2].tolist()
    heights = np.full(last - first, -1, np.int16)
    if origin + first < limit:
        inside = result.own_track(slice(origin + first, min(origin + last, limit)))
        heights[: len(inside)] = inside.view(np.int16)
    return heights


@lru_cache(maxsize=2**13)  # 64 MB
def _cells(result: Result, contig: int, tile: int) -> Heights:
    return _highest(_bins(result, contig, tile * _TILE, (tile + 1) * _TILE), _CELL)


def unscanned(layout: Layout, contig: int, start: int, end: int) -> Intervals:
    """Return the parts of a range that the scan left out."""
    first, last = layout.region_places.ravel().searchsorted(places(contig, np.array([start, end])))
    near = layout.regions[first // 2 : last // 2 + 1]
    return subtract(np.array([[start, end]]), near[near[:, 0] == contig, 1:])


def gaps_of_n(genome: Genome, layout: Layout, contig: int, start: int, end: int) -> Intervals:
    """Return the runs of N in a range's scanned parts. Only a track records them in the store."""
    skipped = unscanned(layout, contig, start, end)
    scanned = subtract(np.array([[start, end]]), skipped)
    stretches = merge(np.column_stack([scanned[:, 0] // _STRETCH, -(-scanned[:, 1] // _STRETCH)]))
    with _finding_gaps:
        runs = [
            _runs_of_n(genome, layout.names[contig], number * _STRETCH)
            for first, last in stretches.tolist()
            for number in range(first, last)
        ]
    return subtract(merge(np.vstack([scanned[:0], *runs]).clip(start, end)), skipped)


@lru_cache(maxsize=2**13)
def _runs_of_n(genome: Genome, contig: str, start: int) -> Intervals:
    is_n = genome.read(contig, start, min(start + _STRETCH, genome.lengths[contig])) >= N
    return start + np.flatnonzero(np.diff(is_n, prepend=False, append=False)).reshape(-1, 2)


def nearest_scanned(layout: Layout, contig: int, base: int) -> tuple[int, int, int]:
    """Return the scanned region that lies nearest, on the same contig if it has any."""
    place = places(contig, base)
    after = int(layout.region_places[:, 0].searchsorted(place))
    both = slice(max(after - 1, 0), after + 1)
    nearest = abs(layout.region_places[both] - place).min(axis=1).argmin()
    on, start, end = layout.regions[both][nearest].tolist()
    return on, start, end
