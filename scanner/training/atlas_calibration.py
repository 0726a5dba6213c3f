"""Calibrating one of the atlas's outputs from its logits at every step of a contig."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, Codes, Integers
from scanner.core.compiling import kernel
from scanner.core.scores import PEAK_FLOOR, Peaks, probability
from scanner.core.spans import contains
from scanner.engines.base import Logits
from scanner.genome.regions import SEGMENT_BASES
from scanner.kinds.box_peaks import match_strands
from scanner.kinds.motif_peaks import call_motif_peaks
from scanner.models.atlas_layout import STEP
from scanner.models.model import Motif
from scanner.training.calibration import Outcomes, Rows, calibration, fit_line, outcome_rows
from scanner.training.metrics import BOUND_DISTANCE
from scanner.training.peak_examples import Summits, distance_to

_TELLING_SHARE = 0.02  # of the steps; lower unbound ones are many and alike, so few are kept
_THIN = 31
_FLOOR = math.log(PEAK_FLOOR) - 0.5  # with room for the line of either half


def _step_rows(logits: Logits, summits: Summits, contig: str) -> Rows:
    truth, steps = summits.positions[contig], np.arange(len(logits))
    is_bound = np.zeros(len(logits), bool)
    near = (truth[:, None] // STEP + np.arange(-2, 3)).clip(0, len(logits) - 1).ravel()
    is_bound[near] = distance_to(truth, near * STEP + STEP // 2) <= FLANK
    is_telling = is_bound | (logits > np.nanquantile(logits[::_THIN], 1 - _TELLING_SHARE))
    steps = steps[(is_telling | (steps % _THIN == 0)) & ~np.isnan(logits)]
    steps = steps[contains(summits.regions[contig], steps * STEP + STEP // 2)]
    weights = np.where(is_telling[steps], 1, _THIN)
    return outcome_rows(logits[steps], is_bound[steps], weights, steps * STEP // SEGMENT_BASES)


def _peak_rows(peaks: Peaks, summits: Summits, contig: str) -> tuple[Rows, Rows]:
    """Return the rows of the peaks, and of the true summits."""
    truth, places = summits.positions[contig], peaks["summit"]
    own = truth[summits.inside(contig)]
    reaches = places.searchsorted(own[:, None] + [-BOUND_DISTANCE, BOUND_DISTANCE + 1])
    found = np.array([peaks["logit"][low:high].max(initial=-np.inf) for low, high in reaches])
    is_true = distance_to(truth, places) <= BOUND_DISTANCE
    return (
        outcome_rows(peaks["logit"], is_true, 1, places // SEGMENT_BASES),
        outcome_rows(found, True, 1, own // SEGMENT_BASES),
    )


@kernel
def _bits_at(places: Integers, codes: Codes, matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([max(match_strands(codes, matrix, place)) for place in places])


def calibrate_steps(
    logits: Logits, codes: Codes, motif: Motif | None, summits: Summits, region: str
) -> tuple[tuple[float, float], dict[str, Any]]:
    """Return the slope and intercept that calibrate the logits, and the card's fields after it.

    The logits and codes run from the start of the summits' one contig.
    """
    (contig,) = summits.regions
    slope, intercept = fit_line(_step_rows(logits, summits, contig))
    # Close sites are weighed in calibrated logits, so peaks are called only now.
    logits = logits * np.float32(slope) + np.float32(intercept)
    peaks = call_motif_peaks(logits, STEP, codes, motif, _FLOOR)
    peaks = peaks[contains(summits.regions[contig], peaks["summit"])]
    outcomes = Outcomes(_step_rows(logits, summits, contig), *_peak_rows(peaks, summits, contig))
    _, card = calibration(outcomes, region)
    called = peaks["summit"][probability(peaks["logit"]) >= card["threshold"]]
    if motif and len(called):
        is_on_motif = _bits_at(called, codes, motif.log_odds) >= motif.min_bits
        card["measured"]["own_motif_share"] = round(float(is_on_motif.mean()), 3)
    return (slope, intercept), card
