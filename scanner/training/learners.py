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
from scanner.models.networks.dssca import Sizes, is_plain, output_weights, tensor_sizes
from scanner.models.shapes import pentamer_shapes
from scanner.training.attention import EPSILON, Attended
from scanner.training.convolution import (
    Array,
    convolve,
    count_positions,
    one_hot_rows,
    shape_rows_by,
)

SPREAD = 1 / 3  # of a sparse filter's matches in random sequence; the less, the faster it turns
_THRESHOLD = 2.3  # in spreads, where its ReLU starts: about a third of windows reach it
MOMENTUM = 0.02
_SHAPE_MEAN = np.mean(pentamer_shapes(), axis=(0, 1))
_SHAPE_SCALE = 2 * np.std(pentamer_shapes(), axis=(0, 1))  # about the spread of a one-hot row
_BASE_ROWS = [0, 1, 2, 3]


@functools.cache
def _shape_table(standardised: bool) -> Array:
    into, out_of = pentamer_shapes()
    table = np.stack([into, out_of, 0 * into])
    return ((table - _SHAPE_MEAN) / _SHAPE_SCALE if standardised else table).astype(np.float32)


@functools.cache
def covariance(branch: str) -> Tensor:
    """Of the rows under a filter, in random sequence."""
    codes = np.random.default_rng(0).integers(4, size=(10_000, TAPS + 6), dtype=np.uint8)
    rows = one_hot_rows(codes) if branch == "seq" else shape_rows_by(_shape_table(True), codes)
    return torch.tensor(rows[:, 3 : 3 + TAPS]).flatten(1).T.cov()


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
            table = _shape_table(self.standardised)
            features = [_branch_on_cpu(branch, codes, table) for branch in network.branches]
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


def _branch_on_cpu(branch: Any, codes: Codes, shape_table: Array) -> Tensor:
    """Compute a `layers.Branch` of one layer, whose batch norm sees every position."""
    layer, _, norm = branch.convolution
    inputs = codes if branch.rows == _BASE_ROWS else shape_rows_by(shape_table, codes)
    if branch.rows not in (_BASE_ROWS, SHAPE_ROWS):
        inputs = np.concatenate([one_hot_rows(codes), inputs], axis=2).take(branch.rows, axis=2)
    sign = torch.where(norm.weight < 0, -1.0, 1.0)  # a negative scale pools a map's minimum
    maps = convolve(inputs, layer.weight[:, 0].mT, layer.bias, sign)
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


