"""What every engine provides, choosing one, and laying short sequences out for it."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, WINDOW, Codes, N, reverse_complement
from scanner.core.errors import ScanError, UsageError, require_choice, require_extra
from scanner.engines import ENGINES
from scanner.models.model import Model
from scanner.models.networks import architecture_of

Logits = NDArray[np.float32]

# A window's logit is the same to the last bit in every call whose codes begin and end at multiples
# of ALIGNMENT along the contig and hold the CONTEXT bases on both sides of the window's centre.
# TorchScript on a GPU is the exception: its rounding may follow the size of the batch.
ALIGNMENT = 80
CONTEXT = 140


class Engine(ABC):
    """One model, ready to score. Threads may share it."""

    window = WINDOW  # the logit of base i is that of this many bases from i - window // 2 on

    @abstractmethod
    def window_logits(self, codes: Codes) -> Logits:
        """Return the forward logit of every whole window, NaN where a code is N or above."""

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        """Return the logit of the window centred on each base, NaN where there is none."""
        strands = []
        if strand != "reverse":
            strands.append(self.window_logits(codes))
        if strand != "forward":
            strands.append(self.window_logits(reverse_complement(codes))[::-1])
        logits = np.full(len(codes), np.nan, np.float32)
        logits[FLANK:-FLANK] = (strands[0] + strands[-1]) / 2
        return logits

    def pooled(self, logits: Logits, starts: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return alleles' logits from those of the windows that cover them: here, their mean.

        An allele's windows run from its entry in `starts` to the next one, or to the end.
        """
        return np.add.reduceat(logits, starts, dtype=float) / np.diff(starts, append=len(logits))


def resolve_engine(name: str, *models: Model) -> str:
    """Check that `--engine` suits the models. Return the one that runs them all, or else `name`."""
    require_choice("--engine", name, ["auto", *ENGINES])
    chosen = {_engine_of(name, model) for model in models}
    if "torchscript" in chosen:
        require_extra("torch", "torch", "--engine torchscript")
    return chosen.pop() if len(chosen) == 1 else name


def _engine_of(name: str, model: Model) -> str:
    named = architecture_of(model).engines(model)
    if not (possible := [key for key, entry in ENGINES.items() if (entry.like or key) in named]):
        raise ScanError(
            f"{model.name} was not trained on {WINDOW} bp, so it cannot slide along a genome; "
            "use it with `tfbs-scan score` and no --engine"
        )
    if name in possible:
        return name
    if name == "auto" or model.is_matrix:  # which may be scanned beside networks
        return possible[0]
    raise UsageError(f"--engine {name} cannot run {model.name}; use {possible[0]}")


def engine_class(path: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{path}")


def create_engine(name: str, model: Model, device: str = "cpu") -> Engine:
    """Make an engine on a device from `devices.choose_devices`. A matrix stays on the CPU."""
    entry = ENGINES[resolve_engine(name, model)]
    if device == "cpu" or entry.on_gpu is None:
        return engine_class(entry.on_cpu)(model)
    return engine_class(entry.on_gpu)(model, device)


# The fused engine's rounding feels about ten bases beyond a window. It skips the windows that hold
# an N, so the room between sequences costs next to nothing.
_MARGIN = 19
_GAP = bytes([N])


class Slots(NamedTuple):
    codes: Codes
    starts: NDArray[np.intp]
    lengths: NDArray[np.intp]


def fill_slots(sequences: Sequence[bytes]) -> Slots:
    """Lay sequences of codes apart, each in a whole number of the engines' blocks."""
    lengths = np.fromiter(map(len, sequences), np.intp, len(sequences))
    sizes = -(-(lengths + 2 * _MARGIN) // ALIGNMENT) * ALIGNMENT
    filled = b"".join(map(bytes.center, sequences, sizes.tolist(), repeat(_GAP)))
    starts = sizes.cumsum() - sizes + (sizes - lengths) // 2
    return Slots(np.frombuffer(filled, np.uint8), starts, lengths)
