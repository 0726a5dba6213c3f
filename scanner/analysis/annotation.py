"""Peaks and genes: each peak's nearest gene, and each factor's ranked target genes."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.errors import ScanError, UsageError, first_few, require_between, require_choice
from scanner.core.paths import PathLike, Source, listed, safe_name
from scanner.core.progress import progress_bar
from scanner.core.scores import Peaks, probability
from scanner.core.spans import joined_ranges
from scanner.exports.peak_files import peak_names
from scanner.formats.tsv import Columns, Row, checked_output, data_frame, table_text, write_text
from scanner.genome.genes import genes_of
from scanner.genome.regions import Selection, contigs_of, genes_as_regions, places, select_regions
from scanner.models.catalog import Factors
from scanner.models.cutoffs import CutOff
from scanner.store.layout import Layout, inside
from scanner.store.queries import Store, open_store
from scanner.store.results import Result

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

DISTANCE = 100_000  # BETA's
MAX_DISTANCE = 10_000_000
_ROWS_AT_ONCE = 4096
_TEXT, _WHOLE = ("str", ""), ("int64", "d")
_COLUMNS: Mapping[str, Columns] = {
    "peak": {
        "chrom": _TEXT,
        "start": _WHOLE,
        "end": _WHOLE,
        "name": _TEXT,
        "tf": _TEXT,
        "strand": _TEXT,
        "summit": _WHOLE,
        "probability": ("float64", ".4g"),
        "gene": ("string", ""),
        "distance": ("Int64", "d"),
    },
    "gene": {
        "tf": _TEXT,
        "rank": _WHOLE,
        "gene": _TEXT,
        "score": ("float64", ".6g"),
        "peaks": _WHOLE,
        "distance": _WHOLE,
        "chrom": _TEXT,
        "tss": _WHOLE,
        "strand": _TEXT,
    },
}


class StartSites(NamedTuple):
    """The genes' first transcribed bases, in the order of their places and then of their names."""

    places: Integers
    names: NDArray[np.object_]
    strands: Integers


def start_sites(layout: Layout, source: Source | None) -> StartSites:
    genes = genes_of(layout.contig_lengths, source)
    found = genes_as_regions(genes, layout.contig_lengths)
    rows = found.rows[found.rows["strand"] != 0]
    if not len(rows):
        raise ScanError(
            f"{genes.listed.source} gives no strand for any gene in the genome, so it does not "
            "say where they start; give GTF, GFF3, or BED with six columns"
        )
    if len(rows) < len(found):
        without = found.rows["name"][found.rows["strand"] == 0]
        logger.warning(f"leaving out {len(without):,} gene(s) with no strand: {first_few(without)}")
    numbers = {name: number for number, name in enumerate(layout.names)}
    contigs = np.array([numbers[name] for name in found.contig_names])[rows["contig"]]
    at = places(contigs, np.where(rows["strand"] > 0, rows["start"], rows["end"] - 1))
    order = np.lexsort((rows["name"], at))
    return StartSites(at[order], rows["name"][order], rows["strand"][order].astype(np.int64))


def nearest(sorted_places: Integers, queries: Integers) -> Integers:
    """Return the index of the nearest place on each query's contig, or -1. The first wins a tie."""
    after = sorted_places.searchsorted(queries)
    sides = np.stack([after - 1, after]).clip(0, len(sorted_places) - 1)
    near = sorted_places[sides]
    gaps = np.where(contigs_of(near) == contigs_of(queries), abs(near - queries), np.inf)
    best = sorted_places.searchsorted(np.where(gaps[0] <= gaps[1], near[0], near[1]))
    return np.where(np.isfinite(gaps).any(axis=0), best, -1)


