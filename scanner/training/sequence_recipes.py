"""The two recipes for fitting a network on labelled sequences.

`paper` is Adam with its defaults, batches of 100, and cross-validation. `best` takes fresh
shuffles, both strands, standardised shapes and one cycle of AdamW; with it, the published form of
D-SSCA starts from a network that tells human sites from their shuffles.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from scanner.core.bases import reverse_complement
from scanner.models.model import Tensors
from scanner.models.model_files import read_model
from scanner.models.network_spec import Design
from scanner.training.labelled_sequences import Labelled, dinucleotide_shuffle
from scanner.training.learners import DsscaLearner, GenericLearner, Learner, either_strand, loss_of
from scanner.training.metrics import roc_auc
from scanner.training.optimise import optimise

_PAPER_BATCH = 100
PAPER_EPOCHS = 30
PAPER_FOLDS = 5
_PAPER_RATE = 0.001


def fit_paper(
    data: Labelled,
    design: Design,
    rng: np.random.Generator,
    device: torch.device,
    label: str | None,
    epochs: int = PAPER_EPOCHS,
    folds: int = PAPER_FOLDS,
) -> tuple[Tensors, dict[str, Any]]:
    """Run `folds` of the five folds. Return the weights that validated best, and their record."""
    order = rng.permutation(len(data))
    order = order[np.argsort(data.bound[order], kind="stable")]  # each fold gets both classes
    results = []
    for fold in range(folds):
        held = np.isin(np.arange(len(data)), order[fold::PAPER_FOLDS])
        learner = GenericLearner(design).to(device)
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
    steps = -(-len(data) // _PAPER_BATCH)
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

    optimise(
        learner, next_loss, epochs * steps, _PAPER_RATE, label, plain=True, after_step=validate
    )
    return best


START = Path(__file__).parent / "data/start.safetensors"
BEST_BATCH = 128
_BEST_EPOCHS, _BEST_RATE = 40, 0.004
_TUNING_EPOCHS, _TUNING_RATE = 8, 0.002
_FEWEST_TUNING_STEPS = 300
_DROPOUT = 0.15


def fit_best(
    data: Labelled,
    design: Design,
    rng: np.random.Generator,
    device: torch.device,
    label: str | None,
    epochs: int | None = None,
) -> tuple[Tensors, dict[str, Any]]:
    """Return the weights after training on all the data, and their record."""
    steps_per_epoch = -(-len(data) // BEST_BATCH)

    def draw() -> Labelled:
        batch = data[rng.integers(len(data), size=BEST_BATCH)]
        # Real unbound sequences stay as they are.
        batch.codes[batch.shuffled] = dinucleotide_shuffle(batch.codes[batch.shuffled], rng)
        return batch

    if design.is_published_dssca:
        epochs = epochs or max(_TUNING_EPOCHS, _FEWEST_TUNING_STEPS // steps_per_epoch)
        start, sample = read_model(START), np.concatenate([draw().codes for _ in range(8)])
        learner = DsscaLearner.starting_from(start.tensors, sample, _DROPOUT).to(device)
        steps = epochs * steps_per_epoch
        optimise(learner, lambda: loss_on_both_strands(learner, draw()), steps, _TUNING_RATE, label)
        return learner.model().tensors, {"epochs": epochs, "start": start.name}

    network, epochs = GenericLearner(design, standardised=True).to(device), epochs or _BEST_EPOCHS

    def next_loss() -> torch.Tensor:
        batch = draw()
        return loss_of(network(either_strand(batch.codes)), batch.bound)

    optimise(network, next_loss, epochs * steps_per_epoch, _BEST_RATE, label)
    return network.model().tensors, {"epochs": epochs}


def loss_on_both_strands(learner: Learner, batch: Labelled) -> torch.Tensor:
    """Judge the mean logit, as scoring does, so that a motif needs a filter on one strand only."""
    codes = np.concatenate([batch.codes, reverse_complement(batch.codes)])
    return loss_of(learner(codes).view(2, -1).mean(0), batch.bound)
