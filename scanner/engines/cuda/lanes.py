"""A folded model as the threads of `fused.cu` hold it. `tiles.cuh` explains the layout.

The tensor cores multiply in half precision, so that is made harmless. The inputs are whole numbers
of a small unit, which it holds exactly, and every weight is split into two halves.
"""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scanner.engines.cuda.source import CHANNELS, FUSED_THREADS
from scanner.engines.folding import (
    HIDDEN,
    LEFT_FIELDS,
    RECORD,
    RIGHT_FIELDS,
    Floats,
    FoldedBranch,
    FoldedModel,
    hexamer_records,
)

Words = NDArray[np.uint32]

# Shapes have two decimals and steps average two, so records are multiples of 1/200, below 2048/200.
_SHAPE_SCALE = 200 / 256
_LARGEST_INPUT = 8
_ONE = RECORD - 1  # a spare field, set to 1 to carry the edges' biases
_ROWS = 5
_LARGEST_ACTIVATION = 8192  # six of them add up within half precision's range

_WARP, _ROW, _COLUMN = np.unravel_index(np.arange(FUSED_THREADS), (CHANNELS // 16, 8, 4))
_PAIR = 2 * _COLUMN[:, None] + np.arange(2)
_DEPTH = np.hstack([_PAIR, _PAIR + 8])  # the rows of a matrix of weights that each thread holds
_TAPS = 4 * _COLUMN[:, None] + np.arange(4)  # the taps that stand in those rows
_FIRST_CHANNEL = 16 * _WARP[:, None]
_CHANNELS = _FIRST_CHANNEL + _DEPTH
_TILE = _CHANNELS[:, [0, 1, 0, 1, 2, 3, 2, 3]]  # the channel of each of a thread's values


@functools.cache
def record_tables() -> tuple[NDArray[np.float16], NDArray[np.float16]]:
    """Return the sequence and the shape branch's input for each hexamer."""
    shape = hexamer_records() * _SHAPE_SCALE
    shape[:, _ONE] = 1
    own_base = np.arange(len(shape)) >> 6 & 3
    return np.eye(RECORD, dtype=np.float16)[own_base], shape.astype(np.float16)


def _split(values: Floats) -> Words:
    high = values.astype(np.float16)
    return np.hstack([high, (values - high).astype(np.float16)]).view(np.uint32)


def _to_channels(matrix: Floats, rows: NDArray[np.int64]) -> Words:
    """Lay out 16 rows × `CHANNELS` as `Weights<16>`."""
    channels = _FIRST_CHANNEL + _ROW[:, None]
    return np.hstack([_split(matrix[rows, channels + part]) for part in (0, 8)])


def _row(values: Floats, columns: NDArray[np.int64] = _CHANNELS) -> Words:
    return values[columns].astype(np.float32).view(np.uint32)


def _shrinking(bound: Floats) -> Floats:
    return _LARGEST_ACTIVATION / np.maximum(bound, _LARGEST_ACTIVATION)


def _words(branch: FoldedBranch, left: Floats, right: Floats) -> Words:
    """Return each thread's `LaneWeights`. The edges have a row for each field of two records."""
    # A channel or hidden unit that could overflow is shrunk, and its outgoing weights grown.
    gains = sum(np.abs(weights).sum(axis=0) for weights in (*branch.conv, left, right))
    bound = np.abs(branch.conv_bias) + _LARGEST_INPUT * gains
    channel = _shrinking(bound)
    unit = _shrinking(np.abs(branch.squeeze_bias) + bound @ np.abs(branch.squeeze))
    squeeze = branch.squeeze * unit / channel[:, None]

    # The kernel's ReLUs are x ± |x|, and its sigmoid is in base 2.
    halved, to_base_two = channel / 2, 1 / math.log(2) / 2
    excite = branch.excite / unit[:, None] * to_base_two
    conv = np.pad(branch.conv, [(0, 0), (0, _ROWS - branch.conv.shape[1]), (0, 0)])
    words = np.hstack(
        [
            *(_to_channels(conv[:, row] * halved, _TAPS) for row in range(_ROWS)),
            _to_channels(left * halved, _DEPTH),
            _to_channels(right * halved, _DEPTH),
            _to_channels(excite, _DEPTH % HIDDEN),  # once for the units, once for their residues
            _split(squeeze[_CHANNELS, _ROW[:, None]]),
            _row(branch.conv_bias * halved, _TILE),
            _row(branch.excite_bias * to_base_two, _TILE),
            _row(np.where(branch.high > 0, 1.0, -1.0)),
            _row(branch.output / channel),
            _row(branch.output * branch.shift),
            _row(branch.squeeze_bias * unit, _PAIR),
        ]
    )
    quads = np.pad(words, [(0, 0), (0, -words.shape[1] % 4)]).reshape(FUSED_THREADS, -1, 4)
    return quads.swapaxes(0, 1)  # so that a warp reads one stretch of memory


def lay_out(model: FoldedModel) -> tuple[Words, Words]:
    """Return the weights of the sequence and the shape branch, quads × threads × 4 words."""
    edges = np.zeros((2, 2 * RECORD, CHANNELS))
    # A base is T if it is no other, which saves a quarter of the products.
    conv, bias = model.sequence.conv, model.sequence.conv_bias
    three_rows = replace(
        model.sequence, conv=conv[:, :3] - conv[:, 3:], conv_bias=bias + conv[:, 3].sum(axis=0)
    )
    sequence = _words(three_rows, *edges)

    for rows, edge, fields in zip(
        edges, (model.left, model.right), (LEFT_FIELDS, RIGHT_FIELDS), strict=True
    ):
        rows[fields % (2 * RECORD)], rows[_ONE] = edge.weights / _SHAPE_SCALE, edge.bias
    return sequence, _words(replace(model.shape, conv=model.shape.conv / _SHAPE_SCALE), *edges)
