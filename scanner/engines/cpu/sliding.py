"""The sliding form of D-SSCA over one strand. `weights` explains slices, streams and blocks.

Each window's sum and maximum over its 42 pools come by van Herk's method. Pool u is the larger of
convolutions u and u + 1. A stream keeps the 42 convolutions that begin a block's windows, or their
pools. A pass backwards over those opens the windows. The next 40 take their place, and a pass
forwards closes the windows. No sum outlives a block, so no error builds up.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import WINDOW, Codes, N
from scanner.core.compiling import kernel, read_only, routine
from scanner.engines.base import BaseByBaseEngine, Logits
from scanner.engines.cpu import winograd
from scanner.engines.cpu.gate import add_gated
from scanner.engines.cpu.vectors import (
    TILE,
    Vector,
    load,
    loader,
    maximum,
    minimum,
    multiplier,
    store,
    zeros,
)
from scanner.engines.cpu.weights import (
    BLOCK,
    BLOCK_RECORDS,
    Array,
    Head,
    Scratch,
    Steps,
    Weights,
    allocate_scratch,
    lay_out,
)
from scanner.engines.folding import LEFT_FIELDS, POOLS, RECORD, RIGHT_FIELDS, fold
from scanner.models.model import Model

Hexamers = NDArray[np.uint16]

_load_record = loader(RECORD, step=RECORD, width=RECORD)
_correct_left = multiplier(LEFT_FIELDS, stride=2 * RECORD)
_correct_right = multiplier(RIGHT_FIELDS, stride=2 * RECORD)


class Work(NamedTuple):
    """What is wanted of one block."""

    window: int  # its first, as an index of the hexamers
    steps: Steps  # whose windows to score
    new: Steps  # the convolutions to add


@routine
def _pool(rectified: Vector, other: Vector, high: Array | None, part: int) -> Vector:
    """Pool two convolutions, of which one has had its lower bound."""
    if high is None:
        return maximum(rectified, other)
    return minimum(maximum(rectified, other), load(high, part))


@routine
def _open(pooled: Array, t: int, total: Vector, top: Vector) -> None:
    store(pooled, 2 * t, total)
    store(pooled, 2 * t + 1, top)


@routine
def _close(pooled: Array, t: int, total: Vector, top: Vector) -> None:
    _open(pooled, t, load(pooled, 2 * t) + total, maximum(load(pooled, 2 * t + 1), top))


@routine
def _look_up(tetramers: Array, hexamers: Hexamers, at: int) -> Vector:
    total = load(tetramers, hexamers[np.uintp(at)] >> 4)
    for quarter in range(1, 4):
        total += load(tetramers, 256 * quarter + (hexamers[np.uintp(at + 4 * quarter)] >> 4))
    return total


@routine
def pool_sequence(weights: Weights, scratch: Scratch, hexamers: Hexamers, work: Work) -> None:
    head, at = weights.sequence, work.window + 2 * POOLS
    for part in range(len(head.low)):
        tetramers, low = weights.tetramers[part], load(head.low, part)
        pools, pooled = scratch.kept[part], scratch.pooled[part]
        total = top = load(pools, BLOCK)
        for t in range(BLOCK - 1, work.steps[0] - 1, -1):
            pool = load(pools, t)
            total, top = total + pool, maximum(top, pool)
            _open(pooled, t, total, top)

        store(pools, 0, load(pools, BLOCK))
        total, top = zeros(), low
        previous = _look_up(tetramers, hexamers, at + 2 * work.new[0] - 2)
        for t in range(work.new[0], work.new[1]):
            current = _look_up(tetramers, hexamers, at + 2 * t)
            pool, previous = _pool(maximum(previous, low), current, head.high, part), current
            store(pools, t + 1, pool)
            total, top = total + pool, maximum(top, pool)
            _close(pooled, t, total, top)


@routine
def _open_shape(head: Head, edge: Array, scratch: Scratch, part: int, steps: Steps) -> None:
    low, maps = load(head.low, part), scratch.kept[part]
    total, top = zeros(), low
    for first in range(BLOCK - 4, steps[0] - 1, -4):
        bias, start = load(edge, len(edge) - 1), 2 * first * RECORD
        corrections = _correct_left(scratch.records, start, edge, (bias, bias, bias, bias))
        for row in range(3, -1, -1):
            t = first + row
            inner = maximum(load(maps, t + 1), low)
            pool = _pool(inner, load(maps, t + 2), head.high, part)
            total, top = total + pool, maximum(top, pool)
            own = _pool(inner, load(maps, t) + corrections[row], head.high, part)
            _open(scratch.pooled[part], t, total + own, maximum(top, own))


@routine
def _close_shape(head: Head, edge: Array, scratch: Scratch, part: int, steps: Steps) -> None:
    low, maps = load(head.low, part), scratch.kept[part]
    total, top = zeros(), low
    for first in range(0, steps[1], 4):
        bias, start = load(edge, len(edge) - 1), 2 * first * RECORD
        corrections = _correct_right(scratch.records, start, edge, (bias, bias, bias, bias))
        for t, correction in enumerate(corrections, first):
            inner, outer = maximum(load(maps, t + 1), low), load(maps, t + 2)
            own = _pool(inner, outer + correction, head.high, part)
            _close(scratch.pooled[part], t, total + own, maximum(top, own))
            pool = _pool(inner, outer, head.high, part)
            total, top = total + pool, maximum(top, pool)


@routine
def pool_shape(weights: Weights, scratch: Scratch, hexamers: Hexamers, work: Work) -> None:
    """A window's first and last pool are its own, since they see its zeroed edges."""
    spans = work.new[0] // winograd.OUTPUTS, -(-work.new[1] // winograd.OUTPUTS)
    first = work.steps[0] if work.steps[1] else POOLS + winograd.OUTPUTS * spans[0]
    for base in range(2 * first, BLOCK_RECORDS):
        hexamer = hexamers[np.uintp(work.window + base - 2)]
        store(scratch.records, base, _load_record(weights.records, hexamer))
    winograd.transform_inputs(scratch.records, 2 * POOLS, spans, scratch.transformed)

    for part in range(len(weights.filters)):
        _open_shape(weights.shape, weights.left[part], scratch, part, work.steps)
        maps, bias = scratch.kept[part], load(weights.filter_bias, part)
        for row in range(2):
            store(maps, row, load(maps, BLOCK + row))
        winograd.convolve(
            scratch.transformed, weights.filters[part], bias, spans, scratch.products, maps[2:]
        )
        _close_shape(weights.shape, weights.right[part], scratch, part, work.steps)


