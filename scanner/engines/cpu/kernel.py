"""The sliding form of D-SSCA over one strand. `layout` explains slices, streams and blocks.

The window at step u takes the maximum and the mean of pools u to u + 41, where pool u is the larger
of convolutions u and u + 1. Its first and last pool may be its own; the 40 between are shared.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.bases import WINDOW, Codes, N
from scanner.compiled import kernel, routine
from scanner.engines.cpu import winograd
from scanner.engines.cpu.gate import add_gated
from scanner.engines.cpu.layout import BLOCK, BLOCK_RECORDS, Array, Scratch, Steps, Weights
from scanner.engines.cpu.vectors import (
    Vector,
    load,
    load_ring,
    loader,
    maximum,
    minimum,
    multiplier,
    store,
    store_ring,
)
from scanner.engines.folding import LEFT_FIELDS, POOLS, RECORD, RIGHT_FIELDS

Hexamers = NDArray[np.uint16]

SPAN = 2 * BLOCK  # windows in a block of both streams
_WARM_UP = 2  # blocks that fill a stream's rings before its first window
_LEAD = (_WARM_UP + 1) * SPAN  # hexamers before the first base, for those blocks to read

_load_record = loader(RECORD, step=RECORD, width=RECORD)


@routine
def _pool(a: Vector, b: Vector, low: Vector, high: Vector) -> Vector:
    return minimum(maximum(maximum(a, b), low), high)


@routine
def _slide(
    pools: Array, first: Array, last: Array, step: int, count: int, suffix: Array, out: Array
) -> None:
    """Write each window's sum and maximum: van Herk's method, with the sum restarted each block."""
    total = top = prefix = load_ring(pools, step + BLOCK)
    store(suffix, BLOCK - 1, top)
    for t in range(BLOCK - 2, -1, -1):
        pool = load_ring(pools, step + t + 1)
        total += pool
        top = maximum(top, pool)
        store(suffix, t, top)

    for t in range(count):
        opening, closing = load_ring(first, step + t), load_ring(last, step + t + POOLS - 1)
        shared = maximum(prefix, load(suffix, t))
        store(out, 2 * t, total + (opening + closing))
        store(out, 2 * t + 1, maximum(maximum(opening, closing), shared))
        entering = load_ring(pools, step + t + POOLS - 1)
        total += entering - load_ring(pools, step + t + 1)
        prefix = maximum(prefix, entering)


@routine
def _convolve_sequence(tetramers: Array, hexamers: Hexamers, at: int) -> Vector:
    total = load(tetramers, hexamers[at] >> 4)
    for quarter in range(1, 4):
        total += load(tetramers, 256 * quarter + (hexamers[at + 4 * quarter] >> 4))
    return total


@routine
def _pool_sequence(
    weights: Weights, scratch: Scratch, hexamers: Hexamers, window: int, new: Steps, steps: Steps
) -> None:
    """Add a block's `new` pools to the stream, and fill `scratch.pooled` for its `steps`."""
    step, head = window >> 1, weights.sequence
    for part in range(len(scratch.pools)):
        low, high, pools = load(head.low, part), load(head.high, part), scratch.pools[part]
        at = _LEAD + window + 2 * (POOLS - 1)
        previous = _convolve_sequence(weights.tetramers[part], hexamers, at + 2 * new[0])
        for t in range(new[0], new[1]):
            current = _convolve_sequence(weights.tetramers[part], hexamers, at + 2 * t + 2)
            store_ring(pools, step + POOLS - 1 + t, _pool(previous, current, low, high))
            previous = current
        if steps[1]:
            _slide(pools, pools, pools, step, steps[1], scratch.suffix, scratch.pooled[part])


def _edge_pooler(fields: NDArray[np.int64], outer: int, inner: int) -> Any:
    """Make the routine that pools a window's corrected `outer` convolution with its `inner` one."""
    correct, bias_row = multiplier(fields, stride=2 * RECORD), len(fields)

    @routine
    def pool_edge(
        edge: Array, records: Array, ring: Array, step: int, steps: Steps, limits: Any, out: Array
    ) -> None:
        low, high = limits
        for t in range(steps[0], steps[1], 4):
            bias = load(edge, bias_row)
            corrections = correct(records, 2 * t * RECORD, edge, (bias, bias, bias, bias))
            for u, correction in enumerate(corrections, step + t):
                own = load_ring(ring, u + outer) + correction
                pool = _pool(own, load_ring(ring, u + inner), low, high)
                store_ring(out, u + min(outer, inner), pool)

    return pool_edge


