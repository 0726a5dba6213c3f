"""A chunk's logits, one factor at a time, reduced to bins and peaks where they lie."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, HIDE, Codes, Integers
from scanner.core.compiling import kernel, routine
from scanner.core.scores import FLOOR_LOGIT, NO_VALUE, TRACK_SCALE, Peaks, Track
from scanner.core.spans import Intervals, merge, subtract
from scanner.engines.base import Engine, Logits
from scanner.engines.cuda.check import LOGIT_TOLERANCE, SPOT, require_agreement
from scanner.kinds.box_peaks import FLOOR_REACH, REACH, call_peaks
from scanner.models.kind import FactorLogits
from scanner.models.model import Model, Motif

if TYPE_CHECKING:
    from scanner.accessibility.states import States
    from scanner.engines.cuda.gpu import Gpu
    from scanner.engines.cuda.gpu_engine import GpuCodes, GpuEngine, GpuLogits
    from scanner.pipeline.packing import Packed

_SLAB = 4096  # bases


@routine
def _sigmoid(logit: np.float32) -> np.float32:
    """Return the sigmoid within 1e-5, in a form that vectorises. NaN stays NaN."""
    one, limit = np.float32(1), np.float32(16)
    x = (limit if logit > limit else -limit if logit < -limit else logit) * np.float32(-1 / 32)
    power = one + x * (
        one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24)))
    )
    for _ in range(5):
        power *= power
    return one / (one + power)


@routine
def _pooled(values: NDArray[np.float32], low: int, high: int, use_max: bool) -> float:
    """Return the mean or maximum of the values that there are, or NaN."""
    total = 0.0
    if not use_max:  # most bins have no gap
        for base in range(low, high):
            total += values[np.uintp(base)]
        if not math.isnan(total):
            return total / (high - low)
    total, highest, count = 0.0, 0.0, 0
    for value in values[low:high]:
        if not math.isnan(value):
            total, highest, count = total + value, max(highest, value), count + 1
    return highest if use_max and count else total / count


@kernel
def fill_bins(
    logits: Logits, spans: NDArray[np.int64], size: int, use_max: bool, track: Track
) -> None:
    """Write the mean or maximum probability of each bin that has any.

    Each row of `spans` is a start and an end in `logits`, and the bin of `track` that begins there.
    """
    values = np.empty(max(_SLAB // size, 1) * size, np.float32)
    for start, end, first_bin in spans:
        index = first_bin
        for slab in range(start, end, len(values)):
            given = logits[slab : min(slab + len(values), end)]
            for i in range(len(given)):
                values[i] = _sigmoid(given[i])
            for low in range(0, len(given), size):
                value = _pooled(values, low, min(low + size, len(given)), use_max)
                if not math.isnan(value):
                    track[index] = int(value * TRACK_SCALE + 0.5)
                index += 1


class HostScorer:
    def __init__(self, codes: Codes) -> None:
        self._codes = codes

    def score(self, engine: Engine, strand: str) -> None:
        self._engine, self._strand, self._rows = engine, strand, self._all_logits(engine, strand)
        self.select(0)

    def _all_logits(self, engine: Engine, strand: str) -> Logits:
        return engine.logits(self._codes, strand)

    def select(self, row: int) -> None:
        """Choose which of the engine's factors the other methods work on."""
        self._logits = self._rows[row]

    def fit_to_cell_type(self, model: Model, states: "States") -> None:
        from scanner.accessibility.cell_types import cell_type_logits

        self._logits = cell_type_logits(model, self._logits, states)

    def fill_bins(self, spans: Integers, size: int, use_max: bool, track: Track) -> None:
        # In the longest unit of which both a step and a bin are made.
        logits, unit = self._logits, math.gcd(self._engine.step, size)
        if unit < self._engine.step:
            logits = logits.repeat(self._engine.step // unit)
        fill_bins(logits, -(-spans // np.array([unit, unit, 1])), size // unit, use_max, track)

    def peaks(self, model: Model) -> Peaks:
        scored = FactorLogits(model, self._engine, self._codes, self._logits, self._strand)
        return model.kind.call_peaks(scored)


class GpuScorer:
    """The host repeats each step on a spot of the chunk, so that a faulty GPU stops the scan."""

    def __init__(self, codes: "GpuCodes") -> None:
        self._codes, self._gpu = codes, codes.gpu
        self._states: Any = None

    def score(self, engine: Engine, strand: str) -> None:
        on_gpu = cast("GpuEngine", engine)
        self._logits = on_gpu.score(self._codes, strand)
        on_gpu.require_right(self._logits, strand, self._codes.spot)

    def select(self, row: int) -> None:
        """A GPU's engine has one factor."""

    def fit_to_cell_type(self, model: Model, states: "States") -> None:
        from scanner.accessibility.cell_types import KNOT, LOWEST, TOP, apply_lines, lines_for
        from scanner.accessibility.states import STEP

        if self._states is None:  # all models share one upload
            self._states = self._gpu.upload(states)
        lines, spot = lines_for(model), self._codes.spot
        expected = self._logits.download(spot)
        apply_lines(expected, states[spot.start // STEP : spot.stop // STEP], lines)
        self._logits.apply_lines(self._states, STEP, lines, LOWEST, KNOT, TOP)
        found = self._logits.download(spot)
        require_agreement(self._gpu.name, "cell-type logits", found, expected, LOGIT_TOLERANCE)

    def fill_bins(self, spans: Integers, size: int, use_max: bool, track: Track) -> None:
        self._logits.fill_bins(spans, size, use_max, track)
        # The bins of one span, from the spot on or as near to it as there are any.
        spot = self._codes.spot
        for start, end, first in spans[max(spans[:, 0].searchsorted(spot.stop) - 1, 0) :][:1]:
            skipped = max(min(spot.start, end - 1) - start, 0) // size
            low = start + skipped * size
            logits = self._logits.download(slice(low, min(low + max(SPOT // size, 1) * size, end)))
            expected = np.full(-(-len(logits) // size), NO_VALUE, np.uint16)
            fill_bins(logits, np.array([[0, len(logits), 0]]), size, use_max, expected)
            found = track[first + skipped :][: len(expected)]
            require_agreement(self._gpu.name, "bins", found, expected, 1)

    def peaks(self, model: Model) -> Peaks:
        return call_gpu_peaks(self._logits, model.motif)


def call_gpu_peaks(logits: "GpuLogits", motif: Motif | None) -> Peaks:
    """Call peaks from the only stretches that bear on them."""
    stretches = logits.near(FLOOR_LOGIT, FLOOR_REACH)
    peaks = call_peaks(stretches.logits, stretches.codes, motif)
    shifts = stretches.origins(peaks["summit"]) - peaks["summit"]
    for column in ("start", "end", "summit"):
        peaks[column] += shifts
    return peaks


def _widened(intervals: Intervals, bases: int) -> Intervals:
    return merge(intervals + np.array([-bases, bases]))


class SparseScorer(HostScorer):
    """Gives the bins and the peaks of the chunk's own pieces as `HostScorer` does.

    A peak has a logit that reaches the floor within FLANK of its summit, and depends on those
    within REACH. So the rest of the surroundings is scored only around such a logit.
    """

    def __init__(self, packed: "Packed") -> None:
        super().__init__(packed.codes)
        self._hidden = np.frombuffer(packed.codes.tobytes().translate(HIDE), np.uint8)
        self._near = _widened(packed.bin_spans[:, :2], FLANK)
        self._beyond = subtract(_widened(packed.bin_spans[:, :2], REACH), self._near)

    def _all_logits(self, engine: Engine, strand: str) -> Logits:
        near = self._logits_at(self._near, engine, strand)
        high = np.flatnonzero(np.diff(near >= FLOOR_LOGIT, prepend=False, append=False))
        needless = subtract(self._beyond, _widened(high.reshape(-1, 2), FLANK + REACH))
        return np.fmax(near, self._logits_at(subtract(self._beyond, needless), engine, strand))[
            None
        ]

    def _logits_at(self, centres: Intervals, engine: Engine, strand: str) -> Logits:
        edges = _widened(centres, FLANK).ravel().clip(0, len(self._codes))
        lengths = np.diff(edges, prepend=0, append=len(self._codes))
        is_shown = (np.arange(len(lengths)) % 2 == 1).repeat(lengths)
        return engine.base_logits(np.where(is_shown, self._codes, self._hidden), strand)


@contextmanager
def gpu_scorer(codes: Codes, gpu: "Gpu") -> Iterator[GpuScorer]:
    from scanner.engines.cuda.gpu_engine import GpuCodes

    with gpu.stream():
        yield GpuScorer(GpuCodes(gpu, codes))


def scorer_for(
    packed: "Packed", engine: Engine, may_skip: bool
) -> AbstractContextManager[HostScorer | GpuScorer]:
    """With `may_skip`, short regions' surroundings are scored only where they can matter."""
    if gpu := getattr(engine, "gpu", None):
        return gpu_scorer(packed.codes, gpu)
    is_sparse = 4 * np.diff(packed.bin_spans[:, :2]).sum() < 3 * len(packed.codes)
    return nullcontext(SparseScorer(packed) if may_skip and is_sparse else HostScorer(packed.codes))
