"""How the CPU kernel's weights and working memory lie in float32 arrays.

Channels run along the lanes, in slices of `TILE`: an array's first axis is the slice and its last
the lane. Slices of dead channels come last, and have only a gate. The windows that start on even
bases and those on odd bases are separate streams, in which step u stands for base 2u. A stream
advances by `BLOCK` steps. Pools here include batch norm's shift.

A filter is dead if no sequence at all takes it past its ReLU, and training leaves many so. Its pool
is a constant, and only its gate remains to be computed. A gate is idle where both of its inputs are
at or below zero, so those that often are should lie together.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.engines.cpu import winograd
from scanner.engines.cpu.vectors import TILE
from scanner.engines.folding import (
    HIDDEN,
    POOLS,
    RECORD,
    TAPS,
    Floats,
    FoldedBranch,
    FoldedEdge,
    FoldedModel,
    hexamer_records,
)

Array = NDArray[np.float32]
Order = NDArray[np.intp]  # channels
Steps = tuple[int, int]  # a range within a block

BLOCK = POOLS - 2  # the pools that a window shares whole with its neighbours
BLOCK_RECORDS = 184  # the bases under one block of windows, rounded up

# exp(x / 8) for x ≥ 0, fitted so that the sigmoid made from it is off by 1.4e-6 at most.
_EXP_EIGHTH = (1.0000006628, 0.1249904301, 0.007833176528, 3.112645744e-4, 1.37495385e-5)
# Scaling the gate's input by this makes the polynomial monic, which saves a multiplication.
_GATE_SCALE = _EXP_EIGHTH[4] ** 0.25
GATE_POLYNOMIAL = tuple(term / _GATE_SCALE**power for power, term in enumerate(_EXP_EIGHTH[:4]))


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
    filters: Array  # winograd.POINTS × 20 × TILE
    filter_bias: Array
    left: Array  # (fields + 1) × TILE; the last row is the bias
    right: Array
    records: Array  # 4096 × RECORD, for all slices
    sequence: Head
    shape: Head


class Scratch(NamedTuple):
    records: Array
    transformed: Array
    products: Array
    kept: Array  # by slice: what `pooling` carries from one block to the next
    pooled: Array  # slices × BLOCK × (sum, maximum) × TILE; one more slice holds ones
    hidden: Array
    excited: Array
    shares: Array  # of each window's logit, by lane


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


class _Branch(NamedTuple):
    """A branch with its channels arranged."""

    filters: Floats  # of the live slices, as is the bias
    bias: Floats
    live: Order
    head: Head


def _arranged(branch: FoldedBranch, order: Order, count: int, is_capped: bool) -> _Branch:
    live = order[: max(-(-count // TILE), 1) * TILE]
    shift, squeeze = branch.shift[live], branch.squeeze[live]
    constant_pool = branch.shift.copy()
    constant_pool[live] = 1
    head = Head(
        low=sliced(branch.low[live] + shift),
        high=sliced(branch.high[live] + shift) if is_capped else None,
        squeeze=_aligned(squeeze.reshape(-1, TILE // 8, HIDDEN).swapaxes(1, 2)).reshape(
            -1, 8, TILE
        ),
        squeeze_bias=_aligned(branch.squeeze_bias - shift @ squeeze),
        excite=sliced(branch.excite[:, order] * _GATE_SCALE),
        excite_bias=sliced(branch.excite_bias[order] * _GATE_SCALE),
        output=sliced((branch.output * constant_pool)[order]),
    )
    return _Branch(branch.conv[..., live], branch.conv_bias[live] + shift, live, head)


def _edge(edge: FoldedEdge, live: Order) -> Array:
    return sliced(np.vstack([edge.weights, edge.bias])[:, live])


def lay_out(model: FoldedModel) -> Weights:
    is_capped = any(np.isfinite(branch.high).any() for branch in (model.sequence, model.shape))
    by_sequence, by_shape = arrange_branches(model)
    sequence = _arranged(model.sequence, *by_sequence, is_capped)
    shape = _arranged(model.shape, *by_shape, is_capped)
    quarters = sequence.filters.reshape(4, 4, 4, -1)
    tetramers = sum(quarters[:, tap, np.arange(256) >> 2 * (3 - tap) & 3] for tap in range(4))
    return Weights(
        tetramers=sliced(tetramers + sequence.bias / 4),
        filters=sliced(winograd.transform_filters(shape.filters)),
        filter_bias=sliced(shape.bias),
        left=_edge(model.left, shape.live),
        right=_edge(model.right, shape.live),
        records=_aligned(hexamer_records()),
        sequence=sequence.head,
        shape=shape.head,
    )


def allocate_scratch(weights: Weights) -> Scratch:
    slices, spans = max(len(weights.tetramers), len(weights.filters)), BLOCK // winograd.OUTPUTS
    pooled = _empty(slices + 1, BLOCK, 2, TILE)
    pooled[-1] = 1
    return Scratch(
        records=_empty(BLOCK_RECORDS, RECORD),
        transformed=_empty(winograd.POINTS, spans, 2, 2 * RECORD),
        products=_empty(spans, winograd.POINTS, TILE),
        kept=_empty(slices, BLOCK + 2, TILE),
        pooled=pooled,
        hidden=_empty(BLOCK + 2, 2, HIDDEN),
        excited=_empty(BLOCK, 2, TILE),
        shares=_empty(BLOCK, TILE),
    )


_SAMPLE_WINDOWS = 48


def arrange_branches(model: FoldedModel) -> tuple[tuple[Order, int], tuple[Order, int]]:
    """Return each branch's channels, live ones first, and the number of those."""
    return (
        _arrange(model.sequence, np.eye(4), []),
        _arrange(model.shape, hexamer_records(), model.edge_convolutions()),
    )