class Branch(nn.Module):
    """One branch of `DsscaLearner`. It reads `seq` or `shape`."""

    def __init__(self, name: str, filters: int, is_sparse: bool) -> None:
        super().__init__()
        self.name, self.is_sparse = name, is_sparse
        self.filters = nn.Parameter(0.1 * torch.randn(filters, TAPS, 4 if name == "seq" else 5))
        self.bias = nn.Parameter(torch.full((filters,), -_THRESHOLD * SPREAD * is_sparse))
        self.gain = nn.Parameter(torch.ones(filters))
        # Where a sparse channel is silent, its shift is all that its gate has to act on.
        self.shift = nn.Parameter(torch.randn(filters) * is_sparse)
        self.squeeze = nn.Parameter(torch.randn(HIDDEN, filters) / filters**0.5 / 2)
        self.squeeze_bias = nn.Parameter(0.3 - (self.squeeze @ self.shift).detach())
        self.excite = nn.Parameter(0.2 * torch.randn(HIDDEN, filters))
        self.excite_bias = nn.Parameter(torch.full((filters,), 0.1))
        self.inputs = Inputs()
        self.moments: Tensor  # the centre and the variance of each channel's maximum
        self.register_buffer("moments", torch.stack([torch.zeros(filters), torch.ones(filters)]))
        self.keep_spread()

    @torch.no_grad()
    def keep_spread(self) -> None:
        """Scale sparse filters so that their biases stay thresholds, in standard deviations."""
        if self.is_sparse:
            flat = self.filters.flatten(1)
            variances = (flat @ covariance(self.name).to(flat.device) * flat).sum(1, keepdim=True)
            flat.mul_(SPREAD * variances.rsqrt())

    def _filters(self) -> Tensor:
        if self.is_sparse and self.name == "seq":  # or each tap would be one more bias
            return self.filters - self.filters.mean(2, keepdim=True)
        return self.filters

    def pool_in_torch(self, codes: Codes) -> tuple[Tensor, Tensor]:
        """Return each channel's maximum and its pooled mean, batch × channels.

        The mean only steers the gate, and passes no gradient to the filters.
        """
        sequence, shape = self.inputs(torch.tensor(codes, device=self.bias.device))
        rows = sequence if self.name == "seq" else _standardised(shape)
        maps = nn.functional.conv1d(rows, self._filters().mT, self.bias, stride=2)
        pools = torch.maximum(maps[..., :-1], maps[..., 1:]).detach().relu()
        return maps.max(2).values.relu(), pools.mean(2)

    def inputs_on_cpu(self, codes: Codes) -> Codes | Array:
        return codes if self.name == "seq" else shape_rows_by(_shape_table(True), codes)

    def pool_on_cpu(self, codes: Codes) -> tuple[Tensor, Tensor]:
        return convolve(self.inputs_on_cpu(codes), self._filters(), self.bias, top_only=True)[:2]

    def attend_in_torch(
        self, top: Tensor, mean: Tensor, output: Tensor, kept: Tensor, moments: Tensor
    ) -> Tensor:
        centre, variance = moments
        if self.training:
            variance, centre = torch.var_mean(top, 0, correction=0)
            moments.copy_(torch.stack([centre, variance]).detach())
        scale = self.gain.abs() * (variance + EPSILON).rsqrt()
        both = torch.addcmul(self.shift, torch.stack([top, mean]) - centre, scale)
        hidden = (both @ self.squeeze.T + self.squeeze_bias).relu()
        gates = torch.sigmoid((hidden @ self.excite + self.excite_bias).relu().sum(0))
        return (both[0] * gates * kept) @ output

    def table(self, output: Tensor) -> Tensor:
        """Return the weights after the pools, as `attention`'s kernels take them."""
        rows = torch.stack([self.gain.abs(), self.shift, self.excite_bias, output])
        return torch.cat([rows, self.squeeze, self.excite])

    def attend_on_cpu(
        self, top: Tensor, mean: Tensor, output: Tensor, kept: Tensor, moments: Tensor
    ) -> Tensor:
        table = self.table(output)
        return Attended.apply(top, mean, table, self.squeeze_bias, kept, moments, self.training)

    def forward(self, codes: Codes, output: Tensor, kept: Tensor) -> Tensor:
        """Return this branch's term of each logit."""
        moments = self.moments.clone()
        if self.training:
            self.keep_spread()
        if self.bias.is_cpu:
            term = self.attend_on_cpu(*self.pool_on_cpu(codes), output, kept, moments)
        else:
            term = self.attend_in_torch(*self.pool_in_torch(codes), output, kept, moments)
        self.moments.lerp_(moments, MOMENTUM)
        return term

    def _names(self) -> tuple[str, str]:
        return f"convolution_{self.name}_1", f"attention_{self.name}.shared_layer"

    def _row_scales(self) -> tuple[Tensor, Tensor]:
        """Return the means and scales by which its rows are standardised."""
        of_rows = ([0.0] * 4, [1.0] * 4) if self.name == "seq" else (_SHAPE_MEAN, _SHAPE_SCALE)
        return self.bias.new_tensor(of_rows[0]), self.bias.new_tensor(of_rows[1])

    def published(self) -> dict[str, Tensor]:
        """A gain is never negative, since the published network would then pool minima."""
        (conv, gate), (means, scales) = self._names(), self._row_scales()
        filters = self._filters() / scales
        return {
            f"{conv}.0.weight": filters.mT[:, None],
            f"{conv}.0.bias": self.bias - (filters @ means).sum(1),
            f"{conv}.2.weight": self.gain.abs(),
            f"{conv}.2.bias": self.shift,
            f"{conv}.2.running_mean": self.moments[0],
            f"{conv}.2.running_var": self.moments[1] + EPSILON - BATCH_NORM_EPSILON,
            f"{gate}.0.weight": self.squeeze,
            f"{gate}.0.bias": self.squeeze_bias,
            f"{gate}.2.weight": self.excite.T,
            f"{gate}.2.bias": self.excite_bias,
        }

    def take_over(self, tensors: Tensors, sample: Codes) -> None:
        (conv, gate), (means, scales) = self._names(), self._row_scales()
        given = {name: torch.tensor(value) for name, value in tensors.items()}
        filters = given[f"{conv}.0.weight"][:, 0].mT
        self.filters.copy_(filters * scales)
        self.bias.copy_(given[f"{conv}.0.bias"] + (filters @ means).sum(1))
        self.excite_bias.copy_(given[f"{gate}.2.bias"])
        for own, theirs in (
            (self.squeeze, given[f"{gate}.0.weight"]),
            (self.squeeze_bias, given[f"{gate}.0.bias"]),
            (self.excite, given[f"{gate}.2.weight"].T),
        ):
            own.zero_()[: len(theirs)] = theirs  # it may have fewer hidden units

        variance, centre = torch.var_mean(self.pool_in_torch(sample)[0], 0)
        spread = (given[f"{conv}.2.running_var"] + BATCH_NORM_EPSILON).sqrt()
        scale = given[f"{conv}.2.weight"] / spread
        self.shift.copy_(
            given[f"{conv}.2.bias"] + scale * (centre - given[f"{conv}.2.running_mean"])
        )
        self.gain.copy_(scale * (variance + EPSILON).sqrt())
        self.moments.copy_(torch.stack([centre, variance]))


