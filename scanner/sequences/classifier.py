"""Any architecture as a function of base codes, for the recipes to train."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from scanner.bases import Codes
from scanner.engines import Logits
from scanner.models.architectures.dssca import is_plain
from scanner.models.design import Design, weights_of
from scanner.models.model import Tensors
from scanner.models.network import Inputs
from scanner.models.shapes import pentamer_shapes
from scanner.models.variant import Variant
from scanner.sequences.quick import quick_logits

_BATCH_BASES = 12_000


def loss_of(logits: Tensor, bound: NDArray[np.bool_]) -> Tensor:
    return nn.functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(bound))


class Classifier(nn.Module):
    """Codes, batch × length, to logits. `standardised` centres and scales the shape rows."""

    def __init__(self, design: Design, standardised: bool = False) -> None:
        super().__init__()
        self.design, self.standardised = design, standardised
        self.inputs, self.network = Inputs(), design.build()
        self.is_shallow = design.options.get("layers") == 1
        self.mean: Tensor
        self.scale: Tensor
        shapes = torch.tensor(np.concatenate(pentamer_shapes()), dtype=torch.float32)
        self.register_buffer("mean", shapes.mean(0)[:, None])
        self.register_buffer("scale", 2 * shapes.std(0)[:, None])  # as a one-hot row's spread

    def forward(self, codes: Codes) -> Tensor:
        sequence, shape = self.inputs(torch.tensor(codes, device=self.mean.device))
        if self.standardised:
            shape = (shape - self.mean) / self.scale
        if isinstance(self.network, Variant) and self.is_shallow and sequence.is_cpu:
            return quick_logits(self.network, sequence, shape)
        return self.network(sequence, shape)

    @torch.no_grad()
    def logits(self, codes: Codes) -> Logits:
        """Score sequences as they will be scored after training."""
        self.eval()
        batches = np.array_split(codes, -(-codes.size // _BATCH_BASES))
        logits = torch.cat([self(batch) for batch in batches]).cpu().numpy()
        self.train()
        return logits

    @torch.no_grad()
    def tensors(self) -> Tensors:
        """Return the weights as a model file holds them, for shapes as they are."""
        network = self.network
        if self.standardised:  # the first layers take that over, and compute the same
            self.standardised = False
            mean = nn.functional.pad(self.mean, (0, 0, 4, 0))
            scale = nn.functional.pad(self.scale, (0, 0, 4, 0), value=1)
            for layer, rows in _first_layers(network):
                layer.weight.div_(scale[rows])
                layer.bias.sub_((layer.weight * mean[rows]).flatten(1).sum(1))
        if isinstance(network, Variant) and is_plain(self.design.options):
            return network.plain_tensors()
        return weights_of(network)


def _first_layers(network: Any) -> list[tuple[Any, list[int]]]:
    """Return the convolutions that may read shapes, with their rows among the nine."""
    if hasattr(network, "branches"):
        return [(branch.convolution[0], branch.rows) for branch in network.branches]
    return [(network.shape, [4, 5, 6, 7, 8])] if hasattr(network, "shape") else []
