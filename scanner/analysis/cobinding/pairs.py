"""Which factors of a store share their sites, counted in tiles of the genome."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from scanner.analysis.cobinding.overlaps import Overlaps, count_overlaps, q_values
from scanner.core.bases import Integers, N
from scanner.core.errors import ScanError, require_between
from scanner.core.paths import PLOT_ENDINGS, PathLike, new_output, require_ending, write_together
from scanner.core.scores import Peaks
from scanner.core.threads import in_threads, thread_count
from scanner.formats.contigs import Genome
from scanner.formats.tsv import frame_text
from scanner.models.catalog import Factors
from scanner.models.cutoffs import CutOff
from scanner.store.layout import Layout
from scanner.store.queries import Store, open_store
from scanner.store.results import Result
from scanner.view.scanned_genome import scanned_genome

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


logger = logging.getLogger(__name__)

MAX_FACTORS = 1000
MIN_TILE, MAX_TILE = 100, 10_000
_NOTABLE_LOSS = 0.05  # of the sites


def cobinding(
    store: PathLike | Store,
    out: PathLike | None = None,
    *,
    plot: PathLike | None = None,
    tf: Factors = None,
    genome: PathLike | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
    tile: int = 200,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return a row for each pair of factors, with the clearest excess of shared sites first.

    `out` gets that table, and `plot` the heat map; by default it is a PNG beside `out`.
    """
    cut_off = CutOff(threshold, precision, p_value)
    require_between("--tile", tile, MIN_TILE, MAX_TILE)
    workers = thread_count(workers)
    require_ending("--out", out, ".tsv")
    require_ending("--plot", plot, *PLOT_ENDINGS)
    opened = store if isinstance(store, Store) else open_store(store)
    results = opened.chosen(tf)
    names = [result.model.name for result in results]
    if len(results) < 2:
        raise ScanError(
            f"co-binding needs two factors of {opened.path}, and has only {names[0]}; "
            "name or scan more with --tf"
        )
    if len(results) > MAX_FACTORS:
        raise ScanError(f"the limit is {MAX_FACTORS:,} factors; choose among them with --tf")
    cut_off.require_use([result.model for result in results])
    if plot is None and out is not None:
        plot = Path(out).with_suffix(".png")
    inputs = [genome, opened.header.genome.path]
    table_path, plot_path = (new_output(it, force, inputs) if it else None for it in (out, plot))
    thresholds = {result: cut_off.for_model(result.model) for result in results}

    sequence = scanned_genome(opened, results[0].scan, genome)
    tiles = Tiles(sequence, opened.layout, int(tile), workers, quiet)
    if not len(tiles.groups):
        raise ScanError(f"{opened.path} covers no whole tile of {tile} bp; scan longer regions")
    overlaps = count_overlaps(_occupied(thresholds, tiles, workers, quiet), tiles.groups, workers)
    table = _pair_table(names, overlaps)

    files = {table_path: frame_text(table).encode()} if table_path else {}
    if plot_path:
        from scanner.analysis.cobinding.heat_map import clustered_heat_map

        form = plot_path.suffix[1:].lower()
        files[plot_path] = clustered_heat_map(names, overlaps.correlation, form)
    write_together(files.items())
    if files:
        logger.info(f"wrote {' and '.join(map(str, files))}")
    return table


def _occupied(
    thresholds: dict[Result, float], tiles: Tiles, workers: int, quiet: bool
) -> list[Integers]:
    """Return the tiles in which each factor has a summit."""

    def read(result: Result) -> tuple[Integers, int, int]:
        peaks = result.peaks(thresholds[result])
        rows = tiles.rows_of(peaks)
        return rows[np.diff(rows, prepend=-1) > 0].astype(np.uint32), len(peaks), len(rows)

    parts = in_threads(read, list(thresholds), workers, None if quiet else "reading peaks")
    occupied, sites, in_tiles = zip(*parts, strict=True)
    total, lost = sum(sites), sum(sites) - sum(in_tiles)
    if lost > _NOTABLE_LOSS * total:
        logger.warning(
            f"leaving out {lost:,} of {total:,} sites: their tiles hold an N or are part scanned"
        )
    return list(occupied)


def _pair_table(names: list[str], overlaps: Overlaps) -> pd.DataFrame:
    first, second = pairs = np.triu_indices(len(names), 1)
    sites, p = overlaps.observed.diagonal().astype(int), overlaps.p[pairs]
    observed, expected = overlaps.observed[pairs].astype(int), overlaps.expected[pairs]
    columns = {
        "tf_a": np.take(names, first),
        "tf_b": np.take(names, second),
        "sites_a": sites[first],
        "sites_b": sites[second],
        "observed": observed,
        "expected": expected,
        "enrichment": observed / np.where(expected > 0, expected, np.nan),
        "correlation": overlaps.correlation[pairs],
        "z": overlaps.z[pairs],
        "p": p,
        "q": q_values(p),
    }
    return pd.DataFrame(columns).sort_values("z", ascending=False, kind="stable", ignore_index=True)
