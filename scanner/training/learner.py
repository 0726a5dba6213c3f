"""A network in training, and the form of it that serves any architecture."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from scanner.core.bases import Codes, reverse_complement
from scanner.engines.base import Logits
from scanner.models.design import Design, weights_of
from scanner.models.layers import ConfigurableDSSCA, Inputs
from scanner.models.model import Model
from scanner.models.networks.dssca import is_plain
from scanner.models.shapes import pentamer_shapes
from scanner.training.quick_step import quick_logits


def loss_of(logits: Tensor, bound: NDArray[np.bool_]) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(bound))


def either_strand(codes: Codes) -> Codes:
    """Reverse-complement every second row, in place."""
    codes[::2] = reverse_complement(codes[::2])
    return codes


class Learner(nn.Module, ABC):
    """Codes, batch × length, to logits."""

    bases_at_once = 12_000
    muon_filters: Sequence[Tensor] = ()  # those that Muon moves better than AdamW, on peaks

    @abstractmethod
    def model(self) -> Model:
        """Return the model that computes the same. Its card tells only which network it is."""

    @torch.no_grad()
    def logits(self, codes: Codes) -> Logits:
        """Score sequences as they will be scored after training."""
        self.eval()
        size = self.bases_at_once // codes.shape[1]
        batches = np.split(codes, range(size, len(codes), size))
        logits = torch.cat([self(batch) for batch in batches]).cpu().numpy()
        self.train()
        return logits


class AnyLearner(Learner):
    """A design's own network.

    `standardised` centres and scales the shape rows, if the network names the `shape_layers` that
    can take that over when it is saved.
    """

    def __init__(self, design: Design, standardised: bool = False) -> None:
        super().__init__()
        self.design, self.inputs, self.network = design, Inputs(), design.build()
        self.standardised = standardised and hasattr(self.network, "shape_layers")
        self.mean: Tensor
        self.scale: Tensor
        shapes = torch.tensor(np.concatenate(pentamer_shapes()), dtype=torch.float32)
        self.register_buffer("mean", shapes.mean(0)[:, None])
        self.register_buffer("scale", 2 * shapes.std(0)[:, None])  # as a one-hot row's spread

    def forward(self, codes: Codes) -> Tensor:
        network = self.network
        sequence, shape = self.inputs(torch.tensor(codes, device=self.mean.device))
        if self.standardised:
            shape = (shape - self.mean) / self.scale
        if isinstance(network, ConfigurableDSSCA) and network.layers == 1 and sequence.is_cpu:
            return quick_logits(network, sequence, shape)
        return network(sequence, shape)

    @torch.no_grad()
    def model(self) -> Model:
        network: Any = copy.deepcopy(self.network)
        if self.standardised:
            mean = nn.functional.pad(self.mean, (0, 0, 4, 0))
            scale = nn.functional.pad(self.scale, (0, 0, 4, 0), value=1)
            for layer, rows in network.shape_layers():
                layer.weight.div_(scale[rows])
                layer.bias.sub_((layer.weight * mean[rows]).flatten(1).sum(1))
        is_plain_dssca = isinstance(network, ConfigurableDSSCA) and is_plain(self.design.options)
        tensors = network.plain_tensors() if is_plain_dssca else weights_of(network)
        return Model(tensors, self.design.as_card())
