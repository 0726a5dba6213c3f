"""The motif at a factor's summits, which gives its peaks a position and a strand.

Bases near the summit are compared with bases either side of them, so a motif counts only if it
marks the summit itself, and not merely promoters or a family of repeats.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.bases import Codes, N, reverse_complement
from scanner.models.model import Motif
from scanner.motifs.matrix import Matrix, match_scores

SITE_LENGTH = 213  # three equal parts, the summit in the middle of the second
_SEED_LENGTH = 6
_SEEDS = 4
_WIDTH = 24
_ROUNDS = 12
_INFORMATIVE_BITS = 0.25
_CUT_OFFS = np.arange(5.0, 16.0, 0.5)
_MIN_Z = 6.0
_MIN_SHARE = 0.15  # of the sites; a rarer motif is a partner's, and says nothing of most peaks


def _both_strands(sequences: Codes) -> Codes:
    return np.stack([sequences, reverse_complement(sequences)], axis=1)


def _best(strands: Codes, log_odds: Matrix) -> tuple[NDArray[np.float32], Codes]:
    """Return each site's best score over both strands, and the bases that make it."""
    overhang = len(log_odds) - 1
    padded = np.pad(match_scores(strands.ravel(), log_odds), (0, overhang))
    every = padded.reshape(-1, strands.shape[2])[:, : strands.shape[2] - overhang].reshape(
        len(strands), -1
    )
    strand, place = np.divmod(every.argmax(axis=1), every.shape[1] // 2)
    words = sliding_window_view(strands, len(log_odds), axis=2)
    return every.max(axis=1), words[np.arange(len(strands)), strand, place]


def _excess(centre: NDArray[np.int64], flanks: NDArray[np.int64]) -> NDArray[np.float64]:
    """The z-score of a count at the centre against the count in twice as much flank."""
    return (2 * centre - flanks) / np.sqrt(2 * (centre + flanks) + 1)


def _seeds(centre: Codes, flanks: Codes) -> Codes:
    def counts(strands: Codes) -> NDArray[np.int64]:
        words = sliding_window_view(strands, _SEED_LENGTH, axis=2) @ 4 ** np.arange(_SEED_LENGTH)
        return np.bincount(words.ravel(), minlength=4**_SEED_LENGTH)

    # A word and its reverse complement tie, so every second one is a repeat.
    best = np.argsort(-_excess(counts(centre), counts(flanks)), kind="stable")[: 2 * _SEEDS : 2]
    return (best[:, None] // 4 ** np.arange(_SEED_LENGTH) % 4).astype(np.uint8)


def _cut_off(centre: Codes, flanks: Codes, log_odds: Matrix) -> tuple[float, float, float]:
    """Return the z-score, the bits and the share of sites at the most telling cut-off."""
    inside, outside = (
        (_best(part, log_odds)[0][:, None] >= _CUT_OFFS).sum(axis=0) for part in (centre, flanks)
    )
    best = _excess(inside, outside).argmax()
    share = (inside[best] - outside[best] / 2) / len(centre)
    return _excess(inside, outside)[best], _CUT_OFFS[best], share


def _refine(seed: Codes, centre: Codes, flanks: Codes, background: Matrix) -> Matrix:
    log_odds = np.zeros((_WIDTH, 4))
    start = (_WIDTH - _SEED_LENGTH) // 2
    log_odds[start : start + _SEED_LENGTH] = np.where(np.eye(4)[seed], 1.8, -3.0)
    for _ in range(_ROUNDS):
        bits, words = _best(centre, log_odds)
        matches = words[bits >= min(_cut_off(centre, flanks, log_odds)[1], bits.max())]
        frequencies = (np.eye(4)[matches].sum(axis=0) + 2 * background) / (len(matches) + 2)
        log_odds = np.log2(frequencies / background)
    information = (frequencies * log_odds).sum(axis=1)
    kept = np.flatnonzero(information >= min(_INFORMATIVE_BITS, information.max()))
    return log_odds[kept[0] : kept[-1] + 1]


def learn_motif(sites: Codes) -> Motif | None:
    """Find the motif in rows of codes centred on summits, with its purine-rich strand as plus."""
    sites = sites[:, (sites.shape[1] - SITE_LENGTH) // 2 :][:, :SITE_LENGTH]
    # A gap would lower the flanks' counts, so it gets other bases of its own site.
    rng = np.random.default_rng(0)
    sites = np.array([np.where(row < N, row, rng.choice(row[row < N], len(row))) for row in sites])
    left, centre, right = map(_both_strands, np.split(sites, 3, axis=1))
    flanks = np.concatenate([left, right])
    background = (np.bincount(flanks.ravel(), minlength=4) + 1) / (flanks.size + 4)
    candidates = [_refine(seed, centre, flanks, background) for seed in _seeds(centre, flanks)]
    log_odds = max(candidates, key=lambda matrix: _cut_off(centre, flanks, matrix))
    z, min_bits, share = _cut_off(centre, flanks, log_odds)
    if z < _MIN_Z or share < _MIN_SHARE:
        return None
    a, c, g, t = (2**log_odds * background).sum(axis=0)
    return Motif((log_odds if a + g >= c + t else log_odds[::-1, ::-1]).round(3), float(min_bits))
