"""Engines turn base codes into logits. They know arrays only: no files, no Dask, no zarr."""

import pkgutil
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.bases import FLANK, WINDOW, Codes, reverse_complement
from scanner.errors import ScanError, UsageError, require_choice, require_extra
from scanner.models.architectures import architecture_of
from scanner.models.model import Model

Logits = NDArray[np.float32]

# A window's logit is the same to the last bit in every call whose codes begin and end at multiples
# of ALIGNMENT along the contig and hold the CONTEXT bases on both sides of the window's centre.
# TorchScript on a GPU is the exception: its rounding may follow the size of the batch.
ALIGNMENT = 80
CONTEXT = 140


class _Entry(NamedTuple):
    kind: str  # it runs the models whose `Architecture.engines` name this
    on_cpu: str  # a class, below this package
    on_card: str | None = None


# The fastest first.
_ENGINES = {
    "fused": _Entry("fused", "cpu.engine:FusedEngine", "cuda.fused:FusedCardEngine"),
    "torchscript": _Entry(
        "torchscript", "torchscript:TorchScriptEngine", "cuda.torchscript:TorchScriptCardEngine"
    ),
    "matrix": _Entry("matrix", "matrix:MatrixEngine"),
}


class Engine(ABC):
    """One model, ready to score. Threads may share it."""

    window = WINDOW  # the logit of base i is that of this many bases from i - window // 2 on

    @abstractmethod
    def window_logits(self, codes: Codes) -> Logits:
        """Return the forward logit of every whole window, NaN where one holds an N."""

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
    """Check that an engine can run the models here. "auto" becomes the one they all run best on.

    The choice is among the networks' engines: a matrix always has its own.
    """
    require_choice("--engine", name, ["auto", *_ENGINES])
    chosen = set()
    networks = [model for model in models if not model.is_matrix]
    if models and not networks:
        return "matrix"
    for model in networks:
        kinds = architecture_of(model).engines(model)
        if not (possible := [known for known, entry in _ENGINES.items() if entry.kind in kinds]):
            raise ScanError(
                f"{model.name} was not trained on {WINDOW} bp, so it cannot slide along a genome; "
                "use it with `tfbs-scan score`"
            )
        if name not in ("auto", *possible):
            raise UsageError(f"--engine {name} cannot run {model.name}; use {possible[0]}")
        chosen.add(possible[0] if name == "auto" else name)
    if "torchscript" in chosen:
        require_extra("torch", "torch", "--engine torchscript")
    return chosen.pop() if len(chosen) == 1 else name


def create_engine(name: str, model: Model, device: str = "cpu") -> Engine:
    """Make an engine on one of the devices that `devices.choose_devices` returns.

    One that has no class for a card, as a matrix's has not, runs on the CPU.
    """
    entry = _ENGINES[resolve_engine(name, model)]
    if device == "cpu" or entry.on_card is None:
        return pkgutil.resolve_name(f"{__name__}.{entry.on_cpu}")(model)
    return pkgutil.resolve_name(f"{__name__}.{entry.on_card}")(model, device)
