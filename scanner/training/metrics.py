"""How well scores tell bound examples from unbound ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
