"""The literal form on a GPU: CuPy builds batches of windows, and torch reads them in place."""

import re

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack

from scanner.core.bases import WINDOW
from scanner.engines.cuda.gpu import GpuArray
from scanner.engines.cuda.gpu_engine import GpuCodes, GpuEngine
from scanner.engines.torchscript import require_cuda, script
from scanner.models.layers import build_network
from scanner.models.model import Model
from scanner.models.shapes import pentamer_shapes

MAX_BATCH = 32768
_WINDOW_BYTES = 128 * 1024  # about what D-SSCA's inputs and feature maps take
# TorchScript turns torch's OutOfMemoryError into a plain RuntimeError.
_OUT_OF_MEMORY = re.compile("out of memory|ALLOC_FAILED|ALLOCATION_FAILED", re.IGNORECASE)


class TorchScriptGpuEngine(GpuEngine):
    @staticmethod
    def require_runs(model: Model) -> None:
        require_cuda()

    def _load(self, model: Model) -> None:
        # TF32 keeps 10 bits, too few for uncentred shapes. torch has these switches per process.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        self._tables = [self.gpu.upload(table.astype(np.float32)) for table in pentamer_shapes()]
        device = from_dlpack(self._tables[0]).device
        self._network = script(build_network(model).to(device))
        self.batch = min(max(self.gpu.free_bytes() // 2 // _WINDOW_BYTES, 1), MAX_BATCH)

    def _fill_shares(self, codes: GpuCodes, strands: range, shares: GpuArray) -> None:
        # The optimiser would compile anew for each size of batch.
        as_written = torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
        with self.gpu.exclusive, torch.inference_mode(), as_written:
            for row, strand in enumerate(strands):
                self._score_strand(codes, strand, from_dlpack(shares[0, row]))

    def _score_strand(self, codes: GpuCodes, strand: int, logits: torch.Tensor) -> None:
        start = 0
        while start < len(logits):
            batch = logits[start : start + self.batch]
            try:
                self._score_batch(codes, strand, start, batch)
                start += len(batch)
                continue
            except (MemoryError, RuntimeError) as error:
                if len(batch) == 1 or not _OUT_OF_MEMORY.search(str(error)):
                    raise
            # Only now has the traceback let go of the batch's memory.
            self.batch = len(batch) // 2
            torch.cuda.empty_cache()

    def _score_batch(self, codes: GpuCodes, strand: int, start: int, logits: torch.Tensor) -> None:
        count = len(logits)
        inputs = [self.gpu.empty((count, rows, WINDOW), np.float32) for rows in (4, 5)]
        arguments = codes.array, codes.length, strand, start, count, *self._tables, *inputs
        self.gpu.for_each("build_windows", count * WINDOW, *arguments)
        # DLPack has torch's stream wait for CuPy's, and reading a value waits for torch's.
        logits.copy_(self._network(*map(from_dlpack, inputs)))
        logits[-1].item()
