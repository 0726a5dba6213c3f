"""JASPAR's CORE matrices, in every version, and finding the matrices most like a motif."""

import functools
import lzma
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.formats.matrix_files import Matrix, log_odds
from scanner.models.families import factor_key
from scanner.models.model import Model
from scanner.models.weight_matrix import matrix_model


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


RELEASE = "JASPAR2024"
TAXA = ("vertebrates", "plants", "insects", "fungi", "nematodes", "urochordates")
MATRIX_FILE = Path(__file__).with_name("data") / "jaspar.tsv.xz"


class Entry(NamedTuple):
    id: str
    name: str
    counts: Matrix
    taxon: str
    tf_class: str  # with :: between those of a composite's partners; may be empty
    family: str  # likewise

    @property
    def factors(self) -> list[str]:
        """The partners of Pou5f1::Sox2 or the fusion EWSR1-FLI1. NKX2-1 and mix-a are one name."""
        return re.split(r"::|-(?=[A-Za-z]{2})", self.name)


class Match(NamedTuple):
    id: str
    name: str
    similarity: float
    probabilities: Matrix  # on the query's strand
    offset: int
    reverse: bool  # JASPAR gives it the other way round


@functools.cache
def core_matrices(taxon: str | None = "vertebrates") -> list[Entry]:
    """Return every version of a taxon's matrices, or of all taxa's."""
    _credit, _header, *lines = lzma.decompress(MATRIX_FILE.read_bytes()).decode().splitlines()
    return [
        Entry(identifier, name, np.array(counts.split(), float).reshape(4, -1).T, its, *groups)
        for identifier, name, its, *groups, counts in (line.split("\t") for line in lines)
        if taxon in (None, its)
    ]


def newest_matrices(taxon: str | None = "vertebrates") -> list[Entry]:
    """Return each matrix's last version, in the order of their identifiers."""
    entries = sorted(core_matrices(taxon), key=lambda it: [*map(int, it.id[2:].split("."))])
    return list({entry.id.partition(".")[0]: entry for entry in entries}.values())


def factor_matrices(tf: str, *, composites: bool = True) -> list[Model]:
    """Return each version of each vertebrate matrix that names a factor, as a model named by ID.

    A composite, such as GATA1::TAL1, is a site that the factor binds with a partner.
    """
    return [
        matrix_model(entry.id, np.log(2) * log_odds(entry.counts))
        for entry in core_matrices()
        if factor_key(tf) in map(factor_key, entry.factors)
        and (composites or len(entry.factors) == 1)
    ]


class Jaspar:
    def __init__(self, taxon: str) -> None:
        self._entries = core_matrices(taxon)
        self._matrices = [it.counts / it.counts.sum(axis=1, keepdims=True) for it in self._entries]
        self._targets = Targets(self._matrices)

    def nearest(self, query: Matrix, count: int, factor: str | None = None) -> list[Match]:
        """Return the `count` nearest, and then `factor`'s own nearest if it is not among them."""
        similarity, offset, reverse = self._targets.align(query)
        order, key = np.argsort(-similarity, kind="stable").tolist(), factor and factor_key(factor)
        own = [i for i in order if key and factor_key(self._entries[i].name) == key]
        return [
            Match(
                self._entries[i].id,
                self._entries[i].name,
                float(similarity[i]),
                self._matrices[i][::-1, ::-1] if reverse[i] else self._matrices[i],
                int(offset[i]),
                bool(reverse[i]),
            )
            for i in dict.fromkeys(order[:count] + own[:1])
        ]
