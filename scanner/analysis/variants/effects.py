"""What a batch of alleles does to each factor's binding, as arrays of alleles × factors."""

import hashlib
import threading
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import accumulate, islice, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.analysis.variants.alleles import OK, Edit, Edits
from scanner.analysis.variants.best_factor import best_factors, best_of
from scanner.analysis.variants.chromatin import Chromatin
from scanner.core.bases import FLANK, HIDE, N
from scanner.core.cache import cache_entry, written_privately
from scanner.core.scores import probability
from scanner.core.spans import joined_ranges
from scanner.core.threads import score_batches_in_order
from scanner.core.version import VERSION
from scanner.engines.base import ALIGNMENT, Engine, Slots, fill_slots
from scanner.formats.vcf import Record
from scanner.models.model import Model

Floats = NDArray[np.float64]


class Effect(NamedTuple):
    ref_score: float | None = None
    alt_score: float | None = None
    delta: float | None = None
    ref_probability: float | None = None
    alt_probability: float | None = None
    percentile: float | None = None
    confidence: float | None = None


class Allele(NamedTuple):
    alt: str
    status: str
    effects: Sequence[Effect]  # of each factor, or of the best alone
    best: int | None = None  # which factor that is
    edit: Edit | None = None


ScoredRecord = tuple[Record, list[Allele]]

_ROWS_AT_ONCE = 4096  # a batch has a million under a library of matrices
_BACKGROUND_CHANGES = 4000
# Of the human genome, in thousandths: AA, AC, AG and AT, then CA and so on.
_BASE_PAIRS = np.array([[98, 50, 70, 77], [73, 52, 10, 70], [59, 43, 52, 50], [66, 59, 73, 98]])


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


def _slots_for_step(edits: list[Edit], step: int) -> Slots:
    """A model that skips bases has its windows placed on each allele, so it shares none."""
    if step == 1:
        return pack(edits)
    return fill_slots([edit.ref for edit in edits] + [edit.alt for edit in edits], step)


