"""Regions to test for enrichment, and their background: the user's, or like sequence."""

import logging
import math
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, Integers, N
from scanner.core.errors import ScanError
from scanner.core.paths import Source
from scanner.core.spans import joined_ranges, merge
from scanner.core.threads import map_ahead
from scanner.formats.contigs import Genome
from scanner.formats.intervals import INTERVAL
from scanner.genome.regions import RegionSet, Selection, contigs_of, places, read_region_set

logger = logging.getLogger(__name__)

Spans = Integers  # n × (start, end) as `places` in the genome's order of contigs: sorted and apart
Composition = NDArray[np.float64]  # n × (share of G and C, CpGs a base, known bases)

SHORTEST, LONGEST = 100, 3_000_000  # bases of a region
_BATCH = 500  # regions
_DRAWN_BASES, _FEWEST_DRAWN, _MOST_DRAWN = 2_000_000, 200, 2000  # for a small set of regions
_C, _G = 1, 2
_STRETCH = 20_000  # bases read at once, since a compressed genome has no cheap short reads
_PER_STRETCH = 4  # neighbours share repeats, so few are taken from one place
_LEAST_SEARCHED, _SEARCHED_PER_BASE = 30_000_000, 30  # known bases
_GC_STEP, _ROOT_CPG_STEP, _LOG_LENGTH_STEP = 0.04, 0.05, 0.4
_MOST_UNKNOWN = 0.1


def as_region_set(spans: Spans, genome: Genome) -> RegionSet:
    rows = np.zeros(len(spans), INTERVAL)
    rows["contig"] = contigs_of(spans[:, 0])
    rows["start"], rows["end"] = spans.T - places(rows["contig"], 0)
    used, rows["contig"] = np.unique(rows["contig"], return_inverse=True)
    names = list(genome.lengths)
    return RegionSet([names[it] for it in used], rows)


def batches_of(spans: Spans) -> list[Spans]:
    return np.split(spans, range(_BATCH, len(spans), _BATCH))


def _resized(spans: Integers, lengths: Integers, genome: Genome) -> Spans:
    """Keep the middles, and join what then overlaps, since one site must count once."""
    contigs = contigs_of(spans[:, 0])
    limits = np.array(list(genome.lengths.values()))[contigs]
    starts = spans[:, 0] - (lengths - (spans[:, 1] - spans[:, 0])) // 2
    ends = np.minimum(starts + lengths, places(contigs, limits))
    starts = np.maximum(starts, places(contigs, 0))
    # Without their last base, spans that only touch stay apart.
    return merge(np.column_stack([starts, ends - 1])) + np.array([0, 1])


def read_spans(selection: Selection, genome: Genome, genes: Source | None, option: str) -> Spans:
    regions = read_region_set(selection, genome.lengths, genes)
    rows, numbers = regions.rows, {name: number for number, name in enumerate(genome.lengths)}
    contigs = np.array([numbers[it] for it in regions.contig_names], np.int64)[rows["contig"]]
    given = np.column_stack([places(contigs, rows["start"]), places(contigs, rows["end"])])
    spans = _resized(given, (rows["end"] - rows["start"]).clip(SHORTEST), genome)
    if joined := len(regions) - len(spans):
        logger.warning(f"{option}: joined {joined:,} region(s) to others that they overlap")
    if (longest := int(np.diff(spans).max(initial=0))) > LONGEST:
        raise ScanError(
            f"{option} has a region of {longest:,} bp, and the limit is {LONGEST:,}; "
            "give peaks, promoters or enhancers"
        )
    return spans


def given_background(
    selection: Selection, genome: Genome, genes: Source | None, regions: Spans, seed: int
) -> Spans:
    """Give the background the regions' lengths, rank for rank: a longer span has better sites."""
    given = read_spans(selection, genome, genes, "--background")
    spans = np.random.default_rng(seed).permutation(given[~_overlaps(given, regions)])
    spans = spans[np.diff(spans).ravel().argsort(kind="stable")]
    ranks = (2 * np.arange(len(spans)) + 1) * len(regions) // max(2 * len(spans), 1)
    spans = _resized(spans, np.sort(np.diff(regions).ravel())[ranks], genome)
    spans = spans[~_overlaps(spans, regions)]
    if lost := len(given) - len(spans):
        logger.warning(
            f"--background: left out {lost:,} region(s) that overlap others or --regions"
        )
    return spans


def _overlaps(spans: Spans, others: Spans) -> NDArray[np.bool_]:
    """Tell for each span whether it shares a base with one of the others."""
    return others[:, 1].searchsorted(spans[:, 0], "right") < others[:, 0].searchsorted(spans[:, 1])


