"""The layers of a D-SSCA's branch after its pools, and their gradient, on a CPU.

torch spends longer on these few small layers than the kernels of `convolution` do on the first.
`learners.Branch.attend_in_torch` computes the same.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from scanner.core.compiling import kernel, routine
from scanner.engines.cpu.vectors import TILE, Vector, load, loader, maximum, store, sum_lanes, zeros
from scanner.engines.folding import HIDDEN
from scanner.training.convolution import Array, in_whole_tiles, is_positive

EPSILON = 1e-3  # added to a channel's variance
# The rows of the table of weights, each with a value for every channel.
GAIN, _SHIFT, _EXCITE_BIAS, OUTPUT, _SQUEEZE = range(5)
_EXCITE = _SQUEEZE + HIDDEN
_CENTRE, _VARIANCE = range(2)

_broadcast = loader(1, step=1, width=TILE)


class Attended(torch.autograd.Function):
    """From each channel's maximum and pooled mean, batch × channels, to a term of the logit.

    `moments` are the centre and the variance that normalise a channel; in training they are set to
    those of the batch. `kept` is dropout's mask, or one row of ones.
    """

    @staticmethod
    def forward(
        context: Any,
        top: Tensor,
        mean: Tensor,
        table: Tensor,
        squeeze_bias: Tensor,
        kept: Tensor,
        moments: Tensor,
        is_training: bool,
    ) -> Any:
        context.channels = top.shape[1]
        tops, means, weights, mask, own = (
            in_whole_tiles(it.detach().contiguous().numpy())
            for it in (top, mean, table, kept, moments)
        )
        if is_training:
            measure(tops, own)
            moments.numpy()[:] = own[:, : context.channels]
        hidden, logits = np.empty((len(top), 2, HIDDEN), "f4"), np.empty(len(top), "f4")
        context.saved = tops, means, norms_of(own), weights, mask, hidden
        arguments: Any = *context.saved, squeeze_bias.detach().numpy(), logits
        attend(*arguments)
        return torch.from_numpy(logits)

    @staticmethod
    def backward(context: Any, *slopes: Tensor) -> Any:
        """Take the moments to be the batch's. The means pass no gradient."""
        tops, _, _, weights, *_ = context.saved
        of_tops, of_weights = torch.empty(tops.shape), torch.zeros(weights.shape)
        of_bias = torch.zeros(HIDDEN)
        arrays = (it.numpy() for it in (slopes[0].contiguous(), of_tops, of_weights, of_bias))
        add_gradients(*context.saved, *arrays)
        real = np.s_[:, : context.channels]
        return of_tops[real], None, of_weights[real], of_bias, None, None, None


def norms_of(moments: Array) -> Array:
    """Return the centre and the scale that standardise each channel."""
    return np.stack([moments[_CENTRE], 1 / np.sqrt(moments[_VARIANCE] + np.float32(EPSILON))])


@kernel
def measure(tops: Array, moments: Array) -> None:
    count, parts = len(tops), tops.shape[1] // TILE
    for part in range(parts):
        total = squares = zeros()
        for window in range(count):
            total += load(tops, window * parts + part)
        centre = total * (1 / count)
        for window in range(count):
            offset = load(tops, window * parts + part) - centre
            squares += offset * offset
        store(moments[_CENTRE], part, centre)
        store(moments[_VARIANCE], part, squares * (1 / count))


@routine
def _sigmoid(x: Vector) -> Vector:
    """For x ≥ 0, from the series of exp(x / 16)."""
    x = x * (1 / 16)
    power = (((x * (1 / 24) + 1 / 6) * x + 0.5) * x + 1.0) * x + 1.0
    for _ in range(4):
        power *= power
    return 1.0 - 1.0 / (power + 1.0)


@routine
def _standard(pools: Array, norms: Array, part: int) -> Vector:
    return (load(pools, part) - load(norms[0], part)) * load(norms[1], part)


