"""Keeping the surest alleles of a stream of any length, for the picture of `variants --best`."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from scanner.analysis.variants.best_factor import CALLED, call_of
from scanner.analysis.variants.effects import Allele, ScoredRecord
from scanner.figures.changed_sites import SHOWN, ChangedSite, draw_changes
from scanner.formats.vcf import Record
from scanner.models.model import Model
from scanner.motifs.matrix_loading import identity_of

_SPELT = 8  # bases of an allele; a longer one is given by its length


class SurestAlleles:
    def __init__(self, factors: Sequence[Model], flank: int) -> None:
        self._factors, self._flank = factors, flank
        self._kept: list[tuple[float, Record, Allele]] = []
        self._scored = self._called = 0

    def watch(self, batches: Iterable[list[ScoredRecord]]) -> Iterator[list[ScoredRecord]]:
        for batch in batches:
            scored = [
                (confidence, record, allele)
                for record, alleles in batch
                for allele in alleles
                if (confidence := allele.effects[0].confidence) is not None
            ]
            self._scored += len(scored)
            self._called += sum(it[0] >= CALLED for it in scored)
            self._kept += [it for it in scored if it[0] > 0]
            self._kept = sorted(self._kept, key=lambda it: -it[0])[:SHOWN]
            yield batch

    def draw(self, path: Path) -> None:
        draw_changes([self._site(*it) for it in self._kept], self._called, self._scored, path)

    def _site(self, confidence: float, record: Record, allele: Allele) -> ChangedSite:
        edit, effect = allele.edit, allele.effects[0]
        assert edit and allele.best is not None
        factor, ref = self._factors[allele.best], edit.ref
        spelt = (it if len(it) <= _SPELT else f"{len(it):,} bp" for it in (record.ref, allele.alt))
        return ChangedSite(
            "" if record.id == "." else record.id,
            f"{record.chrom}:{record.pos:,}",
            " > ".join(spelt),
            factor.name,
            identity_of(factor).family,
            call_of(effect.delta or 0, confidence),
            (effect.ref_probability or 0, effect.alt_probability or 0),
            (np.frombuffer(ref, np.uint8), np.frombuffer(edit.alt, np.uint8)),
            self._flank,
            factor.kind.motif(factor),
        )