_pool_first = _edge_pooler(LEFT_FIELDS, outer=0, inner=1)
_pool_last = _edge_pooler(RIGHT_FIELDS, outer=POOLS, inner=POOLS - 1)


@routine
def _pool_shape(
    weights: Weights, scratch: Scratch, hexamers: Hexamers, window: int, new: Steps, steps: Steps
) -> None:
    """As `_pool_sequence`, for the shape branch."""
    step, head, records = window >> 1, weights.shape, scratch.records
    spans = new[0] // winograd.OUTPUTS, -(-new[1] // winograd.OUTPUTS)
    for base in range(0 if steps[1] else 2 * (POOLS + winograd.OUTPUTS * spans[0]), BLOCK_RECORDS):
        store(records, base, _load_record(weights.records, hexamers[_LEAD + window + base - 2]))
    winograd.transform_inputs(records, 2 * POOLS, spans, scratch.transformed)

    for part in range(len(scratch.pools)):
        ring, pools = scratch.convolutions[part], scratch.pools[part]
        filters, bias = weights.filters[part], load(weights.filter_bias, part)
        winograd.convolve(
            scratch.transformed, filters, bias, spans, scratch.products, ring, step + POOLS
        )
        low, high = load(head.low, part), load(head.high, part)
        for u in range(step + POOLS - 1 + new[0], step + POOLS - 1 + new[1]):
            store_ring(pools, u, _pool(load_ring(ring, u), load_ring(ring, u + 1), low, high))
        if steps[1]:
            first, last = scratch.first, scratch.last
            _pool_last(weights.right[part], records, ring, step, steps, (low, high), last)
            _pool_first(weights.left[part], records, ring, step, steps, (low, high), first)
            _slide(pools, first, last, step, steps[1], scratch.suffix, scratch.pooled[part])


@routine
def _wanted_steps(logits: Array, window: int) -> Steps:
    """Return the steps of a stream's block, in fours, outside which every window holds an N."""
    first, end = 0, BLOCK
    while end and math.isnan(logits[window + 2 * end - 2]):
        end -= 1
    while first < end and math.isnan(logits[window + 2 * first]):
        first += 1
    return first & -4, end + 3 & -4


@routine
def _work(logits: Array, window: int, start: int, end: int) -> tuple[Steps, Steps]:
    """Return the pools of a block that the windows from `start` to `end` read, and its windows."""
    if window < start:
        return (BLOCK - 1 if window == start - _WARM_UP * SPAN else 0, BLOCK), (0, 0)
    steps = _wanted_steps(logits, window)
    return (0, steps[1] if window + SPAN == end else BLOCK), steps


@routine
def _add_blocks(
    weights: Weights, scratch: Scratch, hexamers: Hexamers, start: int, end: int, logits: Array
) -> None:
    """Run each branch in turn over a stream's windows, so that one set of weights is in cache."""
    windows = range(start - _WARM_UP * SPAN, end, SPAN)
    for window in windows:
        new, steps = _work(logits, window, start, end)
        _pool_sequence(weights, scratch, hexamers, window, new, steps)
        if steps[1]:
            add_gated(weights.sequence, scratch.pooled, scratch.hidden, steps, logits, window)
    for window in windows:
        new, steps = _work(logits, window, start, end)
        _pool_shape(weights, scratch, hexamers, window, new, steps)
        if steps[1]:
            add_gated(weights.shape, scratch.pooled, scratch.hidden, steps, logits, window)


@kernel
def score_strand(codes: Codes, weights: Weights, scratch: Scratch, bias: float) -> Array:
    """Return the logit of each window of `codes`, NaN where it holds an N."""
    windows = max(len(codes) - WINDOW + 1, 0)
    blocks = -(-windows // SPAN)
    logits = np.full(blocks * SPAN, np.nan, np.float32)
    hexamers = np.zeros(_LEAD + blocks * SPAN + BLOCK_RECORDS, np.uint16)
    hexamer = since_n = 0
    for base in range(len(codes) + 5):
        code = codes[base] if base < len(codes) else N
        hexamer = (hexamer << 2 | code & 3) & 4095
        hexamers[_LEAD + base - 5] = hexamer
        since_n = since_n + 1 if code < N else 0
        if since_n >= WINDOW:
            logits[base - WINDOW + 1] = bias

    for parity in range(2):
        start = parity
        for end in range(parity, len(logits) + SPAN, SPAN):
            if end >= len(logits) or not _wanted_steps(logits, end)[1]:
                if start < end:
                    _add_blocks(weights, scratch, hexamers, start, end, logits)
                start = end + SPAN
    return logits[:windows]
