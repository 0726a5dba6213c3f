"""A factor's ChIP-seq summits, the bound sites and unbound tiles they give, and the holdout."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.core.bases import FLANK, WINDOW, Codes, Integers, N
from scanner.core.errors import ScanError
from scanner.core.paths import Source, listed, source_name
from scanner.core.spans import contains, merge
from scanner.formats.contigs import Genome
from scanner.formats.intervals import Rows
from scanner.genome.regions import (
    Regions,
    Selection,
    contigs_of,
    count_bases,
    places,
    read_bed,
    segments_of,
    select_regions,
)

PeakFiles = Source | list[Source] | tuple[Source, ...] | None

MERGE_DISTANCE = 100
UNBOUND_DISTANCE = 400  # nearer to a summit than this, a place counts as neither bound nor unbound


@dataclass(frozen=True)
class Summits:
    """By contig. A contig without peaks is left out, as the experiment may not have covered it."""

    positions: dict[str, Integers]  # sorted, including those outside `regions`
    support: dict[str, Integers]  # how many peaks were merged into each
    regions: Regions

    def inside(self, contig: str) -> NDArray[np.bool_]:
        return contains(self.regions[contig], self.positions[contig])

    def between(self, contig: str, start: int, end: int) -> Integers:
        first, last = self.positions[contig].searchsorted([start, end])
        return self.positions[contig][first:last]

    @property
    def per_base(self) -> float:
        return len(self) / count_bases(self.regions)

    def __len__(self) -> int:
        return sum(int(self.inside(contig).sum()) for contig in self.regions)


def merge_summits(positions: Integers) -> tuple[Integers, Integers]:
    """Merge each chain of near summits into its median, and count the summits in each."""
    ordered = np.sort(positions)
    first = np.flatnonzero(
        np.diff(ordered, prepend=ordered[0] - 2 * MERGE_DISTANCE) > MERGE_DISTANCE
    )
    count = np.diff(first, append=len(ordered))
    return (ordered[first + (count - 1) // 2] + ordered[first + count // 2]) // 2, count


def distance_to(summits: Integers, positions: Integers) -> Integers:
    """Return how far each position is from the nearest of some sorted summits."""
    after = summits.searchsorted(positions).clip(max=len(summits) - 1)
    return np.minimum(
        abs(summits[after] - positions), abs(summits[(after - 1).clip(0)] - positions)
    )


def pool_summits(files: Iterable[Rows], regions: Regions) -> Summits:
    """Pool the summits of the contigs of `regions`. There may be none."""
    pooled: dict[str, list[Integers]] = {}
    for peaks in files:
        for contig in peaks.keys() & regions.keys():
            pooled.setdefault(contig, []).append(peaks[contig][:, 2])
    merged = {name: merge_summits(np.concatenate(pooled[name])) for name in sorted(pooled)}
    return Summits(
        positions={name: positions for name, (positions, _) in merged.items()},
        support={name: support for name, (_, support) in merged.items()},
        regions={name: regions[name] for name in merged},
    )


def without_sites_of(files: Iterable[Rows], other: Summits) -> list[Rows]:
    """Drop the peaks at another factor's summits, which an antibody may find by cross-reaction."""

    def apart(contig: str, rows: Integers) -> Integers:
        if contig not in other.positions:
            return rows
        return rows[distance_to(other.positions[contig], rows[:, 2]) > MERGE_DISTANCE]

    return [
        {contig: kept for contig, rows in peaks.items() if len(kept := apart(contig, rows))}
        for peaks in files
    ]


def read_summits(
    peaks: PeakFiles,
    genome: Genome,
    regions: Selection = None,
    exclude: Selection = None,
    genes: Source | None = None,
) -> Summits:
    """Pool the summits of BED or narrowPeak files."""
    files = [read_bed(source, genome.lengths) for source in listed(peaks)]
    chosen = select_regions(genome.lengths, regions, exclude, genes=genes)
    if not (summits := pool_summits(files, chosen)):
        raise ScanError(
            f"no peak of {', '.join(map(source_name, listed(peaks)))} lies in the regions in use"
        )
    return summits