class DsscaLearner(Learner):
    """D-SSCA in the form that trains well. It may have no `shape` filter.

    Shape rows are standardised, and each channel is normalised after pooling, by the statistics of
    its maximum. Both fold exactly into the published layers.

    `sparse` filters start silent in most windows, and keep their spread. Otherwise nearly every
    window takes a filter past its ReLU, and its bias never learns to pass real matches alone.
    """

    bases_at_once = 512 * WINDOW

    def __init__(
        self, sequence: int = 128, shape: int = 128, dropout: float = 0.0, sparse: bool = False
    ) -> None:
        super().__init__()
        self.counts = {
            name: count for name, count in (("seq", sequence), ("shape", shape)) if count
        }
        branches = [Branch(*it, sparse) for it in self.counts.items()]
        self.branches: Any = nn.ModuleList(branches)
        self.output, self.dropout = nn.Linear(sequence + shape, 1), dropout
        self.muon_filters = [it.filters for it in branches if it.name == "shape" or not sparse]
        self.mask: Tensor
        mask = nn.functional.dropout(torch.ones(2**20), dropout)
        self.register_buffer("mask", mask, persistent=False)

    @classmethod
    @torch.no_grad()
    def starting_from(cls, tensors: Tensors, sample: Codes, dropout: float = 0.0) -> "DsscaLearner":
        """Take over a model's weights, normalising its channels by a sample of the new windows."""
        sequence, shape = output_weights(tensors)
        learner = cls(len(sequence), len(shape) if shape.any() else 0, dropout)
        learner.muon_filters = ()  # AdamW keeps more of a good start
        for branch in learner.branches:
            branch.take_over(tensors, sample)
        weights = torch.tensor(tensors["output.2.weight"])
        learner.output.weight.copy_(weights[:, : learner.output.in_features])
        learner.output.bias.copy_(torch.tensor(tensors["output.2.bias"]))
        return learner

    def _kept(self, windows: int, channels: int) -> Tensor:
        """Slices of one mask, since drawing a new one costs a tenth of a step."""
        if not (self.training and self.dropout):
            return self.mask.new_ones(1, channels)
        start = int(torch.randint(len(self.mask) - windows * channels, ()))
        return self.mask[start : start + windows * channels].view(windows, channels)

    def forward(self, codes: Codes) -> Tensor:
        logits: Tensor = self.output.bias
        outputs = self.output.weight[0].split(list(self.counts.values()))
        for branch, output in zip(self.branches, outputs, strict=True):
            logits = logits + branch(codes, output, self._kept(len(codes), len(output)))
        return logits

    @torch.no_grad()
    def model(self) -> Model:
        """A file has no empty branch, so one silent filter stands for a lack of shape."""
        sizes = tensor_sizes(Sizes(self.counts["seq"], self.counts.get("shape", 1)))
        tensors = {name: np.zeros(shape, np.float32) for name, shape in sizes.items()}
        for branch in self.branches:
            for name, value in branch.published().items():
                tensors[name][...] = value.cpu().numpy()
        tensors["output.2.weight"][:, : self.output.in_features] = self.output.weight.cpu().numpy()
        tensors["output.2.bias"][:] = self.output.bias.item()
        return Model(tensors, {"architecture": "dssca"})
