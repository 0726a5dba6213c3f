"""Many short sequences in one call of an engine, each scored to the bit as it would be alone."""

from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.bases import Codes, N
from scanner.engines import ALIGNMENT

# The fused engine's rounding feels about ten bases beyond a window. It skips the windows that hold
# an N, so the room between sequences costs next to nothing.
_MARGIN = 19
_GAP = bytes([N])


class Slots(NamedTuple):
    codes: Codes
    starts: NDArray[np.intp]
    lengths: NDArray[np.intp]


def fill_slots(sequences: Sequence[bytes]) -> Slots:
    """Lay sequences of codes apart, each in a whole number of the engines' blocks."""
    lengths = np.fromiter(map(len, sequences), np.intp, len(sequences))
    sizes = -(-(lengths + 2 * _MARGIN) // ALIGNMENT) * ALIGNMENT
    filled = b"".join(map(bytes.center, sequences, sizes.tolist(), repeat(_GAP)))
    starts = sizes.cumsum() - sizes + (sizes - lengths) // 2
    return Slots(np.frombuffer(filled, np.uint8), starts, lengths)
