"""A weight matrix, as a model file holds it. A site's logit is μ − E, and −E its weights' sum."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from scanner.core.errors import ScanError
from scanner.models.card import card_fault
from scanner.models.model import Model
from scanner.models.weight_matrix import WeightMatrix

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
    model = Model(tensors, {**card, "name": name, "architecture": "matrix"})
    if problem := card_fault(model.card) or fault(model):
        raise ScanError(f"{name} is not a usable matrix: {problem}")
    if mu is not None:
        return model
    half = WeightMatrix.of(model).logit_or_best(HALF_BOUND_P_VALUE)
    return dataclasses.replace(model, tensors={**tensors, "mu": np.array([-half], np.float32)})


def fault(model: Model) -> str | None:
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


def engines(model: Model) -> tuple[str, ...]:
    return ("matrix",)
