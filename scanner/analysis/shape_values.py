"""The shape at each base, looked up by the six bases from two before it to three after."""

import functools

import numpy as np
from numpy.typing import NDArray

from scanner.bases import Codes, N
from scanner.genome.genome import Genome
from scanner.models.shapes import STEP_ROWS, pentamer_shapes

_LETTERS = N + 1

Hexamers = NDArray[np.uint16]  # each base's six codes, N included, as a number in base 5


@functools.cache
def shape_table() -> NDArray[np.float64]:
    """Return shapes × hexamers, NaN where there is no value.

    A step is the mean of the pentamers on its two sides, or the only one that it has beside an N or
    a contig's end, just as at the ends of a model's window.
    """
    letters = np.indices([_LETTERS] * 6).reshape(6, -1)

    def look_up(table: NDArray[np.float64], five: NDArray[np.int64]) -> NDArray[np.float64]:
        rows = table[np.ravel_multi_index(tuple(five), [4] * 5, mode="clip")].T
        return np.where((five < N).all(axis=0), rows, np.nan)

    into, out_of = pentamer_shapes()
    shapes, following = look_up(out_of, letters[:5]), look_up(into, letters[1:])
    steps = shapes[STEP_ROWS], following[STEP_ROWS]
    shapes[STEP_ROWS] = (np.fmin(*steps) + np.fmax(*steps)) / 2
    return shapes.round(3)  # the mean of two figures of two decimals


def read_hexamers(genome: Genome, contig: str, start: int, end: int) -> Hexamers:
    return _hexamers(genome.read(contig, start - 2, end + 3))


def shape_rows(codes: Codes) -> NDArray[np.float32]:
    """Return … × bases × `SHAPES` as the network sees them, with NaN where it sees 0 or an N."""
    padded = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(2, 3)], constant_values=N)
    return shape_table().T.astype(np.float32, order="C")[_hexamers(padded)]


def _hexamers(codes: Codes) -> Hexamers:
    hexamers = codes[..., 5:].astype(np.uint16)
    for place in range(5):
        hexamers += codes[..., place : place - 5] * np.uint16(_LETTERS ** (5 - place))
    return hexamers
