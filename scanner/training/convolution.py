"""D-SSCA's first layer and its gradient on a CPU, many times faster than torch's.

Later layers need only four summaries of each feature map, so a map never leaves the cache. The
gradient of a map's maximum is one patch of the input. That of its means and variance reaches every
position, and costs as much as the convolution.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scanner.core.bases import Codes
from scanner.core.compiling import kernel, read_only, routine
from scanner.engines.cpu.vectors import TILE, Vector, load, loader, maximum, minimum, store, zeros
from scanner.engines.cpu.weights import sliced
from scanner.engines.folding import TAPS

Array = NDArray[np.float32]

_TOP, _POOLED_MEAN, _MEAN, _VARIANCE, _POSITION_OF_TOP = range(5)
_PADDING = 6  # bases after each window, since positions are computed in fours

_broadcast = loader(1, step=1, width=TILE)
_load_taps = loader(TAPS, step=1, width=TAPS)


class Summaries(NamedTuple):
    """Of each feature map, after the ReLU and times its channel's sign: batch × channels."""

    top: Tensor
    pooled_mean: Tensor  # of the maxima of neighbours
    mean: Tensor
    variance: Tensor


def encode_windows(codes: Codes, shape_table: Array) -> tuple[Array, Array]:
    """Return what `layers.Inputs` does, as batch × bases × rows and padded for `convolve`.

    `shape_table` is `pentamer_shapes()`, and then a layer with the values at a window's ends.
    """
    one_hot, shape = (np.zeros((len(codes), codes.shape[1] + _PADDING, n), "f4") for n in (4, 5))
    _encode(read_only(codes).reshape(codes.shape), shape_table, one_hot, shape)
    return one_hot, shape


def count_positions(inputs: Array) -> int:
    return (inputs.shape[1] - _PADDING - TAPS) // 2 + 1


def convolve(
    inputs: Array,
    weights: Tensor,
    bias: Tensor,
    sign: Tensor | None = None,
    *,
    is_one_hot: bool,
    top_only: bool = False,
) -> Summaries:
    """Apply `weights`, channels × TAPS × rows, at a stride of 2.

    With `top_only`, the other summaries pass no gradient.
    """
    sign = torch.ones_like(bias) if sign is None else sign
    is_dense = torch.is_grad_enabled() and not top_only
    return Summaries(*_Convolution.apply(inputs, weights, bias, sign, is_one_hot, is_dense))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        inputs: Array,
        weights: Any,
        bias: Any,
        sign: Any,
        is_one_hot: bool,
        is_dense: bool,
    ) -> Any:
        channels, taps = len(bias), weights.detach().numpy().transpose(1, 2, 0)
        if is_one_hot:  # the stride's two bases are looked up at once
            taps = taps[0::2, :, None] + taps[1::2, None]
        rows = np.vstack([taps.reshape(-1, channels), bias.detach().numpy(), sign.numpy()])
        filters = sliced(_padded(rows))
        # torch's arrays start on a cache line, which numpy's need not.
        kept = len(inputs) if is_dense else 1
        maps = torch.empty(len(filters), kept, count_positions(inputs) + 3, TILE).numpy()
        found = torch.empty(5, len(inputs), len(filters) * TILE)
        _forward(inputs, is_one_hot, filters, maps, found.numpy())
        ctx.saved = inputs, filters, maps if is_dense else None, found.numpy(), sign.numpy()
        summaries = found[:4, :, :channels].unbind()
        ctx.set_materialize_grads(is_dense)
        ctx.mark_non_differentiable(*() if is_dense else summaries[1:])
        return summaries

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> Any:
        inputs, filters, maps, found, sign = ctx.saved
        channels = len(sign)
        of_top = slopes[_TOP].numpy() * sign * (found[_TOP, :, :channels] != 0)
        of_weights, of_bias = np.zeros((channels, TAPS * inputs.shape[2]), "f4"), of_top.sum(0)
        _add_top_gradient(inputs, found[_POSITION_OF_TOP], np.ascontiguousarray(of_top), of_weights)
        if maps is not None:
            sums = torch.zeros(len(filters), of_weights.shape[1] + 1, TILE).numpy()
            _add_dense_gradient(
                inputs, filters, maps, found, _padded(torch.stack(slopes).numpy()), sums
            )
            dense = sums.transpose(0, 2, 1).reshape(-1, sums.shape[1])[:channels]
            of_weights, of_bias = of_weights + dense[:, :-1], of_bias + dense[:, -1]
        gradients = of_weights.reshape(channels, TAPS, -1), of_bias
        return None, *map(torch.from_numpy, gradients), None, None, None


def _padded(values: Array) -> Any:
    """Fill the last axis, of channels, to whole tiles."""
    spare = -values.shape[-1] % TILE
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)]) if spare else values


@kernel
def _encode(windows: Codes, table: Array, one_hot: Array, shapes: Array) -> None:
    for window in range(len(windows)):
        pentamer, shape = 0, shapes[window]
        for base, code in enumerate(windows[window]):
            one_hot[window, base, code] = 1
            pentamer = (pentamer << 2 | code) & 1023
            for row in range(5):
                shape[base, row] = table[2, 0, row]
                if base >= 4:
                    shape[base - 2, row] = table[1, pentamer, row]
            for row in (1, 4):  # those of the steps between bases
                if base >= 4:
                    into = table[0, pentamer, row]
                    shape[base - 3, row] = into if base == 4 else (shape[base - 3, row] + into) / 2


