"""Per-base logits to a binned track."""

import math

import numpy as np
from numpy.typing import NDArray

from scanner.compiled import kernel
from scanner.engines import Logits
from scanner.results import TRACK_SCALE, Track


@kernel
def fill_bins(
    logits: Logits, spans: NDArray[np.int64], size: int, use_max: bool, track: Track
) -> None:
    """Write the mean or maximum probability of each bin that has any.

    Each row of `spans` is a start and an end in `logits`, and the bin of `track` that begins there.
    """
    for start, end, first_bin in spans:
        for index, low in enumerate(range(start, end, size), first_bin):
            total, highest, count = 0.0, 0.0, 0
            for base in range(low, min(low + size, end)):
                if not math.isnan(logits[base]):
                    value = 1 / (1 + math.exp(-logits[base]))
                    total, highest, count = total + value, max(highest, value), count + 1
            if count:
                track[index] = int((highest if use_max else total / count) * TRACK_SCALE + 0.5)