Table = NDArray[np.void]

SITE_FLANK = 150
MAX_SHIFT = 30  # of a bound window's centre from its summit
TILE_WINDOWS = 100
TILE_BASES = TILE_WINDOWS + WINDOW - 1

_PLACE = [("place", np.int64), ("in_fragment", np.bool_)]
# `first` and `last` are starts of windows in the site's codes.
SITE = np.dtype(
    [
        *_PLACE,
        *((name, np.int64) for name in ("support", "first", "last")),
        ("codes", np.uint8, 2 * SITE_FLANK + 1),
    ]
)
# A tile's place is its centre. `start` is in the background's codes.
TILE = np.dtype([*_PLACE, ("start", np.int64)])

_MAX_BACKGROUND = 150_000_000
FRAGMENT = 1000


def places_in(genome: Genome, contig: str, positions: Integers) -> Integers:
    return places(_contig_numbers(genome)[contig], positions)


@functools.lru_cache(maxsize=1)
def _contig_numbers(genome: Genome) -> dict[str, int]:
    return {name: number for number, name in enumerate(sorted(genome.lengths))}


def stretches_of(codes: Codes) -> Integers:
    """Return the start and end of each run without an N."""
    return np.flatnonzero(np.diff(codes < N, prepend=False, append=False)).reshape(-1, 2)


def fragment_mask(codes: Codes) -> NDArray[np.bool_]:
    """Mark the short stretches between gaps, which are no fair sample of a genome."""
    mask = np.zeros(len(codes), bool)
    for start, end in stretches_of(codes).tolist():
        mask[start:end] = end - start < FRAGMENT
    return mask


@dataclass(frozen=True)
class Background:
    """A sample of the genome in N-free tiles."""

    codes: Codes  # stretches, an N after each
    tiles: Table
    # The weight of a base in a fragment. The others weigh 1, and also stand for missing sequence.
    fragment_weight: float

    def weights(self, tiles: Table) -> NDArray[np.float64]:
        """Weigh tiles. One in a fragment has no neighbour to share its bases with."""
        return np.where(tiles["in_fragment"], self.fragment_weight * TILE_BASES / TILE_WINDOWS, 1)

    def windows(self, tiles: Table, offsets: Integers | int) -> Codes:
        return sliding_window_view(self.codes, WINDOW)[tiles["start"] + offsets]


def site_windows(sites: Table, rows: Integers, shifts: Integers | int) -> Codes:
    """Return for each of `rows` the N-free window nearest to a shift from the summit."""
    starts = np.clip(SITE_FLANK - FLANK + shifts, sites["first"][rows], sites["last"][rows])
    return sliding_window_view(sites["codes"], WINDOW, axis=1)[rows, starts]


def gather_sites(genome: Genome, summits: Summits) -> Table:
    """Return the summits that have an N-free window within `MAX_SHIFT`."""
    tables = []
    for contig in summits.regions:
        inside = summits.inside(contig)
        positions, sites = summits.positions[contig][inside], np.zeros(inside.sum(), SITE)
        sites["place"] = places_in(genome, contig, positions)
        sites["support"] = summits.support[contig][inside]
        for codes, summit in zip(sites["codes"], positions.tolist(), strict=True):
            codes[:] = genome.read(contig, summit - SITE_FLANK, summit + SITE_FLANK + 1)
        tables.append(sites)
    sites = np.concatenate(tables)
    sites["in_fragment"] = (sites["codes"] >= N).any(axis=1)

    # The bases that can be walked from the summit, each way, before an N.
    gaps = np.pad(sites["codes"] >= N, ((0, 0), (1, 1)), constant_values=True)
    left, right = gaps[:, SITE_FLANK + 1 :: -1].argmax(1), gaps[:, SITE_FLANK + 1 :].argmax(1)
    sites["first"] = SITE_FLANK - np.minimum(left - 1, FLANK + MAX_SHIFT)
    sites["last"] = SITE_FLANK + np.minimum(right, FLANK + MAX_SHIFT + 1) - WINDOW
    return sites[sites["first"] <= sites["last"]]


