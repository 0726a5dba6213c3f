"""Networks in training, and how each becomes a model."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from scanner.core.bases import WINDOW, Codes, reverse_complement
from scanner.engines.base import Logits
from scanner.engines.folding import BATCH_NORM_EPSILON, HIDDEN, TAPS
from scanner.models.layers import SHAPE_ROWS, Attention, ConfigurableDSSCA, Inputs
from scanner.models.model import Model, Tensors
from scanner.models.network_spec import Design, weights_of
from scanner.models.networks.dssca import is_plain
from scanner.models.shapes import pentamer_shapes
from scanner.training.convolution import Array, convolve, count_positions, encode_windows

FILTERS = 128
_BRANCHES = ("seq", "shape")
_EPSILON = 1e-3
_MOMENTUM = 0.02
_SHAPE_MEAN = np.mean(pentamer_shapes(), axis=(0, 1))
_SHAPE_SCALE = 2 * np.std(pentamer_shapes(), axis=(0, 1))  # about the spread of a one-hot row
_BASE_ROWS = [0, 1, 2, 3]


@functools.cache
def _shape_table(standardised: bool) -> Array:
    into, out_of = pentamer_shapes()
    table = np.stack([into, out_of, 0 * into])
    return ((table - _SHAPE_MEAN) / _SHAPE_SCALE if standardised else table).astype(np.float32)


def _standardised(shape: Tensor) -> Tensor:
    return ((shape.mT - shape.new_tensor(_SHAPE_MEAN)) / shape.new_tensor(_SHAPE_SCALE)).mT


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


class GenericLearner(Learner):
    """A design's own network.

    `standardised` centres and scales the shape rows, if the network names the `shape_layers` that
    can take that over when it is saved.
    """

    def __init__(self, design: Design, standardised: bool = False) -> None:
        super().__init__()
        self.design, self.inputs, self.network = design, Inputs(), design.build()
        self.standardised = standardised and hasattr(self.network, "shape_layers")

    def forward(self, codes: Codes) -> Tensor:
        network, device = self.network, self.inputs.into.device
        if isinstance(network, ConfigurableDSSCA) and network.layers == 1 and device.type == "cpu":
            encoded = encode_windows(codes, _shape_table(self.standardised))
            features = [_branch_on_cpu(branch, *encoded) for branch in network.branches]
            return network.output(torch.cat(features, 1))[:, 0]
        sequence, shape = self.inputs(torch.tensor(codes, device=device))
        return network(sequence, _standardised(shape) if self.standardised else shape)

    @torch.no_grad()
    def model(self) -> Model:
        network: Any = copy.deepcopy(self.network)
        if self.standardised:
            mean = self.inputs.into.new_tensor([0, 0, 0, 0, *_SHAPE_MEAN])[:, None]
            scale = self.inputs.into.new_tensor([1, 1, 1, 1, *_SHAPE_SCALE])[:, None]
            for layer, rows in network.shape_layers():
                layer.weight.div_(scale[rows])
                layer.bias.sub_((layer.weight * mean[rows]).flatten(1).sum(1))
        is_plain_dssca = isinstance(network, ConfigurableDSSCA) and is_plain(self.design.options)
        tensors = network.plain_tensors() if is_plain_dssca else weights_of(network)
        return Model(tensors, self.design.as_card())


def _branch_on_cpu(branch: Any, one_hot: Array, shape: Array) -> Tensor:
    """Compute a `Branch` of one layer, whose batch norm sees every position, from summaries."""
    (layer, _, norm), is_one_hot = branch.convolution, branch.rows == _BASE_ROWS
    inputs = one_hot if is_one_hot else shape
    if branch.rows not in (_BASE_ROWS, SHAPE_ROWS):
        inputs = np.concatenate([one_hot, shape], axis=2).take(branch.rows, axis=2)
    sign = torch.where(norm.weight < 0, -1.0, 1.0)  # a negative scale pools a map's minimum
    maps = convolve(inputs, layer.weight[:, 0].mT, layer.bias, sign, is_one_hot=is_one_hot)
    centre, variance = sign * norm.running_mean, norm.running_var
    if norm.training:
        centre = maps.mean.mean(0)
        variance = (maps.variance + (maps.mean - centre).square()).mean(0)
        values = len(inputs) * count_positions(inputs)
        norm.running_mean.lerp_(sign * centre.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * values / (values - 1), norm.momentum)
    scale = sign * norm.weight * (variance + norm.eps).rsqrt()
    both = torch.addcmul(norm.bias, torch.stack([maps.top, maps.pooled_mean]) - centre, scale)
    if isinstance(branch.attention, Attention):
        return both[0] * torch.sigmoid(branch.attention.shared_layer(both).sum(0))
    return both[0]


class DsscaLearner(Learner):
    """D-SSCA in the form that trains well. Several `outputs` give logits of batch × outputs.

    Shape rows are standardised, and each channel is normalised after pooling, by the statistics of
    its maximum. Both fold exactly into the published layers. A first axis of 2 is the branch.
    """

    bases_at_once = 512 * WINDOW

    def __init__(
        self, outputs: int = 1, dropout: float = 0.0, filters: int = FILTERS, hidden: int = HIDDEN
    ) -> None:
        super().__init__()
        self.sequence = nn.Parameter(0.1 * torch.randn(filters, TAPS, 4))
        self.shape = nn.Parameter(0.1 * torch.randn(filters, TAPS, 5))
        self.bias = nn.Parameter(torch.zeros(2, filters))
        self.squeeze = nn.Parameter(torch.randn(2, filters, hidden) / filters**0.5 / 2)
        self.squeeze_bias = nn.Parameter(torch.full((2, 1, hidden), 0.3))
        self.excite = nn.Parameter(0.2 * torch.randn(2, hidden, filters))
        self.excite_bias = nn.Parameter(torch.full((2, 1, filters), 0.1))
        self.gain = nn.Parameter(torch.ones(2, 1, filters))
        self.shift = nn.Parameter(torch.zeros(2, 1, filters))
        self.output = nn.Linear(2 * filters, outputs)
        self.inputs = Inputs()
        self.muon_filters = self.sequence, self.shape
        self.centre: Tensor
        self.variance: Tensor
        self.mask: Tensor
        mask = nn.functional.dropout(torch.ones(2**20), dropout)
        self.register_buffer("mask", mask, persistent=False)
        self.register_buffer("centre", torch.zeros(2, 1, filters))
        self.register_buffer("variance", torch.ones(2, 1, filters))

    def pool_in_torch(self, codes: Codes) -> tuple[Tensor, Tensor]:
        """Return each channel's maximum and its pooled mean: 2 × batch × filters.

        The mean only steers the gate, and passes no gradient to the filters.
        """
        sequence, shape = self.inputs(torch.tensor(codes, device=self.bias.device))
        inputs = sequence, _standardised(shape)
        branches = zip(inputs, (self.sequence, self.shape), self.bias, strict=True)
        maps = torch.stack([nn.functional.conv1d(x, w.mT, b, stride=2) for x, w, b in branches])
        pools = torch.maximum(maps[..., :-1], maps[..., 1:]).detach().relu()
        return maps.max(3).values.relu(), pools.mean(3)

    def pool_on_cpu(self, codes: Codes) -> tuple[Tensor, Tensor]:
        one_hot, shape = encode_windows(codes, _shape_table(True))
        both = (
            convolve(one_hot, self.sequence, self.bias[0], is_one_hot=True, top_only=True),
            convolve(shape, self.shape, self.bias[1], is_one_hot=False, top_only=True),
        )
        return torch.stack([it.top for it in both]), torch.stack([it.pooled_mean for it in both])

    def forward(self, codes: Codes) -> Tensor:
        top, mean = (self.pool_on_cpu if self.bias.is_cpu else self.pool_in_torch)(codes)
        centre, variance = self.centre, self.variance
        if self.training:
            centre = top.mean(1, keepdim=True)
            variance = (top - centre).square().mean(1, keepdim=True)
            self.centre.lerp_(centre.detach(), _MOMENTUM)
            self.variance.lerp_(variance.detach(), _MOMENTUM)
        scale = self._scale(variance)
        offset = self.shift - centre * scale
        top, mean = torch.addcmul(offset, top, scale), torch.addcmul(offset, mean, scale)
        gated = top * torch.sigmoid(self._gate(top) + self._gate(mean))
        features = gated.transpose(0, 1).flatten(1)
        if self.training:  # slices of one mask, since drawing a new one costs a tenth of a step
            start = int(torch.randint(len(self.mask) - features.numel(), ()))
            features = features * self.mask[start : start + features.numel()].view_as(features)
        return self.output(features).squeeze(1)

    def _scale(self, variance: Tensor) -> Tensor:
        """Never negative, since a negative scale would have the published network pool minima."""
        return self.gain.abs() * (variance + _EPSILON).rsqrt()

    def _gate(self, pooled: Tensor) -> Tensor:
        hidden = torch.baddbmm(self.squeeze_bias, pooled, self.squeeze).relu()
        return torch.baddbmm(self.excite_bias, hidden, self.excite).relu()

    @torch.no_grad()
    def model(self, output: int = 0) -> Model:
        """Return the published network that computes one of the outputs."""
        state = {
            "output.2.weight": self.output.weight[output : output + 1],
            "output.2.bias": self.output.bias[output : output + 1],
        }
        shape = self.shape / self.shape.new_tensor(_SHAPE_SCALE)
        offset = (shape @ shape.new_tensor(_SHAPE_MEAN)).sum(1)
        filters, biases = (self.sequence, shape), (self.bias[0], self.bias[1] - offset)
        for i, branch in enumerate(_BRANCHES):
            conv, gate = f"convolution_{branch}_1", f"attention_{branch}.shared_layer"
            state |= {
                f"{conv}.0.weight": filters[i].mT[:, None],
                f"{conv}.0.bias": biases[i],
                f"{conv}.2.weight": self.gain[i, 0].abs(),
                f"{conv}.2.bias": self.shift[i, 0],
                f"{conv}.2.running_mean": self.centre[i, 0],
                f"{conv}.2.running_var": self.variance[i, 0] + _EPSILON - BATCH_NORM_EPSILON,
                f"{gate}.0.weight": self.squeeze[i].T,
                f"{gate}.0.bias": self.squeeze_bias[i, 0],
                f"{gate}.2.weight": self.excite[i].T,
                f"{gate}.2.bias": self.excite_bias[i, 0],
            }
        tensors = {name: value.cpu().numpy().copy() for name, value in state.items()}
        return Model(tensors, {"architecture": "dssca"})

    @torch.no_grad()
    def start_from(self, tensors: Tensors, sample: Codes) -> None:
        """Take over a model's weights, normalising its channels by a sample of the new windows."""

        def both(template: str) -> Tensor:
            return torch.tensor(np.stack([tensors[template.format(b)] for b in _BRANCHES]))

        conv, gate = "convolution_{}_1", "attention_{}.shared_layer"
        sequence, shape = (
            torch.tensor(tensors[conv.format(b) + ".0.weight"])[:, 0].mT for b in _BRANCHES
        )
        self.muon_filters = ()  # AdamW keeps more of a good start
        self.sequence.copy_(sequence)
        self.shape.copy_(shape * shape.new_tensor(_SHAPE_SCALE))
        self.bias.copy_(both(conv + ".0.bias"))
        self.bias[1] += (shape @ shape.new_tensor(_SHAPE_MEAN)).sum(1)
        self.squeeze.copy_(both(gate + ".0.weight").mT)
        self.squeeze_bias.copy_(both(gate + ".0.bias")[:, None])
        self.excite.copy_(both(gate + ".2.weight").mT)
        self.excite_bias.copy_(both(gate + ".2.bias")[:, None])
        self.output.weight.copy_(torch.tensor(tensors["output.2.weight"]))
        self.output.bias.copy_(torch.tensor(tensors["output.2.bias"]))

        top = self.pool_in_torch(sample)[0]
        centre, variance = top.mean(1), top.var(1)
        scale = (
            both(conv + ".2.weight") / (both(conv + ".2.running_var") + BATCH_NORM_EPSILON).sqrt()
        )
        shift = both(conv + ".2.bias") + scale * (centre - both(conv + ".2.running_mean"))
        self.centre[:, 0], self.variance[:, 0], self.shift[:, 0] = centre, variance, shift
        self.gain[:, 0] = scale * (variance + _EPSILON).sqrt()
