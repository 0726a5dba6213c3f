"""Which factor best explains an allele, and how sure that is.

A network also learns its factor's partners and the busy places, so one change in a strong site
moves dozens of factors. A factor is therefore believed only where its own motif agrees.
"""

import logging
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes
from scanner.core.compiling import kernel, read_only
from scanner.core.errors import UsageError, first_few
from scanner.engines.base import Slots
from scanner.kinds.box_peaks import match_strands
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


@kernel
def _best_matches(
    codes: Codes, starts: NDArray[np.intp], ends: NDArray[np.intp], matrix: Floats
) -> Floats:
    """Return the bits of the best match, on either strand, that holds a base of each stretch."""
    best, width = np.full(len(starts), -np.inf), len(matrix)
    for i in range(len(starts)):
        for first in range(starts[i] - width + 1, ends[i]):
            best[i] = max(best[i], max(match_strands(codes, matrix, first + width // 2)))
    return best


def _strengths(deltas: Floats, sites: Floats) -> Floats:
    """In a count of reads, a change stands out by its size times the root of the count."""
    return abs(deltas) * np.sqrt(sites.max(axis=-1))


def confidences(
    factors: Sequence[Model], slots: Slots, flank: int, deltas: Floats, sites: Floats
) -> Floats:
    """Return factors × alleles. `sites` has both alleles' probabilities on a last axis."""
    found, codes = _strengths(deltas, sites), read_only(slots.codes)
    starts, ends = slots.starts + flank, slots.starts + slots.lengths - flank
    for factor, own, delta in zip(factors, found, deltas, strict=True):
        if motif := factor.motif:
            ref, alt = _best_matches(codes, starts, ends, motif.log_odds).reshape(2, -1)
            own *= (np.maximum(ref, alt) >= motif.min_bits) & ((alt - ref) * delta > 0)
    return found


def best_of(deltas: Floats, sites: Floats, confidence: Floats) -> NDArray[np.intp]:
    """Choose along alleles × factors. Where no motif agrees, take the factor that moves most."""
    is_explained = confidence.any(axis=1, keepdims=True)
    return np.where(is_explained, confidence, _strengths(deltas, sites)).argmax(axis=1)
