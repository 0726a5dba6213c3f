"""What the discovery methods share: scoring windows, and judging and settling an alignment.

An alignment holds a window, or NO_SITE, for each sequence.
"""

import math

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.compiling import kernel
from scanner.motifs.site_windows import NO_SITE, PSEUDOCOUNTS, Arrays, Windows

Floats = NDArray[np.float64]
Scores = NDArray[np.float32]

NEGLIGIBLE = 12.0  # nats below a sequence's best window
SHIFTS = (-3, -2, -1, 1, 2, 3)
_MAX_SWEEPS = 20
_KINDS = (1.0, 4.0, 30.0)  # Dirichlet priors of a column: conserved, degenerate, nearly free


def log_frequencies(windows: Windows, counts: Floats) -> Scores:
    counts = counts + windows.arrays.prior
    return np.log(counts / counts.sum(axis=-1, keepdims=True)).astype(np.float32)


@kernel
def score_windows(data: Arrays, table: Scores, first: int, end: int, scores: Scores) -> None:
    """Write the log-likelihood ratios of the windows of whole sequences at the head of `scores`."""
    background = data.surprise[first:end]
    for i in range(len(background)):
        scores[i] = background[i]
    for column in range(data.width):
        a, c, g, t = table[column, 0], table[column, 1], table[column, 2], table[column, 3]
        bases = data.codes[first + column : end + data.width]
        for i in range(min(len(bases), len(background))):
            scores[i] += (t if bases[i] & 1 else g) if bases[i] & 2 else (c if bases[i] & 1 else a)


@kernel
def highest(scores: Scores) -> int:
    best, top = 0, scores[0]
    for i in range(len(scores)):
        if scores[i] > top:
            best, top = i, scores[i]
    return best


@kernel
def _best_windows(data: Arrays, table: Scores, work: Scores, sites: Integers, top: Scores) -> None:
    score_windows(data, table, data.bounds[0], data.bounds[-1], work)
    for i in range(len(sites)):
        sites[i] = data.bounds[i] + highest(work[data.bounds[i] : data.bounds[i + 1]])
        top[i] = work[sites[i]]


def best_windows(windows: Windows, tables: Scores) -> tuple[Integers, Scores]:
    """Return the best window and its score, matrices × sequences."""
    sites = np.empty((len(tables), len(windows)), np.int64)
    scores, work = np.empty(sites.shape, np.float32), np.empty_like(windows.surprise)
    for row in zip(tables, sites, scores, strict=True):
        _best_windows(windows.arrays, row[0], work, *row[1:])
    return sites, scores


@kernel
def _sweep(
    data: Arrays,
    sites: Integers,
    counts: Floats,
    odds: float,
    draws: Floats,
    table: Scores,
    work: Scores,
) -> None:
    held = counts[0, 0] + counts[0, 1] + counts[0, 2] + counts[0, 3]
    for column in range(data.width):
        for base in range(4):
            table[column, base] = math.log(counts[column, base] + data.prior[base])
    for turn in range(len(draws)):
        i = turn % len(sites)
        first, end = data.bounds[i], data.bounds[i + 1]
        for change in (-1, 1):
            if sites[i] != NO_SITE:
                held += change
                for column in range(data.width):
                    base = data.codes[sites[i] + column]
                    counts[column, base] += change
                    table[column, base] = math.log(counts[column, base] + data.prior[base])
            if change < 0:
                score_windows(data, table, first, end, work)
                none = data.width * math.log(held + PSEUDOCOUNTS) + data.log_choices[i]
                none -= math.log(odds or (held + 1) / (len(sites) - held)) if held > 1 else math.inf
                place = _draw(work[: end - first], none, draws[turn])
                sites[i] = NO_SITE if place < 0 else first + place


@kernel
def _draw(scores: Scores, none: float, draw: float) -> int:
    """Choose a window, or −1 for none, in proportion to e^score; the best, if `draw` is NaN."""
    best = highest(scores)
    top = scores[best]
    if math.isnan(draw) or top <= none - NEGLIGIBLE:
        return best if top > none else -1
    total = math.exp(none - top)
    for i in range(len(scores)):
        scores[i] = math.exp(scores[i] - top) if scores[i] > top - NEGLIGIBLE else 0
        total += scores[i]
    total *= draw
    for i in range(len(scores)):
        total -= scores[i]
        if total < 0:
            return i
    return best if none == -math.inf else -1


