"""Counts to log-odds, and scoring with those."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scanner.bases import Codes
from scanner.compiled import kernel
from scanner.errors import ScanError
from scanner.files import PathLike
from scanner.motifs.reading import Matrix, counts_of, read_counts

__all__ = [
    "Matrix",
    "centred_scores",
    "counts_of",
    "information_content",
    "log_odds",
    "match_scores",
    "read_matrices",
]

PSEUDOCOUNT = 1.0  # at each position, shared among the bases as the background is
UNIFORM = (0.25, 0.25, 0.25, 0.25)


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


def read_matrices(source: PathLike) -> dict[str, Matrix]:
    """Return by identifier the log-odds of a JASPAR, MEME or TRANSFAC file, or of plain counts."""
    matrices: dict[str, Matrix] = {}
    for number, (name, _, counts) in enumerate(read_counts(source), 1):
        if counts.shape[1] != 4:
            raise ScanError(f"{source} holds a dinucleotide matrix, which only --motif takes")
        matrices[f"{name}_{number}" if name in matrices else name] = log_odds(counts)
    return matrices


@kernel
def _score(codes: Codes, table: NDArray[np.float32]) -> NDArray[np.float32]:
    scores = np.zeros(max(len(codes) - len(table) + 1, 0), np.float32)
    for start in range(0, len(scores), 4096):
        block = scores[start : start + 4096]
        for column, (a, c, g, t) in enumerate(table):
            bases = codes[start + column :]
            for i in range(len(block)):  # selects, which vectorise where a lookup does not
                code = bases[i]
                bits = (a if code == 0 else c) if code < 2 else (g if code == 2 else t)
                block[i] += bits if code < 4 else np.float32(np.nan)
    return scores


def match_scores(codes: Codes, matrix: Matrix) -> NDArray[np.float32]:
    """Score the forward match that begins at each base of a flat array; NaN where it holds an N."""
    return _score(np.require(codes, requirements=["C", "W"]), matrix.astype(np.float32, order="C"))


def centred_scores(codes: Codes, matrix: Matrix) -> NDArray[np.float32]:
    """Score the better strand of the match centred on each base."""
    best = np.maximum(match_scores(codes, matrix), match_scores(codes, matrix[::-1, ::-1]))
    scores = np.full(len(codes), np.nan, np.float32)
    scores[len(matrix) // 2 :][: len(best)] = best
    return scores
