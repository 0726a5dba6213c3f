"""A weight matrix as a model, and the exact chance of each of its scores.

A site's logit is μ − E, where −E is the sum of its weights. Scores are sums of multiples of
1 / `STEPS`. float32 adds those with no rounding, so a site has one score on every machine, and the
p-values are exact for the scores that a scan reports.
"""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scanner.core.errors import ScanError
from scanner.models.model import Model
from scanner.models.model_files import card_fault

STEPS = 4096  # to a nat
DEFAULT_P_VALUE = 1e-4
FLOOR_P_VALUE = 1e-3  # a scan keeps the hits down to this, or to a lower cut-off
_ROUGH_STEPS = 1024
_ROUNDING = 1 + 1e-9  # of a sum of chances


@dataclass(frozen=True, eq=False)
class WeightMatrix:
    steps: NDArray[np.int64]  # width × 4, or (width − 1) × 16
    mu: float
    background: NDArray[np.float64]

    @classmethod
    def of(cls, model: Model) -> Self:
        weights, mu, background = (
            model.tensors[name].astype(np.float64) for name in ("weights", "mu", "background")
        )
        steps = np.rint(weights * STEPS).astype(np.int64)
        return cls(steps, round(mu.item() * STEPS) / STEPS, background / background.sum())

    @property
    def has_pairs(self) -> bool:
        return self.steps.shape[1] == 16

    @property
    def width(self) -> int:
        return len(self.steps) + self.has_pairs

    @cached_property
    def _links(self) -> NDArray[np.int64]:
        """Each position's steps by the base before it and its own: width × 4 × 4."""
        if not self.has_pairs:
            return np.repeat(self.steps[:, None], 4, axis=1)
        return np.concatenate([np.zeros((1, 4, 4), np.int64), self.steps.reshape(-1, 4, 4)])

    @cached_property
    def _best_ahead(self) -> NDArray[np.int64]:
        """The most that can be gained from each position on, by the base before it."""
        best = np.zeros((self.width + 1, 4), np.int64)
        for position in reversed(range(self.width)):
            best[position] = (self._links[position] + best[position + 1]).max(axis=1)
        return best

    @cached_property
    def _losses(self) -> NDArray[np.int64]:
        """What each link gives up. A site's losses add up to its distance from the best score."""
        return self._best_ahead[:-1, :, None] - self._links - self._best_ahead[1:, None, :]

    @property
    def best_logit(self) -> float:
        return self.mu + int(self._best_ahead[0, 0]) / STEPS

    def bits(self, logits: Any) -> Any:
        """Return the score, -E, of sites with these logits."""
        return (logits - self.mu) / math.log(2)

    @property
    def consensus(self) -> str:
        bases = [0]
        for losses in self._losses:
            bases.append(int(losses[bases[-1]].argmin()))
        return "".join("ACGT"[base] for base in bases[1:])

    def _tail(self, length: int, unit: int = 1) -> NDArray[np.float64]:
        """Return the chance of losing at most 0, 1, … `length` − 1 units, each loss rounded up."""
        states = 4 if self.has_pairs else 1  # the base before matters to pairs only
        chances, reached = np.zeros((states, length)), 1
        chances[0, 0] = 1
        for losses in -(-self._losses[:, :states] // unit):
            after = np.zeros((states, length))
            for (before, base), loss in np.ndenumerate(losses):
                if (kept := min(reached, length - loss)) > 0:
                    share = self.background[base] * chances[before, :kept]
                    after[base % states, loss : loss + kept] += share
            chances, reached = after, reached + losses.max()
        return np.minimum(chances.sum(axis=0).cumsum(), 1)

    def p_values(self, logits: ArrayLike) -> NDArray[np.float64]:
        """Return the chance that a site of the background, on one strand, scores at least this."""
        losses = np.floor((self.best_logit - np.asarray(logits, np.float64)) * STEPS)
        losses = losses.clip(-1, self._losses.max(axis=(1, 2)).sum()).astype(np.int64)
        return np.append(self._tail(int(losses.max(initial=0)) + 1), 0)[losses]

    def logit_at(self, p_value: float) -> float:
        """Return the lowest logit of a site whose p-value is at most this; infinity if none is."""
        # A rough tail errs toward greater losses, so it says how much of the exact one is needed.
        most = int(self._losses.max(axis=(1, 2)).sum())
        unit = most // _ROUGH_STEPS + 1
        rough = self._tail(_ROUGH_STEPS + self.width, unit)
        needed = unit * int(rough.searchsorted(p_value * _ROUNDING, "right"))
        tail = self._tail(min(needed, most) + 1)
        if not (rare := tail.searchsorted(p_value * _ROUNDING, "right")):
            return math.inf
        return self.best_logit - int(tail.searchsorted(tail[rare - 1])) / STEPS

    def logit_or_best(self, p_value: float) -> float:
        """The same, but the best site's where a matrix is too short for that p-value."""
        return min(self.logit_at(p_value), self.best_logit)


MAX_WIDTH = 64

MAX_WEIGHT = 50  # with MAX_MU, keeps every sum exact in float32

MAX_MU = 800

HALF_BOUND_P_VALUE = 1e-5


def matrix_model(
    name: str,
    weights: ArrayLike,
    *,
    mu: float | None = None,
    background: ArrayLike = (0.25, 0.25, 0.25, 0.25),
    **card: Any,
) -> Model:
    """Make a model that scans, and that `save` writes as a model file.

    `weights` are in nats, and higher where binding is better: log-odds, or minus the energies in
    kT. They are width × 4 (A, C, G, T), or (width − 1) × 16 (AA, AC, … TT) for neighbouring pairs.
    Without `mu`, a site with a p-value of 1e-5, or else the best site, is half occupied.
    `background` is the share of each base, for p-values. Other arguments go on the card.
    """
    given = {"weights": weights, "mu": [mu or 0], "background": background}
    tensors = {key: np.array(value, np.float32, order="C") for key, value in given.items()}
    model = Model(tensors, {"name": name, "architecture": "matrix"}).with_card(**card)
    if problem := card_fault(model.card) or matrix_fault(model):
        raise ScanError(f"{name} is not a usable matrix: {problem}")
    if mu is not None:
        return model
    half = WeightMatrix.of(model).logit_or_best(HALF_BOUND_P_VALUE)
    return dataclasses.replace(model, tensors={**tensors, "mu": np.array([-half], np.float32)})


def matrix_fault(model: Model) -> str | None:
    if model.tensors.keys() != {"weights", "mu", "background"}:
        return "a matrix has the tensors weights, mu and background, and no others"
    weights, mu, background = (model.tensors[name] for name in ("weights", "mu", "background"))
    if weights.ndim != 2 or weights.shape[1] not in (4, 16) or not len(weights):
        return f"its weights have shape {weights.shape}, not width × 4 or (width − 1) × 16"
    if len(weights) + (weights.shape[1] == 16) > MAX_WIDTH:
        return f"it is wider than the limit of {MAX_WIDTH} bp"
    if not (abs(weights) <= MAX_WEIGHT).all():
        return f"its weights must be numbers between -{MAX_WEIGHT} and {MAX_WEIGHT}"
    if mu.shape != (1,) or not abs(mu.item()) <= MAX_MU:
        return f"its μ must be one number between -{MAX_MU} and {MAX_MU}"
    if background.shape != (4,) or not (
        (background > 0).all() and abs(background.sum() - 1) < 0.02
    ):
        return "its background must be four shares above 0 that add up to 1"
    return None
