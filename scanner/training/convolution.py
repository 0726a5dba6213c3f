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
_load_at = loader(TILE, step=1, width=TILE)
_load_taps = loader(TAPS, step=1, width=TAPS)


class Summaries(NamedTuple):
    """Of each feature map, after the ReLU and times its channel's sign: batch × channels."""

    top: Tensor
    pooled_mean: Tensor  # of the maxima of neighbours
    mean: Tensor
    variance: Tensor


def one_hot_rows(codes: Codes) -> Array:
    """Return the sequence as `layers.Inputs` does, but as batch × bases × rows, and padded."""
    return np.pad(np.eye(4, dtype=np.float32).take(codes, axis=0), [(0, 0), (0, _PADDING), (0, 0)])


def shape_rows_by(table: Array, codes: Codes) -> Array:
    """The same for shape. `table` is `pentamer_shapes()`, and the values at a window's ends."""
    shapes = np.zeros((len(codes), codes.shape[1] + _PADDING, 5), np.float32)
    _encode(read_only(codes).reshape(codes.shape), table, shapes)
    return shapes


def count_positions(inputs: Array | Codes) -> int:
    return (inputs.shape[1] - _PADDING * (inputs.ndim == 3) - TAPS) // 2 + 1


def convolve(
    inputs: Array | Codes,
    weights: Tensor,
    bias: Tensor,
    sign: Tensor | None = None,
    *,
    top_only: bool = False,
) -> Summaries:
    """Apply `weights`, channels × TAPS × rows, at a stride of 2, to padded rows or to codes.

    With `top_only`, the pooled mean passes no gradient, and the last two are not computed.
    """
    sign = torch.ones_like(bias) if sign is None else sign
    return Summaries(*_Convolution.apply(inputs, weights, bias, sign, not top_only))


def match(
    inputs: Any, weights: Array, bias: Array, sign: Array, is_dense: bool
) -> tuple[Array, Array, Array]:
    """Return the kernels' `filters`, `maps` and `found`."""
    taps = weights.transpose(1, 2, 0)
    if is_codes := inputs.ndim == 2:  # the stride's two bases are looked up at once
        inputs = read_only(inputs).reshape(inputs.shape)
        taps = taps[0::2, :, None] + taps[1::2, None]
    filters = sliced(in_whole_tiles(np.vstack([taps.reshape(-1, len(bias)), bias, sign])))
    # torch's arrays start on a cache line, which numpy's need not.
    kept = len(inputs) if is_dense else 1
    maps = torch.empty(len(filters), kept, count_positions(inputs) + 3, TILE).numpy()
    found = torch.empty(5, len(inputs), len(filters) * TILE).numpy()
    (_match_codes if is_codes else _match_rows)(inputs, filters, maps, found, is_dense)
    return filters, maps, found


def add_top_gradient(
    inputs: Any, found: Array, slopes: Array, of_weights: Array, of_bias: Array
) -> None:
    flat = of_weights.reshape(len(of_bias), -1)
    if inputs.ndim == 2:
        codes = read_only(inputs).reshape(inputs.shape)
        _add_top_gradient_of_codes(codes, found, slopes, flat, of_bias)
    else:
        _add_top_gradient_of_rows(inputs, found, slopes, flat, of_bias)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Any, weights: Any, bias: Any, sign: Any, is_dense: bool) -> Any:
        arrays = weights.detach().numpy(), bias.detach().numpy(), sign.numpy()
        filters, maps, found = match(inputs, *arrays, is_dense)
        ctx.saved = inputs, filters, maps if is_dense else None, found, weights.shape
        summaries = torch.from_numpy(found)[:4, :, : len(bias)].unbind()
        ctx.set_materialize_grads(is_dense)
        ctx.mark_non_differentiable(*() if is_dense else summaries[1:])
        return summaries

    @staticmethod
    def backward(ctx: Any, *slopes: Tensor) -> Any:
        inputs, filters, maps, found, shape = ctx.saved
        of_weights, of_bias = torch.zeros(shape), torch.zeros(shape[0])
        of_top = slopes[_TOP].contiguous().numpy()
        add_top_gradient(inputs, found, of_top, of_weights.numpy(), of_bias.numpy())
        if maps is not None:
            rows = one_hot_rows(inputs) if inputs.ndim == 2 else inputs
            sums = torch.zeros(len(filters), of_weights[0].numel() + 1, TILE)
            every = in_whole_tiles(torch.stack(slopes).numpy())
            _add_dense_gradient(rows, filters, maps, found, every, sums.numpy())
            dense = sums.mT.flatten(0, 1)[: shape[0]]
            of_weights, of_bias = of_weights + dense[:, :-1].reshape(shape), of_bias + dense[:, -1]
        return None, of_weights, of_bias, None, None


def in_whole_tiles(values: Array) -> Any:
    """Fill the last axis, of channels, with zeros."""
    spare = -values.shape[-1] % TILE
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, spare)]) if spare else values


