"""Average precision along a genome: bound summits against unbound tiles (`docs/accuracy.md`)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.bases import Codes, N
from scanner.engines import Logits
from scanner.pipeline.binning import fill_bins
from scanner.results import NO_VALUE, track_values
from scanner.training.segments import Segment
from scanner.training.summits import UNBOUND_DISTANCE, Summits, distance_to

Values = NDArray[np.floating]
Scorer = Callable[[Segment, Codes], Logits]  # the logit of each base of `Segment.read`

BOUND_DISTANCE = 100
_TILE = 200
_DEFAULT_BIN = 10


class Curve(NamedTuple):
    """One point for each distinct score, from the highest down."""

    score: Values
    precision: Values
    recall: Values

    @property
    def average_precision(self) -> float:
        return float(np.diff(self.recall, prepend=0) @ self.precision)


def precision_recall(bound: Values, unbound: Values, unbound_weight: Values | None = None) -> Curve:
    levels, level_of = np.unique(np.concatenate([bound, unbound]), return_inverse=True)
    true = np.bincount(level_of[: len(bound)], minlength=len(levels))[::-1].cumsum()
    false = np.bincount(level_of[len(bound) :], unbound_weight, len(levels))[::-1].cumsum()
    return Curve(levels[::-1], true / (true + false), true / len(bound))


def default_track(logits: Logits) -> Values:
    """Return each base's value in the track that a scan writes by default."""
    bins = np.full(len(logits) // _DEFAULT_BIN, NO_VALUE, np.uint16)
    fill_bins(logits, np.array([[0, len(logits), 0]]), _DEFAULT_BIN, False, bins)
    return np.repeat(track_values(bins), _DEFAULT_BIN)


def near_summits(values: Values, segment: Segment, summits: Summits) -> Values:
    """Return the maximum near each of the segment's summits, NaN if there is no value."""
    centres = summits.between(segment.contig, segment.start, segment.end) - segment.origin
    around = centres[:, None] + np.arange(-BOUND_DISTANCE, BOUND_DISTANCE + 1)
    return np.fmax.reduce(values[around], axis=1)


def measured_examples(
    track: Values, codes: Codes, segment: Segment, summits: Summits
) -> tuple[Values, Values]:
    """Return the scores of a segment's bound and unbound examples."""
    starts = segment.origin + np.arange(0, len(codes), _TILE)
    is_unbound = (
        (starts >= segment.start)
        & (starts + _TILE <= segment.end)
        & (codes.reshape(-1, _TILE) < N).all(axis=1)
        & (distance_to(summits.positions[segment.contig], starts + _TILE // 2) > UNBOUND_DISTANCE)
    )
    bound = near_summits(track, segment, summits)
    unbound = np.fmax.reduce(track.reshape(-1, _TILE)[is_unbound], axis=1)
    return bound[~np.isnan(bound)], unbound[~np.isnan(unbound)]
