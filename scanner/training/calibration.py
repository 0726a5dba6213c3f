"""Turning a network's scores into probabilities, and measuring its peaks at each cut-off."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.scores import PEAK_FLOOR, probability
from scanner.models.model import Model
from scanner.training.evidence import Evidence, Rows
from scanner.training.metrics import Values

MIN_PEAKS = 30  # behind a stated precision
_LADDER = np.unique([float(f"{p:.3g}") for p in probability(np.arange(-4.5, 6, 0.1))])
_RESAMPLES = 400


def fit_line(bases: Rows) -> tuple[float, float]:
    """Return the slope and intercept of a logistic regression of the truth on the logit."""
    x = np.column_stack([bases["logit"], np.ones(len(bases))])
    line = np.array([1.0, 0.0])
    for _ in range(100):
        p = probability(x @ line)
        curvature = (x.T * bases["weight"] * p * (1 - p)) @ x + 1e-6 * np.eye(2)
        step = np.linalg.solve(curvature, x.T @ (bases["weight"] * (bases["is_true"] - p)))
        line += step / max(2 * np.abs(step).max(), 1)  # Newton's steps overshoot from afar
        if np.abs(step).max() < 1e-6:
            break
    return float(line[0]), float(line[1])


def _counts(evidence: Evidence, threshold: float, segments: int) -> Values:
    """Return true peaks, peaks, found summits and summits, 4 × segments."""

    def total(rows: Rows) -> Values:
        return np.bincount(rows["segment"], rows["weight"], segments).astype(float)

    peaks = evidence.peaks[probability(evidence.peaks["logit"]) >= threshold]
    found = evidence.summits[probability(evidence.summits["logit"]) >= threshold]
    return np.array(
        [total(rows) for rows in (peaks[peaks["is_true"]], peaks, found, evidence.summits)]
    )


def cut_off_table(evidence: Evidence) -> list[dict[str, float]]:
    """Return precision and recall at each cut-off that leaves `MIN_PEAKS` peaks."""
    peaks, table = evidence.peaks[evidence.peaks["logit"] >= np.log(PEAK_FLOOR)], []
    chances, found = probability(peaks["logit"]), probability(evidence.summits["logit"])
    for threshold in _LADDER.tolist():
        called = peaks[chances >= threshold]
        if len(called) >= MIN_PEAKS:
            precision = np.average(called["is_true"], weights=called["weight"])
            recall = np.average(found >= threshold, weights=evidence.summits["weight"])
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


def cross_fitted(evidence: Evidence, in_first: NDArray[np.bool_]) -> dict[str, Any]:
    """Calibrate and choose the cut-off on each half of the segments, and count on the other."""
    segments = len(in_first)
    counts, gaps = np.zeros((4, segments)), []
    for half in (in_first, ~in_first):
        calibrated = evidence.rescaled(*fit_line(evidence.within(half).bases))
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


def calibrate(model: Model, evidence: Evidence, region: str) -> tuple[Model, tuple[float, float]]:
    """Return the model with calibrated scores, a cut-off and its figures, and the line applied."""
    from scanner.models.layers import rescaled

    line = fit_line(evidence.bases)
    table = cut_off_table(evidence.rescaled(*line))
    segments = 1 + max(
        int(rows["segment"].max(initial=0))
        for rows in (evidence.bases, evidence.peaks, evidence.summits)
    )
    in_first = np.arange(segments) < np.median(evidence.summits["segment"])
    measured = {
        "region": region,
        "summits": len(evidence.summits),
        **cross_fitted(evidence, in_first),
    }
    card = {
        **model.card,
        "threshold": best_threshold(table),
        "cut_offs": table,
        "measured": measured,
    }
    return replace(rescaled(model, *line), card=card), line
