"""A scan's bases and peaks beside the ChIP-seq summits, as calibration needs them.

A peak is true, and a summit found, if the two lie within 100 bp.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, Codes, Integers, N
from scanner.core.scores import Peaks
from scanner.kinds.own_sites import bits_around, ctcf_bits, own_bits
from scanner.models.card import OwnSites
from scanner.models.model import Motif
from scanner.training.metrics import BOUND_DISTANCE, Values
from scanner.training.peak_examples import distance_to

Rows = NDArray[np.void]

MOVED_BY = 300
_OUTCOME = [("logit", "f4"), ("is_true", "?"), ("weight", "f4"), ("segment", "i4")]
ROW = np.dtype(_OUTCOME)
# Of a peak or a summit. `moved_bits` is for either side, and NaN where there is no sequence.
SITE_ROW = np.dtype(
    [
        *_OUTCOME,
        ("place", "i8"),
        ("bits", "f8"),
        ("moved_bits", "f8", 2),
        ("ctcf_bits", "f8"),
        ("on_ctcf", "?"),
    ]
)


@dataclass(frozen=True)
class Outcomes:
    """Logits with their true labels. A summit's logit is that of the best peak that finds it."""

    bases: Rows
    peaks: Rows
    summits: Rows

    @classmethod
    def of_sites(cls, bases: Rows, peaks: Rows, summits: Rows) -> Self:
        """Give the summits their logits. The peaks are in the order of their places."""
        summits = summits.copy()
        summits["logit"] = best_near(peaks["place"], peaks["logit"], summits["place"])
        return cls(bases, peaks, summits)

    def _each(self, change: Callable[[Rows], Rows]) -> Self:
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
        """Return the peaks and summits with a line applied. The bases have then done their part."""

        def rescale(rows: Rows) -> Rows:
            rows = rows.copy()
            rows["logit"] = slope * rows["logit"] + intercept
            return rows

        return replace(self, bases=self.bases[:0])._each(rescale)

    def own(self, rule: OwnSites | None) -> Self:
        """Keep the peaks that a scan would call the factor's own sites."""
        if not rule:
            return self
        is_own = self.peaks["bits"] >= rule.get("min_bits", -np.inf)
        is_own &= self.peaks["ctcf_bits"] < rule.get("ctcf_bits", np.inf)
        return self.of_sites(self.bases, self.peaks[is_own], self.summits)


def best_near(places: Integers, logits: Values, summits: Integers) -> Values:
    """Return for each summit the best logit of the peaks, in order of `places`, that find it."""
    bounds = places.searchsorted(summits[:, None] + [-BOUND_DISTANCE, BOUND_DISTANCE + 1])
    best = np.maximum.reduceat(np.append(logits, -np.inf), bounds.ravel())[::2]
    return np.where(bounds[:, 0] < bounds[:, 1], best, -np.inf)


def outcome_rows(logit: Values, is_true: Any, weight: Any, segment: Any, row: Any = ROW) -> Rows:
    rows = np.zeros(len(logit), row)
    rows["logit"], rows["is_true"] = logit, is_true
    rows["weight"], rows["segment"] = weight, segment
    return rows


def peak_rows(
    peaks: Peaks, codes: Codes, motif: Motif | None, truth: Integers, ctcf_sites: Integers | None
) -> Rows:
    """Judge peaks against sorted summits. All places are indexes in `codes`."""
    places = peaks["summit"]
    is_true = distance_to(truth, places) <= BOUND_DISTANCE
    rows = outcome_rows(peaks["logit"], is_true, 1, 0, SITE_ROW)
    rows["place"], rows["ctcf_bits"] = places, ctcf_bits(places, codes)
    if ctcf_sites is not None and len(ctcf_sites):
        rows["on_ctcf"] = distance_to(ctcf_sites, places) <= BOUND_DISTANCE
    if motif:
        moved = np.add.outer(places, [-MOVED_BY, MOVED_BY])
        probes = codes.take(np.add.outer(moved, [-FLANK, 0, FLANK]), mode="clip")
        bits = bits_around(codes, motif, moved.ravel()).reshape(moved.shape)
        rows["bits"] = own_bits(peaks, codes, motif)
        rows["moved_bits"] = np.where((probes < N).all(axis=-1), bits, np.nan)
    return rows


def summit_rows(places: Integers, codes: Codes, motif: Motif | None) -> Rows:
    rows = outcome_rows(np.zeros(len(places)), True, 1, 0, SITE_ROW)
    rows["place"] = places
    if motif:
        rows["bits"] = bits_around(codes, motif, places)
    return rows
