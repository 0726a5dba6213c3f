"""`--recipe best`: fresh shuffles, both strands, standardised shapes and one cycle of AdamW."""

from typing import Any

import numpy as np
import torch

from scanner.bases import WINDOW, reverse_complement
from scanner.models.architectures import dssca
from scanner.models.design import Design
from scanner.models.model import Tensors
from scanner.sequences.classifier import Classifier, loss_of
from scanner.sequences.labelled import Labelled
from scanner.sequences.shuffle import dinucleotide_shuffle
from scanner.training.learner import Learner
from scanner.training.optimise import optimise

BATCH = 128
EPOCHS = 40
_RATE = 0.004
_DROPOUT = 0.15


def fit(
    data: Labelled,
    design: Design,
    rng: np.random.Generator,
    device: torch.device,
    label: str | None,
    epochs: int = EPOCHS,
) -> tuple[Tensors, dict[str, Any]]:
    """Return the weights after training on all the data, and their record."""
    network: Learner | Classifier
    if _suits_learner(design):
        network = Learner(dropout=_DROPOUT, filters=design.options["filters"]).to(device)
    else:
        network = Classifier(design, standardised=True).to(device)

    def next_loss() -> torch.Tensor:
        batch = data[rng.integers(len(data), size=BATCH)]
        codes = batch.codes
        # Real unbound sequences stay as they are.
        codes[batch.shuffled] = dinucleotide_shuffle(codes[batch.shuffled], rng)
        codes[::2] = reverse_complement(codes[::2])
        if isinstance(network, Learner):
            return loss_of(network(torch.tensor(codes, device=device))[:, 0], batch.bound)
        return loss_of(network(codes), batch.bound)

    optimise(network, next_loss, epochs * -(-len(data) // BATCH), _RATE, label)
    return network.tensors(), {"epochs": epochs}


def _suits_learner(design: Design) -> bool:
    """The learner is the published network alone, with any number of filters."""
    if (design.architecture, design.length) != ("dssca", WINDOW):
        return False
    options = design.options
    return all(
        options[name] == dssca.OPTIONS[name].default for name in options.keys() - {"filters"}
    )
