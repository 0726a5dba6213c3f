"""Which published matrices show a factor's own motif.

A matrix made from ChIP-seq may show the motif of a partner that the factor is found with. One made
from the purified protein, in vitro, cannot.
"""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scanner.formats.matrix_files import Matrix, read_counts
from scanner.models.families import factor_key
from scanner.motifs.jaspar import Targets, core_matrices

SAME_MOTIF, ALIKE = 0.8, 0.7  # likeness
CHIP_SEQ_ALONE = "P"  # in a HOCOMOCO identifier; every other letter is an experiment in vitro
FLOOR = 0.005  # added to each probability, so that no base rules a site out
INFORMATIVE_BITS = 0.25
MIN_BITS = 6  # in all; a vaguer matrix matches everywhere


class Published(NamedTuple):
    id: str
    factor: str
    probabilities: Matrix
    is_sure: bool  # HOCOMOCO has seen it in vitro, or the labels confirm it


def information(probabilities: Matrix) -> np.ndarray:
    return (probabilities * np.log2(4 * probabilities)).sum(axis=1)


def trimmed(counts: Matrix) -> Matrix:
    """Return the probabilities, without the ends that say nothing."""
    probabilities = (counts / counts.sum(axis=1, keepdims=True) + FLOOR) / (1 + 4 * FLOOR)
    bits = information(probabilities)
    kept = np.flatnonzero(bits >= min(INFORMATIVE_BITS, bits.max()))
    return probabilities[kept[0] : kept[-1] + 1]


def read_published(hocomoco: Path, labels: dict) -> list[Published]:
    """Return both collections, but for the composites, which hold a partner's motif too."""
    names, confirmed, found = labels["hocomoco_names"], labels["confirmed"], []
    for entry in core_matrices():
        if len(entry.factors) == 1 or entry.id in confirmed:
            factor = entry.factors[0].upper()
            found.append(Published(entry.id, factor, trimmed(entry.counts), entry.id in confirmed))
    for entry in read_counts(hocomoco):
        name, _, _, experiments, _ = entry.id.split(".")
        renamed = (match.expand(names[old]) for old in names if (match := re.fullmatch(old, name)))
        is_sure = experiments != CHIP_SEQ_ALONE or entry.id in confirmed
        found.append(Published(entry.id, next(renamed, name), trimmed(entry.table), is_sure))
    return [
        it
        for it in found
        if it.id not in labels["composites"] and information(it.probabilities).sum() >= MIN_BITS
    ]


def is_named(matrix: Published, factor: str) -> bool:
    return factor_key(matrix.factor) == factor_key(factor)


def likeness(matrix: Published, others: list[Published]) -> np.ndarray:
    return Targets([it.probabilities for it in others]).align(matrix.probabilities).similarity


class Collections:
    def __init__(self, matrices: list[Published], relatives: list[str]) -> None:
        self.matrices, self._relatives = matrices, relatives

    @functools.cache  # noqa: B019 (the collections last the run)
    def kin(self, factor: str) -> str:
        """Return what a factor has in common with its relatives, and with no other factor."""
        plain = factor.replace("-", "")
        return next((it for it in self._relatives if re.fullmatch(it, plain)), plain)

    def named(self, factor: str) -> list[Published]:
        return [it for it in self.matrices if is_named(it, factor)]

    def vouched(self, factor: str) -> list[Published]:
        """Return the factor's matrices that can be trusted, or else its relatives' sure ones."""
        sure = [
            it for it in self.matrices if it.is_sure and self.kin(it.factor) == self.kin(factor)
        ]
        if sure:
            named = self.named(factor)
            return [it for it in named if likeness(it, sure).max() >= SAME_MOTIF] or sure
        # With nothing to agree with, a matrix must at least not be that of another kind of factor.
        others = [
            it
            for it in self.matrices
            if self.kin(it.factor) in self._relatives and self.kin(it.factor) != self.kin(factor)
            if it.is_sure
        ]
        return [it for it in self.named(factor) if likeness(it, others).max() < SAME_MOTIF]


@functools.cache
def _jaspar() -> tuple[np.ndarray, Targets]:
    entries = core_matrices()
    keys = np.array([factor_key(entry.name) for entry in entries])
    return keys, Targets([trimmed(entry.counts) for entry in entries])


def as_jaspar_writes(probabilities: Matrix, factor: str) -> Matrix:
    """Turn a matrix as JASPAR's nearest, in any version, and of that factor if one is alike."""
    keys, targets = _jaspar()
    alike, _, is_reverse = targets.align(probabilities)
    nearest = np.argmax(alike + ((keys == factor_key(factor)) & (alike >= ALIKE)))
    is_turned = is_reverse[nearest] and alike[nearest] >= ALIKE
    return probabilities[::-1, ::-1] if is_turned else probabilities
