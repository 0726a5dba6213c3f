"""The atlas as TorchScript, on a CPU or a GPU."""

import numpy as np
import torch

from scanner.core.bases import Codes, N, clean_windows
from scanner.engines.atlas import AtlasEngine, CpuAtlas, Floats
from scanner.engines.cuda.check import (
    LOGIT_TOLERANCE,
    require_agreement,
    spot_in,
    starting,
    trial_codes,
)
from scanner.engines.torchscript import require_cuda, script
from scanner.models.atlas_layout import CELL, VIEW
from scanner.models.atlas_network import Atlas
from scanner.models.model import Model

# Cells in a call of the network. Every call is as large, so that a window is always rounded alike.
CPU_CELLS, GPU_CELLS = 192, 10_000


class TorchScriptAtlas(AtlasEngine):
    def __init__(self, model: Model, device: str = "cpu") -> None:
        super().__init__(model)
        self._device = torch.device(device)
        # TF32 keeps only 10 bits. torch has these switches per process.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        # All outputs, or their rounding would follow the choice.
        self._network = script(Atlas(model.tensors).to(device))

    def _slide(self, codes: Codes, every: int, logits: Floats) -> None:
        torch.set_num_threads(1)  # a worker is one core
        together = (CPU_CELLS if self._device.type == "cpu" else GPU_CELLS) // every
        stride = every * CELL
        length = (together - 1) * stride + VIEW
        # The optimiser would round its first calls differently from the later ones.
        as_written = torch.jit.optimized_execution(False)  # type: ignore[attr-defined]
        with torch.inference_mode(), as_written:
            for done in range(0, logits.shape[1], together):
                own, bases = logits[:, done : done + together], codes[done * stride :][:length]
                is_clean = clean_windows(bases, VIEW)[::stride][: own.shape[1]]
                if is_clean.any():
                    padded = np.pad(bases % N, (0, length - len(bases)))
                    scores = self._network(torch.tensor(padded, device=self._device)[None], every)
                    own[:] = scores[: own.shape[1], 0, self._outputs].T.cpu().numpy()
                own[:, ~is_clean] = np.nan


class GpuAtlas(TorchScriptAtlas):
    """The CPU repeats a spot of every call, so that a faulty GPU stops the scan."""

    def __init__(self, model: Model, device: str) -> None:
        self._on_host = CpuAtlas(model)
        with starting(device):
            super().__init__(model, device)
            self.logits(trial_codes())

    @staticmethod
    def require_runs(model: Model) -> None:
        require_cuda()

    def _slide(self, codes: Codes, every: int, logits: Floats) -> None:
        super()._slide(codes, every, logits)
        view = min(spot_in(codes).start // (every * CELL), logits.shape[1] - 1)
        expected = self._on_host.view_logits(codes[None, view * every * CELL :][:, :VIEW])[:, 0]
        require_agreement(str(self._device), "logits", logits[:, view], expected, LOGIT_TOLERANCE)
