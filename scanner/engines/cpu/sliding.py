"""The sliding form of D-SSCA over one strand. `weights` explains slices, streams and spans.

Each window's sum and maximum over its 42 pools come by van Herk's method. Pool u is the larger of
convolutions u and u + 1. A stream keeps the 42 convolutions that begin a span's windows, or their
pools. A pass backwards over those opens the windows. The next 40 take their place, and a pass
forwards closes the windows. No sum outlives a span, so no error builds up.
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
    KEPT,
    SPAN,
    SPAN_RECORDS,
    STEPS,
    Array,
    Head,
    Range,
    Scratch,
    Weights,
    allocate_scratch,
    lay_out,
)
from scanner.engines.folding import LEFT_FIELDS, RECORD, RIGHT_FIELDS, fold
from scanner.engines.pruning import prune
from scanner.models.model import Model

Hexamers = NDArray[np.uint16]

_load_record = loader(RECORD, step=RECORD, width=RECORD)
_correct_left = multiplier(LEFT_FIELDS, stride=2 * RECORD)
_correct_right = multiplier(RIGHT_FIELDS, stride=2 * RECORD)


class _Stream(NamedTuple):
    """What is wanted of one stream in a span."""

    parity: int
    steps: Range  # whose windows to score
    new: Range  # the convolutions to add


class _Span(NamedTuple):
    start: int  # its first window, as an index of the hexamers
    windows: Range  # that either stream scores
    streams: tuple[_Stream, _Stream]


class _Slice(NamedTuple):
    """One slice's bounds, and its arrays with a row for each base of a span."""

    part: int
    low: Vector
    high: Array | None  # of every slice
    kept: Array
    sums: Array
    tops: Array


@routine
def _slice(head: Head, scratch: Scratch, part: int) -> _Slice:
    arrays = scratch.kept[part], scratch.sums[part], scratch.tops[part]
    return _Slice(part, load(head.low, part), head.high, *arrays)


@routine
def _capped(pool: Vector, high: Array | None, part: int) -> Vector:
    if high is None:
        return pool
    return minimum(pool, load(high, part))


@routine
def _pool(its: _Slice, rectified: Vector, other: Vector) -> Vector:
    """Pool two convolutions, of which one has had its lower bound."""
    return _capped(maximum(rectified, other), its.high, its.part)


@routine
def _open(its: _Slice, row: int, total: Vector, top: Vector) -> None:
    store(its.sums, row, total)
    store(its.tops, row, top)


@routine
def _close(its: _Slice, row: int, total: Vector, top: Vector) -> None:
    _open(its, row, load(its.sums, row) + total, maximum(load(its.tops, row), top))


@routine
def _look_up(tetramers: Array, hexamers: Hexamers, at: int) -> Vector:
    total = load(tetramers, hexamers[np.uintp(at)] >> 4)
    for quarter in range(1, 4):
        total += load(tetramers, 256 * quarter + (hexamers[np.uintp(at + 4 * quarter)] >> 4))
    return total


@routine
def _pool_sequence(its: _Slice, tetramers: Array, hexamers: Hexamers, stream: _Stream) -> None:
    parity, steps, new = stream
    total = top = load(its.kept, SPAN + parity)
    for step in range(STEPS - 1, steps[0] - 1, -1):
        pool = load(its.kept, 2 * step + parity)
        total, top = total + pool, maximum(top, pool)
        _open(its, 2 * step + parity, total, top)

    store(its.kept, parity, load(its.kept, SPAN + parity))
    total, top = zeros(), its.low
    previous = _look_up(tetramers, hexamers, KEPT + 2 * new[0] + parity - 2)
    for step in range(new[0], new[1]):
        row = 2 * step + parity
        current = _look_up(tetramers, hexamers, KEPT + row)
        pool, previous = _pool(its, maximum(previous, its.low), current), current
        store(its.kept, row + 2, pool)
        total, top = total + pool, maximum(top, pool)
        _close(its, row, total, top)


@routine
def _pool_sequences(weights: Weights, scratch: Scratch, hexamers: Hexamers, span: _Span) -> None:
    for part in range(len(weights.tetramers)):
        its = _slice(weights.sequence, scratch, part)
        for stream in span.streams:
            _pool_sequence(its, weights.tetramers[part], hexamers[span.start :], stream)


@routine
def _open_shape(its: _Slice, edge: Array, records: Array, stream: _Stream) -> None:
    """A window's first and last pool are its own, since they see its zeroed edges."""
    zero = zeros()
    total, top = zero, its.low
    for step in range(STEPS - 4, stream.steps[0] - 1, -4):
        start = 2 * step + stream.parity
        corrections = _correct_left(records, start * RECORD, edge, (zero, zero, zero, zero))
        for index in range(3, -1, -1):
            row = start + 2 * index
            inner = maximum(load(its.kept, row + 2), its.low)
            pool = _pool(its, inner, load(its.kept, row + 4))
            total, top = total + pool, maximum(top, pool)
            own = _pool(its, inner, load(its.kept, row) + corrections[index])
            _open(its, row, total + own, maximum(top, own))


