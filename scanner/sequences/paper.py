"""`--recipe paper`: Adam with its defaults, batches of 100, and cross-validation."""

from typing import Any

import numpy as np
import torch

from scanner.models.design import Design
from scanner.models.model import Tensors
from scanner.sequences.labelled import Labelled
from scanner.training.learner import AnyLearner, Learner, loss_of
from scanner.training.metrics import roc_auc
from scanner.training.optimise import optimise

BATCH = 100
EPOCHS = 30
FOLDS = 5
_RATE = 0.001


def fit(
    data: Labelled,
    design: Design,
    rng: np.random.Generator,
    device: torch.device,
    label: str | None,
    epochs: int = EPOCHS,
    folds: int = FOLDS,
) -> tuple[Tensors, dict[str, Any]]:
    """Run `folds` of the five folds. Return the weights that validated best, and their record."""
    order = rng.permutation(len(data))
    order = order[np.argsort(data.bound[order], kind="stable")]  # each fold gets both classes
    results = []
    for fold in range(folds):
        held = np.isin(np.arange(len(data)), order[fold::FOLDS])
        learner = AnyLearner(design).to(device)
        name = label and f"{label}, fold {fold + 1} of {folds}"
        results.append(_fit_fold(learner, data[~held], data[held], epochs, rng, name))
    scores, best_epochs, weights = zip(*results, strict=True)
    best = int(np.argmax(scores))
    record = {"epochs": epochs, "fold": best + 1, "epoch": best_epochs[best]}
    return weights[best], record | {"validation_roc_auc": [round(score, 4) for score in scores]}


def _fit_fold(
    learner: Learner,
    data: Labelled,
    held: Labelled,
    epochs: int,
    rng: np.random.Generator,
    label: str | None,
) -> tuple[float, int, Tensors]:
    steps = -(-len(data) // BATCH)
    batches = (
        rows for _ in range(epochs) for rows in np.array_split(rng.permutation(len(data)), steps)
    )
    best: tuple[float, int, Tensors] = -1, 0, {}

    def next_loss() -> torch.Tensor:
        batch = data[next(batches)]
        return loss_of(learner(batch.codes), batch.bound)

    def validate(done: int) -> None:
        nonlocal best
        if done % steps == 0:
            logits = learner.logits(held.codes)
            score = roc_auc(logits[held.bound], logits[~held.bound])
            if score >= best[0]:
                best = score, done // steps, learner.model().tensors

    optimise(learner, next_loss, epochs * steps, _RATE, label, plain=True, after_step=validate)
    return best
