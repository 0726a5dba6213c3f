"""How alike motifs are, and which of JASPAR's is nearest."""

import functools
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.models.catalog import factor_key
from scanner.motifs.matrix import Matrix, counts_of

JASPAR = "JASPAR2024"
TAXA = ("vertebrates", "plants", "insects", "fungi", "nematodes", "urochordates")


class Alignments(NamedTuple):
    """One entry for each target. Once turned if `reverse`, it begins at the query's `offset`."""

    similarity: NDArray[np.float64]
    offset: NDArray[np.intp]
    reverse: NDArray[np.bool_]


class Match(NamedTuple):
    id: str
    name: str
    similarity: float
    probabilities: Matrix  # on the query's strand
    offset: int
    reverse: bool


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


@functools.cache
class Jaspar:
    """Every version of the CORE matrices of one taxon."""

    def __init__(self, taxon: str) -> None:
        from pyjaspar import jaspardb

        database = jaspardb(release=JASPAR)
        with closing(database.conn):
            self._motifs = database.fetch_motifs("CORE", tax_group=taxon, all_versions=True)
        self._matrices = [c / c.sum(axis=1, keepdims=True) for c in map(counts_of, self._motifs)]
        self._targets = Targets(self._matrices)

    def nearest(self, query: Matrix, count: int, factor: str | None = None) -> list[Match]:
        """Return the `count` nearest, and then `factor`'s own nearest if it is not among them."""
        similarity, offset, reverse = self._targets.align(query)
        order = np.argsort(-similarity, kind="stable").tolist()
        own = [
            i for i in order if factor and factor_key(self._motifs[i].name) == factor_key(factor)
        ]
        return [
            Match(
                self._motifs[i].matrix_id,
                self._motifs[i].name,
                float(similarity[i]),
                self._matrices[i][::-1, ::-1] if reverse[i] else self._matrices[i],
                int(offset[i]),
                bool(reverse[i]),
            )
            for i in dict.fromkeys(order[:count] + own[:1])
        ]
