"""The sequences in which a motif is sought, laid out so that a site is one number."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, Integers, N, reverse_complement
from scanner.motifs.background import (
    MAX_ORDER,
    covered,
    in_runs,
    markov_chain,
    surprise,
    word_chances,
    word_numbers,
)

MIN_WIDTH, MAX_WIDTH = 4, 50
NO_SITE = -1
PSEUDOCOUNTS = 2.0  # to a column, shared by the bases' frequencies
_MAX_GROUPS = 5
_BASES_PER_GROUP = 5000


class Arrays(NamedTuple):
    """What kernels need of `Windows`."""

    codes: Codes
    bounds: Integers
    surprise: NDArray[np.float32]
    log_choices: NDArray[np.float64]  # of each sequence's number of usable windows
    prior: NDArray[np.float64]
    width: int


@dataclass(frozen=True)
class Windows:
    """Each sequence, an N, its reverse complement and an N, end to end."""

    codes: Codes
    bounds: Integers  # where each sequence begins, and the last one ends
    surprise: NDArray[np.float32]  # −log P of each window as background; −inf if it is unusable
    chain: list[NDArray[np.float64]]
    width: int
    optional: bool  # whether a sequence may have no site
    both_strands: bool

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @cached_property
    def choices(self) -> Integers:
        return np.add.reduceat(np.isfinite(self.surprise), self.bounds[:-1], dtype=np.int64)

    @cached_property
    def arrays(self) -> Arrays:
        prior = PSEUDOCOUNTS * np.exp(self.chain[0][0])
        log_choices = np.log(self.choices.clip(1))
        return Arrays(self.codes, self.bounds, self.surprise, log_choices, prior, self.width)

    @property
    def searched(self) -> NDArray[np.bool_]:
        return _searched(self.bounds, self.both_strands)

    def words(self, sites: Integers) -> Codes:
        return self.codes[sites[..., None] + np.arange(self.width)]

    def counts(self, sites: Integers) -> NDArray[np.float64]:
        return base_counts(self.words(sites[sites != NO_SITE]))

    def sequence_of(self, sites: Integers) -> Integers:
        return self.bounds.searchsorted(sites, "right") - 1

    def mirrored(self, sites: Integers) -> Integers:
        """Return the same windows on the other strand."""
        sequence = self.sequence_of(sites)
        return self.bounds[sequence] + self.bounds[sequence + 1] - 1 - self.width - sites

    def sample(self, size: int, rng: np.random.Generator, at_least: int = 20) -> "Windows":
        """Draw usable sequences that hold about `size` windows."""
        order = rng.permutation(np.flatnonzero(self.choices))
        chosen = order[: max(np.diff(self.bounds)[order].cumsum().searchsorted(size), at_least)]
        places = np.concatenate([np.arange(*self.bounds[i : i + 2]) for i in chosen])
        bounds = np.r_[0, np.diff(self.bounds)[chosen].cumsum()]
        return replace(
            self, codes=self.codes[places], bounds=bounds, surprise=self.surprise[places]
        )

    def without(self, sites: Integers) -> "Windows":
        """Erase some windows on both strands."""
        starts = np.zeros(len(self.codes), bool)
        starts[sites] = starts[self.mirrored(sites)] = True
        codes = np.where(covered(starts, self.width), np.uint8(N), self.codes)
        usable = in_runs(codes < N, self.width)
        return replace(self, codes=codes, surprise=np.where(usable, self.surprise, -np.inf))

    def starts(self, count: int, rng: np.random.Generator) -> Integers:
        """Return windows to start from: all, or half by their enriched words and half by chance."""
        usable = np.flatnonzero(np.isfinite(self.surprise))
        usable = rng.permutation(usable[usable < self.mirrored(usable)])
        if len(usable) <= count:
            return usable
        length = min(self.width, 7)
        numbers = word_numbers(self.codes, length)
        seen = np.bincount(numbers[in_runs(self.codes < N, length)], minlength=4**length)
        expected = word_chances(self.chain, length) * seen.sum()
        excess = ((seen - expected) / np.sqrt(expected + 1))[numbers]
        merit = np.convolve(excess, np.ones(self.width - length + 1), "valid")[usable]
        # Copies of one word tie, and one of them is enough.
        enriched = usable[np.unique(-merit.round(6), return_index=True)[1][: count // 2]]
        return np.union1d(enriched, usable[: count - len(enriched)])


def _searched(bounds: Integers, both_strands: bool) -> NDArray[np.bool_]:
    return np.tile([True, both_strands], len(bounds) - 1).repeat((np.diff(bounds) // 2).repeat(2))


def base_counts(words: Codes) -> NDArray[np.float64]:
    """Turn aligned words, … × sites × width, into counts, … × width × ACGT."""
    return np.stack([(words == base).sum(axis=-2, dtype=float) for base in range(4)], axis=-1)


def _end_to_end(sequences: Sequence[Codes]) -> tuple[Codes, Integers]:
    gap = np.full(1, N, np.uint8)
    parts = [part for row in sequences for part in (row, gap, reverse_complement(row), gap)]
    return np.concatenate(parts), np.cumsum([0, *(2 * len(row) + 2 for row in sequences)])


def lay_out_plainly(sequences: Sequence[Codes], width: int) -> Windows:
    """With no background, so that a window's score is its sum in the matrix alone."""
    codes, bounds = _end_to_end(sequences)
    surprise = np.where(in_runs(codes < N, width), np.float32(0), np.float32(-np.inf))
    return Windows(codes, bounds, surprise, markov_chain(codes, 0), width, False, True)


def lay_out(sequences: Sequence[Codes], width: int, optional: bool, both_strands: bool) -> Windows:
    """Sequences of like GC content share a Markov chain, or CpG islands would pass for a motif."""
    codes, bounds = _end_to_end(sequences)
    known, strong = (
        np.add.reduceat(flags, bounds[:-1], dtype=np.int64) for flags in (codes < N, codes == 1)
    )
    groups = np.clip(min(known.sum() // 2 // _BASES_PER_GROUP, len(known) // 10), 1, _MAX_GROUPS)
    group = np.argsort(np.argsort(strong / known.clip(1))) * groups // len(known)
    max_order = min(MAX_ORDER, width // 3)  # a longer memory would learn the motif itself
    nats = np.zeros(len(codes) + width - 1, np.float32)
    for number in range(groups):
        inside = np.repeat(group == number, np.diff(bounds))
        nats[: len(codes)][inside] = surprise(codes[inside], markov_chain(codes[inside], max_order))
    nats = np.convolve(nats, np.ones(width, np.float32), "valid")
    nats[~(in_runs(codes < N, width) & _searched(bounds, both_strands))] = -np.inf
    return Windows(
        codes, bounds, nats, markov_chain(codes, max_order), width, optional, both_strands
    )
