"""Calibrating one of the atlas's outputs from its logits at every step of a contig."""

import math
from typing import Any

import numpy as np

from scanner.core.bases import FLANK, Codes, Integers
from scanner.core.scores import PEAK_FLOOR, Peaks, probability
from scanner.core.spans import contains
from scanner.engines.base import Logits
from scanner.genome.regions import SEGMENT_BASES
from scanner.kinds.motif_peaks import call_motif_peaks
from scanner.models.atlas_layout import STEP
from scanner.models.model import Model
from scanner.training.calibration import calibration, fit_line
from scanner.training.outcomes import Outcomes, Rows, outcome_rows, peak_rows, summit_rows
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


def _peaks(logits: Logits, line: tuple[float, float], codes: Codes, factor: Model) -> Peaks:
    """Close sites are weighed in calibrated logits, so peaks are called only after the line."""
    slope, intercept = map(np.float32, line)
    return call_motif_peaks(logits * slope + intercept, STEP, codes, factor.motif, _FLOOR)


def calibrate_steps(
    logits: Logits,
    codes: Codes,
    factor: Model,
    summits: Summits,
    region: str,
    ctcf_sites: Integers | None = None,
) -> tuple[tuple[float, float], dict[str, Any]]:
    """Return the slope and intercept that calibrate the logits, and the card's fields after it.

    The logits and codes run from the start of the summits' one contig. Of `factor`, only the card
    is read. Its own sites are kept off `ctcf_sites`.
    """
    (contig,) = summits.regions
    steps, truth = _step_rows(logits, summits, contig), summits.positions[contig]
    slope, intercept = line = fit_line(steps)
    steps["logit"] = slope * steps["logit"] + intercept
    peaks = _peaks(logits, line, codes, factor)
    peaks = peaks[contains(summits.regions[contig], peaks["summit"])]
    called = peak_rows(peaks, codes, factor.motif, truth, ctcf_sites)
    sought = summit_rows(truth[summits.inside(contig)], codes, factor.motif)
    for rows in (called, sought):
        rows["segment"] = rows["place"] // SEGMENT_BASES
    return line, calibration(factor, Outcomes.of_sites(steps, called, sought), region)[1]


def called_summits(logits: Logits, codes: Codes, factor: Model, summits: Summits) -> Integers:
    """Return where an output has its peaks, indirect ones too, once it is calibrated."""
    line, card = calibrate_steps(logits, codes, factor, summits, "")
    peaks = _peaks(logits, line, codes, factor)
    return peaks["summit"][probability(peaks["logit"]) >= card["threshold"]]
