"""How many tiles two factors share, against a shuffle of each one's tiles within their groups.

Under that null a group's shared count is hypergeometric, and both its mean and its variance are a
product of one term for each factor. So all pairs take a few sparse matrix products, and no
shuffling. This is the Cochran–Mantel–Haenszel test, with one correction. Sites may crowd into
stretches shorter than a neighbourhood, and their meetings in adjacent tiles measure how much.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from scanner.core.threads import map_ahead

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]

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
