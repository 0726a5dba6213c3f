"""The attention gate and the output layer: all the work that is particular to one window."""

from scanner.compiled import routine
from scanner.engines.cpu.layout import BLOCK, GATE_POLYNOMIAL, Array, Head, Steps
from scanner.engines.cpu.vectors import (
    TILE,
    Vector,
    load,
    loader,
    maximum,
    multiplier,
    store,
    sum_eighths,
    sum_lanes,
    zeros,
)
from scanner.engines.folding import HIDDEN, POOLS

_load_hidden = loader(HIDDEN, step=HIDDEN, width=HIDDEN)
_squeeze_rows = multiplier(range(0, TILE, TILE // 8), stride=TILE, group=TILE // 8)
_spread = loader(1, step=1, width=TILE)


@routine
def _gated(from_mean: Vector, from_top: Vector, value: Vector) -> Vector:
    """Return value × sigmoid(x), as value - value / (1 + eˣ), which is safe when eˣ overflows."""
    x = maximum(from_mean, 0.0) + maximum(from_top, 0.0)
    c0, c1, c2, c3 = GATE_POLYNOMIAL
    power = (((x + c3) * x + c2) * x + c1) * x + c0
    power *= power
    power *= power
    return value - value / (power * power + 1.0)


@routine
def _squeeze(head: Head, pooled: Array, steps: Steps, hidden: Array) -> None:
    """Fill the hidden layer, and its last two rows with each unit's largest of either kind."""
    bias = _load_hidden(head.squeeze_bias, 0)
    most_of_mean = most_of_top = bias * 0.0
    for row in range(2 * steps[0], 2 * steps[1], 4):
        sums = (zeros(), zeros(), zeros(), zeros())
        for part in range(len(pooled)):
            sums = _squeeze_rows(pooled[part], row * TILE, head.squeeze[part], sums)
        for at, (total, top) in enumerate((sums[:2], sums[2:])):
            of_mean = maximum(sum_eighths(total) * (1 / POOLS) + bias, 0.0)
            of_top = maximum(sum_eighths(top) + bias, 0.0)
            store(hidden, row + 2 * at, of_mean)
            store(hidden, row + 2 * at + 1, of_top)
            most_of_mean, most_of_top = maximum(most_of_mean, of_mean), maximum(most_of_top, of_top)
    store(hidden, 2 * BLOCK, most_of_mean)
    store(hidden, 2 * BLOCK + 1, most_of_top)


@routine
def _firing(most: Array) -> tuple[int, int]:
    """Return the units that are above zero anywhere in a block, four bits each, and their count."""
    units = count = 0
    for unit in range(HIDDEN):
        units |= unit * (most[unit] > 0) << 4 * count
        count += most[unit] > 0
    return units, count


@routine
def _excite(
    hidden: Array, row: int, firing: tuple[int, int], weights: Array, bias: Vector
) -> tuple[Vector, Vector]:
    """Return the gate's input from a row, and from that of the next window."""
    (units, count), one, other = firing, bias, bias
    for _ in range(count):
        weight, at = load(weights, units & 15), row * HIDDEN + (units & 15)
        one += _spread(hidden, at) * weight
        other += _spread(hidden, at + 2 * HIDDEN) * weight
        units >>= 4
    return one, other


@routine
def add_gated(
    head: Head, pooled: Array, hidden: Array, steps: Steps, logits: Array, window: int
) -> None:
    """Add a branch's share to the logits at some `steps` of the block that begins at `window`.

    The rows of `pooled` and `hidden` alternate between a window's sum and its maximum. In a trained
    network most hidden units are zero all along a block, and leaving them out changes no bit.
    """
    _squeeze(head, pooled, steps, hidden)
    for_mean, for_top = _firing(hidden[BLOCK, 0]), _firing(hidden[BLOCK, 1])
    for part in range(len(pooled)):
        for row in range(2 * steps[0], 2 * steps[1], 4):
            bias, weights = load(head.excite_bias, part), head.excite[part]
            from_mean = _excite(hidden, row, for_mean, weights, bias)
            from_top = _excite(hidden, row + 1, for_top, weights, bias)
            output, shift = load(head.output, part), load(head.output_shift, part)
            one = _gated(from_mean[0], from_top[0], load(pooled[part], row + 1) * output + shift)
            logits[window + row] += sum_lanes(one)
            other = _gated(from_mean[1], from_top[1], load(pooled[part], row + 3) * output + shift)
            logits[window + row + 2] += sum_lanes(other)