@routine
def _close_shape(its: _Slice, edge: Array, records: Array, stream: _Stream) -> None:
    zero = zeros()
    total, top = zero, its.low
    for start in range(stream.parity, 2 * stream.steps[1], 8):
        corrections = _correct_right(records, start * RECORD, edge, (zero, zero, zero, zero))
        for index, correction in enumerate(corrections):
            row = start + 2 * index
            inner = maximum(load(its.kept, row + 2), its.low)
            pool = _pool(its, inner, load(its.kept, row + 4))
            own = _pool(its, inner, load(its.kept, row + 4) + correction)
            _close(its, row, total + own, maximum(top, own))
            total, top = total + pool, maximum(top, pool)


@routine
def _pool_shapes(weights: Weights, scratch: Scratch, hexamers: Hexamers, span: _Span) -> None:
    records, transformed = scratch.records, scratch.transformed
    for base in range(span.windows[0], SPAN_RECORDS):
        hexamer = hexamers[np.uintp(span.start + base - 2)]
        store(records, base, _load_record(weights.records, hexamer))
    winograd.transform_inputs(records[KEPT:], weights.means, scratch.fours, transformed)

    even, odd = span.streams
    parities = 0 if even.new[1] else 1, 2 if odd.new[1] else 1  # a lone window needs only one
    for part in range(len(weights.filters)):
        its, bias = _slice(weights.shape, scratch, part), load(weights.filter_bias, part)
        for stream in span.streams:
            _open_shape(its, weights.left[part], records, stream)
        for row in range(KEPT - SPAN):
            store(its.kept, row, load(its.kept, SPAN + row))
        new = its.kept[KEPT - SPAN :]
        winograd.convolve(transformed, weights.filters[part], bias, parities, scratch.products, new)
        for stream in span.streams:
            _close_shape(its, weights.right[part], records, stream)


# Places before the first window, for the spans that open it. With this many, the records of each
# call of `winograd.convolve` begin at a multiple of the engines' alignment.
_LEAD = SPAN + KEPT
_NO_STEPS = (STEPS, 0)


@routine
def _wanted_steps(logits: Array, window: int) -> Range:
    """Return the steps of a stream in a span, in fours, outside which every window holds an N."""
    first, end = 0, STEPS
    while end and math.isnan(logits[window + 2 * end - 2]):
        end -= 1
    while first < end and math.isnan(logits[window + 2 * first]):
        first += 1
    return (first & -4, end + 3 & -4) if end else _NO_STEPS


@routine
def _stream(logits: Array, window: int, parity: int) -> _Stream:
    """A span's last two convolutions still lie under the first window of the next but one."""
    start = window + parity
    steps, following = _wanted_steps(logits, start), _wanted_steps(logits, start + SPAN)
    leads_on = following[1] or _wanted_steps(logits, start + 2 * SPAN)[0] == 0
    first = 0 if steps[1] else max(following[0] - 2, 0)
    return _Stream(parity, steps, (first, STEPS if leads_on else steps[1]))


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
    """Run each branch in turn over the whole strand, so that one set of weights is in cache."""
    _read_bases(codes, hexamers, logits, bias)
    for is_shape, head in enumerate((weights.sequence, weights.shape)):
        for start in range(0, len(logits) - 2 * SPAN if len(head.low) else 0, SPAN):
            even, odd = _stream(logits, start, 0), _stream(logits, start, 1)
            if not even.new[1] + odd.new[1]:
                continue
            windows = 2 * min(even.steps[0], odd.steps[0]), 2 * max(even.steps[1], odd.steps[1])
            if is_shape:
                _pool_shapes(weights, scratch, hexamers, _Span(start, windows, (even, odd)))
            else:
                _pool_sequences(weights, scratch, hexamers, _Span(start, windows, (even, odd)))
            if windows[1]:
                add_gated(head, scratch, windows, logits[start:])


def score_strand(codes: Codes, weights: Weights, bias: float) -> Array:
    """Return the logit of each window of `codes`, NaN where it holds an N."""
    windows = max(len(codes) - WINDOW + 1, 0)
    logits = np.full((-(-(_LEAD + windows) // SPAN) + 2) * SPAN, np.nan, np.float32)
    hexamers = np.zeros(len(logits) + SPAN_RECORDS, np.uint16)
    _score(codes, weights, allocate_scratch(weights), bias, hexamers, logits)
    return logits[_LEAD : _LEAD + windows]


class FusedEngine(BaseByBaseEngine):
    """Computes each convolution once per base, and only the gate once per window."""

    def __init__(self, model: Model) -> None:
        pruned = prune(fold(model.tensors), TILE)
        self._weights, self._bias = lay_out(pruned), pruned.bias

    def window_logits(self, codes: Codes) -> Logits:
        return score_strand(read_only(codes), self._weights, self._bias)