@routine
def _product(
    inputs: Array, start: int, step: int, stride: int, weights: Array, count: int, sums: Any
) -> Any:
    """Add Σₖ inputs.flat[start + r × stride + k × step] × weights[k] to the r-th of four sums."""
    first, second, third, fourth = sums
    for k in range(count):
        weight, place = load(weights, k), start + k * step
        first += _broadcast(inputs, place) * weight
        second += _broadcast(inputs, place + stride) * weight
        third += _broadcast(inputs, place + 2 * stride) * weight
        fourth += _broadcast(inputs, place + 3 * stride) * weight
    return first, second, third, fourth


@routine
def _summarise(values: Array, positions: int, found: Array, row: int) -> None:
    previous = top = total = load(values, 0)
    pools = squares = best = zeros()
    for position in range(1, positions):
        current = load(values, position)
        pools += maximum(previous, current)
        top, total, previous = maximum(top, current), total + current, current
    mean = total * (1 / positions)
    for position in range(positions):
        current = load(values, position)
        squares += (current - mean) * (current - mean)
        best = maximum(best, (current - top) * 1e30 + position)  # negative but at the maximum
    store(found[_TOP], row, top)
    store(found[_POOLED_MEAN], row, pools * (1 / (positions - 1)))
    store(found[_MEAN], row, mean)
    store(found[_VARIANCE], row, squares * (1 / positions))
    store(found[_POSITION_OF_TOP], row, best)


@kernel
def _forward(inputs: Array, is_one_hot: bool, filters: Array, maps: Array, found: Array) -> None:
    """Fill `found`, 5 × batch × channels, and `maps`, slices × (batch or 1) × positions × TILE.

    `filters` is slices × (the weights, then the bias and the sign) × TILE.
    """
    stride, count, positions = 2 * inputs.shape[2], filters.shape[1] - 2, maps.shape[2] - 3
    dimers = np.zeros((len(inputs), inputs.shape[1] // 2 * is_one_hot), np.uint8)
    for window in range(len(inputs)):
        for pair in range(dimers.shape[1]):
            first, second = inputs[window, 2 * pair], inputs[window, 2 * pair + 1]
            dimer = 4 * first[1] + 8 * first[2] + 12 * first[3]
            dimers[window, pair] = dimer + second[1] + 2 * second[2] + 3 * second[3]
    for part in range(len(filters)):
        weights = filters[part]
        bias, sign = load(weights, count), load(weights, count + 1)
        for window in range(len(inputs)):
            source, pairs, values = (
                inputs[window],
                dimers[window],
                maps[part, window % maps.shape[1]],
            )
            if is_one_hot:
                for position in range(positions):
                    total = bias
                    for pair in range(TAPS // 2):
                        total += load(weights, 16 * pair + pairs[np.uintp(position + pair)])
                    store(values, position, maximum(total, 0.0) * sign)
            else:
                for position in range(0, positions, 4):
                    sums = bias, bias, bias, bias
                    sums = _product(source, position * stride, 1, stride, weights, count, sums)
                    for row in range(4):
                        store(values, position + row, maximum(sums[row], 0.0) * sign)
            _summarise(values, positions, found, window * len(filters) + part)


@kernel
def _add_top_gradient(inputs: Array, positions: Array, slopes: Array, out: Array) -> None:
    """Add to `out`, channels × (TAPS × rows), each maximum's patch of the input times its slope."""
    rows = inputs.shape[2]
    for window in range(len(inputs)):
        source = inputs[window]
        for channel in range(len(out)):
            start, slope = 2 * rows * int(positions[window, channel]), slopes[window, channel]
            for i in range(rows):
                at, patch = channel * rows + i, _load_taps(source, start + TAPS * i)
                store(out, at, _load_taps(out, TAPS * at) + patch * slope)


@routine
def _is_positive(values: Vector) -> Vector:
    return minimum(maximum(values, 0.0) * 1e30, 1.0)


@routine
def _turn_into_slopes(values: Array, found: Array, slopes: Array, row: int, sign: Any) -> Any:
    """Overwrite a map with its gradient before the ReLU, and return the sum of that."""
    positions = len(values) - 3
    of_pool = load(slopes[_POOLED_MEAN], row) * (1 / (positions - 1))
    of_spread = load(slopes[_VARIANCE], row) * (2 / positions)
    of_all = load(slopes[_MEAN], row) * (1 / positions) - of_spread * load(found[_MEAN], row)
    total = won_before = zeros()
    for position in range(positions):
        value = load(values, position)
        slope = of_all + of_spread * value + of_pool * won_before
        if position + 1 < positions:
            won_before = _is_positive(load(values, position + 1) - value)
            slope += of_pool * (1.0 - won_before)
        slope *= _is_positive(value * sign) * sign
        store(values, position, slope)
        total += slope
    return total


@kernel
def _add_dense_gradient(
    inputs: Array, filters: Array, maps: Array, found: Array, slopes: Array, out: Array
) -> None:
    """Add that of the means and variance to `out`, slices × (TAPS × rows, then the bias) × TILE."""
    stride, count, positions = 2 * inputs.shape[2], out.shape[1] - 1, maps.shape[2] - 3
    for part in range(len(filters)):
        sign, sums = load(filters[part], filters.shape[1] - 1), out[part]
        for window in range(len(inputs)):
            source, values = inputs[window], maps[part, window]
            of_bias = _turn_into_slopes(values, found, slopes, window * len(filters) + part, sign)
            store(sums, count, load(sums, count) + of_bias)
            for k in range(0, count, 4):
                before = load(sums, k), load(sums, k + 1), load(sums, k + 2), load(sums, k + 3)
                after = _product(source, k, stride, 1, values, positions, before)
                for row in range(4):
                    store(sums, k + row, after[row])
