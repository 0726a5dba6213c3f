"""Which factors of a store share their sites, counted in tiles of the genome.

The null is a shuffle of each factor's tiles within groups of like GC that lie near each other. A
group's shared count is then hypergeometric, and both its mean and its variance are a product of one
term for each factor. So all pairs take a few sparse matrix products, and no shuffling. This is the
Cochran–Mantel–Haenszel test, with one correction. Sites may crowd into stretches shorter than a
neighbourhood, and their meetings in adjacent tiles measure how much.
"""

import io
import logging
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, special

from scanner.core.bases import Integers, N
from scanner.core.errors import ScanError, require_between
from scanner.core.paths import PLOT_ENDINGS, PathLike, new_output, require_ending, write_together
from scanner.core.scores import Peaks
from scanner.core.threads import in_threads, map_ahead, thread_count
from scanner.formats.contigs import Genome
from scanner.formats.tsv import frame_text
from scanner.models.catalog import Factors
from scanner.models.cutoffs import CutOff
from scanner.store.layout import Layout
from scanner.store.queries import Store, open_store
from scanner.store.results import Result
from scanner.view.scanned_genome import scanned_genome

logger = logging.getLogger(__name__)

Floats = NDArray[np.float64]

_TILES_AT_ONCE = 100_000
_PRIOR_MEETINGS = 5  # so that the few of two rare factors cannot make a great ratio


class Overlaps(NamedTuple):
    """Each is factors × factors."""

    observed: Floats
    shuffled: Floats  # the mean of the shuffles
    variance: Floats  # and their variance
    crowding: Floats  # how much more often than in the shuffles the two lie in adjacent tiles

    @property
    def expected(self) -> Floats:
        sites = self.observed.diagonal()
        return np.minimum(self.shuffled * self.crowding, np.minimum.outer(sites, sites))

    @property
    def _excess_variance(self) -> Floats:
        # The crowding is itself a count, over two tiles for each one, and so adds half as much.
        return 1.5 * self.variance * self.crowding

    @property
    def z(self) -> Floats:
        return _ratio(self.observed - self.expected, np.sqrt(self._excess_variance))

    @property
    def correlation(self) -> Floats:
        """Between two factors' presence in a tile, once what is expected is taken away."""
        own = (self.observed - self.shuffled).diagonal().clip(0)
        return _ratio(self.observed - self.expected, np.sqrt(np.outer(own, own))).clip(-1, 1)

    @property
    def p(self) -> Floats:
        """The chance of as many or more, by a Poisson distribution moved to have both moments.

        The normal one would be far too bold for rare factors. This errs on the side of caution.
        """
        mean = self._excess_variance
        count = mean + self.observed - self.expected
        tail = special.gammainc(count, mean).clip(max=1)  # rounding can take it past 1
        return np.where((count > 0) & (mean > 0), tail, 1)


def q_values(p: Floats) -> Floats:
    """Benjamini and Hochberg's. To import scipy.stats for it would take a sixth of a short run."""
    order, q = np.argsort(-p), np.empty_like(p)
    q[order] = np.minimum.accumulate(p[order] * (len(p) / np.arange(len(p), 0, -1)))
    return q


def _ratio(above: Floats, below: Floats) -> Floats:
    return np.divide(above, below, out=np.zeros(above.shape), where=below > 1e-9)


def _counts(factors: Sequence[Integers], width: int) -> sparse.csr_array:
    """Return factors × `width`: how often each factor lists each number."""
    ends = np.cumsum([0, *map(len, factors)], dtype=np.int32)
    numbers = np.concatenate(factors, dtype=np.int32)
    counts = sparse.csr_array((np.ones_like(numbers), numbers, ends), shape=(len(factors), width))
    counts.sum_duplicates()
    return counts


def _sums(factors: Sequence[Integers], groups: Integers) -> Floats:
    """Return the five matrices that add up over parts of a genome."""
    sizes = np.bincount(groups)
    held = _counts(factors, len(groups))
    counts = _counts([groups[tiles] for tiles in factors], len(sizes))
    rates, spreads, size = counts.astype(float), counts.astype(float), sizes[counts.indices]
    rates.data /= size
    spreads.data *= (1 - rates.data) / np.sqrt((size - 1).clip(1))
    by_tile, by_group = held.T.tocsr(), rates.T.tocsr()
    beside = [tiles[tiles < len(groups) - 1] + 1 for tiles in factors]
    products = (
        held @ by_tile,
        counts @ by_group,
        spreads @ spreads.T,
        _counts(beside, len(groups)) @ by_tile,
        _counts([groups[tiles] for tiles in beside], len(sizes)) @ by_group,
    )
    return np.array([product.toarray() for product in products])


