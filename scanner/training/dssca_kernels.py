"""The convolutions of `DsscaLearner` on a CPU, ten times faster than torch's.

A channel's maximum comes from one place, so its gradient is one patch of the input. The mean,
which only steers the gate, passes no gradient to the filters.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import WINDOW, Codes
from scanner.core.compiling import kernel, routine
from scanner.engines.cpu.vectors import TILE, load, loader, maximum, multiplier, store, zeros
from scanner.engines.folding import POOLS, TAPS

Array = NDArray[np.float32]

_convolve_shape = multiplier(range(5 * TAPS), stride=2 * 5)


@routine
def _look_up_shape(codes: Codes, table: Array, out: Array) -> None:
    """`table` is `pentamer_shapes()` and then a layer of zeros, all standardised."""
    pentamer = 0
    for base in range(WINDOW):
        pentamer = (pentamer << 2 | codes[base]) & 1023
        for row in range(5):
            out[base, row] = table[2, 0, row]
            if base >= 4:
                out[base - 2, row] = table[1, pentamer, row]
        for row in (1, 4):
            if base >= 4:
                into = table[0, pentamer, row]
                out[base - 3, row] = into if base == 4 else (out[base - 3, row] + into) / 2


@routine
def _pool(maps: Array, pooled: Any, row: int) -> None:
    previous = top = load(maps, 0)
    total = zeros()
    for place in range(1, POOLS + 1):
        current = load(maps, place)
        total += maximum(maximum(previous, current), 0.0)
        top, previous = maximum(top, current), current
    best = zeros()
    for place in range(1, POOLS + 1):  # far below zero, except where the maximum is
        best = maximum(best, (load(maps, place) - top) * 1e30 + place)
    store(pooled[0], row, top)
    store(pooled[1], row, total * (1 / POOLS))
    store(pooled[2], row, best)


@kernel
def forward(
    windows: Codes, table: Array, dimers: Array, filters: Array, shapes: Array, pooled: Array
) -> None:
    """Fill `shapes`, batch × 103 × 5, and `pooled`: (maximum, mean, its place) × batch × 2 × C.

    `dimers` is slices × (8 × 16) × TILE and `filters` slices × (80 + 1) × TILE, with the biases in.
    """
    slices = len(filters)
    memory = np.empty((POOLS + 3) * TILE + 16, np.float32)
    maps = memory[-memory.ctypes.data % 64 // 4 :][: (POOLS + 2) * TILE]
    pairs = np.empty(WINDOW // 2, np.int64)
    for window in range(len(windows)):
        _look_up_shape(windows[window], table, shapes[window])
    for part in range(slices):
        for window in range(len(windows)):
            for pair in range(len(pairs)):
                pairs[pair] = 4 * windows[window, 2 * pair] + windows[window, 2 * pair + 1]
            for place in range(POOLS + 1):
                total = load(dimers[part], pairs[place])
                for pair in range(1, TAPS // 2):
                    total += load(dimers[part], 16 * pair + pairs[place + pair])
                store(maps, place, total)
            _pool(maps, pooled, 2 * window * slices + part)
        for window in range(len(windows)):
            for place in range(0, POOLS + 1, 4):
                bias = load(filters[part], 5 * TAPS)
                sums = _convolve_shape(
                    shapes[window], 10 * place, filters[part], (bias, bias, bias, bias)
                )
                for row, value in enumerate(sums, place):
                    store(maps, row, value)
            _pool(maps, pooled, (2 * window + 1) * slices + part)


def _gradient_adder(rows: int) -> Any:
    load_patch = loader(TAPS * rows, step=2 * rows, width=TAPS * rows)
    load_sums = loader(TAPS * rows, step=TAPS * rows, width=TAPS * rows)

    @routine
    def add(inputs: Array, places: Array, slopes: Array, gradient: Array) -> None:
        for channel in range(len(slopes)):
            patch = load_patch(inputs, int(places[channel]))
            store(gradient, channel, load_sums(gradient, channel) + patch * slopes[channel])

    return add


_add_sequence, _add_shape = _gradient_adder(4), _gradient_adder(5)


@kernel
def backward(windows: Codes, shapes: Array, places: Array, slopes: Array) -> tuple[Array, Array]:
    """Return the gradients of both branches' filters, C × TAPS × rows, from those of the maxima."""
    of_sequence = np.zeros((slopes.shape[2], TAPS, 4), np.float32)
    of_shape = np.zeros((slopes.shape[2], TAPS, 5), np.float32)
    one_hot = np.empty((WINDOW, 4), np.float32)
    for window in range(len(windows)):
        one_hot[:] = 0
        for base in range(WINDOW):
            one_hot[base, windows[window, base]] = 1
        _add_sequence(one_hot, places[window, 0], slopes[window, 0], of_sequence)
        _add_shape(shapes[window], places[window, 1], slopes[window, 1], of_shape)
    return of_sequence, of_shape
