"""How alike motifs are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.formats.matrix_files import Matrix


class Alignments(NamedTuple):
    """One entry for each target. Once turned if `reverse`, it begins at the query's `offset`."""

    similarity: NDArray[np.float64]
    offset: NDArray[np.intp]
    reverse: NDArray[np.bool_]


def _unit(probabilities: Matrix) -> Matrix:
    centred = probabilities - 0.25
    return centred / max(float(np.linalg.norm(centred)), 1e-9)


class Targets:
    """Probability matrices to compare others with, at every offset and on both strands.

    Similarity is Pearson's correlation of two matrices that go on at 0.25 beyond their ends, so
    what either has outside the overlap counts against it, as far as it is informative.
    """

    def __init__(self, matrices: Sequence[Matrix]) -> None:
        self._width = max(map(len, matrices))
        self._strands = np.zeros((len(matrices), 2, self._width, 4))
        for strands, unit in zip(self._strands, map(_unit, matrices), strict=True):
            strands[:, : len(unit)] = unit, unit[::-1, ::-1]

    def align(self, query: Matrix) -> Alignments:
        lead = self._width - 1
        padded = np.pad(_unit(query), ((lead, lead), (0, 0)))
        places = sliding_window_view(padded, (self._width, 4)).reshape(-1, 4 * self._width)
        scores = self._strands.reshape(-1, 4 * self._width) @ places.T
        scores = scores.reshape(len(self._strands), -1)
        strand, place = np.divmod(scores.argmax(axis=1), len(places))
        return Alignments(scores.max(axis=1), place - lead, strand == 1)
