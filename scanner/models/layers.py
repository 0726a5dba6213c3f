"""Networks in torch: the inputs of all of them, and D-SSCA with the authors' tensor names."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scanner.models.model import Model, Tensors
from scanner.models.network_spec import weights_of
from scanner.models.networks import architecture_of
from scanner.models.networks.dssca import MAX_HIDDEN, Sizes, tensor_sizes
from scanner.models.shapes import SHAPES, STEP_ROWS, pentamer_shapes

# The unpadded convolutions that read shapes, each with its rows among the nine of both inputs.
ShapeLayers = list[tuple[nn.Module, list[int]]]
SHAPE_ROWS = [4, 5, 6, 7, 8]


def word_shares(one_hot: Tensor, size: int) -> Tensor:
    """From batch × 4 × length to batch × start × word, each word being a number in base 4."""
    shares = one_hot.mT
    for offset in range(1, size):
        shares = (shares[:, :-1, :, None] * one_hot.mT[:, offset:, None]).flatten(2)
    return shares


class BothStrands(nn.Module):
    """One-hot windows to their forward and reverse logits, batch × 2."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.inputs, self.network = Inputs(), build_network(model)
        self.length = model.window

    def forward(self, one_hot: Tensor, is_gap: Tensor) -> Tensor:
        both = torch.cat([one_hot, one_hot.flip(1, 2)])
        logits = self.network(both, self.inputs.shape_of_one_hot(both)).reshape(2, -1).t()
        return logits + torch.where(is_gap.any(1, keepdim=True), float("nan"), 0.0)


class Inputs(nn.Module):
    """Codes, batch × length, to one-hot sequence (batch × 4 × length) and shape (… × 5 × …)."""

    def __init__(self) -> None:
        super().__init__()
        self.into: Tensor
        self.out_of: Tensor
        self.is_step: Tensor
        into, out_of = (torch.tensor(table, dtype=torch.float32) for table in pentamer_shapes())
        self.register_buffer("into", into)
        self.register_buffer("out_of", out_of)
        self.register_buffer("is_step", torch.tensor(np.isin(range(5), STEP_ROWS)))

    def forward(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        codes = codes.long()
        length = codes.shape[1]
        pentamers = torch.zeros_like(codes[:, 4:])
        for i in range(5):
            pentamers = 4 * pentamers + codes[:, i : length - 4 + i]
        shape = self._shape(self.into[pentamers], self.out_of[pentamers])
        return nn.functional.one_hot(codes, 4).to(shape.dtype).mT, shape

    def shape_of_one_hot(self, one_hot: Tensor) -> Tensor:
        """Give a mix of bases the mix of their pentamers' shapes, so that gradients pass."""
        table = torch.cat([self.into, self.out_of], 1).view(64, -1)
        by_ending = (word_shares(one_hot, 3)[:, :-2] @ table).unflatten(2, (16, 10))
        both = (by_ending * word_shares(one_hot, 2)[:, 3:, :, None]).sum(2)
        return self._shape(both[:, :, :5], both[:, :, 5:])

    def _shape(self, into: Tensor, out_of: Tensor) -> Tensor:
        shape = into.new_zeros(into.shape[0], into.shape[1] + 4, 5)
        shape[:, 1] = into[:, 0] * self.is_step
        steps = (out_of[:, :-1] + into[:, 1:]) / 2
        shape[:, 2:-3] = torch.where(self.is_step, steps, out_of[:, :-1])
        shape[:, -3] = out_of[:, -1]
        return shape.mT


class Attention(nn.Module):
    """A feature map, batch × channels × 1 × positions, to each channel's gated maximum."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.shared_layer = nn.Sequential(
            nn.Linear(channels, hidden), nn.ReLU(), nn.Linear(hidden, channels), nn.ReLU()
        )

    def forward(self, features: Tensor) -> Tensor:
        pools = torch.maximum(features[:, :, 0, :-1], features[:, :, 0, 1:])
        top = pools.amax(2)
        return top * torch.sigmoid(self.shared_layer(pools.mean(2)) + self.shared_layer(top))


def first_layer(rows: int, filters: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(1, filters, (rows, 16), (1, 2)), nn.ReLU(inplace=True), nn.BatchNorm2d(filters)
    )


class DSSCA(nn.Module):
    """Sequence and shape, as `Inputs` makes them, to one logit a window."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.convolution_seq_1 = first_layer(4, sizes.sequence)
        self.convolution_shape_1 = first_layer(5, sizes.shape)
        self.attention_seq = Attention(sizes.sequence, sizes.hidden)
        self.attention_shape = Attention(sizes.shape, sizes.hidden)
        last = nn.Linear(sizes.sequence + sizes.shape, 1)
        self.output = nn.Sequential(nn.Identity(), nn.Identity(), last)

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        from_sequence = self.attention_seq(self.convolution_seq_1(sequence.unsqueeze(1)))
        from_shape = self.attention_shape(self.convolution_shape_1(shape.unsqueeze(1)))
        return self.output(torch.cat([from_sequence, from_shape], 1))[:, 0]


def build_network(model: Model) -> nn.Module:
    """Return any model's network. It takes the two results of `Inputs`, and gives logits."""
    return architecture_of(model).network(model)


def output_layer(network: nn.Module) -> str:
    """Name the layer that gives the logit, which in every architecture is the last linear one."""
    return [name for name, layer in network.named_modules() if isinstance(layer, nn.Linear)][-1]


def rescaled(model: Model, slope: float, intercept: float) -> Model:
    """Fold a line into the output layer."""
    layer, tensors = output_layer(build_network(model)), dict(model.tensors)
    for name in (f"{layer}.weight", f"{layer}.bias"):
        tensors[name] = tensors[name] * np.float32(slope)
    tensors[f"{layer}.bias"] += np.float32(intercept)
    return replace(model, tensors=tensors)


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
        sizes = tensor_sizes(Sizes(filters, filters))
        plain = {name: np.zeros(shape, np.float32) for name, shape in sizes.items()}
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