def sweep(windows: Windows, sites: Integers, draws: Floats, odds: float = 0.0) -> Integers:
    """Take out each sequence's site in turn, and choose it anew by the matrix of the others.

    `draws` has a number for each turn. The `odds` of having a site are by default the others'.
    """
    sites, table = sites.copy(), np.empty((windows.width, 4), np.float32)
    odds = odds if windows.optional else math.inf
    work = np.empty(np.diff(windows.bounds).max(), np.float32)
    _sweep(windows.arrays, sites, windows.counts(sites), odds, draws, table, work)
    return sites


@kernel
def log_ratio(data: Arrays, sites: Integers) -> float:
    """How much likelier the sites are as one motif, whatever its frequencies, than as background.

    The choice of each among its sequence's windows is paid for.
    """
    counts, held, total = np.zeros((data.width, 4)), 0, 0.0
    for i in range(len(sites)):
        if sites[i] != NO_SITE:
            held += 1
            total += data.surprise[sites[i]] - data.log_choices[i]
            for column in range(data.width):
                counts[column, data.codes[sites[i] + column]] += 1
    columns = np.zeros((len(_KINDS), data.width))
    for kind in range(len(_KINDS)):
        common = math.lgamma(_KINDS[kind]) - math.lgamma(held + _KINDS[kind])
        for base in range(4):
            prior = _KINDS[kind] * data.prior[base] / PSEUDOCOUNTS
            common -= math.lgamma(prior)
            for column in range(data.width):
                columns[kind, column] += math.lgamma(counts[column, base] + prior)
        for column in range(data.width):
            columns[kind, column] += common
    for column in range(data.width):
        either = np.logaddexp(columns[0, column], columns[1, column])
        total += np.logaddexp(either, columns[2, column]) - math.log(3)
    return total


def evidence(windows: Windows, sites: Integers) -> float:
    """Pay also for the choice of sequences. Chance reaches x with a probability below e^−x."""
    held, count = np.count_nonzero(sites != NO_SITE), len(windows)
    ways = math.lgamma(count + 2) - math.lgamma(held + 1) - math.lgamma(count - held + 1)
    return log_ratio(windows.arrays, sites) - ways * windows.optional


def shifted(windows: Windows, sites: Integers, shift: int) -> Integers:
    """Move every site along its strand, and drop those that no longer fit."""
    moved = (sites + shift).clip(windows.bounds[:-1], windows.bounds[1:] - 1)
    return np.where((sites != NO_SITE) & np.isfinite(windows.surprise[moved]), moved, NO_SITE)


def align(windows: Windows, counts: Floats) -> Integers:
    """Return the alignment that a matrix leads to."""
    (sites,), (scores,) = best_windows(windows, log_frequencies(windows, counts)[None])
    return converged(windows, np.where(scores > windows.arrays.log_choices, sites, NO_SITE))


def converged(windows: Windows, sites: Integers) -> Integers:
    for _ in range(_MAX_SWEEPS):
        before, sites = sites, sweep(windows, sites, np.full(len(sites), np.nan))
        if np.count_nonzero(before != sites) <= len(sites) // 500:
            break
    return sites


def merit(windows: Windows, sites: Integers) -> float:
    """The evidence; between near equals, more sites win, and a motif in the window's middle."""
    counts = windows.counts(sites) + windows.arrays.prior
    information = (counts * np.log(counts / counts[0].sum())).sum(axis=1)
    information -= counts @ windows.chain[0][0]
    offset = np.average(np.arange(windows.width), weights=information**2 + 1e-9)
    held = np.count_nonzero(sites != NO_SITE)
    return evidence(windows, sites) + held / 2 - abs(offset - (windows.width - 1) / 2)


def in_best_phase(windows: Windows, sites: Integers) -> Integers:
    """Shift an alignment for as long as its merit grows."""
    for _ in range(windows.width):
        rivals = [converged(windows, shifted(windows, sites, shift)) for shift in SHIFTS]
        best = max([sites, *rivals], key=lambda rival: merit(windows, rival))
        if best is sites:
            break
        sites = best
    return sites
