"""The sliding form of D-SSCA over one strand. `layout` explains slices, streams and blocks."""

import math

import numpy as np

from scanner.core.bases import WINDOW, Codes, N
from scanner.core.compiling import kernel, read_only, routine
from scanner.engines.base import BaseByBaseEngine, Logits
from scanner.engines.cpu.gate import add_gated
from scanner.engines.cpu.pooling import Hexamers, Work, pool_sequence, pool_shape
from scanner.engines.cpu.vectors import TILE
from scanner.engines.cpu.weights import (
    BLOCK,
    BLOCK_RECORDS,
    Array,
    Scratch,
    Steps,
    Weights,
    allocate_scratch,
    lay_out,
)
from scanner.engines.folding import fold
from scanner.models.model import Model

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
