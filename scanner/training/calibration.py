"""Turning a network's scores into probabilities, and measuring its peaks at each cut-off.

A base is bound if it lies within 50 bp of a ChIP-seq summit. A peak is true, and a summit found,
if the two lie within 100 bp.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK
from scanner.core.scores import FLOOR_LOGIT, PEAK_FLOOR, probability
from scanner.core.threads import in_threads
from scanner.formats.contigs import Genome
from scanner.genome.regions import Segment
from scanner.kinds.box_peaks import call_peaks
from scanner.kinds.motif_peaks import call_motif_peaks
from scanner.models.model import Model, Motif
from scanner.training.metrics import BOUND_DISTANCE, Scorer, Values, near_summits
from scanner.training.peak_examples import Summits, distance_to, fragment_mask

Rows = NDArray[np.void]

ROW = np.dtype([("logit", "f4"), ("is_true", "?"), ("weight", "f4"), ("segment", "i4")])
_HEADROOM = 2.0  # logits, so that no peak that calibration lifts over the floor has been dropped
_THINNED_BELOW = -5.0  # lower unbound bases are many and alike, so few are kept
_SAMPLING = 7  # one base in so many; odd, to meet both phases of the stride
_THIN = 101


@dataclass(frozen=True)
class Outcomes:
    """Logits with their true labels. A summit's logit is that of the best peak that finds it."""

    bases: Rows
    peaks: Rows
    summits: Rows

    def _each(self, change: Any) -> Self:
        return type(self)(change(self.bases), change(self.peaks), change(self.summits))

    def within(self, is_kept: NDArray[np.bool_]) -> Self:
        """Keep the rows of the chosen segments."""
        return self._each(lambda rows: rows[is_kept[rows["segment"]]])

    def weighted(self, weights: Values) -> Self:
        """Let each segment stand for so many."""

        def weigh(rows: Rows) -> Rows:
            rows = rows.copy()
            rows["weight"] *= weights[rows["segment"]]
            return rows

        return self._each(weigh)

    def rescaled(self, slope: float, intercept: float) -> Self:
        def rescale(rows: Rows) -> Rows:
            rows = rows.copy()
            rows["logit"] = slope * rows["logit"] + intercept
            return rows

        return self._each(rescale)


def outcome_rows(logit: Values, is_true: Any, weight: Any, segment: Any) -> Rows:
    rows = np.zeros(len(logit), ROW)
    rows["logit"], rows["is_true"] = logit, is_true
    rows["weight"], rows["segment"] = weight, segment
    return rows


def gather_outcomes(
    genome: Genome,
    summits: Summits,
    segments: Sequence[Segment],
    scorer: Scorer,
    motif: Motif | None,
    fragment_weight: float = 1,
    workers: int = 1,
    label: str | None = None,
    step: int = 1,
) -> Outcomes:
    """Scan `segments` with nearly calibrated logits, and compare them with the summits."""

    def observe(number: int) -> tuple[Rows, Rows, Rows]:
        segment = segments[number]
        codes = segment.read(genome)
        logits = scorer(codes)
        start, end = segment.start - segment.origin, segment.end - segment.origin
        weights = np.where(fragment_mask(codes), fragment_weight, 1)
        truth = summits.positions[segment.contig] - segment.origin

        bases = np.arange(start, end, _SAMPLING)
        bases = bases[~np.isnan(logits[bases])]
        is_bound = distance_to(truth, bases) <= FLANK
        every = np.where(is_bound | (logits[bases] > _THINNED_BELOW), 1, _THIN)
        kept = (bases + segment.origin) // _SAMPLING % every == 0
        bases, is_bound, every = bases[kept], is_bound[kept], every[kept]

        raised = logits[::step] + np.float32(_HEADROOM)
        peaks = (
            call_peaks(raised, codes, motif)
            if step == 1
            else call_motif_peaks(raised, step, codes, motif, FLOOR_LOGIT)
        )
        at_summit = np.where(np.isnan(logits), np.nan, -np.inf)
        at_summit[peaks["summit"]] = peaks["logit"] - _HEADROOM
        called = peaks["summit"][(peaks["summit"] >= start) & (peaks["summit"] < end)]
        found = near_summits(at_summit, segment, summits)
        own = summits.between(segment.contig, segment.start, segment.end) - segment.origin
        is_true = distance_to(truth, called) <= BOUND_DISTANCE
        return (
            outcome_rows(logits[bases], is_bound, weights[bases] * every, number),
            outcome_rows(at_summit[called], is_true, weights[called], number),
            outcome_rows(found, True, weights[own], number)[~np.isnan(found)],
        )

    parts = in_threads(observe, range(len(segments)), workers, label)
    return Outcomes(*map(np.concatenate, zip(*parts, strict=True)))


MIN_PEAKS = 30  # behind a stated precision
_THRESHOLDS = np.unique([float(f"{p:.3g}") for p in probability(np.arange(-4.5, 6, 0.1))])
_RESAMPLES = 400


