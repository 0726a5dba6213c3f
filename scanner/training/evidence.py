"""How a network's scores and peaks meet the ChIP-seq summits.

A base is bound if it lies within 50 bp of a ChIP-seq summit. A peak is true, and a summit found,
if the two lie within 100 bp.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK
from scanner.core.threads import in_threads
from scanner.formats.contigs import Genome
from scanner.genome.regions import Segment
from scanner.kinds.box_peaks import call_peaks
from scanner.models.model import Motif
from scanner.training.examples import fragment_mask
from scanner.training.measure import BOUND_DISTANCE, Scorer, near_summits
from scanner.training.metrics import Values
from scanner.training.summits import Summits, distance_to

Rows = NDArray[np.void]

ROW = np.dtype([("logit", "f4"), ("is_true", "?"), ("weight", "f4"), ("segment", "i4")])
_HEADROOM = 2.0  # logits, so that no peak that calibration lifts over the floor has been dropped
_TELLING_LOGIT = -5.0  # lower unbound bases are many and alike, so few are kept
_SAMPLING = 7  # one base in so many; odd, to meet both phases of the stride
_THIN = 101


@dataclass(frozen=True)
class Evidence:
    """How scores met the truth. A summit's logit is that of the best peak that finds it."""

    bases: Rows
    peaks: Rows
    summits: Rows

    def _each(self, change: Any) -> Self:
        return type(self)(change(self.bases), change(self.peaks), change(self.summits))

    def within(self, is_kept: NDArray[np.bool_]) -> Self:
        """Keep some of the segments."""
        return self._each(lambda rows: rows[is_kept[rows["segment"]]])

    def rescaled(self, slope: float, intercept: float) -> Self:
        def rescale(rows: Rows) -> Rows:
            rows = rows.copy()
            rows["logit"] = slope * rows["logit"] + intercept
            return rows

        return self._each(rescale)


def _rows(logit: Values, is_true: Any, weight: Any, segment: int) -> Rows:
    rows = np.zeros(len(logit), ROW)
    rows["logit"], rows["is_true"] = logit, is_true
    rows["weight"], rows["segment"] = weight, segment
    return rows


def gather_evidence(
    genome: Genome,
    summits: Summits,
    segments: Sequence[Segment],
    scorer: Scorer,
    motif: Motif | None,
    fragment_weight: float = 1,
    workers: int = 1,
    label: str | None = None,
) -> Evidence:
    """Scan `segments`, with logits that are already near calibrated."""

    def observe(number: int) -> tuple[Rows, Rows, Rows]:
        segment = segments[number]
        codes = segment.read(genome)
        logits = scorer(codes)
        start, end = segment.start - segment.origin, segment.end - segment.origin
        weights = np.where(fragment_mask(codes), fragment_weight, 1)
        truth = summits.positions[segment.contig] - segment.origin

        bases = np.arange(start, end, _SAMPLING)
        bases = bases[~np.isnan(logits[bases])]
        is_bound = distance_to(truth, bases) <= FLANK
        every = np.where(is_bound | (logits[bases] > _TELLING_LOGIT), 1, _THIN)
        kept = (bases + segment.origin) // _SAMPLING % every == 0
        bases, is_bound, every = bases[kept], is_bound[kept], every[kept]

        peaks = call_peaks(logits + np.float32(_HEADROOM), codes, motif)
        at_summit = np.where(np.isnan(logits), np.nan, -np.inf)
        at_summit[peaks["summit"]] = peaks["logit"] - _HEADROOM
        called = peaks["summit"][(peaks["summit"] >= start) & (peaks["summit"] < end)]
        found = near_summits(at_summit, segment, summits)
        own = summits.between(segment.contig, segment.start, segment.end) - segment.origin
        is_true = distance_to(truth, called) <= BOUND_DISTANCE
        return (
            _rows(logits[bases], is_bound, weights[bases] * every, number),
            _rows(at_summit[called], is_true, weights[called], number),
            _rows(found, True, weights[own], number)[~np.isnan(found)],
        )

    parts = in_threads(observe, range(len(segments)), workers, label)
    return Evidence(*map(np.concatenate, zip(*parts, strict=True)))
