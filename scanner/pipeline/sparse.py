"""Scoring short regions, whose surroundings are longer than they are and seldom matter."""

import numpy as np

from scanner.bases import FLANK, HIDE
from scanner.engines import Engine, Logits
from scanner.genome.regions import Intervals, merge, subtract
from scanner.pipeline.packing import Packed
from scanner.pipeline.peaks import FLOOR_LOGIT, REACH
from scanner.pipeline.scorers import HostScorer


def is_sparse(packed: Packed) -> bool:
    return 4 * np.diff(packed.bin_spans[:, :2]).sum() < 3 * len(packed.codes)


def _widened(intervals: Intervals, bases: int) -> Intervals:
    return merge(intervals + np.array([-bases, bases]))


class SparseScorer(HostScorer):
    """Gives the bins and the peaks of the chunk's own pieces as `HostScorer` does.

    A peak has a logit that reaches the floor within FLANK of its summit, and depends on those
    within REACH. So the rest of the surroundings is scored only around such a logit.
    """

    def __init__(self, packed: Packed) -> None:
        super().__init__(packed.codes)
        self._hidden = np.frombuffer(packed.codes.tobytes().translate(HIDE), np.uint8)
        self._near = _widened(packed.bin_spans[:, :2], FLANK)
        self._beyond = subtract(_widened(packed.bin_spans[:, :2], REACH), self._near)

    def score(self, engine: Engine, strand: str) -> None:
        near = self._logits_at(self._near, engine, strand)
        high = np.flatnonzero(np.diff(near >= FLOOR_LOGIT, prepend=False, append=False))
        needless = subtract(self._beyond, _widened(high.reshape(-1, 2), FLANK + REACH))
        self._logits = np.fmax(
            near, self._logits_at(subtract(self._beyond, needless), engine, strand)
        )

    def _logits_at(self, centres: Intervals, engine: Engine, strand: str) -> Logits:
        edges = _widened(centres, FLANK).ravel().clip(0, len(self._codes))
        lengths = np.diff(edges, prepend=0, append=len(self._codes))
        is_shown = (np.arange(len(lengths)) % 2 == 1).repeat(lengths)
        return engine.base_logits(np.where(is_shown, self._codes, self._hidden), strand)
