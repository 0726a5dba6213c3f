"""D-SSCA with the choices that its paper tried. With the defaults it is the published network."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scanner.models.architectures.dssca import MAX_HIDDEN, dssca_shapes
from scanner.models.design import weights_of
from scanner.models.model import Tensors
from scanner.models.network import Attention, ShapeLayers, first_layer
from scanner.models.shapes import SHAPES


class _Maximum(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return features.amax((2, 3))


class Branch(nn.Module):
    """Some of the nine rows, four of sequence and five of shape, to a feature a filter."""

    def __init__(self, rows: list[int], filters: int, layers: int, attention: bool) -> None:
        super().__init__()
        self.rows = rows
        self.convolution = first_layer(len(rows), filters)
        for _ in range(layers - 1):
            self.convolution.extend(
                [nn.Conv2d(filters, filters, (1, 3)), nn.ReLU(), nn.BatchNorm2d(filters)]
            )
        self.attention = Attention(filters, MAX_HIDDEN) if attention else _Maximum()

    def forward(self, inputs: Tensor) -> Tensor:
        return self.attention(self.convolution(inputs[:, self.rows].unsqueeze(1)))


class ConfigurableDSSCA(nn.Module):
    def __init__(
        self, filters: int, layers: int, attention: bool, fusion: str, shapes: list[str]
    ) -> None:
        super().__init__()
        self.layers, bases = layers, [0, 1, 2, 3]
        chosen = [4 + row for row, name in enumerate(SHAPES) if name in shapes]
        groups = [bases, chosen] if chosen and fusion == "features" else [bases + chosen]
        self.branches = nn.ModuleList(Branch(rows, filters, layers, attention) for rows in groups)
        self.output = nn.Linear(len(groups) * filters, 1)

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        inputs = torch.cat([sequence, shape], 1)
        return self.output(torch.cat([branch(inputs) for branch in self.branches], 1))[:, 0]

    def shape_layers(self) -> ShapeLayers:
        branches: Any = self.branches
        return [(branch.convolution[0], branch.rows) for branch in branches]

    def plain_tensors(self) -> Tensors:
        """Return the plain network that equals one layer in separate branches."""
        branches = [(branch.rows, weights_of(branch)) for branch in self.branches]
        filters = self.output.in_features // len(branches)
        plain = {name: np.zeros(shape, np.float32) for name, shape in dssca_shapes(filters).items()}
        for kind, first, (rows, weights) in zip(("seq", "shape"), (0, 4), branches, strict=False):
            for name, value in weights.items():
                part, _, rest = name.partition(".")
                target = plain[f"{part}_{kind}{'_1' * (part == 'convolution')}.{rest}"]
                target[np.s_[:, :, np.array(rows) - first] if value.ndim == 4 else ...] = value
        output = weights_of(self.output)
        # A gate whose weights are all zero lets one half through.
        gain = 1 if isinstance(self.branches[0].attention, Attention) else 2
        plain["output.2.weight"][:, : self.output.in_features] = gain * output["weight"]
        return plain | {"output.2.bias": output["bias"]}