def sample_background(genome: Genome, regions: Regions, rng: np.random.Generator) -> Background:
    """Tile the regions, or a random part of them if they are large."""
    segments = segments_of(regions)
    tables, parts = [np.zeros(0, TILE)], [np.zeros(0, np.uint8)]
    kept = looked_at = in_fragments = 0
    for choice in rng.permutation(len(segments)):
        contig, start, end = segments[choice]
        codes = np.append(genome.read(contig, start, end), np.uint8(N))
        for low, high in stretches_of(codes).tolist():
            offsets = np.arange(0, high - low - TILE_BASES + 1, TILE_WINDOWS)
            tiles = np.zeros(len(offsets), TILE)
            tiles["place"] = places_in(genome, contig, start + low + offsets + TILE_BASES // 2)
            tiles["start"], tiles["in_fragment"] = kept + offsets, high - low < FRAGMENT
            tables.append(tiles)
            parts.append(codes[low : high + 1].copy())
            kept += high + 1 - low
            in_fragments += (high + 1 - low) * (high - low < FRAGMENT)
        looked_at += end - start
        if kept >= _MAX_BACKGROUND:
            break
    weight = (kept - in_fragments) / (looked_at - in_fragments) if kept > in_fragments else 1.0
    return Background(np.concatenate(parts), np.concatenate(tables, dtype=TILE), weight)


def summit_places(genome: Genome, summits: Summits) -> Integers:
    """Return all summits, in order, on the axis of `places_in`."""
    return np.concatenate([places_in(genome, *item) for item in sorted(summits.positions.items())])


def is_unbound(tiles: Table, summits: Integers) -> NDArray[np.bool_]:
    """Tell which tiles are far from every summit, on a contig that has some."""
    is_covered = np.isin(contigs_of(tiles["place"]), contigs_of(summits))
    return is_covered & (distance_to(summits, tiles["place"]) > UNBOUND_DISTANCE)


def lie_in(genome: Genome, regions: Regions, table: Table) -> NDArray[np.bool_]:
    intervals = np.concatenate([places_in(genome, *item) for item in sorted(regions.items())])
    return contains(intervals, table["place"])


_HELD_OUT_SHARE = 0.15
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 40, 3000  # sites
_MANY_CONTIGS = 12
_BLOCKS, _LONGEST_BLOCK, _SHORTEST_BLOCK = 200, 1_000_000, 2000


def hold_out(genome: Genome, regions: Regions, sites: Table, rng: np.random.Generator) -> Regions:
    """Return whole contigs with about 15% of the sites, or blocks if no contigs fit that."""
    wanted = int(np.clip(_HELD_OUT_SHARE * len(sites), _FEWEST_HELD_OUT, _MOST_HELD_OUT))
    block = int(np.clip(count_bases(regions) // _BLOCKS, _SHORTEST_BLOCK, _LONGEST_BLOCK))
    if len(regions) >= _MANY_CONTIGS:
        held, count = _draw_blocks(
            genome, regions, sites, max(genome.lengths.values()), wanted, rng
        )
        if count >= wanted:
            return held
    return _draw_blocks(genome, regions, sites, block, wanted, rng)[0]


def _draw_blocks(
    genome: Genome, regions: Regions, sites: Table, size: int, wanted: int, rng: np.random.Generator
) -> tuple[Regions, int]:
    """Take blocks of `size` at random, passing over any that would overshoot by half."""
    blocks = [(name, low) for name, rows in regions.items() for low in range(0, rows[-1, 1], size)]
    held: dict[str, list[np.ndarray]] = {}
    count, ordered = 0, np.sort(sites["place"])
    for choice in rng.permutation(len(blocks)):
        contig, low = blocks[choice]
        first, last = ordered.searchsorted(places_in(genome, contig, np.array([low, low + size])))
        if count < wanted and count + last - first <= 1.5 * wanted:
            held.setdefault(contig, []).append(regions[contig].clip(low, low + size))
            count += last - first
    return {contig: merge(np.concatenate(parts)) for contig, parts in sorted(held.items())}, count
