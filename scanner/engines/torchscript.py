"""The literal form: any network, run on batches of whole windows."""

import threading
import warnings
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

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
