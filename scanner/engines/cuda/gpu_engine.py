"""What the GPU engines share."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from scanner.core.bases import FLANK, Codes
from scanner.core.errors import ScanError
from scanner.engines.base import BaseByBaseEngine, Logits, create_engine
from scanner.engines.cuda import check
from scanner.engines.cuda.gpu import GpuArray, open_gpu
from scanner.engines.cuda.gpu_logits import GpuCodes, GpuLogits
from scanner.models.model import Model

# The kernels number the forward strand 0 and the reverse strand 1.
_STRANDS = {"both": range(2), "forward": range(1), "reverse": range(1, 2)}


class GpuEngine(BaseByBaseEngine):
    """One model on one GPU. A window's logit is `bias` plus `PARTS` shares."""

    PARTS: ClassVar[int] = 1
    bias = 0.0

    def __init__(self, model: Model, device: str) -> None:
        self.gpu, self._name = open_gpu(device), model.name
        self._on_cpu = create_engine("auto", model)
        try:
            with self.gpu.stream():
                self._load(model)
                trial = GpuCodes(self.gpu, check.trial_codes())
                logits = self.score(trial, "both")
                self.require_right(logits, "both", slice(None))
                # A scan's spots may hold no peak, so `near` checks itself here too.
                logits.near(float(np.nanmedian(logits.download(trial.spot))), 0)
        except ScanError:
            raise
        except Exception as error:  # missing headers and libraries show only now, in many ways
            cause = str(error).strip().rpartition("\n")[2] or repr(error)
            raise ScanError(f"{device} could not start: {cause}; pass --device cpu") from error

    @staticmethod
    @abstractmethod
    def require_runs(model: Model) -> None:
        """Say what keeps the model off a GPU, before any is opened."""

    @abstractmethod
    def _load(self, model: Model) -> None: ...

    @abstractmethod
    def _fill_shares(self, codes: GpuCodes, strands: range, shares: GpuArray) -> None:
        """Fill `PARTS` × strands × windows, each strand in its own direction."""

    def score(self, codes: GpuCodes, strand: str) -> GpuLogits:
        """As `base_logits`, but from and to the GPU, inside its `stream`."""
        gpu, strands = self.gpu, _STRANDS[strand]
        shares = gpu.empty((self.PARTS, len(strands), codes.windows), np.float32)
        if codes.windows:
            self._fill_shares(codes, strands, shares)
        logits = gpu.empty(codes.length, np.float32)
        arguments = strands.start, len(strands), shares, self.PARTS, np.float32(self.bias), logits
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