def _by_peak(result: Result, blocks: Iterable[Peaks], genes: StartSites) -> Iterator[list[Row]]:
    contigs = np.array(result.scan.layout.names, object)
    for peaks in blocks:
        summits = places(peaks["contig"], peaks["summit"])
        gene = nearest(genes.places, summits)
        names = genes.names[gene]
        distances = ((summits - genes.places[gene]) * genes.strands[gene]).astype(object)
        names[gene < 0] = distances[gene < 0] = None
        yield list(
            zip(
                contigs[peaks["contig"]],
                peaks["start"].tolist(),
                peaks["end"].tolist(),
                peak_names(result, peaks),
                repeat(safe_name(result.model.name)),
                np.array([*".+-"], object)[peaks["strand"]],
                peaks["summit"].tolist(),
                probability(peaks["logit"]).tolist(),
                names,
                distances,
            )
        )


def _by_gene(
    result: Result, blocks: Iterable[Peaks], genes: StartSites, reach: int
) -> Iterator[list[Row]]:
    """BETA's regulatory potential (Wang et al. 2013, Nature Protocols 8:2502)."""
    scores, counts = np.zeros(len(genes.places)), np.zeros(len(genes.places), np.int64)
    closest = np.full(len(genes.places), reach + 1)
    for peaks in blocks:
        summits = places(peaks["contig"], peaks["summit"])
        first = genes.places.searchsorted(summits - reach)
        sizes = genes.places.searchsorted(summits + reach, "right") - first
        gene = joined_ranges(first, sizes)
        distances = (summits.repeat(sizes) - genes.places[gene]) * genes.strands[gene]
        np.add.at(scores, gene, np.exp(-0.5 - 4 * abs(distances) / reach))
        np.add.at(counts, gene, 1)
        np.minimum.at(gaps := abs(closest), gene, abs(distances))
        is_closest = abs(distances) == gaps[gene]
        closest[gene[is_closest]] = distances[is_closest]
    ranked = np.argsort(-scores, kind="stable")[: np.count_nonzero(counts)]
    contigs = contigs_of(genes.places[ranked])
    yield list(
        zip(
            repeat(safe_name(result.model.name)),
            range(1, len(ranked) + 1),
            genes.names[ranked],
            *(column[ranked].tolist() for column in (scores, counts, closest)),
            np.array(result.scan.layout.names, object)[contigs],
            (genes.places[ranked] - places(contigs, 0)).tolist(),
            np.array([*".+-"], object)[genes.strands[ranked]],
        )
    )


def annotate(
    store: PathLike | Store,
    out: PathLike | None = None,
    *,
    by: str = "peak",
    tf: Factors = None,
    network: str = "auto",
    genes: Source | None = None,
    regions: Selection = None,
    distance: int | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
    indirect: bool = False,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | Path":
    """List a store's peaks with their nearest genes or, `by="gene"`, each factor's target genes.

    Return a data frame, or write that table to `out`, one factor after the other.
    """
    require_choice("--by", by, _COLUMNS)
    require_between("--distance", distance, 1, MAX_DISTANCE)
    if distance and by != "gene":
        raise UsageError("--distance goes with --by gene; the nearest gene may lie at any distance")
    cut_off, regions = CutOff(threshold, precision, p_value, indirect), listed(regions)
    path = checked_output(out, force, [genes, *regions, *listed(tf)])
    opened = store if isinstance(store, Store) else open_store(store)
    results, layout = opened.chosen(tf, network, cut_off), opened.layout
    thresholds = [cut_off.for_model(result.model) for result in results]
    sites = start_sites(layout, genes)
    part = None
    if regions:
        part = layout.within(select_regions(layout.contig_lengths, regions, None, genes=genes))

    def rows() -> Iterator[list[Row]]:
        with progress_bar("annotating", len(results), unit=" factors", shown=not quiet) as bar:
            for result, cut in zip(results, thresholds, strict=True):
                blocks = (
                    peaks[first : first + _ROWS_AT_ONCE]
                    for peaks in inside(part, result.peak_blocks(cut, indirect))
                    for first in range(0, len(peaks), _ROWS_AT_ONCE)
                )
                if by == "peak":
                    yield from _by_peak(result, blocks, sites)
                else:
                    yield from _by_gene(result, blocks, sites, int(distance or DISTANCE))
                bar.update()

    if path:
        return write_text(path, table_text(_COLUMNS[by], rows()))
    return data_frame(_COLUMNS[by], rows())
