"""The scanned part of a genome as tiles, in groups of like GC that lie near each other."""

from typing import NamedTuple

import numpy as np

from scanner.bases import N
from scanner.genome.genome import Genome
from scanner.results import Peaks
from scanner.store.layout import Integers, Layout
from scanner.tasks import in_threads

TILES_PER_NEIGHBOURHOOD = 100
_GC_CLASSES = 50
_BASES_AT_ONCE = 2_000_000


class _Piece(NamedTuple):
    contig: int
    first: int  # in tiles from the contig's start
    end: int


class Tiles:
    """Only whole tiles count, free of N: a part of one would have less chance to hold a site."""

    def __init__(self, genome: Genome, layout: Layout, size: int, workers: int, quiet: bool):
        self._genome, self._names, self._size = genome, layout.names, size
        # Each contig begins a neighbourhood of its own.
        counts = (layout.lengths // (size * TILES_PER_NEIGHBOURHOOD) + 1) * TILES_PER_NEIGHBOURHOOD
        self._origins = np.cumsum(counts) - counts
        step = _BASES_AT_ONCE // size
        pieces = [
            _Piece(contig, first, min(first + step, end // size))
            for contig, start, end in layout.regions.tolist()
            for first in range(-(-start // size), end // size, step)
        ]
        parts = in_threads(self._classify, pieces, workers, None if quiet else "reading GC")
        self.numbers, groups = np.hstack([np.empty((2, 0), np.int64), *parts])
        self.groups = np.unique(groups, return_inverse=True)[1]

    def _classify(self, piece: _Piece) -> Integers:
        """Return the number of each tile, and a label for its neighbourhood and GC."""
        contig, first, end = piece
        codes = self._genome.read(self._names[contig], first * self._size, end * self._size)
        codes = codes.reshape(-1, self._size)
        strong = ((codes - 1) < 2).sum(axis=1, dtype=np.uint16).astype(int)  # A wraps round to 255
        clean = np.flatnonzero(codes.max(axis=1) < N)
        numbers = self._origins[contig] + first + clean
        gc = np.minimum(strong[clean] * _GC_CLASSES // self._size, _GC_CLASSES - 1)
        return np.stack([numbers, numbers // TILES_PER_NEIGHBOURHOOD * _GC_CLASSES + gc])

    def rows_of(self, peaks: Peaks) -> Integers:
        """Return the tile of each summit that lies in one."""
        numbers = self._origins[peaks["contig"]] + peaks["summit"] // self._size
        rows = self.numbers.searchsorted(numbers).clip(max=len(self.numbers) - 1)
        return rows[self.numbers[rows] == numbers]