@kernel
def _encode(windows: Codes, table: Array, shapes: Array) -> None:
    for window in range(len(windows)):
        pentamer, shape = 0, shapes[window]
        for base, code in enumerate(windows[window]):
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
def _summarise(values: Array, positions: int, found: Array, row: int, is_dense: bool) -> None:
    previous = top = load(values, 0)
    pools = best = total = squares = zeros()
    for position in range(1, positions):
        current = load(values, position)
        pools += maximum(previous, current)
        top, previous = maximum(top, current), current
    for position in range(positions):  # negative but at the maximum
        best = maximum(best, (load(values, position) - top) * 1e30 + position)
    store(found[_TOP], row, top)
    store(found[_POOLED_MEAN], row, pools * (1 / (positions - 1)))
    store(found[_POSITION_OF_TOP], row, best)
    if is_dense:
        for position in range(positions):
            total += load(values, position)
        mean = total * (1 / positions)
        for position in range(positions):
            squares += (load(values, position) - mean) * (load(values, position) - mean)
        store(found[_MEAN], row, mean)
        store(found[_VARIANCE], row, squares * (1 / positions))


@kernel
def _match_rows(inputs: Array, filters: Array, maps: Array, found: Array, is_dense: bool) -> None:
    """Fill `found`, 5 × batch × channels, and `maps`, slices × (batch or 1) × positions × TILE.

    `filters` is slices × (the weights, then the bias and the sign) × TILE.
    """
    stride, count, positions = 2 * inputs.shape[2], filters.shape[1] - 2, maps.shape[2] - 3
    for part in range(len(filters)):
        weights = filters[part]
        bias, sign = load(weights, count), load(weights, count + 1)
        for window in range(len(inputs)):
            source, values = inputs[window], maps[part, window % maps.shape[1]]
            for position in range(0, positions, 4):
                sums = bias, bias, bias, bias
                sums = _product(source, position * stride, 1, stride, weights, count, sums)
                for row in range(4):
                    store(values, position + row, maximum(sums[row], 0.0) * sign)
            _summarise(values, positions, found, window * len(filters) + part, is_dense)


@kernel
def _match_codes(codes: Codes, filters: Array, maps: Array, found: Array, is_dense: bool) -> None:
    """The same, with weights for each pair of taps and each pair of bases."""
    count, positions = filters.shape[1] - 2, maps.shape[2] - 3
    pairs = np.empty((len(codes), codes.shape[1] // 2), np.int32)  # as places in the weights
    for window in range(len(codes)):
        for pair in range(pairs.shape[1]):
            pairs[window, pair] = (4 * codes[window, 2 * pair] + codes[window, 2 * pair + 1]) * TILE
    for part in range(len(filters)):
        weights = filters[part]
        bias, sign = load(weights, count), load(weights, count + 1)
        for window in range(len(codes)):
            own, values = pairs[window], maps[part, min(window, maps.shape[1] - 1)]
            for position in range(positions):
                total = bias
                for pair in range(TAPS // 2):
                    total += _load_at(weights, 16 * TILE * pair + own[np.uintp(position + pair)])
                store(values, position, maximum(total, 0.0) * sign)
            _summarise(values, positions, found, window * len(filters) + part, is_dense)


@routine
def _add_patches(
    source: Array, found: Array, window: int, slopes: Array, out: Array, of_bias: Array
) -> None:
    """Add to `out`, channels × (TAPS × rows), each maximum's patch of the input times its slope."""
    rows, tops, positions = source.shape[1], found[_TOP, window], found[_POSITION_OF_TOP, window]
    for channel in range(len(out)):
        start = 2 * rows * int(positions[channel])
        slope = slopes[channel] * (np.float32(tops[channel] > 0) - np.float32(tops[channel] < 0))
        of_bias[channel] += slope
        for i in range(rows):
            at, patch = channel * rows + i, _load_taps(source, start + TAPS * i)
            store(out, at, _load_taps(out, TAPS * at) + patch * slope)


@kernel
def _add_top_gradient_of_rows(
    inputs: Array, found: Array, slopes: Array, out: Array, of_bias: Array
) -> None:
    for window in range(len(inputs)):
        _add_patches(inputs[window], found, window, slopes[window], out, of_bias)


@kernel
def _add_top_gradient_of_codes(
    codes: Codes, found: Array, slopes: Array, out: Array, of_bias: Array
) -> None:
    one_hot = np.empty((codes.shape[1], 4), np.float32)
    for window in range(len(codes)):
        one_hot[:] = 0
        for base, code in enumerate(codes[window]):
            one_hot[base, code] = 1
        _add_patches(one_hot, found, window, slopes[window], out, of_bias)


@routine
def is_positive(values: Vector) -> Vector:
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
            won_before = is_positive(load(values, position + 1) - value)
            slope += of_pool * (1.0 - won_before)
        slope *= is_positive(value * sign) * sign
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
