"""How the CPU kernel's weights and working memory lie in float32 arrays.

Channels run along the lanes, in slices of `TILE`: an array's first axis is the slice and its last
the lane. The windows that start on even bases and those on odd bases are separate streams, in
which step u stands for base 2u. A stream advances by `BLOCK` steps.
"""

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
    FoldedEdge,
    FoldedModel,
    hexamer_records,
)

Array = NDArray[np.float32]
Steps = tuple[int, int]  # a range within a block

BLOCK = POOLS - 2  # the pools that a window shares whole with its neighbours
RING = 128  # a power of two that holds the 82 convolutions under one block of windows
BLOCK_RECORDS = 184  # the bases under one block of windows, rounded up

# exp(x / 8) for x ≥ 0, fitted so that the sigmoid made from it is off by 1.4e-6 at most.
_EXP_EIGHTH = (1.0000006628, 0.1249904301, 0.007833176528, 3.112645744e-4, 1.37495385e-5)
# Scaling the gate's input by this makes the polynomial monic, which saves a multiplication.
_GATE_SCALE = _EXP_EIGHTH[4] ** 0.25
GATE_POLYNOMIAL = tuple(term / _GATE_SCALE**power for power, term in enumerate(_EXP_EIGHTH[:4]))


class Head(NamedTuple):
    """What a branch does after its convolution."""

    low: Array  # slices × TILE, as are the others unless noted
    high: Array
    squeeze: Array  # slices × 8 × TILE; a row holds TILE / 8 channels for each hidden unit
    squeeze_bias: Array  # HIDDEN
    excite: Array  # slices × HIDDEN × TILE
    excite_bias: Array
    output: Array
    output_shift: Array


class Weights(NamedTuple):
    tetramers: Array  # slices × 4 × 256 × TILE: each quarter of the sequence filters, by 4-mer
    records: Array  # 4096 × RECORD
    filters: Array  # slices × winograd.POINTS × 20 × TILE
    filter_bias: Array
    left: Array  # slices × (fields + 1) × TILE; the last row is the bias
    right: Array
    sequence: Head
    shape: Head


class Scratch(NamedTuple):
    records: Array
    transformed: Array
    products: Array
    convolutions: Array
    pools: Array
    first: Array
    last: Array
    suffix: Array
    pooled: Array
    hidden: Array


def _empty(*shape: int) -> Array:
    """Allocate on a cache line, since a vector that straddles two costs double."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + size].reshape(shape)


def _aligned(values: Floats) -> Array:
    array = _empty(*values.shape)
    array[...] = values
    return array


def sliced(values: Floats) -> Array:
    """Turn … × channels into slices × … × TILE."""
    return _aligned(np.moveaxis(values.reshape(*values.shape[:-1], -1, TILE), -2, 0))


def _head(branch: FoldedBranch) -> Head:
    squeeze = branch.squeeze.reshape(-1, 8, TILE // 8, HIDDEN).swapaxes(2, 3)
    return Head(
        low=sliced(branch.low),
        high=sliced(branch.high),
        squeeze=_aligned(squeeze.reshape(-1, 8, TILE)),
        squeeze_bias=_aligned(branch.squeeze_bias),
        excite=sliced(branch.excite * _GATE_SCALE),
        excite_bias=sliced(branch.excite_bias * _GATE_SCALE),
        output=sliced(branch.output),
        output_shift=sliced(branch.output_shift),
    )


def _edge(edge: FoldedEdge) -> Array:
    return sliced(np.vstack([edge.weights, edge.bias]))


def lay_out(model: FoldedModel) -> Weights:
    quarters = model.sequence.conv.reshape(4, 4, 4, -1)
    tetramers = sum(quarters[:, tap, np.arange(256) >> 2 * (3 - tap) & 3] for tap in range(4))
    return Weights(
        tetramers=sliced(tetramers + model.sequence.conv_bias / 4),
        records=_aligned(hexamer_records()),
        filters=sliced(winograd.transform_filters(model.shape.conv)),
        filter_bias=sliced(model.shape.conv_bias),
        left=_edge(model.left),
        right=_edge(model.right),
        sequence=_head(model.sequence),
        shape=_head(model.shape),
    )


def allocate_scratch(slices: int) -> Scratch:
    spans = BLOCK // winograd.OUTPUTS
    return Scratch(
        records=_empty(BLOCK_RECORDS, RECORD),
        transformed=_empty(winograd.POINTS, spans, 2, 2 * RECORD),
        products=_empty(spans, winograd.POINTS, TILE),
        convolutions=_empty(slices, RING, TILE),
        pools=_empty(slices, RING, TILE),
        first=_empty(RING // 2, TILE),
        last=_empty(RING // 2, TILE),
        suffix=_empty(BLOCK, TILE),
        pooled=_empty(slices, BLOCK, 2, TILE),
        hidden=_empty(BLOCK + 1, 2, HIDDEN),
    )
