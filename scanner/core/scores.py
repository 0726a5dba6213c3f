"""Scores as they pass from a chunk to the files that show them: tracks, peaks and hits."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from scanner.core.bases import Codes

# A track holds thousandths.
Track = NDArray[np.uint16]
TRACK_SCALE = 1000
DEFAULT_BIN = 10  # bases
NO_VALUE = 65535

# `contig` is a row of the store's contig table. `strand` is 1, -1, or 0 if unknown.
# An `indirect` peak is no own site of its factor.
Peaks = NDArray[np.void]
PEAK = np.dtype(
    [
        ("contig", "<i4"),
        ("start", "<i8"),
        ("end", "<i8"),
        ("summit", "<i8"),
        ("logit", "<f4"),
        ("strand", "i1"),
        ("indirect", "?"),
    ]
)
# Every peak that reaches this probability is kept, whatever the cut-off.
PEAK_FLOOR = 0.01
FLOOR_LOGIT = math.log(PEAK_FLOOR / (1 - PEAK_FLOOR))


def probability(logits: ArrayLike) -> NDArray[np.float64]:
    return (1 + np.tanh(np.asarray(logits, np.float64) / 2)) / 2


def track_values(track: Track) -> NDArray[np.float32]:
    values = np.divide(track, TRACK_SCALE, dtype=np.float32)
    np.putmask(values, track == NO_VALUE, np.nan)
    return values


# The site is read on its own strand, two bits a base from the lowest: 32 bases to a number.
Hits = NDArray[np.void]

HIT = np.dtype(
    [
        ("contig", "<i4"),
        ("summit", "<i8"),
        ("logit", "<f4"),
        ("strand", "i1"),
        ("bases", "<u8"),
        ("more_bases", "<u8"),
    ]
)

OUTSCORED = 2  # ± this is the strand of a hit that overlaps a better one


def bases_of(hits: Hits, width: int) -> Codes:
    packed = np.column_stack([hits["bases"], hits["more_bases"]]).view(np.uint8)
    columns = np.arange(width, dtype=np.uint8)
    return (packed[:, columns // 4] >> 2 * (columns % 4) & 3).astype(np.uint8)
