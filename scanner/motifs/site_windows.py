"""Where a motif is sought: the sequences' windows, their Markov background and their repeats."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, Integers, N, reverse_complement

MAX_ORDER = 3
_MAX_PERIOD = 6
_TANDEM_MATCHES = 14  # bases in a row that equal those one period earlier
_COPY_LENGTH = 32
_SLOTS = 16_777_213  # a prime


def in_runs(flags: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """Tell where `length` flags in a row begin."""
    runs, reach = flags.copy(), 1
    while reach < length:
        step = min(reach, length - reach)
        runs[:-step] &= runs[step:]
        runs[-step:] = False
        reach += step
    return runs


def covered(starts: NDArray[np.bool_], length: int) -> NDArray[np.bool_]:
    """Tell which bases lie in a stretch of `length` that begins at one of `starts`."""
    return ~in_runs(np.r_[np.ones(length - 1, bool), ~starts], length)[: len(starts)]


def word_numbers(codes: Codes, length: int) -> NDArray[Any]:
    """Read the word at each base as a number in base 4; it means nothing if the word holds an N."""
    if length == 1:
        return codes & 3
    tail = length // 2
    heads = word_numbers(codes, length - tail)
    tails = (word_numbers(codes, tail) if length % 2 else heads)[length - tail :]
    numbers = heads.astype(np.min_scalar_type(4**length - 1))
    numbers *= 4**tail
    numbers[: len(tails)] += tails
    return numbers


def _seen_before(words: NDArray[np.uint64]) -> NDArray[np.bool_]:
    # Sorting values is many times quicker than sorting indices, so that is left for the suspects.
    ordered, slots = np.sort(words), np.zeros(_SLOTS, bool)
    slots[ordered[1:][ordered[1:] == ordered[:-1]] % _SLOTS] = True
    del ordered
    seen = slots[words % _SLOTS]
    suspects = np.flatnonzero(seen)
    seen[suspects[np.unique(words[suspects], return_index=True)[1]]] = False
    return seen


def repeats(codes: Codes, width: int) -> NDArray[np.bool_]:
    """Find microsatellites, and all but the first copy of stretches far longer than a motif."""
    found = np.zeros(len(codes), bool)
    for period in range(1, _MAX_PERIOD + 1):
        again = np.pad((codes[period:] == codes[:-period]) & (codes[period:] < N), (0, period))
        found |= covered(in_runs(again, _TANDEM_MATCHES), _TANDEM_MATCHES + period)
    words = word_numbers(codes, _COPY_LENGTH)
    mirrored = word_numbers(reverse_complement(codes), _COPY_LENGTH)[::-1][_COPY_LENGTH - 1 :]
    np.minimum(words[: len(mirrored)], mirrored, out=words[: len(mirrored)])
    del mirrored
    copies = in_runs(codes < N, _COPY_LENGTH)
    copies[copies] = _seen_before(words[copies])
    length = max(_COPY_LENGTH, width + 16)
    return (found | covered(in_runs(copies, length - _COPY_LENGTH + 1), length)) & (codes < N)


def markov_chain(codes: Codes, max_order: int) -> list[NDArray[np.float64]]:
    """Return log P(base | context) for each order up to the one that the BIC prefers.

    `codes` holds both strands, so each count is worth half.
    """
    tables, merits, bases = [], [], np.count_nonzero(codes < N) / 2 + 1
    for order in range(max_order + 1):
        words = word_numbers(codes, order + 1)[in_runs(codes < N, order + 1)]
        counts = np.bincount(words, minlength=4 ** (order + 1)).reshape(-1, 4) / 2
        tables.append(np.log((counts + 1) / (counts + 1).sum(axis=1, keepdims=True)))
        fit = (counts * tables[-1]).sum() / counts.sum() if len(words) else -np.inf
        merits.append(fit * bases - 0.75 * 4**order * np.log(bases))
    return tables[: np.argmax(merits) + 1]


def surprise(codes: Codes, chain: list[NDArray[np.float64]]) -> NDArray[np.float32]:
    """Return −log P of each base, given as many of those before it as are known."""
    nats = np.zeros(len(codes), np.float32)
    for order, table in enumerate(chain):
        known = in_runs(codes < N, order + 1)[: len(codes) - order]
        words = word_numbers(codes, order + 1)[: len(codes) - order]
        np.copyto(nats[order:], -table.ravel().astype(np.float32)[words], where=known)
    return nats


def word_chances(chain: list[NDArray[np.float64]], length: int) -> NDArray[np.float32]:
    """Return the probability of every word, by its number."""
    chances = np.ones(1, np.float32)
    for column in range(length):
        step = np.exp(chain[min(column, len(chain) - 1)], dtype=np.float32)
        chances = (chances.reshape(-1, len(step), 1) * step).ravel()
    return chances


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
