"""The motif at a factor's summits, which gives its peaks a position and a strand.

Bases near the summit are compared with bases either side of them, so a motif counts only if it
marks the summit itself, and not merely promoters or a family of repeats.
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.core.bases import Codes, Integers, N
from scanner.formats.matrix_files import Matrix
from scanner.models.model import Motif
from scanner.motifs.site_alignment import best_windows
from scanner.motifs.site_windows import Windows, in_runs, lay_out_plainly

SITE_LENGTH = 213  # three equal parts, the summit in the middle of the second
_SEED_LENGTH = 6
_SEEDS = 4
_WIDTH = 24
_ROUNDS = 12
_INFORMATIVE_BITS = 0.25
_CUT_OFFS = np.arange(5.0, 16.0, 0.5)
MIN_Z = 6.0
_MIN_SHARE = 0.15  # of the sites; a rarer motif is a partner's, and says nothing of most peaks


class Centrality(NamedTuple):
    """How a motif marks summits at one cut-off."""

    z: float
    min_bits: float
    share: float  # of the sites, beyond chance
    by_chance: float  # the share of the flanks that hold a match


class SummitSequences:
    """Rows of codes centred on summits, each cut into a middle and two flanks."""

    def __init__(self, sites: Codes) -> None:
        sites = sites[:, (sites.shape[1] - SITE_LENGTH) // 2 :][:, :SITE_LENGTH]
        # A gap would lower the flanks' counts, so it gets other bases of its own site.
        rng = np.random.default_rng(0)
        rows = [np.where(row < N, row, rng.choice(row[row < N], len(row))) for row in sites]
        left, self._middle, right = map(list, np.split(np.array(rows), 3, axis=1))
        self._flanks = left + right
        self.parts = functools.cache(self._parts)

    def _parts(self, width: int) -> tuple[Windows, Windows]:
        return lay_out_plainly(self._middle, width), lay_out_plainly(self._flanks, width)

    def centralities(self, log_odds: Matrix) -> list[Centrality]:
        """Judge a motif at each cut-off, from the lowest."""
        centre, flanks = self.parts(len(log_odds))
        inside, outside = (
            (_best(part, log_odds)[0][:, None] >= _CUT_OFFS).sum(axis=0)
            for part in (centre, flanks)
        )
        by_chance = outside / len(flanks)
        columns = _excess(inside, outside), _CUT_OFFS, inside / len(centre) - by_chance, by_chance
        return [Centrality(*row) for row in np.column_stack(columns).tolist()]

    def clearest(self, log_odds: Matrix) -> Centrality:
        return max(self.centralities(log_odds), key=lambda it: it.z)


def _best(sites: Windows, log_odds: Matrix) -> tuple[NDArray[np.float32], Integers]:
    """Return each site's best score over both strands, and the window that has it."""
    (places,), (bits,) = best_windows(sites, log_odds[None].astype(np.float32))
    return bits, places


def _excess(centre: Integers, flanks: Integers) -> NDArray[np.float64]:
    """The z-score of a count at the centre against the count in twice as much flank."""
    return (2 * centre - flanks) / np.sqrt(2 * (centre + flanks) + 1)


def _seeds(centre: Windows, flanks: Windows) -> Codes:
    def counts(sites: Windows) -> Integers:
        words = sliding_window_view(sites.codes, _SEED_LENGTH) @ 4 ** np.arange(_SEED_LENGTH)
        clean = in_runs(sites.codes < N, _SEED_LENGTH)[: len(words)]
        return np.bincount(words[clean], minlength=4**_SEED_LENGTH)

    # A word and its reverse complement tie, so every second one is a repeat.
    best = np.argsort(-_excess(counts(centre), counts(flanks)), kind="stable")[: 2 * _SEEDS : 2]
    return (best[:, None] // 4 ** np.arange(_SEED_LENGTH) % 4).astype(np.uint8)


def _refine(seed: Codes, sequences: SummitSequences, background: Matrix) -> Matrix:
    centre, log_odds = sequences.parts(_WIDTH)[0], np.zeros((_WIDTH, 4))
    start = (_WIDTH - _SEED_LENGTH) // 2
    log_odds[start : start + _SEED_LENGTH] = np.where(np.eye(4)[seed], 1.8, -3.0)
    for _ in range(_ROUNDS):
        bits, places = _best(centre, log_odds)
        matches = places[bits >= min(sequences.clearest(log_odds).min_bits, bits.max())]
        frequencies = (centre.counts(matches) + 2 * background) / (len(matches) + 2)
        log_odds = np.log2(frequencies / background)
    information = (frequencies * log_odds).sum(axis=1)
    kept = np.flatnonzero(information >= min(_INFORMATIVE_BITS, information.max()))
    return log_odds[kept[0] : kept[-1] + 1]


def learn_motif(sites: Codes) -> Motif | None:
    """Find the motif in rows of codes centred on summits, with its purine-rich strand as plus."""
    sequences = SummitSequences(sites)
    centre, flanks = sequences.parts(_WIDTH)
    bases = np.bincount(flanks.codes)[:N] + 1
    background = bases / bases.sum()
    candidates = [_refine(seed, sequences, background) for seed in _seeds(centre, flanks)]
    judged = [(sequences.clearest(matrix), matrix) for matrix in candidates]
    (z, min_bits, share, _), log_odds = max(judged, key=lambda pair: pair[0])
    if z < MIN_Z or share < _MIN_SHARE:
        return None
    a, c, g, t = (2**log_odds * background).sum(axis=0)
    return Motif((log_odds if a + g >= c + t else log_odds[::-1, ::-1]).round(3), float(min_bits))
