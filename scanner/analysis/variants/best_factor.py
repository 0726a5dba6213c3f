"""Which factor best explains an allele, and how sure that is.

A network also learns its factor's partners and the busy places, so one change in a strong site
moves dozens of factors. A factor is therefore believed only where its own motif agrees.
"""

import logging
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, Integers
from scanner.core.compiling import kernel, read_only, routine
from scanner.core.errors import UsageError, first_few
from scanner.engines.base import Slots
from scanner.kinds.box_peaks import best_match
from scanner.models.catalog import Choice
from scanner.models.model import Model

logger = logging.getLogger(__name__)

Floats = NDArray[np.float64]

CALLED = math.log(2)  # the confidence where the odds of a certain site halve or double


def candidates(choice: Choice) -> list[Model]:
    """Leave out cofactors, and factors with no motif to vouch for them unless they were named."""
    binders = [it for it in choice.models if it.card.get("binds_dna") is not False]
    kept = [it for it in binders if it.motif or it.name not in choice.in_bulk]
    left_out = [it.name for it in choice.models if it not in kept]
    if not kept:
        raise UsageError(
            f"--best names a factor that reads a motif of its own, which {first_few(left_out)} "
            "is not known to do; leave out --best"
        )
    if named := [name for name in left_out if name not in choice.in_bulk]:
        logger.warning(f"--best passes over the cofactors: {first_few(named)}")
    if uncalibrated := [it.name for it in kept if it.threshold is None]:
        logger.warning(
            f"no calibration for {first_few(uncalibrated)}; confidence ranks the alleles, "
            "but is not on the scale of the shipped models, and far more may be called"
        )
    return kept


def call_of(delta: float, confidence: float) -> str:
    return "none" if confidence < CALLED else "lost" if delta < 0 else "gained"


@routine
def _bits_over(codes: Codes, start: int, end: int, matrix: Floats) -> float:
    """Return the bits of the best match, on either strand, that holds a base of a stretch."""
    before = len(matrix) // 2
    after = len(matrix) - 1 - before
    forward, reverse, _ = best_match(codes, matrix, start - after, end - 1 + before)
    return max(forward, reverse)


@kernel
def _motif_agrees(
    codes: Codes, stretches: Integers, deltas: Floats, matrix: Floats, min_bits: float
) -> NDArray[np.bool_]:
    """A row of `stretches` has the start and the end of REF, and those of ALT."""
    agrees = np.empty(len(deltas), np.bool_)
    for i in range(len(deltas)):
        ref = _bits_over(codes, stretches[i, 0], stretches[i, 1], matrix)
        alt = _bits_over(codes, stretches[i, 2], stretches[i, 3], matrix)
        agrees[i] = max(ref, alt) >= min_bits and (alt - ref) * deltas[i] > 0
    return agrees


def _strengths(deltas: Floats, sites: Floats) -> Floats:
    """In a count of reads, a change stands out by its size times the root of the count."""
    return abs(deltas) * np.sqrt(sites.max(axis=-1))


def best_factors(
    factors: Sequence[Model], slots: Slots, flank: int, deltas: Floats, sites: Floats
) -> tuple[NDArray[np.intp], Floats]:
    """Return each allele's factor, as `best_of` would choose it, and the confidence.

    `deltas` is factors × alleles, and `sites` has both alleles' probabilities on a last axis.
    """
    strengths, codes = _strengths(deltas, sites), read_only(slots.codes)
    edges = np.column_stack([slots.starts + flank, slots.starts + slots.lengths - flank])
    stretches = np.hstack(np.split(edges, 2))
    chosen, confidence = strengths.argmax(axis=0), np.zeros(len(stretches))
    for number, (factor, own, delta) in enumerate(zip(factors, strengths, deltas, strict=True)):
        ahead = np.flatnonzero(own > confidence)  # elsewhere its motif need not be matched
        if motif := factor.motif:
            given = stretches[ahead], delta[ahead], motif.log_odds, motif.min_bits
            ahead = ahead[_motif_agrees(codes, *given)]
        chosen[ahead], confidence[ahead] = number, own[ahead]
    return chosen, confidence


def best_of(deltas: Floats, sites: Floats, confidence: Floats) -> NDArray[np.intp]:
    """Choose along alleles × factors. Where no motif agrees, take the factor that moves most."""
    is_explained = confidence.any(axis=1, keepdims=True)
    return np.where(is_explained, confidence, _strengths(deltas, sites)).argmax(axis=1)
