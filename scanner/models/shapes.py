"""DNA shape by pentamer, from Zhou et al. 2013 and Chiu et al. 2017 (Nucleic Acids Research)."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.formats.contigs import Genome

SHAPES = ("EP", "HelT", "MGW", "ProT", "Roll")  # the rows
BASE_ROWS = [0, 2, 3]  # belong to a base
STEP_ROWS = [1, 4]  # belong to the step from a base to the next


@functools.cache
def pentamer_shapes() -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the five rows for the steps into and out of each pentamer's centre, 1024 × 5 each.

    A pentamer's index is its codes read as a base-4 number. `BASE_ROWS` are the same in both.
    """
    table = np.loadtxt(
        Path(__file__).parent / "data/pentamers.tsv", skiprows=1, usecols=range(1, 8)
    )
    ep, mgw, prot, helt_in, helt_out, roll_in, roll_out = table.T
    return (
        np.stack([ep, helt_in, mgw, prot, roll_in], axis=1),
        np.stack([ep, helt_out, mgw, prot, roll_out], axis=1),
    )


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