def _parts(groups: Integers) -> list[tuple[int, int]]:
    """Cut the tiles where no group is split, so that memory does not grow with the genome."""
    lowest_ahead = np.minimum.accumulate(groups[::-1])[::-1]
    cuts = np.flatnonzero(np.maximum.accumulate(groups)[:-1] < lowest_ahead[1:]) + 1
    chosen = cuts[np.diff(cuts // _TILES_AT_ONCE, prepend=0) > 0].tolist()
    return list(pairwise([0, *chosen, len(groups)]))


def count_overlaps(factors: Sequence[Integers], groups: Integers, workers: int = 1) -> Overlaps:
    """Take each factor's tiles, in order and with no repeats, and the group of every tile."""

    def sums_in(part: tuple[int, int]) -> Floats:
        start, end = part
        ours = [its[slice(*its.searchsorted(np.array(part, its.dtype)))] - start for its in factors]
        return _sums(ours, groups[start:end] - groups[start:end].min())

    sums = np.zeros((5, len(factors), len(factors)))
    for part in map_ahead(sums_in, _parts(groups), workers):
        sums += part
    observed, shuffled, variance, met, by_chance = sums
    crowding = (met + met.T + _PRIOR_MEETINGS) / (by_chance + by_chance.T + _PRIOR_MEETINGS)
    return Overlaps(observed, shuffled, variance, crowding.clip(1))


_CELL_INCHES = 0.15


def clustered_heat_map(names: Sequence[str], correlation: NDArray[np.float64], form: str) -> bytes:
    """Return a file of the form png, svg or pdf."""
    from matplotlib.figure import Figure
    from scipy.cluster import hierarchy

    count = len(names)
    distances = (1 - correlation[np.triu_indices(count, 1)]).clip(0)
    tree = hierarchy.linkage(distances, "average", optimal_ordering=True)
    branches = hierarchy.dendrogram(tree, no_plot=True)
    order = branches["leaves"]
    shown = np.where(np.eye(count), np.nan, correlation)[order][:, order]
    most = max(np.nanmax(abs(shown)), 0.05)

    side = min(max(_CELL_INCHES * count, 4), 40)
    figure = Figure(figsize=(side + 1.9, side + 1.7), layout="constrained")
    above, axes = figure.subplots(2, height_ratios=[0.8, side])
    for across, up in zip(branches["icoord"], branches["dcoord"], strict=True):
        above.plot(np.divide(across, 10), up, color="0.35", linewidth=0.8)
    above.set(xlim=(0, count), ylim=(0, 1.05 * max(distances.max(), 0.01)))
    above.set_axis_off()
    axes.set(facecolor="0.75", ylim=(count, 0))
    cells = axes.pcolormesh(shown, cmap="RdBu_r", vmin=-most, vmax=most)
    labels = [names[i][:30] for i in order]
    style = {"fontsize": min(9, 52 * side / count), "parse_math": False}
    axes.set_xticks(np.arange(count) + 0.5, labels, rotation=90, **style)
    axes.set_yticks(np.arange(count) + 0.5, labels, **style)
    axes.tick_params(length=0)
    label = "correlation of predicted sites, given GC and neighbourhood"
    figure.colorbar(cells, ax=axes, label=label, shrink=min(4 / side, 1), fraction=0.3 / side)
    figure.savefig(file := io.BytesIO(), format=form, dpi=130)
    return file.getvalue()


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


MAX_FACTORS = 1000
MIN_TILE, MAX_TILE = 100, 10_000
_NOTABLE_LOSS = 0.05  # of the sites


def cobinding(
    store: PathLike | Store,
    out: PathLike | None = None,
    *,
    plot: PathLike | None = None,
    tf: Factors = None,
    network: str = "auto",
    genome: PathLike | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
    indirect: bool = False,
    tile: int = 200,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Return a row for each pair of factors, with the clearest excess of shared sites first.

    `out` gets that table, and `plot` the heat map; by default it is a PNG beside `out`.
    """
    cut_off = CutOff(threshold, precision, p_value, indirect)
    require_between("--tile", tile, MIN_TILE, MAX_TILE)
    workers = thread_count(workers)
    require_ending("--out", out, ".tsv")
    require_ending("--plot", plot, *PLOT_ENDINGS)
    opened = store if isinstance(store, Store) else open_store(store)
    results = opened.chosen(tf, network, cut_off)
    names = [result.model.name for result in results]
    if len(results) < 2:
        raise ScanError(
            f"co-binding needs two factors of {opened.path}, and has only {names[0]}; "
            "name or scan more with --tf"
        )
    if len(results) > MAX_FACTORS:
        raise ScanError(f"the limit is {MAX_FACTORS:,} factors; choose among them with --tf")
    if plot is None and out is not None:
        plot = Path(out).with_suffix(".png")
    inputs = [genome, opened.header.genome.path]
    table_path, plot_path = (new_output(it, force, inputs) if it else None for it in (out, plot))
    thresholds = {result: cut_off.for_model(result.model) for result in results}

    sequence = scanned_genome(opened, results[0].scan, genome)
    tiles = Tiles(sequence, opened.layout, int(tile), workers, quiet)
    if not len(tiles.groups):
        raise ScanError(f"{opened.path} covers no whole tile of {tile} bp; scan longer regions")
    occupied = _occupied(thresholds, indirect, tiles, workers, quiet)
    overlaps = count_overlaps(occupied, tiles.groups, workers)
    table = _pair_table(names, overlaps)

    files = {table_path: frame_text(table).encode()} if table_path else {}
    if plot_path:
        form = plot_path.suffix[1:].lower()
        files[plot_path] = clustered_heat_map(names, overlaps.correlation, form)
    write_together(files.items())
    if files:
        logger.info(f"wrote {' and '.join(map(str, files))}")
    return table


def _occupied(
    thresholds: dict[Result, float], indirect: bool, tiles: Tiles, workers: int, quiet: bool
) -> list[Integers]:
    """Return the tiles in which each factor has a summit."""

    def read(result: Result) -> tuple[Integers, int, int]:
        peaks = result.peaks(thresholds[result], indirect)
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
