"""Choosing the part of the genome that training never sees."""

import numpy as np

from scanner.formats.contigs import Genome
from scanner.genome.regions import Regions, count_bases, merge
from scanner.training.examples import Table, places_in

_SHARE = 0.15
_FEWEST, _MOST = 40, 3000  # sites
_MANY_CONTIGS = 12
_BLOCKS, _LONGEST_BLOCK, _SHORTEST_BLOCK = 200, 1_000_000, 2000


def hold_out(genome: Genome, regions: Regions, sites: Table, rng: np.random.Generator) -> Regions:
    """Return whole contigs with about 15% of the sites, or blocks if no contigs fit that."""
    wanted = int(np.clip(_SHARE * len(sites), _FEWEST, _MOST))
    block = int(np.clip(count_bases(regions) // _BLOCKS, _SHORTEST_BLOCK, _LONGEST_BLOCK))
    if len(regions) >= _MANY_CONTIGS:
        held, count = _draw(genome, regions, sites, max(genome.lengths.values()), wanted, rng)
        if count >= wanted:
            return held
    return _draw(genome, regions, sites, block, wanted, rng)[0]


def _draw(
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
