"""Per-base logits to a binned track."""

import math

import numpy as np
from numpy.typing import NDArray

from scanner.core.compiling import kernel, routine
from scanner.core.scores import TRACK_SCALE, Track
from scanner.engines.base import Logits

_SLAB = 4096  # bases


@routine
def _sigmoid(logit: np.float32) -> np.float32:
    """Return the sigmoid within 1e-5, in a form that vectorises. NaN stays NaN."""
    one, limit = np.float32(1), np.float32(16)
    x = (limit if logit > limit else -limit if logit < -limit else logit) * np.float32(-1 / 32)
    power = one + x * (
        one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
    )
    for _ in range(5):
        power *= power
    return one / (one + power)


@routine
def _pooled(values: NDArray[np.float32], low: int, high: int, use_max: bool) -> float:
    """Return the mean or maximum of the values that there are, or NaN."""
    total = 0.0
    if not use_max:  # most bins have no gap
        for base in range(low, high):
            total += values[np.uintp(base)]
        if not math.isnan(total):
            return total / (high - low)
    total, highest, count = 0.0, 0.0, 0
    for value in values[low:high]:
        if not math.isnan(value):
            total, highest, count = total + value, max(highest, value), count + 1
    return highest if use_max and count else total / count


@kernel
def fill_bins(
    logits: Logits, spans: NDArray[np.int64], size: int, use_max: bool, track: Track
) -> None:
    """Write the mean or maximum probability of each bin that has any.

    Each row of `spans` is a start and an end in `logits`, and the bin of `track` that begins there.
    """
    values = np.empty(max(_SLAB // size, 1) * size, np.float32)
    for start, end, first_bin in spans:
        index = first_bin
        for slab in range(start, end, len(values)):
            given = logits[slab : min(slab + len(values), end)]
            for i in range(len(given)):
                values[i] = _sigmoid(given[i])
            for low in range(0, len(given), size):
                value = _pooled(values, low, min(low + size, len(given)), use_max)
                if not math.isnan(value):
                    track[index] = int(value * TRACK_SCALE + 0.5)
                index += 1
