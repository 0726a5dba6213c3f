"""What differs between kinds of model, such as networks and weight matrices.

A kind is the module `scanner.kinds.ARCHITECTURE_kind`, which holds a `KIND`. Other
packages ask a model's kind to do a thing, and never ask which kind it is.
"""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from scanner.core.bases import Codes
from scanner.core.errors import ScanError, UsageError

if TYPE_CHECKING:
    from torch import nn

    from scanner.core.scores import Peaks
    from scanner.engines import Entry
    from scanner.engines.base import Engine, Logits
    from scanner.models.cutoffs import CutOff
    from scanner.models.model import Model, Motif

_PACKAGE, _SUFFIX = "scanner.kinds", "_kind"


class FactorLogits(NamedTuple):
    """One factor's logits along some sequence, one for each step."""

    model: "Model"
    engine: "Engine | None"  # only a kind that keeps hits needs it
    codes: Codes
    logits: "Logits"
    strand: str


class Kind(ABC):
    step = 1  # bases from one window to the next; it divides the engines' ALIGNMENT
    factors_per_scan = 10_000
    scan_overhead = 1.1  # a scan's time over its engine's: reading, bins, peaks and writing
    # What a factor takes in a store, as measured on human sequence:
    bytes_per_value = 0.45
    peaks_per_base = 0.002
    has_p_values = False
    is_baseline = False  # `evaluate` takes it, beside a model of another kind, as that one's rival
    skips_hidden_windows = False  # its engines do, so that short regions are scanned sooner
    shared_cell_type_fit = "pooled"  # for a factor that has no fit of its own

    @abstractmethod
    def fault(self, model: "Model") -> str | None:
        """Say why a file's tensors and card make no such model."""

    @abstractmethod
    def window(self, model: "Model") -> int:
        """Return the bases that one score rests on."""

    @abstractmethod
    def margin(self, model: "Model") -> int:
        """Return the bases on each side of a place that its scores and peaks can depend on."""

    @abstractmethod
    def engines(self, model: "Model") -> Mapping[str, "Entry"]:
        """Return those that can slide it along a genome, by `--engine`'s names, fastest first."""

    @abstractmethod
    def call_peaks(self, scored: FactorLogits) -> "Peaks":
        """Return the peaks in order and apart, or the hits if it keeps those, by index in codes."""

    def check_scan(self, models: "list[Model]", bin: int, strand: str) -> None:  # noqa: B027
        """Refuse options that mean nothing for these factors, and say where they mean less."""

    def choose_engine(self, model: "Model", name: str) -> str:
        possible = list(self.engines(model))
        if name not in ("auto", *possible):
            raise UsageError(f"--engine {name} cannot run {model.name}; use {possible[0]}")
        return possible[0] if name == "auto" else name

    def engine_for_sequences(self, model: "Model") -> "Engine | None":
        """Return an engine for separate sequences, if that of a scan would not serve."""
        return None

    def sequence_length(self, model: "Model") -> int | None:
        """Return the length to which labelled sequences are cut, or None to search them whole."""
        return self.window(model)

    def torch_module(self, model: "Model") -> "nn.Module":
        """Return a module from one-hot windows of its `length`, and their gaps, to two strands."""
        raise ScanError(f"{model.name} is no network; only networks have a torch module")

    def rescaled(self, model: "Model", slope: float, intercept: float) -> "Model":
        """Fold a line into the logits, which calibrates a trained model."""
        raise ScanError(f"{model.name} is no network, and cannot be calibrated")

    def motif(self, model: "Model") -> "Motif | None":
        """Return the matrix that stands for its sites, as it reads at a peak on the + strand."""
        return model.motif

    def keeps_hits(self, model: "Model") -> bool:
        """Tell whether a scan stores every site above a floor, of which some are the peaks."""
        return False

    def for_scan(self, model: "Model", cut_off: "CutOff") -> "Model":
        """Put on the card what a scan at this cut-off must know."""
        return model

    def threshold(self, model: "Model", cut_off: "CutOff") -> float:
        return cut_off.by_card(model)

    def for_cell_type(self, model: "Model") -> "Model":
        """Put on the card what it needs to find peaks in a cell type's logits."""
        return model

    def as_network_logits(self, model: "Model", logits: "Logits") -> "Logits":
        """Return logits as a calibrated network would give them, which a cell type's fit takes."""
        return logits

    def summary(self, model: "Model") -> dict[str, Any]:
        """Return the figures by which to choose between models; None where there is none."""
        measured: Mapping[str, Any] = model.card.get("measured") or {}
        training: Mapping[str, Any] = model.card.get("training") or {}
        return {
            "name": model.name,
            "binds_dna": {True: "yes", False: "no", None: None}[model.card.get("binds_dna")],
            "sites": training.get("sites"),
            "average_precision": measured.get("average_precision"),
            "matrix_average_precision": measured.get("matrix_average_precision"),
            "threshold": model.threshold,
            "precision": measured.get("precision"),
            "recall": measured.get("recall"),
        }

    def details(self, model: "Model") -> dict[str, str]:
        """Return its own lines of a card as `models` shows it."""
        return {"cut-off": str(model.threshold or "none")}


def kind_names() -> list[str]:
    modules = pkgutil.iter_modules(importlib.import_module(_PACKAGE).__path__)
    return [it.name.removesuffix(_SUFFIX) for it in modules if it.name.endswith(_SUFFIX)]


_FOUND: dict[str, Kind] = {}


def kind_of(architecture: str) -> Kind:
    """The architectures of `scanner.models.networks` share one kind."""
    if architecture not in _FOUND:
        name = architecture if architecture in kind_names() else "network"
        _FOUND[architecture] = importlib.import_module(f"{_PACKAGE}.{name}{_SUFFIX}").KIND
    return _FOUND[architecture]