def fit_line(bases: Rows) -> tuple[float, float]:
    """Return the slope and intercept of a logistic regression of the truth on the logit."""
    from scipy.optimize import minimize

    x = np.column_stack([bases["logit"], np.ones(len(bases))])
    weights, truth = bases["weight"] / bases["weight"].sum(dtype=float), bases["is_true"]

    def loss(line: Values) -> tuple[float, Values]:
        logits = x @ line
        errors = weights * (probability(logits) - truth)
        return weights @ np.logaddexp(0, np.where(truth, -logits, logits)), errors @ x

    def hessian(line: Values) -> Values:
        p = probability(x @ line)
        return (x.T * weights * p * (1 - p)) @ x

    settings = {"jac": True, "hess": hessian, "method": "trust-exact", "tol": 1e-10}
    slope, intercept = minimize(loss, [1.0, 0.0], **settings).x
    return float(slope), float(intercept)


def _counts(outcomes: Outcomes, threshold: float, segments: int) -> Values:
    """Return true peaks, peaks, found summits and summits, 4 × segments."""

    def total(rows: Rows) -> Values:
        return np.bincount(rows["segment"], rows["weight"], segments).astype(float)

    peaks = outcomes.peaks[probability(outcomes.peaks["logit"]) >= threshold]
    found = outcomes.summits[probability(outcomes.summits["logit"]) >= threshold]
    return np.array(
        [total(rows) for rows in (peaks[peaks["is_true"]], peaks, found, outcomes.summits)]
    )


def cut_off_table(outcomes: Outcomes) -> list[dict[str, float]]:
    """Return precision and recall at each cut-off that leaves `MIN_PEAKS` peaks."""
    peaks, table = outcomes.peaks[outcomes.peaks["logit"] >= np.log(PEAK_FLOOR)], []
    chances, found = probability(peaks["logit"]), probability(outcomes.summits["logit"])
    for threshold in _THRESHOLDS.tolist():
        called = peaks[chances >= threshold]
        if len(called) >= MIN_PEAKS:
            precision = np.average(called["is_true"], weights=called["weight"])
            recall = np.average(found >= threshold, weights=outcomes.summits["weight"])
            figures = {"precision": round(float(precision), 3), "recall": round(float(recall), 3)}
            table.append({"threshold": threshold, **figures, "peaks": len(called)})
    return table


def best_threshold(table: Sequence[dict[str, float]]) -> float:
    """Return the cut-off with the best F1, smoothed over its neighbours against chance."""
    if not table:
        return PEAK_FLOOR
    f1 = [
        2 * row["precision"] * row["recall"] / (row["precision"] + row["recall"] or 1)
        for row in table
    ]
    smoothed = np.convolve(np.pad(f1, 2, "edge"), [1, 2, 3, 2, 1], "valid")
    return table[int(smoothed.argmax())]["threshold"]


def cross_fitted(outcomes: Outcomes, in_first: NDArray[np.bool_]) -> dict[str, Any]:
    """Calibrate and choose the cut-off on each half of the segments, and count on the other."""
    segments = len(in_first)
    counts, gaps = np.zeros((4, segments)), []
    for half in (in_first, ~in_first):
        calibrated = outcomes.rescaled(*fit_line(outcomes.within(half).bases))
        threshold = best_threshold(cut_off_table(calibrated.within(half)))
        both = _counts(calibrated, threshold, segments)
        counts[:, ~half] = both[:, ~half]
        stated, observed = (
            both[0, part].sum() / (both[1, part].sum() or 1) for part in (half, ~half)
        )
        gaps.append({"stated": round(stated, 3), "observed": round(observed, 3)})

    # Whole segments are resampled, since peaks come in clusters.
    draws = np.random.default_rng(0).poisson(1, (segments, _RESAMPLES))
    figures: dict[str, Any] = {"precision_by_half": gaps}
    for name, (hits, tries) in (("precision", counts[:2]), ("recall", counts[2:])):
        shares = hits @ draws / np.maximum(tries @ draws, 1e-9)
        figures[name] = round(float(hits.sum() / (tries.sum() or 1)), 3)
        figures[f"{name}_interval"] = np.percentile(shares, [2.5, 97.5]).round(3).tolist()
    return figures


def calibration(outcomes: Outcomes, region: str) -> tuple[tuple[float, float], dict[str, Any]]:
    """Return the slope and intercept that calibrate the logits, and the card's fields after it."""
    line = fit_line(outcomes.bases)
    table = cut_off_table(outcomes.rescaled(*line))
    segments = 1 + max(
        int(rows["segment"].max(initial=0))
        for rows in (outcomes.bases, outcomes.peaks, outcomes.summits)
    )
    in_first = np.arange(segments) < np.median(outcomes.summits["segment"])
    measured = {
        "region": region,
        "summits": len(outcomes.summits),
        **cross_fitted(outcomes, in_first),
    }
    return line, {"threshold": best_threshold(table), "cut_offs": table, "measured": measured}


def calibrate(model: Model, outcomes: Outcomes, region: str) -> tuple[Model, tuple[float, float]]:
    """Return the model with calibrated scores, a cut-off and its figures, and the line applied."""
    line, fields = calibration(outcomes, region)
    return model.kind.rescaled(model, *line).with_card(**fields), line