@routine
def _normalise(top: Array, mean: Array, norms: Array, weights: Array, out: Array) -> None:
    for part in range(len(top) // TILE):
        gain, shift = load(weights[GAIN], part), load(weights[_SHIFT], part)
        store(out[0], part, _standard(top, norms, part) * gain + shift)
        store(out[1], part, _standard(mean, norms, part) * gain + shift)


@routine
def _project(values: Array, row: Array) -> tuple[float, float]:
    """Return the products of a row of weights with the values of the maxima and of the means."""
    of_top = of_mean = zeros()
    for part in range(len(row) // TILE):
        weight = load(row, part)
        of_top += load(values[0], part) * weight
        of_mean += load(values[1], part) * weight
    return sum_lanes(of_top), sum_lanes(of_mean)


@routine
def _expand(units: Array, rows: Array, part: int, start: Vector) -> tuple[Vector, Vector]:
    """Weigh `HIDDEN` rows by the units of the maxima, and by those of the means."""
    of_top = of_mean = start
    for unit in range(HIDDEN):
        weight = load(rows[unit], part)
        of_top += _broadcast(units, unit) * weight
        of_mean += _broadcast(units, HIDDEN + unit) * weight
    return of_top, of_mean


@routine
def _add(row: Array, part: int, value: Vector) -> None:
    store(row, part, load(row, part) + value)


@routine
def _add_products(rows: Array, part: int, units: Array, of_top: Vector, of_mean: Vector) -> None:
    for unit in range(HIDDEN):
        both = _broadcast(units, unit) * of_top + _broadcast(units, HIDDEN + unit) * of_mean
        _add(rows[unit], part, both)


@kernel
def attend(
    tops: Array,
    means: Array,
    norms: Array,
    weights: Array,
    mask: Array,
    hidden: Array,
    squeeze_bias: Array,
    logits: Array,
) -> None:
    values = np.empty_like(norms)
    for window in range(len(tops)):
        units, kept = hidden[window], mask[min(window, len(mask) - 1)]
        _normalise(tops[window], means[window], norms, weights, values)
        for unit in range(HIDDEN):
            for kind, total in enumerate(_project(values, weights[_SQUEEZE + unit])):
                units[kind, unit] = max(total + squeeze_bias[unit], np.float32(0))
        terms = zeros()
        for part in range(len(kept) // TILE):
            top, mean = _expand(units, weights[_EXCITE:], part, load(weights[_EXCITE_BIAS], part))
            gate = _sigmoid(maximum(top, 0.0) + maximum(mean, 0.0))
            terms += gate * load(values[0], part) * load(kept, part) * load(weights[OUTPUT], part)
        logits[window] = sum_lanes(terms)


@kernel
def add_gradients(
    tops: Array,
    means: Array,
    norms: Array,
    weights: Array,
    mask: Array,
    hidden: Array,
    slopes: Array,
    of_tops: Array,
    of_weights: Array,
    of_bias: Array,
) -> None:
    parts = tops.shape[1] // TILE
    values, of_gates, of_units = np.empty_like(norms), np.empty_like(norms), hidden[0].copy()
    for window in range(len(tops)):
        top, mean, units, of_top = tops[window], means[window], hidden[window], of_tops[window]
        _normalise(top, mean, norms, weights, values)
        kept = mask[min(window, len(mask) - 1)]
        _through_gates(values, weights, units, kept, slopes[window], of_top, of_gates, of_weights)
        for unit in range(HIDDEN):
            for kind, total in enumerate(_project(of_gates, weights[_EXCITE + unit])):
                of_units[kind, unit] = total * np.float32(units[kind, unit] > 0)
                of_bias[unit] += of_units[kind, unit]
        _through_squeeze(top, mean, norms, values, weights, of_units, of_top, of_weights)

    for part in range(parts):  # through the batch's centre and variance
        scale = load(weights[GAIN], part) * load(norms[1], part)
        of_shift = load(of_weights[_SHIFT], part) * (1 / len(tops))
        of_gain = load(of_weights[GAIN], part) * (1 / len(tops))
        for window in range(len(tops)):
            shared = of_shift + of_gain * _standard(tops[window], norms, part)
            store(of_tops[window], part, (load(of_tops[window], part) - shared) * scale)


@routine
def _through_gates(
    values: Array,
    weights: Array,
    units: Array,
    kept: Array,
    slope: float,
    of_top: Array,
    of_gates: Array,
    of_weights: Array,
) -> None:
    for part in range(len(kept) // TILE):
        top, mean = _expand(units, weights[_EXCITE:], part, load(weights[_EXCITE_BIAS], part))
        gate, value = _sigmoid(maximum(top, 0.0) + maximum(mean, 0.0)), load(values[0], part)
        passed = gate * load(kept, part) * slope
        of_value = passed * load(weights[OUTPUT], part)
        of_input = of_value * value * (1.0 - gate)
        top, mean = of_input * is_positive(top), of_input * is_positive(mean)
        store(of_top, part, of_value)
        store(of_gates[0], part, top)
        store(of_gates[1], part, mean)
        _add(of_weights[OUTPUT], part, passed * value)
        _add(of_weights[_EXCITE_BIAS], part, top + mean)
        _add_products(of_weights[_EXCITE:], part, units, top, mean)


@routine
def _through_squeeze(
    top: Array,
    mean: Array,
    norms: Array,
    values: Array,
    weights: Array,
    of_units: Array,
    of_top: Array,
    of_weights: Array,
) -> None:
    for part in range(len(top) // TILE):
        pools = load(values[0], part), load(values[1], part)
        _add_products(of_weights[_SQUEEZE:], part, of_units, pools[0], pools[1])
        by_top, by_mean = _expand(of_units, weights[_SQUEEZE:], part, zeros())
        by_top += load(of_top, part)
        store(of_top, part, by_top)
        _add(of_weights[_SHIFT], part, by_top + by_mean)
        of_gain = by_top * _standard(top, norms, part) + by_mean * _standard(mean, norms, part)
        _add(of_weights[GAIN], part, of_gain)
