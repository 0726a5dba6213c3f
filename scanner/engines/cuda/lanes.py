"""A folded model as the threads of `fused.cu` hold it. `tiles.cuh` explains the layout.

The tensor cores multiply in half precision, so that is made harmless. The inputs are whole numbers
of a small unit, which it holds exactly, and every weight is split into two halves.
"""

import functools
import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from scanner.engines.cuda.source import LANE_WORDS, WARP_CHANNELS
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

_ROW, _COLUMN = np.divmod(np.arange(32), 4)  # of each lane
_PAIR = 2 * _COLUMN[:, None] + np.arange(2)
_DEPTH = np.hstack([_PAIR, _PAIR + 8])  # the rows of a matrix of weights that each thread holds
_TAPS = 4 * _COLUMN[:, None] + np.arange(4)  # the taps that stand in those rows
_TILE = _DEPTH[:, [0, 1, 0, 1, 2, 3, 2, 3]]  # the channel of each of a thread's values


@functools.cache
def record_tables() -> tuple[NDArray[np.float16], NDArray[np.float16]]:
    """Return the sequence and the shape branch's input for each hexamer."""
    shape = hexamer_records() * _SHAPE_SCALE
    shape[:, _ONE] = 1
    own_base = np.arange(len(shape)) >> 6 & 3
    return np.eye(RECORD, dtype=np.float16)[own_base], shape.astype(np.float16)


def _split(values: Floats) -> Words:
    high = values.astype(np.float16)
    halves = np.concatenate([high, (values - high).astype(np.float16)], axis=-1)
    return np.ascontiguousarray(halves).view(np.uint32)


def _by_warp(values: Floats) -> Floats:
    """Turn … × channels into warps × … × 16."""
    *rest, channels = values.shape
    return np.moveaxis(values.reshape(*rest, channels // WARP_CHANNELS, WARP_CHANNELS), -2, 0)


def _to_channels(matrix: Floats, rows: NDArray[np.int64]) -> Words:
    """Lay out 16 rows × channels as `Weights<16>`."""
    parts = [_split(_by_warp(matrix)[:, rows, _ROW[:, None] + part]) for part in (0, 8)]
    return np.concatenate(parts, axis=-1)


def _words_of(values: Floats) -> Words:
    return np.ascontiguousarray(values, np.float32).view(np.uint32)


def _row(values: Floats, columns: NDArray[np.int64] = _DEPTH) -> Words:
    return _words_of(_by_warp(values)[:, columns])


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
    warps = len(branch.output) // WARP_CHANNELS
    fields = [
        *(_to_channels(conv[:, row] * halved, _TAPS) for row in range(_ROWS)),
        _to_channels(left * halved, _DEPTH),
        _to_channels(right * halved, _DEPTH),
        _to_channels(excite, _DEPTH % HIDDEN),  # once for the units, once for their residues
        _split(_by_warp(squeeze.T)[:, _ROW[:, None], _DEPTH]),
        _row(branch.conv_bias * halved, _TILE),
        _row(branch.excite_bias * to_base_two, _TILE),
        _row(np.where(branch.high > 0, 1.0, -1.0)),
        _row(branch.output[: branch.live] / channel),
        _row(branch.output * branch.shift),
        _words_of((branch.squeeze_bias * unit)[None, _PAIR].repeat(warps, axis=0)),
    ]
    words, start = np.zeros((warps, 32, LANE_WORDS), np.uint32), 0
    for field in fields:  # a warp of dead channels has only some of them
        words[: len(field), :, start : start + field.shape[-1]] = field
        start += field.shape[-1]
    # So that a warp reads one stretch of memory.
    return words.reshape(warps, 32, LANE_WORDS // 4, 4).swapaxes(1, 2)


def lay_out(model: FoldedModel) -> tuple[Words, Words]:
    """Return each branch's weights, warps × quads × lanes × 4 words, from a pruned model."""
    # A base is T if it is no other, which saves a quarter of the products.
    conv, bias = model.sequence.conv, model.sequence.conv_bias
    three_rows = replace(
        model.sequence, conv=conv[:, :3] - conv[:, 3:], conv_bias=bias + conv[:, 3].sum(axis=0)
    )
    sequence = _words(three_rows, *np.zeros((2, 2 * RECORD, model.sequence.live)))

    edges = np.zeros((2, 2 * RECORD, model.shape.live))
    for rows, edge, fields in zip(
        edges, (model.left, model.right), (LEFT_FIELDS, RIGHT_FIELDS), strict=True
    ):
        rows[fields % (2 * RECORD)], rows[_ONE] = edge.weights / _SHAPE_SCALE, edge.bias
    return sequence, _words(replace(model.shape, conv=model.shape.conv / _SHAPE_SCALE), *edges)
