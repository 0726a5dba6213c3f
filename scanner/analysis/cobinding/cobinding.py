"""Which factors of a store share their sites."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd

from scanner.analysis.cobinding.overlaps import Integers, Overlaps, count_overlaps, q_values
from scanner.analysis.cobinding.tiles import Tiles
from scanner.cores import thread_count
from scanner.errors import ScanError, require_between
from scanner.files import PLOT_ENDINGS, PathLike, new_output, require_ending, write_together
from scanner.models.catalog import Factors
from scanner.models.cutoff import CutOff
from scanner.store.result import Result
from scanner.store.store import Store, open_store
from scanner.streams import frame_text
from scanner.tasks import in_threads
from scanner.view.sequence import scanned_genome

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