def _allele_logits(engine: Engine, slots: Slots, flank: int) -> Floats:
    """Return factors × alleles × REF's and ALT's pooled logit, and then their sites'.

    An allele's windows are those that hold any base between its slot's flanks.
    """
    spare = flank - (engine.window - 1)  # of a flank that was cut for a wider model
    # The first and the last window, as the centre of a step.
    low = slots.starts + spare + engine.window // 2 - engine.step // 2
    high = low + slots.lengths - 2 * spare - engine.window
    low, high = -(-low // engine.step), high // engine.step
    counts = high + 1 - low
    firsts = counts.cumsum() - counts
    steps = joined_ranges(low, counts)
    logits = engine.logits(slots.codes)[:, steps]
    both = np.hstack([engine.pooled(logits, firsts), engine.site_logits(logits, firsts)])
    return both.reshape(len(logits), 4, -1).transpose(0, 2, 1)


def _deltas(logits: Floats) -> Floats:
    return logits[..., 1] - logits[..., 0]


@lru_cache(maxsize=64)
def _background(window: int, step: int) -> list[Slots]:
    """Change the middle base of seeded sequences with the human genome's share of each pair."""
    draws = np.random.default_rng(0).random((2 * window, _BACKGROUND_CHANGES))
    limits = _BASE_PAIRS.cumsum(axis=1) / _BASE_PAIRS.sum(axis=1, keepdims=True)
    refs = np.zeros(draws.shape, np.uint8)
    for base in range(1, len(refs)):
        refs[base] = (draws[base, :, None] > limits[refs[base - 1]]).sum(axis=1)
    alts = refs.copy()
    alts[window] = (refs[window] + 1 + (3 * draws[0]).astype(np.uint8)) % 4
    parts = np.split(np.stack([refs[1:].T, alts[1:].T]), 4, axis=1)
    return [fill_slots([row.tobytes() for rows in part for row in rows], step) for part in parts]


def _background_sizes(model: Model, engine: Engine) -> NDArray[np.float32]:
    """Return each factor's sizes of `delta` in the background, in order, by way of the cache."""
    key = f"{VERSION} {type(engine).__module__} {type(engine).__name__}"
    folder = cache_entry("effects", hashlib.sha256(key.encode()).hexdigest()[:24])
    paths = [folder / factor.checksum for factor in model.factors]
    kept = [np.fromfile(path, "<f4") for path in paths if path.is_file()]
    # A crash can leave a file short, or full of zeros.
    if sum(len(it) == _BACKGROUND_CHANGES and it[-1] > 0 for it in kept) == len(paths):
        return np.array(kept)
    parts = _background(engine.window, engine.step)
    logits = np.hstack([_allele_logits(engine, part, engine.window - 1) for part in parts])
    sizes = np.sort(abs(_deltas(logits)).astype("<f4"))
    for path, own in zip(paths, sizes, strict=True):
        with written_privately(path) as partial_file:
            partial_file.write_bytes(own.tobytes())
    return sizes


class Wanted(NamedTuple):
    flank: int
    chromatin: Chromatin | None
    percentiles: bool
    best: bool


class _Effects(NamedTuple):
    """Of all a network's factors, or for each allele of the best of them."""

    values: Floats  # alleles × factors × the fields of an `Effect`; NaN in those not wanted
    factors: NDArray[np.intp]  # alleles × factors: the number of each, among all networks'


class _Batch:
    def __init__(self, records: list[Record], edits: Edits, wanted: Wanted) -> None:
        self._records, self._edits, self._only_best = records, edits, wanted.best
        self.scored = [edit for each in edits for edit in each if isinstance(edit, Edit)]
        self.slots = cache(partial(_slots_for_step, self.scored))
        self.states = wanted.chromatin.states(self.scored) if wanted.chromatin else None

    def with_effects(self, by_model: list[_Effects]) -> Iterator[ScoredRecord]:
        effects = np.hstack([it.values for it in by_model])
        best: Sequence[int | None] = [None] * len(effects)
        if self._only_best:
            chosen = best_of(effects[..., 2], effects[..., 3:5], effects[..., 6])
            alleles, factors = np.arange(len(effects)), np.hstack([it.factors for it in by_model])
            effects, best = effects[alleles, chosen, None], factors[alleles, chosen].tolist()
        found, none = zip(effects, best, strict=True), [Effect()] * effects.shape[1]

        def allele(alt: str, edit: Edit | str) -> Allele:
            if isinstance(edit, str):
                return Allele(alt, edit, none)
            values, factor = next(found)
            return Allele(alt, OK, [*map(Effect._make, values.tolist())], factor, edit)

        for record, edits in zip(self._records, self._edits, strict=True):
            yield record, [*map(allele, record.alts, edits)]


class _Scorer:
    """One network's factors, which are numbered from `first`. Threads may share it."""

    def __init__(self, model: Model, engine: Engine, wanted: Wanted, first: int) -> None:
        self._model, self._engine, self._wanted, self._first = model, engine, wanted, first
        self._sizes, self._lock = cache(partial(_background_sizes, model, engine)), threading.Lock()

    def __call__(self, batch: _Batch) -> _Effects:
        factors, (flank, chromatin, with_percentiles, only_best) = self._model.factors, self._wanted
        alleles, shown = np.arange(len(batch.scored)), 1 if only_best else len(factors)
        effects = np.full((shown, len(alleles), len(Effect._fields)), np.nan)
        rows = np.indices(effects.shape[:2])[0]
        if batch.scored:
            slots = batch.slots(self._engine.step)
            logits = plain = _allele_logits(self._engine, slots, flank)
            if chromatin and batch.states is not None:
                logits = chromatin.in_cell_type(factors, logits, batch.states)
            if only_best:
                given = _deltas(logits), probability(logits[..., 2:])
                rows[0], effects[0, :, 6] = best_factors(factors, slots, flank, *given)
                logits, plain = logits[rows, alleles], plain[rows, alleles]
            if with_percentiles:
                effects[..., 5] = self._percentiles(_deltas(plain), rows)
            effects[..., [0, 1, 3, 4]], effects[..., 2] = probability(logits), _deltas(logits)
        return _Effects(effects.transpose(1, 0, 2), self._first + rows.T)

    def _percentiles(self, deltas: Floats, rows: NDArray[np.intp]) -> Floats:
        """`rows` has the factor of each delta."""
        with self._lock:
            sizes = self._sizes()
        given, order = abs(deltas).astype(np.float32).ravel(), rows.argsort(None, "stable")
        by_factor = np.split(order, np.bincount(rows.ravel(), minlength=len(sizes)).cumsum()[:-1])
        smaller = np.empty(len(given))
        for own_sizes, own in zip(sizes, by_factor, strict=True):
            smaller[own] = own_sizes.searchsorted(given[own])
        return 100 * smaller.reshape(rows.shape) / _BACKGROUND_CHANGES


def score_batches(
    batches: Iterable[tuple[list[Record], Edits]],
    engines: dict[Model, Engine],
    wanted: Wanted,
    threads: int,
) -> Iterator[list[ScoredRecord]]:
    rows = 1 if wanted.best else sum(len(model.factors) for model in engines)
    firsts = accumulate((len(model.factors) for model in engines), initial=0)
    scorers = [*map(_Scorer, engines, engines.values(), repeat(wanted), firsts)]
    packed = (_Batch(records, edits, wanted) for records, edits in batches)
    for batch, by_model in score_batches_in_order(packed, scorers, threads):
        scored = batch.with_effects(by_model)
        while block := list(islice(scored, _ROWS_AT_ONCE // rows + 1)):
            yield block
