"""A whole kind of model in one file: each factor counts one word in 191 bp, every 20 bp."""

import numpy as np

from scanner.core.bases import clean_windows
from scanner.core.scores import PEAK, PEAK_FLOOR, probability
from scanner.engines import Entry
from scanner.engines.base import Engine
from scanner.models.kind import Kind

WINDOW, STEP = 191, 20


class ToyEngine(Engine):
    window, step = WINDOW, STEP

    def __init__(self, model):
        self._words = model.tensors["words"][model.outputs]

    def logits(self, codes, strand="both"):
        logits = np.full((len(self._words), len(codes) // STEP), np.nan, np.float32)
        starts = np.arange(logits.shape[1]) * STEP + STEP // 2 - WINDOW // 2
        fits = (starts >= 0) & (starts + WINDOW <= len(codes))
        if fits.any():
            fits[fits] = clean_windows(codes, WINDOW)[starts[fits]]
            pieces = np.lib.stride_tricks.sliding_window_view(codes, self._words.shape[1])
            for row, word in zip(logits, self._words, strict=True):
                seen = np.r_[0, (pieces == word).all(axis=1).cumsum()]
                row[fits] = (
                    8 * (seen[starts[fits] + WINDOW - len(word) + 1] - seen[starts[fits]]) - 6
                )
        return logits

    def pooled(self, logits, starts):
        return np.maximum.reduceat(logits, starts, axis=-1).astype(float)


class ToyKind(Kind):
    step = STEP

    def fault(self, model):
        return None if model.tensors.keys() == {"words"} else "a toy has only words"

    def window(self, model):
        return WINDOW

    def margin(self, model):
        return 2 * WINDOW

    def engines(self, model):
        return {"fused": Entry("kinds.toy_kind:ToyEngine")}

    def call_peaks(self, scored):
        """The middle step of each run that reaches the floor."""
        is_high = probability(scored.logits) >= PEAK_FLOOR
        low, high = np.flatnonzero(np.diff(is_high, prepend=False, append=False)).reshape(-1, 2).T
        peaks, middle = np.zeros(len(low), PEAK), (low + high) // 2
        peaks["start"], peaks["end"] = middle * STEP, (middle + 1) * STEP
        peaks["summit"], peaks["logit"] = middle * STEP + STEP // 2, scored.logits[middle]
        return peaks


KIND = ToyKind()
