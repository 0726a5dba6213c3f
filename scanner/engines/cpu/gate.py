"""The attention gate and the output layer: all the work that is particular to one window.

In a trained network most hidden units are zero all along a span, and many gates do not move.
Both are left out, in ways that change no bit. Ranges of windows are whole eights.
"""

from typing import NamedTuple

from scanner.core.compiling import routine
from scanner.engines.cpu.vectors import (
    TILE,
    Vector,
    advanced,
    joined,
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
from scanner.engines.cpu.weights import (
    GATE_OFFSET,
    GATE_TERMS,
    SPAN,
    SQUEEZED_ROWS,
    Array,
    Head,
    Range,
    Scratch,
)
from scanner.engines.folding import HIDDEN, POOLS

_MEAN, _TOP = 0, 1  # the two kinds of input to a gate
_FLOORS = (GATE_OFFSET, 0.0)  # of their ReLUs, of which the first brings the sigmoid's offset
_MOST, _LEAST = SPAN, SPAN + 1  # rows of `hidden` with each unit's range in the span

_load_eight = loader(8, step=8, width=8)
_load_two_rows, _load_four_rows, _load_eight_rows = (
    loader(rows * TILE, step=rows * TILE, width=rows * TILE) for rows in (2, 4, 8)
)
_squeeze_rows = multiplier(range(0, TILE, TILE // 8), stride=TILE, group=TILE // 8)
_by_one_unit = multiplier([0], stride=HIDDEN)
_by_all_units = multiplier(range(HIDDEN), stride=HIDDEN)
_spread = loader(1, step=1, width=TILE)


class _Firing(NamedTuple):
    """The hidden units that the means or the maxima take above zero somewhere in a span."""

    units: int  # four bits each
    number: int


@routine
def _squeeze(head: Head, pooled: Array, scale: float, windows: Range, hidden: Array) -> _Firing:
    """Fill the hidden layer of the means or the maxima, and record each unit's range.

    Both arrays have room for the rows that this adds at the end.
    """
    bias = _load_eight(head.squeeze_bias, 0)
    for first in range(windows[0], windows[1], SQUEEZED_ROWS):
        sums = zeros(), zeros(), zeros(), zeros(), zeros()
        for part in range(len(head.squeeze)):
            weights = advanced(head.squeeze, part * 8 * TILE)
            sums = _squeeze_rows(pooled, (part * SPAN + first) * TILE, weights, sums)
        for row, total in enumerate(sums, first):
            store(hidden, row, maximum(sum_eighths(total) * scale + bias, 0.0))

    most = least = _load_eight(hidden, windows[0])
    for row in range(windows[0], windows[1]):
        values = _load_eight(hidden, row)
        most, least = maximum(most, values), minimum(least, values)
    store(hidden, _MOST, most)
    store(hidden, _LEAST, least)
    units = number = 0
    for unit in range(HIDDEN):
        fires = hidden[_MOST, unit] > 0
        units |= unit * fires << 4 * number
        number += fires
    return _Firing(units, number)


@routine
def _moving(
    scratch: Scratch, kind: int, firing: _Firing, weights: Array, bias: Vector
) -> tuple[_Firing, Vector]:
    """Return the units and the bias for a slice's inputs: no units if they stay at their floor.

    The bound is summed in the order of `_excite`, so rounding cannot break it.
    """
    hidden, units, floor = scratch.hidden[kind], firing.units, _FLOORS[kind]
    bound = start = bias + floor
    for _ in range(firing.number):
        weight, unit = load(weights, units & 15), units & 15
        bound = maximum(
            bound + _spread(hidden, _MOST * HIDDEN + unit) * weight,
            bound + _spread(hidden, _LEAST * HIDDEN + unit) * weight,
        )
        units >>= 4
    if sum_lanes(maximum(bound - floor, 0.0)) > 0:
        return firing, start
    return _Firing(0, 0), zeros()


@routine
def _add_input(inputs: Array, four: int, kind: int, sums: Vector) -> None:
    rectified = maximum(joined(sums), _FLOORS[kind])
    store(inputs, four, rectified if kind == _MEAN else _load_four_rows(inputs, four) + rectified)


@routine
def _excite(
    scratch: Scratch, fours: Range, kind: int, firing: _Firing, weights: Array, bias: Vector
) -> None:
    """Start a slice's gate inputs from the means, or add the maxima's, four windows at a time."""
    hidden, start = scratch.hidden[kind], (bias, bias, bias, bias)
    if firing.number > HIDDEN - 2:  # then a plain run through all units is quicker
        for four in range(fours[0], fours[1]):
            sums = _by_all_units(hidden, 4 * four * HIDDEN, weights, start)
            _add_input(scratch.inputs, four, kind, sums)
        return
    for four in range(fours[0], fours[1]):
        units, sums = firing.units, start
        for _ in range(firing.number):
            unit, units = units & 15, units >> 4
            of_unit = advanced(weights, unit * TILE)
            sums = _by_one_unit(hidden, 4 * four * HIDDEN + unit, of_unit, sums)
        _add_input(scratch.inputs, four, kind, sums)


@routine
def _gated(x: Vector, value: Vector) -> Vector:
    """Return value × sigmoid, as value - value / (1 + eˣ), which is safe when eˣ overflows."""
    for term in GATE_TERMS:
        x = x * x + term
    return value - value / x


@routine
def _add_slice(
    head: Head, scratch: Scratch, part: int, fours: Range, firing: tuple[_Firing, _Firing]
) -> None:
    """The CPU gets through three short loops sooner than through one long one."""
    inputs, shares = scratch.inputs, scratch.shares
    pooled = scratch.tops[part if part < len(head.squeeze) else -1]
    weights, bias, output = head.excite[part], load(head.excite_bias, part), load(head.output, part)
    for_mean, mean_bias = _moving(scratch, _MEAN, firing[_MEAN], weights, bias)
    for_top, top_bias = _moving(scratch, _TOP, firing[_TOP], weights, bias)
    if not for_mean.number + for_top.number:
        gated = _gated(maximum(mean_bias, GATE_OFFSET) + maximum(top_bias, 0.0), output)
        for row in range(4 * fours[0], 4 * fours[1]):
            store(shares, row, load(shares, row) + gated * load(pooled, row))
        return
    _excite(scratch, fours, _MEAN, for_mean, weights, mean_bias)
    _excite(scratch, fours, _TOP, for_top, weights, top_bias)
    for two in range(2 * fours[0], 2 * fours[1]):
        gated = _gated(_load_two_rows(inputs, two), joined((output, output)))
        store(shares, two, _load_two_rows(shares, two) + gated * _load_two_rows(pooled, two))


@routine
def add_gated(head: Head, scratch: Scratch, windows: Range, logits: Array) -> None:
    """Add a branch's share to the `logits` of a span."""
    of_means = _squeeze(head, scratch.sums, 1 / POOLS, windows, scratch.hidden[_MEAN])
    of_tops = _squeeze(head, scratch.tops, 1.0, windows, scratch.hidden[_TOP])
    for part in range(len(head.output)):
        _add_slice(head, scratch, part, (windows[0] >> 2, windows[1] >> 2), (of_means, of_tops))
    for eight in range(windows[0] >> 3, windows[1] >> 3):
        shares = sum_eighths(_load_eight_rows(scratch.shares, eight))
        store(logits, eight, _load_eight(logits, eight) + shares)
    for row in range(windows[0], windows[1]):
        store(scratch.shares, row, zeros())