def _arrange(
    branch: FoldedBranch, inputs: Floats, edges: list[tuple[Floats, Floats]]
) -> tuple[Order, int]:
    """`inputs` has a row for each k-mer. A filter may fire at a window's zeroed `edges` alone."""
    pools = _sample_pools(branch, inputs)
    is_live, towards_relu = np.array(pools.any(axis=(0, 1))), np.where(branch.high > 0, 1, -1)
    for filters, bias in [(branch.conv, branch.conv_bias), *edges]:
        unseen = ~is_live
        filters, bias = ((its * towards_relu)[..., unseen] for its in (filters, bias))
        is_live[unseen] = _can_fire(filters, bias, inputs[:, : filters.shape[1]])

    hidden = np.stack([pools.mean(axis=1), pools.max(axis=1)]) @ branch.squeeze
    excited = np.maximum(hidden + branch.squeeze_bias, 0) @ branch.excite + branch.excite_bias
    busy = (excited > 0).any(axis=0).sum(axis=0)
    return np.lexsort([np.where(is_live, -busy, busy), ~is_live]), int(is_live.sum())


def _sample_pools(branch: FoldedBranch, inputs: Floats) -> Floats:
    """Return windows × POOLS × channels for a random sequence, ignoring the windows' edges."""
    k = len(inputs).bit_length() // 2
    bases = np.random.default_rng(0).integers(4, size=2 * _SAMPLE_WINDOWS * POOLS + TAPS + k - 1)
    rows = inputs[sliding_window_view(bases, k) @ 4 ** np.arange(k)[::-1], : branch.conv.shape[1]]
    under_filter = sliding_window_view(rows, TAPS, axis=0)[::2]
    maps = np.tensordot(under_filter, branch.conv, axes=([2, 1], [0, 1])) + branch.conv_bias
    pools = np.maximum(maps[:-1], maps[1:]).clip(branch.low, branch.high)
    return pools.reshape(_SAMPLE_WINDOWS, POOLS, -1)


def _can_fire(filters: Floats, bias: Floats, inputs: Floats) -> NDArray[np.bool_]:
    fires = np.abs(inputs).max(axis=0) @ np.abs(filters).sum(axis=0) + bias > 0  # settles most
    fires[fires] = _greatest(filters[..., fires], inputs) + bias[fires] > 0
    return fires


def _greatest(filters: Floats, inputs: Floats) -> Floats:
    """Return the most that any sequence gives each filter: the best path of overlapping k-mers."""
    overlaps, channels = len(inputs) // 4, filters.shape[-1]
    best = np.zeros((overlaps, channels))
    for tap in filters:
        extended = best.repeat(4, axis=0) + inputs @ tap
        best = extended.reshape(4, overlaps, channels).max(axis=0)
    return best.max(axis=0)
