"""The logits of a batch of alleles for each factor."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import islice, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.analysis.variants.alleles import OK, Edit, Edits
from scanner.core.bases import FLANK, HIDE, N
from scanner.core.scores import probability
from scanner.core.threads import score_batches_in_order
from scanner.engines.base import ALIGNMENT, Engine, Slots, fill_slots
from scanner.formats.vcf import Record
from scanner.models.model import Model


def pack(edits: list[Edit]) -> Slots:
    """Return the slots of each edit's REF, and then those of each one's ALT.

    Variants that lie close together share their reference's windows. It keeps its place in the
    engine's blocks and the bases around it, hidden, so its logits are a scan's to the bit.
    """
    alts = fill_slots([edit.alt for edit in edits])
    codes, starts = bytearray(alts.codes) + bytes([N]) * ALIGNMENT, [0] * len(edits)
    contig, shift, high = "", 0, 0  # of the last stretch; `shift` turns a coordinate into an index

    def hide(start: int, end: int | None) -> None:
        codes[start:end] = codes[start:end].translate(HIDE)

    for index in sorted(range(len(edits)), key=edits.__getitem__):
        edit = edits[index]
        # To join costs the windows between; to stay apart, a warm-up worth about FLANK of them.
        if edit.contig == contig and edit.low + FLANK <= high:
            codes += edit.around[len(codes) - shift - edit.origin :]
            high = max(high, edit.high)
        else:
            if contig:
                hide(shift + high, None)
            contig, shift, high = edit.contig, len(codes) - edit.origin, edit.high
            codes += edit.around
            hide(shift + edit.origin, shift + edit.low)
        starts[index] = shift + edit.low
    hide(shift + high, None)
    lengths = np.r_[[edit.high - edit.low for edit in edits], alts.lengths]
    return Slots(np.frombuffer(codes, np.uint8), np.r_[starts, alts.starts], lengths)


Effect = Sequence[float | None]  # the ref score, the alt score and delta

_NO_EFFECT = (None, None, None)
_ROWS_AT_ONCE = 4096  # a batch has a million under a library of matrices


class Allele(NamedTuple):
    alt: str
    status: str
    effects: Sequence[Effect]  # by model


ScoredRecord = tuple[Record, list[Allele]]


class _Batch:
    def __init__(self, records: list[Record], edits: Edits) -> None:
        self._records, self._edits = records, edits
        self._scored = [edit for each in edits for edit in each if isinstance(edit, Edit)]
        self._slots = cache(partial(_slots_for_step, self._scored))

    def score(self, engine: Engine, flank: int, factors: int) -> NDArray[np.float64]:
        """Return alleles × factors × the fields of an `Effect`."""
        if not self._scored:
            return np.empty((0, factors, len(_NO_EFFECT)))
        logits = _allele_logits(engine, self._slots(engine.step), flank).reshape(factors, 2, -1)
        logits = logits.transpose(2, 0, 1)
        return np.concatenate([probability(logits), np.diff(logits)], axis=2)

    def with_effects(self, by_model: list[NDArray[np.float64]]) -> Iterator[ScoredRecord]:
        by_factor = np.hstack(by_model)
        effects, none = iter(by_factor), [_NO_EFFECT] * by_factor.shape[1]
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
    # The first and the last window, as the centre of a step.
    low = slots.starts + spare + engine.window // 2 - engine.step // 2
    high = low + slots.lengths - 2 * spare - engine.window
    low, high = -(-low // engine.step), high // engine.step
    counts = high + 1 - low
    firsts = counts.cumsum() - counts
    steps = np.arange(counts.sum()) + (low - firsts).repeat(counts)
    return engine.pooled(engine.logits(slots.codes)[:, steps], firsts)


def _slots_for_step(edits: list[Edit], step: int) -> Slots:
    """A model that skips bases has its windows placed on each allele, so it shares none."""
    if step == 1:
        return pack(edits)
    refs = [edit.around[edit.low - edit.origin : edit.high - edit.origin] for edit in edits]
    return fill_slots([*refs, *(edit.alt for edit in edits)], step)


def score_batches(
    batches: Iterable[tuple[list[Record], Edits]],
    engines: Mapping[Model, Engine],
    flank: int,
    threads: int,
) -> Iterator[list[ScoredRecord]]:
    counts = [len(model.factors) for model in engines]
    scorers = [
        partial(_Batch.score, engine=engine, flank=flank, factors=count)
        for engine, count in zip(engines.values(), counts, strict=True)
    ]
    for batch, by_model in score_batches_in_order(starmap(_Batch, batches), scorers, threads):
        scored = batch.with_effects(by_model)
        while block := list(islice(scored, _ROWS_AT_ONCE // sum(counts) + 1)):
            yield block
