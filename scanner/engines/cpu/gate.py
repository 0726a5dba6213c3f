"""The attention gate and the output layer: all the work that is particular to one window.

In a trained network most hidden units are zero all along a block, and many gates do not move.
Both are left out, in ways that change no bit.
"""

import numpy as np

from scanner.core.compiling import routine
from scanner.engines.cpu.vectors import (
    TILE,
    Vector,
    load,
    loader,
    maximum,
    minimum,
    multiplier,
    store,
    sum_eighths,
    sum_lanes,
    zeros,
)
from scanner.engines.cpu.weights import BLOCK, GATE_POLYNOMIAL, Array, Head, Scratch, Steps
from scanner.engines.folding import HIDDEN, POOLS

Firing = tuple[int, int]  # hidden units, four bits each, and their count

_MEAN, _TOP = 0, 1  # the two kinds of row, which alternate
_SCALES = np.array([1 / POOLS, 1], np.float32)
_MOST, _LEAST = 2 * BLOCK, 2 * BLOCK + 2  # rows of `hidden` with each unit's range in the block

_load_hidden = loader(HIDDEN, step=HIDDEN, width=HIDDEN)
_squeeze_rows = multiplier(range(0, TILE, TILE // 8), stride=TILE, group=TILE // 8)
_spread = loader(1, step=1, width=TILE)


@routine
def _squeeze(head: Head, pooled: Array, steps: Steps, hidden: Array) -> None:
    """Fill the hidden layer.

    Five rows at a time hide the multipliers' latency better than four. Both arrays have room for
    the rows that this adds at the end.
    """
    bias = _load_hidden(head.squeeze_bias, 0)
    for row in range(2 * steps[0], 2 * steps[1], 5):
        sums = (zeros(), zeros(), zeros(), zeros(), zeros())
        for part in range(len(head.squeeze)):
            sums = _squeeze_rows(pooled[part], row * TILE, head.squeeze[part], sums)
        for at, total in enumerate(sums, row):
            scale = _SCALES[at & 1]
            store(hidden, at, maximum(sum_eighths(total) * scale + bias, 0.0))


@routine
def _firing(hidden: Array, steps: Steps, kind: int) -> Firing:
    """Record the units' ranges for means or maxima, and return those that rise above zero."""
    most = least = _load_hidden(hidden, 2 * steps[0] + kind)
    for t in range(steps[0], steps[1]):
        units = _load_hidden(hidden, 2 * t + kind)
        most, least = maximum(most, units), minimum(least, units)
    store(hidden, _MOST + kind, most)
    store(hidden, _LEAST + kind, least)
    firing = count = 0
    for unit in range(HIDDEN):
        fires = hidden[BLOCK, kind, unit] > 0
        firing |= unit * fires << 4 * count
        count += fires
    return firing, count


@routine
def _ceiling(hidden: Array, kind: int, firing: Firing, weights: Array, bias: Vector) -> Vector:
    """Bound `_excite` over a block. The sum has the same order, so rounding cannot break it."""
    (units, count), bound = firing, bias
    for _ in range(count):
        weight, at = load(weights, units & 15), kind * HIDDEN + (units & 15)
        bound = maximum(
            bound + _spread(hidden, at + _MOST * HIDDEN) * weight,
            bound + _spread(hidden, at + _LEAST * HIDDEN) * weight,
        )
        units >>= 4
    return maximum(bound, 0.0)


@routine
def _excite(
    scratch: Scratch, steps: Steps, kind: int, firing: Firing, weights: Array, bias: Vector
) -> None:
    """Write a slice's gate inputs from the means or the maxima, four windows at a time."""
    for row in range(2 * steps[0] + kind, 2 * steps[1], 8):
        units, count = firing
        a = b = c = d = bias
        for _ in range(count):
            weight, at = load(weights, units & 15), row * HIDDEN + (units & 15)
            a += _spread(scratch.hidden, at) * weight
            b += _spread(scratch.hidden, at + 2 * HIDDEN) * weight
            c += _spread(scratch.hidden, at + 4 * HIDDEN) * weight
            d += _spread(scratch.hidden, at + 6 * HIDDEN) * weight
            units >>= 4
        for window, total in enumerate((a, b, c, d)):
            store(scratch.excited, row + 2 * window, maximum(total, 0.0))


@routine
def _gated(x: Vector, value: Vector) -> Vector:
    """Return value × sigmoid(x), as value - value / (1 + eˣ), which is safe when eˣ overflows."""
    c0, c1, c2, c3 = GATE_POLYNOMIAL
    power = (((x + c3) * x + c2) * x + c1) * x + c0
    power *= power
    power *= power
    return value - value / (power * power + 1.0)


@routine
def add_gated(head: Head, scratch: Scratch, steps: Steps, logits: Array, window: int) -> None:
    """Add a branch's share to the logits at some `steps` of the block that begins at `window`."""
    hidden, shares = scratch.hidden, scratch.shares
    _squeeze(head, scratch.pooled, steps, hidden)
    for_mean, for_top = _firing(hidden, steps, _MEAN), _firing(hidden, steps, _TOP)
    for part in range(len(head.output)):
        pooled = scratch.pooled[part if part < len(head.squeeze) else -1]
        weights, bias = head.excite[part], load(head.excite_bias, part)
        output = load(head.output, part)
        # With no unit firing, or at zero, the ceiling is every window's own value.
        from_mean = _ceiling(hidden, _MEAN, for_mean, weights, bias)
        mean_varies = for_mean[1] > 0 and sum_lanes(from_mean) > 0
        if mean_varies:
            _excite(scratch, steps, _MEAN, for_mean, weights, bias)
        elif not sum_lanes(_ceiling(hidden, _TOP, for_top, weights, bias)):
            constant = _gated(from_mean, output)
            for t in range(steps[0], steps[1]):
                store(shares, t, load(shares, t) + constant * load(pooled, 2 * t + 1))
            continue
        _excite(scratch, steps, _TOP, for_top, weights, bias)
        for t in range(steps[0], steps[1]):
            x = load(scratch.excited, 2 * t + 1)
            x += load(scratch.excited, 2 * t) if mean_varies else from_mean
            store(shares, t, load(shares, t) + _gated(x, output) * load(pooled, 2 * t + 1))
    for t in range(steps[0], steps[1]):
        logits[window + 2 * t] += sum_lanes(load(shares, t))
        store(shares, t, zeros())
