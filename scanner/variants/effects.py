"""The logits of a batch of alleles under each model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.engines import Engine
from scanner.engines.slots import Slots
from scanner.results import probability
from scanner.streams import under_each
from scanner.variants.alleles import OK, Edit, Edits
from scanner.variants.packing import pack
from scanner.variants.vcf import Record

Effect = Sequence[float | None]  # the ref score, the alt score and delta

_NO_EFFECT = (None, None, None)
_ROWS_AT_ONCE = 4096  # a batch has a million under a library of matrices


class Allele(NamedTuple):
    alt: str
    status: str
    effects: Sequence[Effect]  # by model


Scored = tuple[Record, list[Allele]]


class _Batch:
    def __init__(self, records: list[Record], edits: Edits) -> None:
        self._records, self._edits = records, edits
        scored = [edit for each in edits for edit in each if isinstance(edit, Edit)]
        self._slots = pack(scored) if scored else None

    def score(self, engine: Engine, flank: int) -> NDArray[np.float64]:
        if self._slots is None:
            return np.empty((0, len(_NO_EFFECT)))
        logits = _allele_logits(engine, self._slots, flank).reshape(2, -1).T
        return np.column_stack([probability(logits), np.diff(logits)])

    def with_effects(self, by_model: list[NDArray[np.float64]]) -> Iterator[Scored]:
        effects, none = iter(np.stack(by_model, axis=1)), [_NO_EFFECT] * len(by_model)
        for record, edits in zip(self._records, self._edits, strict=True):
            found = [
                Allele(alt, edit, none)
                if isinstance(edit, str)
                else Allele(alt, OK, next(effects).tolist())
                for alt, edit in zip(record.alts, edits, strict=True)
            ]
            yield record, found


def _allele_logits(engine: Engine, slots: Slots, flank: int) -> NDArray[np.float64]:
    """Pool the windows that hold any base of the allele between each slot's flanks."""
    spare = flank - (engine.window - 1)  # of a flank that was cut for a wider model
    counts = slots.lengths - 2 * spare - (engine.window - 1)
    firsts = counts.cumsum() - counts
    shifts = slots.starts + spare + engine.window // 2 - firsts
    centres = np.arange(counts.sum()) + shifts.repeat(counts)
    return engine.pooled(engine.base_logits(slots.codes)[centres], firsts)


def score_batches(
    batches: Iterable[tuple[list[Record], Edits]],
    engines: Sequence[Engine],
    flank: int,
    threads: int,
) -> Iterator[list[Scored]]:
    scorers = [partial(_Batch.score, engine=engine, flank=flank) for engine in engines]
    for batch, by_model in under_each(starmap(_Batch, batches), scorers, threads):
        scored = batch.with_effects(by_model)
        while block := list(islice(scored, _ROWS_AT_ONCE // len(engines) + 1)):
            yield block
