"""JASPAR's CORE matrices, in every version, and those nearest to a motif."""

import functools
import re
from contextlib import closing
from typing import NamedTuple

import numpy as np

from scanner.formats.matrix_files import Matrix, counts_of, log_odds
from scanner.models.catalog import factor_key
from scanner.models.model import Model
from scanner.models.networks.matrix import matrix_model
from scanner.motifs.similarity import Targets

RELEASE = "JASPAR2024"
TAXA = ("vertebrates", "plants", "insects", "fungi", "nematodes", "urochordates")


class Entry(NamedTuple):
    id: str
    name: str
    counts: Matrix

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


@functools.cache
def core_matrices(taxon: str = "vertebrates") -> list[Entry]:
    from pyjaspar import jaspardb

    database = jaspardb(release=RELEASE)
    with closing(database.conn):
        motifs = database.fetch_motifs("CORE", tax_group=taxon, all_versions=True)
    return [Entry(motif.matrix_id, motif.name, counts_of(motif)) for motif in motifs]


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
            )
            for i in dict.fromkeys(order[:count] + own[:1])
        ]
