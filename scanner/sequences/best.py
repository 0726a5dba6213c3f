"""`--recipe best`: fresh shuffles, both strands, standardised shapes and one cycle of AdamW.

The published form of D-SSCA also starts from a network that tells human sites from their shuffles.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from scanner.core.bases import reverse_complement
from scanner.models.design import Design
from scanner.models.model import Tensors
from scanner.models.model_files import read_model
from scanner.sequences.labelled import Labelled
from scanner.sequences.shuffle import dinucleotide_shuffle
from scanner.training.dssca_learner import DsscaLearner
from scanner.training.learner import AnyLearner, Learner, either_strand, loss_of
from scanner.training.optimise import optimise

START = Path(__file__).parent / "data/start.safetensors"
BATCH = 128
_EPOCHS, _RATE = 40, 0.004
_TUNING_EPOCHS, _TUNING_RATE = 8, 0.002
_FEWEST_TUNING_STEPS = 300
_DROPOUT = 0.15


def fit(
    data: Labelled,
    design: Design,
    rng: np.random.Generator,
    device: torch.device,
    label: str | None,
    epochs: int | None = None,
) -> tuple[Tensors, dict[str, Any]]:
    """Return the weights after training on all the data, and their record."""
    steps_per_epoch = -(-len(data) // BATCH)

    def draw() -> Labelled:
        batch = data[rng.integers(len(data), size=BATCH)]
        # Real unbound sequences stay as they are.
        batch.codes[batch.shuffled] = dinucleotide_shuffle(batch.codes[batch.shuffled], rng)
        return batch

    if design.is_published_dssca:
        epochs = epochs or max(_TUNING_EPOCHS, _FEWEST_TUNING_STEPS // steps_per_epoch)
        learner, start = DsscaLearner(dropout=_DROPOUT), read_model(START)
        learner.start_from(start.tensors, np.concatenate([draw().codes for _ in range(8)]))
        learner.to(device)
        steps = epochs * steps_per_epoch
        optimise(learner, lambda: loss_on_both_strands(learner, draw()), steps, _TUNING_RATE, label)
        return learner.model().tensors, {"epochs": epochs, "start": start.name}

    network, epochs = AnyLearner(design, standardised=True).to(device), epochs or _EPOCHS

    def next_loss() -> torch.Tensor:
        batch = draw()
        return loss_of(network(either_strand(batch.codes)), batch.bound)

    optimise(network, next_loss, epochs * steps_per_epoch, _RATE, label)
    return network.model().tensors, {"epochs": epochs}


def loss_on_both_strands(learner: Learner, batch: Labelled) -> torch.Tensor:
    """Judge the mean logit, as scoring does, so that a motif needs a filter on one strand only."""
    codes = np.concatenate([batch.codes, reverse_complement(batch.codes)])
    return loss_of(learner(codes).view(2, -1).mean(0), batch.bound)
