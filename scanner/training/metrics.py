"""Precision, recall and ROC-AUC, and average precision along a genome (`docs/accuracy.md`)."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.core.errors import ScanError
from scanner.core.scores import DEFAULT_BIN, NO_VALUE, track_values
from scanner.core.threads import in_threads
from scanner.engines.base import Logits, create_engine
from scanner.formats.contigs import Genome
from scanner.genome.regions import Segment, segments_of
from scanner.models.model import Model
from scanner.pipeline.scorers import fill_bins
from scanner.training.peak_examples import UNBOUND_DISTANCE, Summits, distance_to

Values = NDArray[np.floating]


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


def roc_auc(
    bound: Values,
    unbound: Values,
    unbound_weight: Values | None = None,
    bound_weight: Values | None = None,
) -> float:
    """Return the chance that a bound example scores above an unbound one. A tie counts half."""
    order = unbound.argsort()
    weights = np.ones(len(order)) if unbound_weight is None else unbound_weight[order]
    beaten, ordered = np.r_[0, weights.cumsum()], unbound[order]
    ranks = beaten[ordered.searchsorted(bound)] + beaten[ordered.searchsorted(bound, "right")]
    return float(np.average(ranks, weights=bound_weight) / 2 / beaten[-1])


def metrics(logits: Values, is_bound: NDArray[np.bool_]) -> dict[str, float]:
    """Return the paper's three figures."""
    return {
        "accuracy": float(np.mean((logits > 0) == is_bound)),
        "roc_auc": roc_auc(logits[is_bound], logits[~is_bound]),
        "pr_auc": precision_recall(logits[is_bound], logits[~is_bound]).average_precision,
    }


Scorer = Callable[[Codes], Values]  # gives each base a value

BOUND_DISTANCE = 100
_TILE = 200


def default_track(logits: Logits) -> Values:
    """Return each base's value in the track that a scan writes by default."""
    bins = np.full(len(logits) // DEFAULT_BIN, NO_VALUE, np.uint16)
    fill_bins(logits, np.array([[0, len(logits), 0]]), DEFAULT_BIN, False, bins)
    return np.repeat(track_values(bins), DEFAULT_BIN)


def measured_track(model: Model) -> Scorer:
    """Take a network's default track, but a matrix's scores, which μ does not reorder."""
    logits = create_engine("auto", model).base_logits
    return logits if model.kind.is_baseline else lambda codes: default_track(logits(codes))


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


def _examples_of(
    tracks: Sequence[Scorer], genome: Genome, summits: Summits, workers: int, label: str | None
) -> list[list[Values]]:
    """Return each track's scores of the bound and of the unbound examples."""

    def examples_in(segment: Segment) -> list[tuple[Values, Values]]:
        codes = segment.read(genome)
        return [measured_examples(each(codes), codes, segment, summits) for each in tracks]

    by_segment = in_threads(examples_in, segments_of(summits.regions), workers, label)
    return [
        [np.concatenate(scores) for scores in zip(*parts, strict=True)]
        for parts in zip(*by_segment, strict=True)
    ]


def _best_of(matrices: Sequence[Model], curves: Sequence[Curve]) -> tuple[dict[str, Any], Curve]:
    matrix, best = max(
        zip(matrices, curves, strict=True), key=lambda pair: pair[1].average_precision
    )
    name = matrix.card.get("motif_id", matrix.name)
    return {"matrix": name, "matrix_average_precision": _rounded(best.average_precision)}, best


def measure_rivals(genome: Genome, summits: Summits, matrices: Sequence[Model]) -> dict[str, Any]:
    """Return what `measure` says of the best matrix, without the cost of a network's track."""
    examples = _examples_of(list(map(measured_track, matrices)), genome, summits, 1, None)
    return _best_of(matrices, [precision_recall(*scores) for scores in examples])[0]


def measure(
    genome: Genome,
    summits: Summits,
    track: Scorer,
    matrices: Sequence[Model],
    workers: int,
    label: str | None,
) -> tuple[dict[str, Any], list[Curve]]:
    """Return the figures, and the curves of a track and of the best of its rival matrices."""
    tracks = [track, *map(measured_track, matrices)]
    examples = _examples_of(tracks, genome, summits, workers, label)
    bound, unbound = examples[0]
    if not (len(bound) and len(unbound)):
        raise ScanError(
            f"{len(bound):,} summits and {len(unbound):,} unbound tiles have sequence here, "
            "and the measure needs both; check --genome and --regions"
        )
    ours, *theirs = (precision_recall(*scores) for scores in examples)
    report = {
        "average_precision": _rounded(ours.average_precision),
        "chance": _rounded(len(bound) / (len(bound) + len(unbound))),
        "summits": len(bound),
        "summits_without_sequence": len(summits) - len(bound),
        "unbound_tiles": len(unbound),
    }
    if not theirs:
        return report, [ours]
    rival, best = _best_of(matrices, theirs)
    return {**report, **rival}, [ours, best]


def _rounded(figure: float) -> float:
    return float(f"{figure:.4g}")