def _composition(codes: Codes, starts: Integers) -> Composition:
    """Describe the parts of `codes` that run from each start to the next."""
    is_c, is_g = codes == _C, codes == _G
    marks = is_c | is_g, np.append(is_c[:-1] & is_g[1:], False), codes < N
    gc, cpg, known = (np.add.reduceat(it, starts, dtype=np.int32) for it in marks)
    return np.column_stack([gc / known.clip(1), cpg / known.clip(1), known])


def composition(genome: Genome, spans: Spans, workers: int) -> Composition:
    def of_batch(batch: Spans) -> Composition:
        regions = as_region_set(batch, genome)
        bounds = regions.rows[["contig", "start", "end"]].tolist()
        read = (genome.read(regions.contig_names[it], start, end) for it, start, end in bounds)
        return np.concatenate([_composition(codes, np.zeros(1, np.int64)) for codes in read])

    return np.concatenate([*map_ahead(of_batch, batches_of(spans), workers)])


def _classes(found: Composition) -> list[tuple[int, int, int]]:
    gc, cpg, known = found.T
    steps = gc / _GC_STEP, np.sqrt(cpg) / _ROOT_CPG_STEP, np.log(known.clip(1)) / _LOG_LENGTH_STEP
    return list(zip(*(it.astype(int).tolist() for it in steps), strict=True))


def _stretches(genome: Genome, size: int, seed: int) -> Iterator[tuple[int, str, int, int]]:
    """Cut the genome up, and yield each part's contig, by number and name, and bounds, shuffled."""
    contigs = list(genome.lengths.items())
    counts = np.array([-(-length // size) for _, length in contigs])
    owners = np.arange(len(contigs)).repeat(counts)
    starts = joined_ranges(0, counts) * size
    for chosen in np.random.default_rng(seed).permutation(len(owners)):
        contig, start = int(owners[chosen]), int(starts[chosen])
        name, length = contigs[contig]
        yield contig, name, start, min(start + size, length)


def _candidates(
    genome: Genome, regions: Spans, lengths: Integers, seed: int, stretch: tuple[int, str, int, int]
) -> tuple[Spans, Composition, int]:
    """Tile a stretch with the regions' lengths. Return the tiles, shuffled, and its known bases."""
    contig, name, start, end = stretch
    rng = np.random.default_rng([seed, contig, start])
    edges = np.append(0, rng.choice(lengths, (end - start) // SHORTEST + 1).cumsum())
    edges = edges[edges <= end - start]
    if len(edges) < 2:
        return np.empty((0, 2), np.int64), np.empty((0, 3)), 0
    found = _composition(genome.read(name, start, start + int(edges[-1])), edges[:-1])
    tiles = places(contig, start) + np.column_stack([edges[:-1], edges[1:]])
    is_free = (found[:, 2] >= (1 - _MOST_UNKNOWN) * np.diff(edges)) & ~_overlaps(tiles, regions)
    kept = rng.permutation(np.flatnonzero(is_free))
    return tiles[kept], found[kept], int(found[:, 2].sum())


def drawn_background(
    genome: Genome, regions: Spans, found: Composition, seed: int, workers: int
) -> Spans:
    """Draw spans of each region's length, GC and CpG, as far as a bounded search finds them."""
    lengths = regions[:, 1] - regions[:, 0]
    each = math.ceil(
        np.clip(_DRAWN_BASES / lengths.mean(), _FEWEST_DRAWN, _MOST_DRAWN) / len(found)
    )
    wanted = Counter(
        {kind: each * count for kind, count in Counter(_classes(found[found[:, 2] > 0])).items()}
    )
    to_search = max(_LEAST_SEARCHED, _SEARCHED_PER_BASE * each * int(lengths.sum()))
    size, missing = max(_STRETCH, 2 * int(lengths.max())), wanted.total()
    # A small genome has too few stretches to be so choosy.
    even_share = missing * size / sum(genome.lengths.values())
    per_stretch = _PER_STRETCH * max(size / _STRETCH, even_share)
    drawn = []
    search = partial(_candidates, genome, regions, lengths, seed)
    for tiles, theirs, known in map_ahead(search, _stretches(genome, size, seed), workers):
        taken: list[int] = []
        for row, kind in enumerate(_classes(theirs)):
            if wanted.get(kind) and len(taken) < per_stretch:
                wanted[kind] -= 1
                taken.append(row)
        drawn += tiles[taken].tolist()
        to_search -= known
        if len(drawn) == missing or to_search <= 0:
            break
    return np.array(sorted(drawn), np.int64).reshape(-1, 2)
