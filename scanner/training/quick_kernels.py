"""D-SSCA's first layer on a CPU, with all that the later ones ask of it, and its exact gradient.

Unlike `dssca_kernels.py` it is the published layer: batch norm sees every position, its scale
may be negative, and the mean passes its gradient on. A window's map never leaves the cache.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.compiling import kernel, routine
from scanner.engines.cpu.vectors import TILE, Vector, load, loader, maximum, minimum, store, zeros

Array = NDArray[np.float32]

# What is kept of each window and channel. The map is times the sign of the channel's scale.
TOP, POOLED_MEAN, MEAN, VARIANCE, PLACE_OF_TOP = range(5)
SPARE_BASES = 6  # after each window's inputs, since places come in fours

_spread = loader(1, step=1, width=TILE)


@routine
def _product(
    inputs: Array, start: int, step: int, stride: int, weights: Array, count: int, sums: Any
) -> Any:
    """Add Σₖ inputs.flat[start + r × stride + k × step] × weights[k] to the r-th of four sums."""
    first, second, third, fourth = sums
    for k in range(count):
        weight, place = load(weights, k), start + k * step
        first += _spread(inputs, place) * weight
        second += _spread(inputs, place + stride) * weight
        third += _spread(inputs, place + 2 * stride) * weight
        fourth += _spread(inputs, place + 3 * stride) * weight
    return first, second, third, fourth


@routine
def _is_positive(values: Vector) -> Vector:
    return minimum(maximum(values, 0.0) * 1e30, 1.0)


@routine
def _summarise(values: Array, places: int, kept: Array) -> None:
    previous = top = total = load(values, 0)
    pools = squares = best = zeros()
    for place in range(1, places):
        current = load(values, place)
        pools += maximum(previous, current)
        top, total, previous = maximum(top, current), total + current, current
    mean = total * (1 / places)
    for place in range(places):
        squares += (load(values, place) - mean) * (load(values, place) - mean)
        best = maximum(best, (load(values, place) - top) * 1e30 + place)
    store(kept, TOP, top)
    store(kept, POOLED_MEAN, pools * (1 / (places - 1)))
    store(kept, MEAN, mean)
    store(kept, VARIANCE, squares * (1 / places))
    store(kept, PLACE_OF_TOP, best)


@kernel
def forward(inputs: Array, filters: Array, places: int, maps: Array, kept: Array) -> None:
    """Fill `maps` and `kept`, slices × batch × … × TILE, from `inputs`, batch × bases × rows.

    `filters` is slices × (16 × rows, then the bias and the sign) × TILE.
    """
    stride, count = 2 * inputs.shape[2], filters.shape[1] - 2
    for part in range(len(filters)):
        weights = filters[part]
        for window in range(len(inputs)):
            source, values = inputs[window], maps[part, window]
            for place in range(0, places, 4):
                bias = load(weights, count)
                sums = _product(
                    source, place * stride, 1, stride, weights, count, (bias, bias, bias, bias)
                )
                for row in range(4):
                    store(values, place + row, maximum(sums[row], 0.0) * load(weights, count + 1))
            _summarise(values, places, kept[part, window])


@routine
def _slopes_of_map(
    values: Array, places: int, kept: Array, slopes: Array, sign: Any, out: Array
) -> Any:
    """Fill `out` with the gradient before the ReLU, and return its sum."""
    of_pool = load(slopes, POOLED_MEAN) * (1 / (places - 1))
    of_spread = load(slopes, VARIANCE) * (2 / places)
    of_all = load(slopes, MEAN) * (1 / places) - of_spread * load(kept, MEAN)
    total = won_before = zeros()
    for place in range(places):
        value = load(values, place)
        distance = load(kept, PLACE_OF_TOP) - place
        slope = of_all + of_spread * value + of_pool * won_before
        slope += load(slopes, TOP) * maximum(1.0 - distance * distance, 0.0)
        if place + 1 < places:
            won_before = _is_positive(load(values, place + 1) - value)
            slope += of_pool * (1.0 - won_before)
        slope *= _is_positive(value * sign) * sign
        store(out, place, slope)
        total += slope
    return total


@kernel
def backward(
    inputs: Array, filters: Array, places: int, maps: Array, kept: Array, slopes: Array, out: Array
) -> None:
    """Add to `out`, which is laid out as `filters`, the gradient that `slopes` of `kept` give.

    The maps are used up.
    """
    stride, count = 2 * inputs.shape[2], filters.shape[1] - 2
    for part in range(len(filters)):
        sign, sums = load(filters[part], count + 1), out[part]
        for window in range(len(inputs)):
            source, values = inputs[window], maps[part, window]
            of_bias = _slopes_of_map(
                values, places, kept[part, window], slopes[part, window], sign, values
            )
            store(sums, count, load(sums, count) + of_bias)
            for k in range(0, count, 4):
                before = load(sums, k), load(sums, k + 1), load(sums, k + 2), load(sums, k + 3)
                after = _product(source, k, stride, 1, values, places, before)
                for row in range(4):
                    store(sums, k + row, after[row])
