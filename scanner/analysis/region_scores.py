"""Regions × factors: the highest score in each region, from a store or from the engines."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError, UsageError, require_extra
from scanner.core.paths import PathLike, Source, listed, safe_name, written_whole
from scanner.core.progress import progress_bar
from scanner.core.scores import probability, track_values
from scanner.core.spans import joined_ranges
from scanner.core.threads import map_ahead, thread_count
from scanner.engines.base import Engine, engine_for_sequences, fill_slots
from scanner.formats.contigs import Genome
from scanner.formats.tsv import Columns, Row, checked_output, table_text, write_text
from scanner.genome.assemblies import notice_other_species, recognise
from scanner.genome.references import open_genome
from scanner.genome.regions import RegionSet, Selection, read_region_set
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.model import join_factors
from scanner.store.queries import Store, open_store
from scanner.store.results import Result

if TYPE_CHECKING:
    from pandas import DataFrame

Scores = NDArray[np.float32]

MAX_SCORES = 1_000_000_000  # of 4 bytes each
_CHUNK = 100_000  # bases
_SLOT = 300  # about what a piece costs an engine beyond its own bases
_PLACES: Columns = {
    "chrom": ("str", ""),
    "start": ("int64", "d"),
    "end": ("int64", "d"),
    "name": ("str", ""),
    "strand": ("str", ""),
}


class Pieces(NamedTuple):
    """Parts of regions, none longer than a chunk, in the order of contig and start."""

    contigs: list[str]
    start: Integers
    end: Integers


Scorer = Callable[[Pieces], Iterator[Scores]]  # yields pieces × some of the factors


@kernel
def _highest(rows: Scores, first: Integers, last: Integers) -> Scores:
    """Return pieces × rows: the highest of the values from `first` to `last`, or NaN for none."""
    highest = np.empty((len(first), len(rows)), np.float32)
    for row in range(len(rows)):
        for piece in range(len(first)):
            best = np.float32(np.nan)
            for at in range(first[piece], last[piece] + 1):
                best = np.fmax(best, rows[row, np.uintp(at)])
            highest[piece, row] = best
    return highest


def highest_in_regions(
    regions: RegionSet,
    lengths: Mapping[str, int],
    source: Scorer,
    factors: int,
    workers: int,
    label: str | None = None,
) -> Scores:
    """Return regions × factors, NaN where a region has no value."""
    rows = regions.rows
    if len(rows) * factors > MAX_SCORES:
        raise ScanError(f"the limit is {MAX_SCORES:,} scores; give fewer regions or factors")
    counts = -(-(rows["end"] - rows["start"]) // _CHUNK)
    counts *= np.array([name in lengths for name in regions.contig_names], bool)[rows["contig"]]
    owners = np.arange(len(rows)).repeat(counts)
    starts = rows["start"][owners]
    starts += joined_ranges(0, counts) * _CHUNK
    order = np.lexsort((starts, rows["contig"][owners]))
    owners, starts = owners[order], starts[order]
    ends = np.minimum(starts + _CHUNK, rows["end"][owners])
    chunk_of = np.cumsum(ends - starts + _SLOT) // (10 * _CHUNK)
    edges = [0, *(np.flatnonzero(np.diff(chunk_of)) + 1).tolist(), len(owners)]
    chunks = [slice(low, high) for low, high in pairwise(edges) if low < high]

    def highest(chunk: slice) -> Scores:
        contigs = [regions.contig_names[it] for it in rows["contig"][owners[chunk]].tolist()]
        return np.hstack([*source(Pieces(contigs, starts[chunk], ends[chunk]))])

    scores = np.full((len(rows), factors), np.nan, np.float32)
    with progress_bar(label or "", len(owners), unit=" regions", shown=bool(label)) as bar:
        for chunk, found in zip(chunks, map_ahead(highest, chunks, workers), strict=True):
            for owner, row in zip(owners[chunk].tolist(), found, strict=True):
                np.fmax(scores[owner], row, out=scores[owner])
            bar.update(len(found))
    return scores


def from_engines(genome: Genome, engines: Sequence[Engine], pieces: Pieces) -> Iterator[Scores]:
    """Score the windows centred in each piece. A model with steps has one on the piece's middle."""

    @cache
    def sequences(flank: int) -> list[bytes]:
        spans = zip(pieces.contigs, pieces.start.tolist(), pieces.end.tolist(), strict=True)
        return [
            genome.read(name, start - flank, end + flank).tobytes() for name, start, end in spans
        ]

    for engine in engines:
        flank, step = engine.window // 2 + engine.context, engine.step
        codes, starts, lengths = fill_slots(sequences(flank), step)
        first = starts + flank - step // 2
        last = first + lengths - 2 * flank - 1
        logits = _highest(engine.logits(codes), -(-first // step), last // step)
        yield probability(logits).astype(np.float32)


def from_store(store: Store, results: Sequence[Result], pieces: Pieces) -> Iterator[Scores]:
    """Read the bins that each piece touches, and no chunk of a track that none does."""
    numbers = {name: number for number, name in enumerate(store.layout.names)}
    contigs = np.array([numbers[name] for name in pieces.contigs])
    for scan, its_results in groupby(results, lambda result: result.scan):
        layout, size = scan.layout, scan.record.chunk_bins
        origins = layout.first_bins[contigs]
        first, last = (origins + base // layout.bin for base in (pieces.start, pieces.end - 1))
        counts = last + 1 - first
        ends = counts.cumsum()
        bins = joined_ranges(first, counts)
        order = bins.argsort()
        by_chunk = np.split(order, np.flatnonzero(np.diff(bins[order] // size)) + 1)
        for result in its_results:
            result.require_track()
            row = np.empty(len(bins), np.uint16)
            for own in by_chunk:
                row[own] = result.chunk_track(int(bins[own[0]] // size))[bins[own] % size]
            yield _highest(track_values(row)[None], ends - counts, ends - 1)


def score_regions(
    regions: Selection,
    *,
    genome: PathLike | None = None,
    store: PathLike | Store | None = None,
    tf: Factors = None,
    network: str = "auto",
    model: ModelFiles = None,
    genes: Source | None = None,
    out: PathLike | None = None,
    engine: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | Path":
    """Find each factor's highest probability in each region, by scoring `genome` or from `store`.

    Return a data frame with a row for each region, in their order, or write that table to `out`:
    as text, or as AnnData if the name ends in `.h5ad`. Without `tf` and `model`, all factors count.
    """
    if (genome is None) == (store is None) or (store is not None and listed(model)):
        raise UsageError("--regions needs --genome and models to score it with, or a --store")
    threads = thread_count(workers)
    inputs = [genome, genes, *listed(regions), *listed(model), *listed(tf)]
    path = checked_output(out, force, inputs, ".tsv, .tsv.gz or .h5ad")
    if is_anndata := str(out).lower().endswith(".h5ad"):
        require_extra("anndata", "anndata", "writing .h5ad")
    if store is not None:
        opened = store if isinstance(store, Store) else open_store(store)
        results, lengths = opened.chosen(tf, network), opened.layout.contig_lengths
        models, source = [it.model for it in results], partial(from_store, opened, results)
    elif genome is not None:
        tf = tf if listed(tf) or listed(model) else "all"
        models, reference = choose_models(tf, model, network), open_genome(genome)
        engines = [engine_for_sequences(engine, it) for it in join_factors(models)]
        lengths, source = reference.lengths, partial(from_engines, reference, engines)
        notice_other_species(recognise(lengths), (it.card for it in models))
    # The rows must line up with the user's own, also where the genome lacks a contig.
    found = read_region_set(regions, lengths, genes, keep_absent=True)
    names = [safe_name(it.name) for it in models]
    if taken := _PLACES.keys() & names:
        raise ScanError(f"a factor named {min(taken)} would hide that column; rename its model")
    scores = highest_in_regions(
        found, lengths, source, len(names), threads, None if quiet else "scoring"
    )
    rows = found.rows
    places = (
        np.array(found.contig_names, object)[rows["contig"]],
        *(rows[column] for column in ("start", "end", "name")),
        np.array([*".+-"], object)[rows["strand"]],
    )
    if path and is_anndata:
        return _write_anndata(path, dict(zip(_PLACES, places, strict=True)), names, scores)
    if path:
        columns = {**_PLACES, **dict.fromkeys(names, ("float32", ".4g"))}
        return write_text(path, table_text(columns, _blocks(places, scores)))
    import pandas as pd

    frames = (
        pd.DataFrame(dict(zip(_PLACES, places, strict=True))),
        pd.DataFrame(scores, None, names),
    )
    return pd.concat(frames, axis=1)


def _write_anndata(
    path: Path, places: Mapping[str, NDArray[Any]], factors: list[str], scores: Scores
) -> Path:
    import anndata
    import pandas as pd

    named = zip(*(places[it].tolist() for it in ("name", "chrom", "start", "end")), strict=True)
    labels = [name or f"{contig}:{start}-{end}" for name, contig, start, end in named]
    # Plain objects, since AnnData writes the strings of pandas 3 in a form that few versions read.
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of repeated names
        rows = anndata.utils.make_index_unique(pd.Index(labels, object)).astype(object)
    regions = pd.DataFrame({name: pd.Series(it, rows, it.dtype) for name, it in places.items()})
    data = anndata.AnnData(scores, regions, pd.DataFrame(index=pd.Index(factors, object)))
    with written_whole(path) as partial:
        data.write_h5ad(partial, convert_strings_to_categoricals=False)
    return path


def _blocks(places: Sequence[NDArray[np.generic]], scores: Scores) -> Iterator[list[Row]]:
    size = 100_000 // scores.shape[1] + 1
    for block in (slice(first, first + size) for first in range(0, len(scores), size)):
        values = np.where(np.isnan(scores[block]), None, scores[block]).T.tolist()  # type: ignore[call-overload]
        yield list(zip(*(column[block].tolist() for column in places), *values, strict=True))
