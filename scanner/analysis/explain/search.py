"""Bound and unbound stretches of a genome, by the model's own peaks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.bases import FLANK, WINDOW, Codes, N
from scanner.engines import Engine, Logits
from scanner.genome.genome import Genome
from scanner.genome.regions import Regions
from scanner.models.model import Motif
from scanner.pipeline.peaks import REACH, call_peaks
from scanner.progress import progress_bar
from scanner.results import probability
from scanner.tasks import map_ahead
from scanner.training.segments import Segment, segments_of

HALF = 3 * FLANK  # a stretch holds every window over the 101 bases at its centre
_BASES_PER_UNBOUND = 500
_LEAST_SEARCHED = 1 / 8  # of the most, so that a lax cut-off does not fill up with weak sites


class Peak(NamedTuple):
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
    engine: Engine
    motif: Motif | None
    threshold: float
    wanted: int  # bound stretches
    max_bases: int
    workers: int = 1
    quiet: bool = True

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
        contig, start, end = segment
        codes = genome.read(contig, start - REACH, end + REACH)
        logits = self.engine.base_logits(codes)
        summits, heights = self._summits(logits, codes)
        peaks = [
            Peak(height, contig, summit + start - REACH)
            for height, summit in zip(heights.tolist(), summits.tolist(), strict=True)
        ]
        # A filter sees every second position, so the summits must not all share one.
        bound = _stretches(codes, summits + (summits + start) % 2)
        kept = (probability(heights) >= self.threshold) & (bound.max(axis=1) < N)

        rng = np.random.default_rng([start, end])
        others = rng.integers(REACH, len(codes) - REACH, -(-(end - start) // _BASES_PER_UNBOUND))
        unbound = _stretches(codes, others[probability(logits[others]) < self.threshold / 2])
        scored = int(np.isfinite(logits[REACH:-REACH]).sum())
        return Found(scored, peaks, bound[kept], heights[kept], unbound[unbound.max(axis=1) < N])

    def _summits(self, logits: Logits, codes: Codes) -> tuple[NDArray[np.int64], Logits]:
        """Return the peaks within the margins, or else the best places of separate blocks."""
        if self.engine.window == WINDOW:
            peaks = call_peaks(logits, codes, self.motif)
            peaks = peaks[(peaks["summit"] >= REACH) & (peaks["summit"] < len(codes) - REACH)]
            if len(peaks):
                return peaks["summit"], peaks["logit"]
        inside = np.nan_to_num(logits[REACH:-REACH], nan=-np.inf)
        blocks = np.pad(inside, (0, -len(inside) % REACH), constant_values=-np.inf)
        places = blocks.reshape(-1, REACH).argmax(axis=1) + np.arange(0, len(blocks), REACH)
        places = places[np.isfinite(blocks[places])] + REACH
        return places, logits[places]


def _stretches(codes: Codes, centres: NDArray[np.int64]) -> Codes:
    return codes[centres[:, None] + np.arange(-HALF, HALF + 1)]


def windows_of(stretches: Codes) -> Codes:
    return stretches[:, HALF - FLANK : HALF + FLANK + 1]