SPAN = 2 * BLOCK  # windows in a block of both streams
_LEAD = 2 * SPAN  # places before the first window, for the blocks that open it
_NO_STEPS = (BLOCK, 0)


@routine
def _wanted_steps(logits: Array, window: int) -> Steps:
    """Return the steps of a stream's block, in fours, outside which every window holds an N."""
    first, end = 0, BLOCK
    while end and math.isnan(logits[window + 2 * end - 2]):
        end -= 1
    while first < end and math.isnan(logits[window + 2 * first]):
        first += 1
    return (first & -4, end + 3 & -4) if end else _NO_STEPS


@routine
def _work(logits: Array, window: int) -> Work:
    """A block's last two convolutions still lie under the first window of the next but one."""
    steps, following = _wanted_steps(logits, window), _wanted_steps(logits, window + SPAN)
    leads_on = following[1] or _wanted_steps(logits, window + 2 * SPAN)[0] == 0
    first = 0 if steps[1] else max(following[0] - 2, 0)
    return Work(window, steps, (first, BLOCK if leads_on else steps[1]))


@routine
def _read_bases(codes: Codes, hexamers: Hexamers, logits: Array, bias: float) -> None:
    """Number the hexamers, and start the logit of each window that holds no N at the bias."""
    hexamer = since_n = 0
    for base in range(len(codes) + 5):
        code = codes[base] if base < len(codes) else N
        hexamer = (hexamer << 2 | code & 3) & 4095
        hexamers[_LEAD + base - 5] = hexamer
        since_n = since_n + 1 if code < N else 0
        if since_n >= WINDOW:
            logits[_LEAD + base - WINDOW + 1] = bias


@kernel
def _score(
    codes: Codes, weights: Weights, scratch: Scratch, bias: float, hexamers: Hexamers, logits: Array
) -> None:
    """Run each branch in turn over each stream, so that one set of weights is in cache."""
    _read_bases(codes, hexamers, logits, bias)
    for branch, head in enumerate((weights.sequence, weights.shape)):
        for parity in range(2):
            for window in range(parity, len(logits) - 2 * SPAN, SPAN):
                work = _work(logits, window)
                if work.new[1] and branch == 0:
                    pool_sequence(weights, scratch, hexamers, work)
                elif work.new[1]:
                    pool_shape(weights, scratch, hexamers, work)
                if work.steps[1]:
                    add_gated(head, scratch, work.steps, logits, window)


def score_strand(codes: Codes, weights: Weights, bias: float) -> Array:
    """Return the logit of each window of `codes`, NaN where it holds an N."""
    windows = max(len(codes) - WINDOW + 1, 0)
    logits = np.full(_LEAD + (-(-windows // SPAN) + 2) * SPAN, np.nan, np.float32)
    hexamers = np.zeros(len(logits) + BLOCK_RECORDS, np.uint16)
    _score(codes, weights, allocate_scratch(weights), bias, hexamers, logits)
    return logits[_LEAD : _LEAD + windows]


class FusedEngine(BaseByBaseEngine):
    """Computes each convolution once per base, and only the gate once per window."""

    def __init__(self, model: Model) -> None:
        folded = fold(model.tensors, channel_multiple=TILE)
        self._weights, self._bias = lay_out(folded), folded.bias

    def window_logits(self, codes: Codes) -> Logits:
        return score_strand(read_only(codes), self._weights, self._bias)
