"""The literal form: any network, run on batches of whole windows."""

import threading
import warnings
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor, nn

from scanner.core.bases import WINDOW, Codes, N, clean_windows
from scanner.core.errors import ScanError
from scanner.engines.base import ALIGNMENT, BaseByBaseEngine, Logits
from scanner.models.layers import Inputs, build_network
from scanner.models.model import Model

_SCRIPTING = threading.Lock()  # TorchScript's compiler keeps global state


def script(network: torch.nn.Module) -> torch.nn.Module:
    """Script in process from the weights, since loading an archive can run a stranger's code."""
    with _SCRIPTING, warnings.catch_warnings(action="ignore"):  # torch deprecates TorchScript
        return torch.jit.script(network)


def require_cuda() -> None:
    if not torch.cuda.is_available():
        raise ScanError(f"torch {torch.__version__} cannot use a GPU; install a CUDA build")


class TorchScriptEngine(BaseByBaseEngine):
    def __init__(self, model: Model) -> None:
        network: Any = build_network(model)
        network.to(memory_format=torch.channels_last)
        self._inputs, self._network = script(Inputs()), script(network)
        # D-SSCA's maps are so large that whole batches take three times as long a window.
        self._batch = ALIGNMENT // 2 if model.architecture == "dssca" else ALIGNMENT

    def window_logits(self, codes: Codes) -> Logits:
        torch.set_num_threads(1)  # a worker is one core
        clean = clean_windows(codes)
        # Whole batches at fixed places keep a window's rounding the same in every chunk.
        padded = np.pad(np.where(codes < N, codes, 0), (0, ALIGNMENT + WINDOW))
        windows = sliding_window_view(padded, WINDOW)
        logits = np.empty(len(windows), np.float32)
        with torch.inference_mode():
            for start in range(0, len(clean), self._batch):
                batch = slice(start, start + self._batch)
                if clean[batch].any():
                    logits[batch] = self._network(
                        *self._inputs(torch.tensor(windows[batch]))
                    ).numpy()
        return np.where(clean, logits[: len(clean)], np.nan)


class WindowByWindow(BaseByBaseEngine):
    """A network of any length. A short record has too few windows for a scan's batches."""

    def __init__(self, model: Model) -> None:
        self.window = model.window
        self._inputs, self._network = Inputs(), build_network(model).requires_grad_(False)

    def window_logits(self, codes: Codes) -> Logits:
        torch.set_num_threads(1)  # a worker is one core
        logits = np.full(max(len(codes) - self.window + 1, 0), np.nan, np.float32)
        clean, size = np.flatnonzero(clean_windows(codes, self.window)), 25_000 // self.window
        for starts in (clean[at : at + size] for at in range(0, len(clean), size)):
            windows = torch.tensor(sliding_window_view(codes, self.window)[starts])
            logits[starts] = self._network(*self._inputs(windows)).numpy()
        return logits


def as_codes(windows: Tensor, length: int) -> Tensor:
    if windows.dim() == 3 and windows.shape[1] == 4:
        is_base = ((windows == 1).sum(1) == 1) & ((windows == 0).sum(1) == 3)
        windows = torch.where(is_base, windows.float().argmax(1), 4)
    if windows.dim() != 2 or windows.shape[1] != length:
        raise ValueError(f"expected batch x {length} or batch x 4 x {length}")
    return windows


class Standalone(nn.Module):
    """Windows to logits. A window is codes (batch × length) or one-hot (batch × 4 × length)."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.inputs, self.network = Inputs(), build_network(model)
        self.length = model.window

    def forward(self, windows: Tensor) -> Tensor:
        """Return the mean of the two strands' logits, whose sigmoid is a scan's score."""
        return self.strands(windows).mean(1)

    @torch.jit.export
    def strands(self, windows: Tensor) -> Tensor:
        """Return the forward and the reverse logit, batch × 2; NaN where a base is unknown."""
        windows = as_codes(windows, self.length)
        codes = windows.long().clamp(0, 3)
        sequence, shape = self.inputs(torch.cat([codes, 3 - codes.flip(1)]))
        logits = self.network(sequence, shape).reshape(2, -1).t()
        return logits.masked_fill((codes != windows).any(1, keepdim=True), float("nan"))
