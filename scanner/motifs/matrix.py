"""A matrix of counts, and its log-odds."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Matrix = NDArray[np.float64]  # width × ACGT

PSEUDOCOUNT = 1.0  # at each position, shared among the bases as the background is
UNIFORM = (0.25, 0.25, 0.25, 0.25)


def counts_of(motif: Any) -> Matrix:
    """Return the counts of one of Biopython's motifs."""
    return np.array([motif.counts[base] for base in "ACGT"], float).T


def _frequencies(counts: Matrix, background: NDArray[np.float64], pseudocount: float) -> Matrix:
    shares = background if counts.shape[1] == 4 else np.outer(background, background).ravel()
    counts = counts + pseudocount * shares
    return counts / counts.sum(axis=1, keepdims=True)


def log_odds(
    counts: Matrix, background: ArrayLike = UNIFORM, pseudocount: float = PSEUDOCOUNT
) -> Matrix:
    """Return bits against the background. Counts of pairs give those of a Markov chain."""
    shares = np.asarray(background, np.float64)
    frequencies = _frequencies(counts, shares, pseudocount)
    if counts.shape[1] == 4:
        return np.log2(frequencies / shares)
    pairs = frequencies.reshape(-1, 4, 4)
    first = pairs.sum(axis=2, keepdims=True)
    first[0, :, 0] = shares  # each later pair's first base has been scored already
    return np.log2(pairs / first / shares).reshape(-1, 16)


def information_content(
    counts: Matrix, background: ArrayLike = UNIFORM, pseudocount: float = PSEUDOCOUNT
) -> float:
    """Return a site's mean log-odds in bits: the motif's relative entropy to the background."""
    frequencies = _frequencies(counts, np.asarray(background, np.float64), pseudocount)
    return float((frequencies * log_odds(counts, background, pseudocount)).sum())
