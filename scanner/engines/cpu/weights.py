"""How the CPU kernel's weights and working memory lie in float32 arrays.

Channels run along the lanes, in slices of `TILE`: an array's first axis is the slice and its last
the lane. Slices of dead channels come last, and have only a gate. The kernel advances by a span of
`SPAN` windows, with a row for each. The windows that start on even bases and those on odd bases
are separate streams, in which step u stands for base 2u. Pools here include batch norm's shift.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.engines.cpu import winograd
from scanner.engines.cpu.vectors import TILE
from scanner.engines.folding import (
    HIDDEN,
    POOLS,
    RECORD,
    Floats,
    FoldedBranch,
    FoldedModel,
    hexamer_records,
    row_means,
)

Array = NDArray[np.float32]
Range = tuple[int, int]  # within a span

STEPS = POOLS - 2  # of a stream in a span: the pools that a window shares whole with its neighbours
SPAN = 2 * STEPS
KEPT = 2 * POOLS  # convolutions from a span's first window on, before its new ones
SPAN_RECORDS = KEPT + winograd.INPUTS
SQUEEZED_ROWS = 5  # at a time, which hides the multipliers' latency better than four

# For x ≥ 0, 1 + eˣ is made from scale × x + offset by squaring it and adding a term, five times.
# These are fitted so that the sigmoid is off by 1e-6 at most.
_GATE_SCALE, GATE_OFFSET = 0.059111841, 0.507690445
GATE_TERMS = (0.345571284, 1.334220933, -1.868559981, -0.030040812, 0.998082284)


class Head(NamedTuple):
    """What a branch does after its convolution."""

    low: Array  # live slices × TILE
    high: Array | None  # only a negative batch-norm scale needs one, and that is rare
    squeeze: Array  # live slices × 8 × TILE; a row holds TILE / 8 channels for each hidden unit
    squeeze_bias: Array  # HIDDEN
    excite: Array  # slices × HIDDEN × TILE
    excite_bias: Array  # slices × TILE
    output: Array  # times the constant pool, in a dead slice


class Weights(NamedTuple):
    """The first axis is the live slice."""

    tetramers: Array  # 4 × 256 × TILE: each quarter of the sequence filters, by 4-mer
    filters: Array  # as `winograd.transform_filters` gives them
    filter_bias: Array
    left: Array  # fields × TILE; they need no bias, as the records here are not centred
    right: Array
    records: Array  # 4096 × RECORD, for all slices
    means: Array  # RECORD
    sequence: Head
    shape: Head


class Scratch(NamedTuple):
    records: Array
    fours: Array
    transformed: Array
    products: Array
    kept: Array  # by slice: the convolutions, or their pools, that pass from one span to the next
    sums: Array  # of each window's pools, by slice
    tops: Array  # their maxima; one more slice holds ones
    hidden: Array  # (means, tops) × windows × HIDDEN, and two rows with each unit's range
    inputs: Array  # windows × TILE: of the gates in the slice at hand
    shares: Array  # of each window's logit, by lane


def _empty(*shape: int) -> Array:
    """Allocate on a cache line, since a vector that straddles two costs double."""
    size = math.prod(shape)
    memory = np.zeros(size + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + size].reshape(shape)


def _aligned(values: Floats) -> Array:
    array = _empty(*values.shape)
    array[...] = values
    return array


def sliced(values: Floats) -> Array:
    """Turn … × channels into slices × … × TILE."""
    *rest, channels = values.shape
    return _aligned(np.moveaxis(values.reshape(*rest, channels // TILE, TILE), -2, 0))


def _head(branch: FoldedBranch, is_capped: bool) -> Head:
    shift = branch.shift[: branch.live]
    by_unit = branch.squeeze.reshape(-1, TILE // 8, HIDDEN).swapaxes(1, 2)
    return Head(
        low=sliced(branch.low + shift),
        high=sliced(branch.high + shift) if is_capped else None,
        squeeze=_aligned(by_unit.reshape(-1, 8, TILE)),
        squeeze_bias=_aligned(branch.squeeze_bias - shift @ branch.squeeze),
        excite=sliced(branch.excite * _GATE_SCALE),
        excite_bias=sliced(branch.excite_bias * _GATE_SCALE),
        output=sliced(branch.output * np.r_[np.ones(branch.live), branch.shift[branch.live :]]),
    )


def _shifted_bias(branch: FoldedBranch) -> Floats:
    return branch.conv_bias + branch.shift[: branch.live]


def lay_out(model: FoldedModel) -> Weights:
    """Take a model that is pruned to multiples of `TILE`."""
    quarters = model.sequence.conv.reshape(4, 4, 4, model.sequence.live)
    tetramers = sum(quarters[:, tap, np.arange(256) >> 2 * (3 - tap) & 3] for tap in range(4))
    is_capped = any(np.isfinite(branch.high).any() for branch in (model.sequence, model.shape))
    means = np.pad(row_means(), (0, RECORD - 5))
    return Weights(
        tetramers=sliced(tetramers + _shifted_bias(model.sequence) / 4),
        filters=sliced(winograd.transform_filters(model.shape.conv)),
        filter_bias=sliced(_shifted_bias(model.shape)),
        left=sliced(model.left.weights),
        right=sliced(model.right.weights),
        records=_aligned(hexamer_records() + means),
        means=_aligned(means),
        sequence=_head(model.sequence, is_capped),
        shape=_head(model.shape, is_capped),
    )


def allocate_scratch(weights: Weights) -> Scratch:
    slices = max(len(weights.tetramers), len(weights.filters))
    tops = _empty(slices + 1, SPAN, TILE)
    tops[-1] = 1
    return Scratch(
        records=_empty(SPAN_RECORDS, RECORD),
        fours=_empty(winograd.FOURS, winograd.PRODUCTS, RECORD),
        transformed=_empty(winograd.POINTS, winograd.RUNS * winograd.PRODUCTS, RECORD),
        products=_empty(4 * winograd.RUNS, winograd.POINTS, TILE),
        kept=_empty(slices, KEPT, TILE),
        sums=_empty(slices + 1, SPAN, TILE),
        tops=tops,
        hidden=_empty(2, SPAN + SQUEEZED_ROWS, HIDDEN),
        inputs=_empty(SPAN, TILE),
        shares=_empty(SPAN, TILE),
    )
