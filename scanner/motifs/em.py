"""MEME's expectation maximisation (Bailey and Elkan 1994, 1995)."""

import math

import numpy as np

from scanner.core.compiling import kernel
from scanner.motifs.alignment import (
    NEGLIGIBLE,
    Floats,
    Scores,
    best_windows,
    highest,
    log_frequencies,
    log_ratio,
    score_windows,
)
from scanner.motifs.windows import NO_SITE, Arrays, Windows

_EFFORT = 120_000_000  # windows scored in the search for starting points
_START = np.log(np.where(np.eye(4), 0.55, 0.15), dtype=np.float32)  # a word's base as a column
_MAX_SHARE = 0.99  # at 1, EM could never move it
_STARTS = 12
_MAX_ROUNDS = 50
_TOLERANCE = 1e-3


@kernel
def _expect(data: Arrays, table: Scores, share: float, work: Scores, counts: Floats) -> float:
    """Add the sites' expected bases to `counts`, and return the log-likelihood ratio."""
    score_windows(data, table, data.bounds[0], data.bounds[-1], work)
    total = 0.0
    for i in range(len(data.log_choices)):
        scores = work[data.bounds[i] : data.bounds[i + 1]]
        top, ratio = scores[highest(scores)], 0.0
        for place in range(len(scores)):
            gap = scores[place] - top
            scores[place] = math.exp(gap) if gap > -NEGLIGIBLE else 0
            ratio += scores[place]
        scale = share * math.exp(top - data.log_choices[i])
        likelihood = 1 - share + scale * ratio
        total += math.log(likelihood)
        for place in range(len(scores)):
            weight = scores[place] * scale / likelihood
            if weight > 1e-5:
                for column in range(data.width):
                    counts[column, data.codes[data.bounds[i] + place + column]] += weight
    return total


def maximise(windows: Windows, counts: Floats, rounds: int) -> tuple[float, Floats]:
    """Return the log-likelihood ratio, and the expected counts, that EM reaches from a matrix."""
    work, ratio = np.empty_like(windows.surprise), -math.inf
    for _ in range(rounds):
        share = min(counts[0].sum() / len(windows), _MAX_SHARE) if windows.optional else 1.0
        table, counts, before = log_frequencies(windows, counts), np.zeros_like(counts), ratio
        ratio = _expect(windows.arrays, table, share, work, counts)
        if abs(ratio - before) < _TOLERANCE * len(windows):
            break
    return ratio, counts


def _starting_points(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Judge each word by the alignment of its best matches, for halving numbers of sites."""
    words = windows.words(windows.starts(max(_EFFORT // len(windows.codes), 200), rng))
    sites, scores = best_windows(windows, _START[words])
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    sizes = [size for k in range(5) if (size := len(windows) >> k) >= 4 and windows.optional]
    found = []
    for size in sizes or [len(windows)]:
        alignments = np.where(ranks < size, sites, NO_SITE)
        merits = np.array([log_ratio(windows.arrays, row) for row in alignments])
        best = np.unique(-merits.round(3), return_index=True)[1][: _STARTS // (len(sizes) or 1) + 2]
        found += [windows.counts(row) for row in alignments[best]]
    return found


def em(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Run every starting point for a few rounds, and the likeliest to convergence."""
    tried = [maximise(windows, counts, 5) for counts in _starting_points(windows, rng)]
    tried.sort(key=lambda result: -result[0])
    return [maximise(windows, counts, _MAX_ROUNDS)[1] for _, counts in tried[:4]]
