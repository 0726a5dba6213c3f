"""What sequences look like without a motif: Markov chains, and repeats to be masked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N, reverse_complement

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
