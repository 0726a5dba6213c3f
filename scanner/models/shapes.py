"""DNA shape by pentamer, from Zhou et al. 2013 and Chiu et al. 2017 (Nucleic Acids Research)."""

import functools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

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
