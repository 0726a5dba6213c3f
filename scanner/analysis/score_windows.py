"""The best window in each slot, and the strand of its site."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.bases import Codes, clean_windows
from scanner.compiled import kernel
from scanner.engines import Engine, Logits, create_engine
from scanner.engines.slots import Slots
from scanner.models.architectures import is_fused
from scanner.models.model import Model
from scanner.pipeline.peaks import match_strands
from scanner.sequences.scoring import input_length, sequence_logits

_WINDOWS_AT_ONCE = 2**13

# `position` is the window's centre, from 0. With no window the logit is minus infinity.
BEST = np.dtype([("logit", "f4"), ("position", "i8"), ("is_forward", "?")])
Best = NDArray[np.void]


class _WindowByWindow(Engine):
    """A torch network of any length. A short record has too few windows for a scan's batches."""

    def __init__(self, model: Model) -> None:
        import torch

        torch.set_num_threads(1)  # a worker is one core
        self._model, self.window = model, input_length(model)

    def window_logits(self, codes: Codes) -> Logits:
        windows = max(len(codes) - self.window + 1, 0)
        return self.base_logits(codes, "forward")[self.window // 2 :][:windows]

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        logits = np.full(len(codes), np.nan, np.float32)
        clean = np.flatnonzero(clean_windows(codes, self.window))
        for at in range(0, len(clean), _WINDOWS_AT_ONCE):
            starts = clean[at : at + _WINDOWS_AT_ONCE]
            windows = sliding_window_view(codes, self.window)[starts]
            logits[starts + self.window // 2] = sequence_logits(self._model, windows, strand)
        return logits


def engine_for(model: Model, name: str) -> Engine:
    if name != "auto" or model.is_matrix or is_fused(model):
        return create_engine(name, model)
    return _WindowByWindow(model)


def best_windows(model: Model, engine: Engine, slots: Slots) -> Best:
    codes, starts, _ = slots
    forward, reverse = (engine.base_logits(codes, strand) for strand in ("forward", "reverse"))
    logits = np.maximum(forward, reverse) if model.is_matrix else (forward + reverse) / 2
    logits[np.isnan(logits)] = -np.inf
    tops = np.maximum.reduceat(logits, starts)
    is_top = logits[starts[0] :] == tops.repeat(np.diff(starts, append=len(logits)))
    centres = starts[0] + np.flatnonzero(is_top)
    centres = centres[centres.searchsorted(starts)]

    is_forward = forward[centres] >= reverse[centres]
    if model.motif and not model.is_matrix:  # a network knows its site about equally either way
        scored = np.isfinite(tops)
        is_forward[scored] = _motif_is_forward(
            codes, centres[scored] - engine.window // 2, engine.window, model.motif.log_odds
        )
    return np.rec.fromarrays([tops, centres - starts, is_forward], BEST)


@kernel
def _motif_is_forward(
    codes: Codes, starts: NDArray[np.intp], window: int, matrix: NDArray[np.float64]
) -> NDArray[np.bool_]:
    is_forward, width = np.empty(len(starts), np.bool_), len(matrix)
    for index, first in enumerate(starts):
        forward = reverse = -math.inf
        for start in range(first, first + window - width + 1):
            along, against = match_strands(codes, matrix, start + width // 2)
            forward, reverse = max(forward, along), max(reverse, against)
        is_forward[index] = forward >= reverse
    return is_forward
