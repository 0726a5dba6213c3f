"""Bound and unbound stretches: a genome's, by the model's own peaks, or simulated ones.

Simulated unbound stretches are random DNA of a mammal's composition. Bound ones begin as the best
places in such DNA, and mutate under selection until they just pass the cut-off. Each has a lineage
of its own, so what they have in common is what the model asks for.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.analysis.explain.channels import Floats
from scanner.core.bases import WINDOW, Codes, N
from scanner.core.progress import progress_bar
from scanner.core.scores import OUTSCORED, PEAK, Peaks, probability
from scanner.core.threads import map_ahead
from scanner.engines.base import ALIGNMENT, Engine, Logits, fill_slots
from scanner.formats.contigs import Genome
from scanner.genome.regions import Regions, Segment, segments_of
from scanner.kinds.own_sites import mark_indirect
from scanner.models.kind import FactorLogits
from scanner.models.model import Model

_BLOCK = 400  # bases that give one place to show, where there is no peak
_BASES_PER_UNBOUND = 500
_LEAST_SEARCHED = 1 / 8  # of the most, so that a lax cut-off does not fill up with weak sites


class Peak(NamedTuple):
    is_own: bool  # or else only the best place of a piece that has no own site
    logit: float
    contig: str
    summit: int


class Found(NamedTuple):
    bases: int  # that have a score
    peaks: list[Peak]  # under the cut-off too; the best first
    bound: Codes
    bound_logits: Logits
    unbound: Codes


@dataclass(frozen=True)
class Search:
    model: Model
    engine: Engine
    threshold: float
    wanted: int  # bound stretches
    max_bases: int
    workers: int = 1
    quiet: bool = True
    indirect: bool = False  # whether the peaks that are no own sites count as those do

    @property
    def span(self) -> int:
        """The bases of a site: a window's, or a peak's if that is wider."""
        return max(self.engine.window, WINDOW) | 1

    @property
    def half(self) -> int:
        """A stretch holds every window over the site at its centre."""
        return 3 * (self.span // 2)

    @property
    def margin(self) -> int:
        """With so many more bases on each side, a place has a scan's scores and peaks."""
        return max(self.model.kind.margin(self.model), self.half + 1) + ALIGNMENT

    def score(self, codes: Codes, origin: int) -> tuple[Logits, Peaks]:
        """Return each base's logit and the peaks, on the grid of a scan that has `codes` there."""
        lead = origin % ALIGNMENT
        placed = np.pad(codes, (lead, -(lead + len(codes)) % ALIGNMENT), constant_values=N)
        logits = self.engine.logits(placed)[0]
        peaks = self.model.kind.call_peaks(
            FactorLogits(self.model, self.engine, placed, logits, "both")
        )
        if self.model.kind.keeps_hits(self.model):
            hits, peaks = peaks, np.zeros(len(peaks), PEAK)
            peaks[["summit", "logit", "strand"]] = hits[["summit", "logit", "strand"]]
        peaks = mark_indirect(peaks[abs(peaks["strand"]) != OUTSCORED], placed, self.model)
        peaks["summit"] -= lead
        return logits.repeat(self.engine.step)[lead:][: len(codes)], peaks

    def run(self, genome: Genome, regions: Regions) -> Found:
        """Scan pieces of the regions in a fixed random order, until there are sites enough."""
        segments, rng = segments_of(regions), np.random.default_rng(0)
        segments = [segments[i] for i in rng.permutation(len(segments))]
        parts, bases, sites = [], 0, 0
        with progress_bar("searching", self.max_bases, unit="bp", shown=not self.quiet) as bar:
            for part in map_ahead(lambda piece: self._scan(genome, piece), segments, self.workers):
                parts.append(part)
                bar.update(min(part.bases, self.max_bases - bases))
                bases, sites = bases + part.bases, sites + len(part.bound)
                if bases >= self.max_bases * (_LEAST_SEARCHED if sites >= self.wanted else 1):
                    break
        peaks = sorted((peak for part in parts for peak in part.peaks), reverse=True)
        bound, logits, unbound = map(np.concatenate, zip(*(p[2:] for p in parts), strict=True))
        best = np.argsort(-logits, kind="stable")[: min(len(unbound), self.wanted)]
        return Found(bases, peaks, bound[best], logits[best], rng.permutation(unbound)[: len(best)])

    def _scan(self, genome: Genome, segment: Segment) -> Found:
        (contig, start, end), margin = segment, self.margin
        codes = genome.read(contig, start - margin, end + margin)
        logits, called = self.score(codes, start - margin)
        called = called[(called["summit"] >= margin) & (called["summit"] < len(codes) - margin)]
        called = called[self.indirect | ~called["indirect"]]
        summits, heights = called["summit"], called["logit"]
        if not (is_own := bool(len(summits))):
            heights = logits[summits := _best_of_blocks(logits[margin:-margin]) + margin]
        peaks = [
            Peak(is_own, height, contig, summit + start - margin)
            for height, summit in zip(heights.tolist(), summits.tolist(), strict=True)
        ]
        # A filter sees every second position, so the summits must not all share one.
        bound = self._stretches(codes, summits + (summits + start) % 2)
        kept = is_own & (probability(heights) >= self.threshold) & (bound.max(axis=1) < N)

        rng = np.random.default_rng([start, end])
        others = rng.integers(margin, len(codes) - margin, -(-(end - start) // _BASES_PER_UNBOUND))
        unbound = self._stretches(codes, others[probability(logits[others]) < self.threshold / 2])
        scored = int(np.isfinite(logits[margin:-margin]).sum())
        return Found(scored, peaks, bound[kept], heights[kept], unbound[unbound.max(axis=1) < N])

    def _stretches(self, codes: Codes, centres: NDArray[np.int64]) -> Codes:
        return codes[centres[:, None] + np.arange(-self.half, self.half + 1)]


def _best_of_blocks(logits: Logits) -> NDArray[np.int64]:
    known = np.nan_to_num(logits, nan=-np.inf)
    blocks = np.pad(known, (0, -len(known) % _BLOCK), constant_values=-np.inf)
    places = blocks.reshape(-1, _BLOCK).argmax(axis=1) + np.arange(0, len(blocks), _BLOCK)
    return places[np.isfinite(blocks[places])]


def windows_of(stretches: Codes, width: int = WINDOW) -> Codes:
    """Return the middle of each."""
    return stretches[:, stretches.shape[1] // 2 - width // 2 :][:, :width]


_ROW = 700  # bases of one composition in which a site may be centred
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


def _background(count: int, length: int, rng: np.random.Generator) -> tuple[Codes, Floats, Floats]:
    """Return rows of DNA, and for each the GC it was drawn with and the share of CpG it kept."""
    island = rng.random(count) < _ISLANDS
    gc = rng.normal(np.where(island, 0.68, 0.46), 0.07).clip(0.25, 0.8)
    kept = np.take(_CPG_KEPT, island)
    rows = _draw(gc, length, rng)
    row, place = np.nonzero(_is_cpg(rows))
    lost = rng.random(len(row)) > kept[row]
    side = rng.integers(2, size=lost.sum())
    rows[row[lost], place[lost] + side] = 3 - 3 * side  # to TpG or CpA, as deamination does
    return rows, gc, kept


def centred_logits(engine: Engine, windows: Codes) -> Logits:
    """Score each row by the window on its middle base."""
    slots = fill_slots(list(map(bytes, windows)), engine.step)
    return engine.base_logits(slots.codes)[slots.starts + windows.shape[1] // 2]


def simulate(search: Search) -> Found:
    """The bound stretches include the few that did not get as far as the cut-off."""
    rng, engine, count, half = np.random.default_rng(0), search.engine, search.wanted, search.half
    # Few sites are sought as widely as in a genome, since the best places need the least change.
    least = min(int(search.max_bases * _LEAST_SEARCHED) // _ROW, 5 * count * _ROWS_PER_SITE)
    rows, gc, kept = _background(max(count * _ROWS_PER_SITE, least), _ROW + 2 * half, rng)
    logits = engine.base_logits(rows.ravel()).reshape(rows.shape)[:, half:-half]
    best = np.argsort(-logits.max(axis=1), kind="stable")[:count]
    box = np.ones(_PLATEAU if engine.window >= WINDOW else 1)
    starts = [np.convolve(np.exp(row - row.max()), box, "same").argmax() for row in logits[best]]
    bound = rows[best[:, None], np.add.outer(starts, np.arange(2 * half + 1))]
    reached = _evolve(search, windows_of(bound, search.span), gc[best], kept[best], rng)
    order = np.argsort(-reached, kind="stable")
    # Any under half the cut-off will do, and failing those the lowest.
    low = np.argsort(probability(logits[:, 0]).clip(search.threshold / 2), kind="stable")[:count]
    return Found(rows.size, [], bound[order], reached[order], rows[low, : 2 * half + 1])


def _evolve(
    search: Search, windows: Codes, gc: Floats, kept: Floats, rng: np.random.Generator
) -> Logits:
    """Run a Metropolis chain on each window, in place, and return their last logits."""
    logits = centred_logits(search.engine, windows)
    for _ in range(_STEPS):
        active = np.flatnonzero(probability(logits) < search.threshold)
        if not len(active):
            break
        before = windows[active]
        mutated = rng.random(before.shape) < _MUTATIONS / WINDOW
        after = np.where(mutated, _draw(gc[active], windows.shape[1], rng), before)
        new_logits = centred_logits(search.engine, after)
        cpg_gained = _is_cpg(after).sum(axis=1) - _is_cpg(before).sum(axis=1)
        gain = _SELECTION * (new_logits - logits[active]) + cpg_gained * np.log(kept[active])
        taken = gain > -rng.exponential(size=len(active))
        windows[active[taken]], logits[active[taken]] = after[taken], new_logits[taken]
    return logits
