"""The same step as torch takes for a D-SSCA of one layer, many times sooner."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scanner.engines.cpu.vectors import TILE
from scanner.engines.cpu.weights import sliced
from scanner.engines.folding import TAPS
from scanner.models.layers import Attention, ConfigurableDSSCA
from scanner.training import quick_kernels


def _aligned_floats(*shape: int) -> quick_kernels.Array:
    return torch.empty(shape).numpy()  # numpy's own arrays may start in the middle of a cache line


def _in_tiles(values: Any) -> quick_kernels.Array:
    if spare := -values.shape[-1] % TILE:
        values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)])
    return sliced(values)


def _in_channels(tiles: quick_kernels.Array, channels: int) -> Tensor:
    joined = np.moveaxis(tiles, 0, -2).reshape(*tiles.shape[1:-1], -1)
    return torch.from_numpy(joined[..., :channels])


def _places(inputs: quick_kernels.Array) -> int:
    return (inputs.shape[1] - quick_kernels.SPARE_BASES - TAPS) // 2 + 1


class _Summaries(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Any, weight: Tensor, bias: Tensor, sign: Tensor) -> Any:
        taps = weight.detach().numpy().T.reshape(-1, len(bias))
        filters = _in_tiles(np.vstack([taps, bias.detach().numpy(), sign.numpy()]))
        places = _places(inputs)
        maps = _aligned_floats(len(filters), len(inputs), places + 3, TILE)
        kept = _aligned_floats(len(filters), len(inputs), 5, TILE)
        ctx.arguments = inputs, filters, places, maps, kept
        quick_kernels.forward(*ctx.arguments)
        return _in_channels(kept[:, :, :4], len(bias)).transpose(0, 1).contiguous().unbind()

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> Any:
        channels, gradient = slopes[0].shape[1], torch.zeros(ctx.arguments[1].shape).numpy()
        arguments: Any = *ctx.arguments, _in_tiles(torch.stack(slopes, 1).numpy()), gradient
        quick_kernels.backward(*arguments)
        of_filters = _in_channels(gradient, channels)
        of_weight = of_filters[:-2].reshape(TAPS, -1, 1, channels).permute(3, 2, 1, 0)
        return None, of_weight.contiguous(), of_filters[-2], None


def _features(branch: Any, rows: quick_kernels.Array) -> Tensor:
    layer, _, norm = branch.convolution
    sign = torch.where(norm.weight < 0, -1.0, 1.0)
    inputs = rows.take(branch.rows, axis=2)
    top, pooled, means, variances = _Summaries.apply(inputs, layer.weight, layer.bias, sign)
    centre, variance = sign * norm.running_mean, norm.running_var
    if norm.training:
        centre = means.mean(0)
        variance = (variances + (means - centre).square()).mean(0)
        values = len(inputs) * _places(inputs)
        norm.running_mean.lerp_(sign * centre.detach(), norm.momentum)
        norm.running_var.lerp_(variance.detach() * values / (values - 1), norm.momentum)
    scale = sign * norm.weight * (variance + norm.eps).rsqrt()
    both = torch.addcmul(norm.bias, torch.stack([top, pooled]) - centre, scale)
    if isinstance(branch.attention, Attention):
        return both[0] * torch.sigmoid(branch.attention.shared_layer(both).sum(0))
    return both[0]


def quick_logits(network: ConfigurableDSSCA, sequence: Tensor, shape: Tensor) -> Tensor:
    rows = torch.cat([sequence.mT, shape.mT], 2)
    padded = nn.functional.pad(rows, (0, 0, 0, quick_kernels.SPARE_BASES)).numpy()
    features = [_features(branch, padded) for branch in network.branches]
    return network.output(torch.cat(features, 1))[:, 0]
