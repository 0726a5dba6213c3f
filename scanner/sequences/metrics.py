"""The paper's three figures."""

import numpy as np
from numpy.typing import NDArray

from scanner.engines import Logits
from scanner.training.measure import precision_recall


def roc_auc(logits: Logits, bound: NDArray[np.bool_]) -> float:
    """Return the chance that a bound sequence scores above an unbound one. A tie counts half."""
    unbound = np.sort(logits[~bound])
    ranks = unbound.searchsorted(logits[bound]) + unbound.searchsorted(logits[bound], "right")
    return float(ranks.mean() / 2 / len(unbound))


def metrics(logits: Logits, bound: NDArray[np.bool_]) -> dict[str, float]:
    return {
        "accuracy": float(np.mean((logits > 0) == bound)),
        "roc_auc": roc_auc(logits, bound),
        "pr_auc": precision_recall(logits[bound], logits[~bound]).average_precision,
    }
