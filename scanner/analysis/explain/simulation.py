"""Bound and unbound stretches from a model alone.

Unbound ones are random DNA of a mammal's composition. Bound ones begin as the best places in such
DNA, and mutate under selection until they just pass the cut-off. Each has a lineage of its own,
so what they have in common is what the model asks for.
"""

import numpy as np
from numpy.typing import NDArray

from scanner.analysis.explain.channels import Floats
from scanner.analysis.explain.search import HALF, Found, Search, windows_of
from scanner.bases import FLANK, WINDOW, Codes
from scanner.engines import Engine, Logits
from scanner.engines.slots import fill_slots
from scanner.results import probability

_ROW = 1000  # bases of one composition
_ROWS_PER_SITE = 8
_ISLANDS = 0.015  # of the rows
_CPG_KEPT = 0.22, 0.8  # outside and inside an island
_PLATEAU = 85  # the windows of a network that one site raises
_STEPS = 150
_MUTATIONS = 4  # a step
_SELECTION = 4.0  # the power of the odds by which a mutant is favoured


def _draw(gc: Floats, length: int, rng: np.random.Generator) -> Codes:
    strong = rng.random((len(gc), length), np.float32) < gc[:, None]
    return (3 * rng.integers(2, size=strong.shape, dtype=np.uint8)) ^ strong


def _is_cpg(rows: Codes) -> NDArray[np.bool_]:
    return (rows[:, :-1] == 1) & (rows[:, 1:] == 2)


def _background(count: int, rng: np.random.Generator) -> tuple[Codes, Floats, Floats]:
    """Return rows of DNA, and for each the GC it was drawn with and the share of CpG it kept."""
    island = rng.random(count) < _ISLANDS
    gc = rng.normal(np.where(island, 0.68, 0.46), 0.07).clip(0.25, 0.8)
    kept = np.take(_CPG_KEPT, island)
    rows = _draw(gc, _ROW, rng)
    row, place = np.nonzero(_is_cpg(rows))
    lost = rng.random(len(row)) > kept[row]
    side = rng.integers(2, size=lost.sum())
    rows[row[lost], place[lost] + side] = 3 - 3 * side  # to TpG or CpA, as deamination does
    return rows, gc, kept


def _logits(engine: Engine, windows: Codes) -> Logits:
    slots = fill_slots(list(map(bytes, windows)))
    return engine.base_logits(slots.codes)[slots.starts + FLANK]


def simulate(search: Search) -> Found:
    """The bound stretches include the few that did not get as far as the cut-off."""
    rng, engine, count = np.random.default_rng(0), search.engine, search.wanted
    rows, gc, kept = _background(count * _ROWS_PER_SITE, rng)
    logits = engine.base_logits(rows.ravel()).reshape(rows.shape)[:, HALF:-HALF]
    best = np.argsort(-logits.max(axis=1), kind="stable")[:count]
    box = np.ones(_PLATEAU if engine.window == WINDOW else 1)
    starts = [np.convolve(np.exp(row - row.max()), box, "same").argmax() for row in logits[best]]
    bound = rows[best[:, None], np.add.outer(starts, np.arange(2 * HALF + 1))]
    reached = _evolve(search, windows_of(bound), gc[best], kept[best], rng)
    order = np.argsort(-reached, kind="stable")
    # Any under half the cut-off will do, and failing those the lowest.
    low = np.argsort(probability(logits[:, 0]).clip(search.threshold / 2), kind="stable")[:count]
    return Found(rows.size, [], bound[order], reached[order], rows[low, : 2 * HALF + 1])


def _evolve(
    search: Search, windows: Codes, gc: Floats, kept: Floats, rng: np.random.Generator
) -> Logits:
    """Run a Metropolis chain on each window, in place, and return their last logits."""
    logits = _logits(search.engine, windows)
    for _ in range(_STEPS):
        active = np.flatnonzero(probability(logits) < search.threshold)
        if not len(active):
            break
        before = windows[active]
        mutated = rng.random(before.shape) < _MUTATIONS / WINDOW
        after = np.where(mutated, _draw(gc[active], WINDOW, rng), before)
        new_logits = _logits(search.engine, after)
        cpg_gained = _is_cpg(after).sum(axis=1) - _is_cpg(before).sum(axis=1)
        gain = _SELECTION * (new_logits - logits[active]) + cpg_gained * np.log(kept[active])
        taken = gain > -rng.exponential(size=len(active))
        windows[active[taken]], logits[active[taken]] = after[taken], new_logits[taken]
    return logits
