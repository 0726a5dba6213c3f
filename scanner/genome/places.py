"""Positions of all contigs on one axis, on which contigs lie too far apart to affect each other."""

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_CONTIG_BITS = 40


def places(contigs: Integers | int, positions: Integers) -> Integers:
    return (np.int64(contigs) << _CONTIG_BITS) + positions


def contigs_of(places: Integers) -> Integers:
    return places >> _CONTIG_BITS
