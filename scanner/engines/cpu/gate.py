"""The attention gate and the output layer: all the work that is particular to one window."""

from scanner.compiled import routine
from scanner.engines.cpu.layout import BLOCK, GATE_POLYNOMIAL, Array, Head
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
_excite_rows = multiplier(range(HIDDEN), stride=HIDDEN)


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
def add_gated(head: Head, pooled: Array, hidden: Array, logits: Array, window: int) -> None:
    """Add a branch's share to the logits of one block, from `window` on in steps of two.

    The rows of `pooled` and `hidden` alternate between a window's sum and its maximum.
    """
    bias = _load_hidden(head.squeeze_bias, 0)
    for row in range(0, 2 * BLOCK, 4):
        sums = (zeros(), zeros(), zeros(), zeros())
        for part in range(len(pooled)):
            sums = _squeeze_rows(pooled[part], row * TILE, head.squeeze[part], sums)
        store(hidden, row, maximum(sum_eighths(sums[0]) * (1 / POOLS) + bias, 0.0))
        store(hidden, row + 1, maximum(sum_eighths(sums[1]) + bias, 0.0))
        store(hidden, row + 2, maximum(sum_eighths(sums[2]) * (1 / POOLS) + bias, 0.0))
        store(hidden, row + 3, maximum(sum_eighths(sums[3]) + bias, 0.0))

    for part in range(len(pooled)):
        for row in range(0, 2 * BLOCK, 4):
            start = load(head.excite_bias, part)
            x = _excite_rows(hidden, row * HIDDEN, head.excite[part], (start, start, start, start))
            output, shift = load(head.output, part), load(head.output_shift, part)
            one = _gated(x[0], x[1], load(pooled[part], row + 1) * output + shift)
            logits[window + row] += sum_lanes(one)
            other = _gated(x[2], x[3], load(pooled[part], row + 3) * output + shift)
            logits[window + row + 2] += sum_lanes(other)
