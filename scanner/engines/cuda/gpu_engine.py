"""What the GPU engines share: codes and logits that lie on a GPU, and how little comes back."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, WINDOW, Codes, Integers
from scanner.core.scores import Track
from scanner.engines.base import BaseByBaseEngine, Logits, create_engine
from scanner.engines.cuda import check
from scanner.engines.cuda.check import require_agreement, spot_in
from scanner.engines.cuda.gpu import Gpu, GpuArray, open_gpu
from scanner.engines.cuda.source import PAGE
from scanner.models.model import Model


class GpuCodes:
    """One upload of a sequence, for any number of models."""

    def __init__(self, gpu: Gpu, codes: Codes) -> None:
        self.gpu, self.array, self.on_host = gpu, gpu.upload(codes), codes
        self.length, self.windows = len(codes), max(len(codes) - WINDOW + 1, 0)
        self.spot = spot_in(codes)

    @cached_property
    def pages(self) -> Codes:
        """The host's copy as pages × `PAGE`, the last one padded."""
        return np.pad(self.on_host, (0, -self.length % PAGE)).reshape(-1, PAGE)


@dataclass(frozen=True)
class Stretches:
    """Parts of a sequence and of its logits, end to end."""

    codes: Codes
    logits: Logits
    pages: Integers

    def origins(self, indices: Integers) -> Integers:
        """Return where in the whole sequence these places lie."""
        return self.pages[indices // PAGE] * PAGE + indices % PAGE


class GpuLogits:
    """The logit of each base, NaN where it has none."""

    def __init__(self, codes: GpuCodes, array: GpuArray) -> None:
        self.codes, self._gpu, self._array = codes, codes.gpu, array

    def download(self, part: slice = slice(None)) -> Logits:
        return self._array[part].get()

    def apply_lines(
        self, states: GpuArray, step: int, lines: NDArray[np.float32], *knots: np.float32
    ) -> None:
        """In place, as `scanner.accessibility.cell_types.apply_lines`."""
        gpu, length = self._gpu, self.codes.length
        arguments = states, step, gpu.upload(lines), *knots, length, self._array
        gpu.for_each("apply_lines", length, *arguments)

    def fill_bins(self, spans: Integers, size: int, use_max: bool, track: Track) -> None:
        """Write every bin of `track`; otherwise as `scanner.pipeline.scorers.fill_bins`."""
        gpu, bins = self._gpu, len(track)
        filled = gpu.empty(bins, np.uint16)
        arguments = gpu.upload(spans), len(spans), size, int(use_max), bins, filled
        gpu.for_each("fill_bins", bins, self._array, *arguments)
        filled.get(out=track)

    def near(self, lowest: float, reach: int) -> Stretches:
        """Bring back at least all that lies within `reach` bases of a logit of `lowest` or more."""
        gpu, length = self._gpu, self.codes.length
        marks = gpu.empty(len(self.codes.pages), np.bool_)
        gpu.for_each("mark_pages", len(marks), self._array, length, np.float32(lowest), marks)
        marked = marks.get()
        wanted = marked.copy()
        for distance in range(1, -(-reach // PAGE) + 1):
            wanted[distance:] |= marked[:-distance]
            wanted[:-distance] |= marked[distance:]

        pages = np.flatnonzero(wanted)
        count = len(pages) * PAGE - (-length % PAGE if wanted[-1:].any() else 0)
        gathered = gpu.empty(count, np.float32)
        gpu.for_each("gather_pages", count, self._array, gpu.upload(pages), count, gathered)
        stretches = Stretches(self.codes.pages[pages].ravel()[:count], gathered.get(), pages)
        self._require_complete(stretches, lowest)
        return stretches

    def _require_complete(self, stretches: Stretches, lowest: float) -> None:
        sample = self.download(self.codes.spot)
        high = np.flatnonzero(sample >= lowest)
        page, offset = np.divmod(self.codes.spot.start + high, PAGE)
        found, came = np.full(len(high), np.nan), np.isin(page, stretches.pages)
        found[came] = stretches.logits[(stretches.pages.searchsorted(page) * PAGE + offset)[came]]
        require_agreement(self._gpu.name, "logits near peaks", found, sample[high], 0)


# The kernels number the forward strand 0 and the reverse strand 1.
_STRANDS = {"both": range(2), "forward": range(1), "reverse": range(1, 2)}


class GpuEngine(BaseByBaseEngine):
    """One model on one GPU. A window's logit is `bias` plus `parts` shares."""

    parts = 1
    bias = 0.0

    def __init__(self, model: Model, device: str) -> None:
        self.gpu, self._name = open_gpu(device), model.name
        self._on_cpu = create_engine("auto", model)
        with check.starting(device), self.gpu.stream():
            self._load(model)
            trial = GpuCodes(self.gpu, check.trial_codes())
            logits = self.score(trial, "both")
            self.require_right(logits, "both", slice(None))
            # A scan's spots may hold no peak, so `near` checks itself here too.
            logits.near(float(np.nanmedian(logits.download(trial.spot))), 0)

    @staticmethod
    @abstractmethod
    def require_runs(model: Model) -> None:
        """Say what keeps the model off a GPU, before any is opened."""

    @abstractmethod
    def _load(self, model: Model) -> None: ...

    @abstractmethod
    def _fill_shares(self, codes: GpuCodes, strands: range, shares: GpuArray) -> None:
        """Fill `parts` × strands × windows, each strand in its own direction."""

    def score(self, codes: GpuCodes, strand: str) -> GpuLogits:
        """As `base_logits`, but from and to the GPU, inside its `stream`."""
        gpu, strands = self.gpu, _STRANDS[strand]
        shares = gpu.empty((self.parts, len(strands), codes.windows), np.float32)
        if codes.windows:
            self._fill_shares(codes, strands, shares)
        logits = gpu.empty(codes.length, np.float32)
        arguments = strands.start, len(strands), shares, self.parts, np.float32(self.bias), logits
        gpu.for_each("join_strands", codes.length, codes.array, codes.length, *arguments)
        return GpuLogits(codes, logits)

    def require_right(self, logits: GpuLogits, strand: str, part: slice) -> None:
        """Score the windows that lie within `part` again on the CPU."""
        expected = self._on_cpu.base_logits(logits.codes.on_host[part], strand)[FLANK:-FLANK]
        found, what = logits.download(part)[FLANK:-FLANK], f"logits of {self._name}"
        check.require_agreement(self.gpu.name, what, found, expected, check.LOGIT_TOLERANCE)

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        with self.gpu.stream():
            return self.score(GpuCodes(self.gpu, codes), strand).download()
