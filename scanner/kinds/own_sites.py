"""Which of a factor's peaks are its own sites, and which are places where others bring it.

ChIP-seq finds a factor at promoters and at CTCF's sites too, and a network learns those. An own
site holds a match to the factor's motif, and is not better explained by CTCF's. A model's card has
the two cut-offs, which `training/calibration.py` chooses.
"""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, Codes, Integers, N
from scanner.core.compiling import kernel, read_only
from scanner.core.scores import PEAK, Peaks
from scanner.models.families import known_factors
from scanner.models.model import Model, Motif

Bits = NDArray[np.float64]

NO_MATCH = -1e5  # bits; what holds an N scores no more
_CTCF_REACH = 2 * FLANK  # a site this near the summit raises windows of the peak
_UNIT = 1000  # steps a bit, so that sums are exact
_WORD, _LETTERS = 4, N + 1
_WORDS = np.array([*itertools.product(range(_LETTERS), repeat=_WORD)])


@functools.lru_cache(maxsize=1024)
def _word_scores(log_odds: bytes) -> NDArray[np.int32]:
    """Return the score of each word at every fourth column: columns × words × strands."""
    steps = np.rint(np.frombuffer(log_odds).reshape(-1, 4) * _UNIT)
    padded = np.zeros((len(steps) + -len(steps) % _WORD, _LETTERS, 2))
    padded[: len(steps), :N] = np.stack([steps, steps[::-1, ::-1]], axis=-1)
    padded[: len(steps), N] = 2 * NO_MATCH * _UNIT
    by_word = padded.reshape(-1, _WORD, _LETTERS, 2)[:, np.arange(_WORD), _WORDS]
    return np.ascontiguousarray(by_word.sum(axis=2), np.int32)


@kernel
def _best_scores(
    codes: Codes, scores: NDArray[np.int32], firsts: Integers, counts: Integers
) -> Integers:
    """Return the best score of the `counts` matches that begin at each of `firsts` and after it."""
    best, span = np.empty(len(firsts), np.int64), _WORD * len(scores)
    words = np.empty(counts.max() + span, np.uintp)
    for i, first in enumerate(firsts):
        a = b = c = N
        for offset in range(counts[i] + span - 1):
            base = first + offset
            d = min(codes[base], N) if 0 <= base < len(codes) else N
            words[offset] = ((a * _LETTERS + b) * _LETTERS + c) * _LETTERS + d
            a, b, c = b, c, d
        highest = int(NO_MATCH * _UNIT)
        for start in range(counts[i]):
            along = against = 0
            for column in range(len(scores)):
                word = words[np.uintp(start + _WORD * column + _WORD - 1)]
                along += scores[np.uintp(column), word, 0]
                against += scores[np.uintp(column), word, 1]
            highest = max(highest, along, against)
        best[i] = highest
    return best


def best_bits(codes: Codes, motif: Motif, starts: Integers, ends: Integers) -> Bits:
    """Return the score of the best match, on either strand, that lies within each stretch."""
    if not len(starts):
        return np.empty(0)
    counts = np.maximum(ends - starts - len(motif.log_odds) + 1, 0)
    scores = _word_scores(np.asarray(motif.log_odds, np.float64).tobytes())
    return _best_scores(read_only(codes), scores, starts.astype(np.int64), counts) / _UNIT


def bits_around(codes: Codes, motif: Motif, places: Integers, reach: int = FLANK) -> Bits:
    return best_bits(codes, motif, places - reach, places + reach + 1)


def own_bits(peaks: Peaks, codes: Codes, motif: Motif) -> Bits:
    """Score each peak's best match. One whose centre is in a neighbouring peak is that one's."""
    before = len(motif.log_odds) // 2
    after = len(motif.log_odds) - 1 - before
    starts = np.maximum(peaks["start"] - before, peaks["summit"] - FLANK)
    ends = np.minimum(peaks["end"] + after, peaks["summit"] + FLANK + 1)
    return best_bits(codes, motif, starts, ends)


def ctcf_motif() -> Motif:
    motif = known_factors()["CTCF"].motif
    assert motif
    return motif


def ctcf_bits(summits: Integers, codes: Codes) -> Bits:
    return bits_around(codes, ctcf_motif(), summits, _CTCF_REACH)


def mark_indirect(peaks: Peaks, codes: Codes, model: Model) -> Peaks:
    """Fill in the column `indirect` of peaks that lie by their index in `codes`. Hits have none."""
    if not (rule := model.own_sites) or peaks.dtype != PEAK:
        return peaks
    is_own = np.ones(len(peaks), bool)
    if model.motif and (min_bits := rule.get("min_bits")) is not None:
        is_own = own_bits(peaks, codes, model.motif) >= min_bits
    if (limit := rule.get("ctcf_bits")) is not None:
        is_own[is_own] = ctcf_bits(peaks["summit"][is_own], codes) < limit
    peaks["indirect"] = ~is_own
    return peaks
