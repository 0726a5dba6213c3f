"""Alleles' logits in one cell type, by how open its chromatin is at each of them."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.cell_types import (
    apply_lines,
    for_cell_type,
    lines_for,
    notice_shared_fits,
)
from scanner.accessibility.open_site_files import LONGEST_CLOSED_CONTIG, read_open_sites
from scanner.accessibility.states import STEP, Openness, States
from scanner.analysis.variants.alleles import Edit
from scanner.core.errors import first_few
from scanner.core.paths import Source, source_name
from scanner.genome.regions import places
from scanner.models.model import Model

logger = logging.getLogger(__name__)


class Chromatin:
    def __init__(
        self, source: Source, lengths: Mapping[str, int], models: Sequence[Model], workers: int
    ) -> None:
        sites, names = read_open_sites(source, lengths, workers), sorted(lengths, key=str.encode)
        self._source, self._openness = source_name(source), Openness(sites)
        self._numbers = {name: number for number, name in enumerate(names)}
        self._without_sites = set(names) - {names[number] for number in sites.contigs}
        self._taken_as_closed: set[str] = set()
        self.uncovered = {it for it in self._without_sites if lengths[it] > LONGEST_CLOSED_CONTIG}

        fitted = [for_cell_type(model, sites.is_ranked) for model in models]
        notice_shared_fits(fitted)
        self._lines = {it.name: lines_for(it) for it in fitted}
        # What a lone site's logit gains on the scale that the fits take.
        self._shifts = {
            it.name: it.kind.as_network_logits(it, np.zeros(1, np.float32)) for it in fitted
        }

    def states(self, edits: Sequence[Edit]) -> States:
        """Return the scan's state at the middle of each REF."""
        self._taken_as_closed |= self._without_sites & {edit.contig for edit in edits}
        contigs = np.array([self._numbers[edit.contig] for edit in edits], np.int64)
        middles = np.array([(edit.low + edit.high) // 2 for edit in edits], np.int64)
        starts = places(contigs, middles - middles % STEP)
        return self._openness.states(np.column_stack([starts, starts + STEP]))

    def in_cell_type(
        self, factors: Sequence[Model], logits: NDArray[np.float64], states: States
    ) -> NDArray[np.float64]:
        """Take factors × alleles × a few logits, which share their allele's state."""
        steps, count = np.zeros((*logits.shape[:2], STEP), np.float32), logits.shape[2]
        for factor, own, given in zip(factors, steps, logits, strict=True):
            own[:, :count] = given + self._shifts[factor.name]
            apply_lines(own.ravel(), states, self._lines[factor.name])
        return steps[..., :count].astype(np.float64)

    def report(self) -> None:
        if self._taken_as_closed:
            names = first_few(sorted(self._taken_as_closed))
            logger.warning(f"{self._source} has no open site on {names}; scored that as closed")
