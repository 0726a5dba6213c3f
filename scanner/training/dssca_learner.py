"""D-SSCA in the form that trains well, and the way between it and a model's tensors.

Shape rows are standardised, and each channel is normalised after pooling, by the statistics of
its maximum. Both fold exactly into the published layers.
"""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scanner.core.bases import WINDOW, Codes
from scanner.engines.cpu.vectors import TILE
from scanner.engines.cpu.weights import sliced
from scanner.engines.folding import BATCH_NORM_EPSILON, HIDDEN, TAPS
from scanner.models.layers import Inputs
from scanner.models.model import Model, Tensors
from scanner.models.shapes import pentamer_shapes
from scanner.training import dssca_kernels
from scanner.training.learner import Learner

FILTERS = 128
_BRANCHES = ("seq", "shape")
_EPSILON = 1e-3
_MOMENTUM = 0.02
_SHAPE_MEAN = np.mean(pentamer_shapes(), axis=(0, 1))
_SHAPE_SCALE = 2 * np.std(pentamer_shapes(), axis=(0, 1))  # about the spread of a one-hot row


@functools.cache
def _shape_table() -> dssca_kernels.Array:
    into, out_of = pentamer_shapes()
    return ((np.stack([into, out_of, 0 * into]) - _SHAPE_MEAN) / _SHAPE_SCALE).astype(np.float32)


class _PoolOnCpu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, windows: Tensor, sequence: Tensor, shape: Tensor, bias: Tensor) -> Any:
        taps, biases = sequence.detach().numpy().transpose(1, 2, 0), bias.detach().numpy()
        dimers = (taps[0::2, :, None] + taps[1::2, None] + biases[0] / 8).reshape(-1, len(sequence))
        filters = np.vstack([shape.detach().numpy().reshape(len(shape), -1).T, biases[1]])
        shapes = np.zeros((len(windows), WINDOW + 2, 5), np.float32)
        pooled = np.empty((3, len(windows), 2, len(sequence)), np.float32)
        dssca_kernels.forward(
            windows.numpy(), _shape_table(), sliced(dimers), sliced(filters), shapes, pooled
        )
        ctx.inputs = windows.numpy(), shapes, pooled[2]
        top, mean = torch.from_numpy(pooled[0]), torch.from_numpy(pooled[1])
        ctx.mark_non_differentiable(mean)
        return top, mean

    @staticmethod
    def backward(ctx: Any, slopes: Tensor, _: Tensor) -> Any:
        windows, shapes, places = ctx.inputs
        gradients = dssca_kernels.backward(windows, shapes, places, slopes.contiguous().numpy())
        return None, *map(torch.from_numpy, gradients), slopes.sum(0)


class DsscaLearner(Learner):
    """Several `outputs` give logits of batch × outputs. A first axis of 2 is the branch."""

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

    def pool_literally(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """Return each channel's maximum before the ReLU, and its mean: batch × 2 × filters."""
        sequence, shape = self.inputs(windows)
        shape = ((shape.mT - shape.new_tensor(_SHAPE_MEAN)) / shape.new_tensor(_SHAPE_SCALE)).mT
        branches = zip((sequence, shape), (self.sequence, self.shape), self.bias, strict=True)
        maps = torch.stack([nn.functional.conv1d(x, w.mT, b, stride=2) for x, w, b in branches], 1)
        pools = torch.maximum(maps[..., :-1], maps[..., 1:]).detach().relu()
        return maps.max(3).values, pools.mean(3)

    def pool_on_cpu(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The same, by kernels that take channels in whole tiles."""
        filters = len(self.sequence)
        if not (spare := -filters % TILE):
            return _PoolOnCpu.apply(windows, self.sequence, self.shape, self.bias)
        sequence, shape = (
            nn.functional.pad(w, (0, 0, 0, 0, 0, spare)) for w in (self.sequence, self.shape)
        )
        top, mean = _PoolOnCpu.apply(
            windows, sequence, shape, nn.functional.pad(self.bias, (0, spare))
        )
        return top[..., :filters], mean[..., :filters]

    def forward(self, codes: Codes) -> Tensor:
        windows = torch.tensor(codes, device=self.bias.device)
        top, mean = (self.pool_on_cpu if windows.is_cpu else self.pool_literally)(windows)
        top, mean = top.relu().transpose(0, 1), mean.transpose(0, 1)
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

        top = self.pool_literally(torch.tensor(sample))[0].relu()
        centre, variance = top.mean(0), top.var(0)
        scale = (
            both(conv + ".2.weight") / (both(conv + ".2.running_var") + BATCH_NORM_EPSILON).sqrt()
        )
        shift = both(conv + ".2.bias") + scale * (centre - both(conv + ".2.running_mean"))
        self.centre[:, 0], self.variance[:, 0], self.shift[:, 0] = centre, variance, shift
        self.gain[:, 0] = scale * (variance + _EPSILON).sqrt()
