"""D-SSCA, as a model file holds it."""

from typing import TYPE_CHECKING

import numpy as np

from scanner.models.model import Model

if TYPE_CHECKING:
    from torch import nn

MAX_FILTERS = 1024
MAX_HIDDEN = 8


def dssca_shapes(filters: int = 128, hidden: int = 8) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor, under the names of the authors' checkpoints."""
    shapes: dict[str, tuple[int, ...]] = {
        "output.2.weight": (1, 2 * filters),
        "output.2.bias": (1,),
    }
    for branch, rows in (("seq", 4), ("shape", 5)):
        conv, gate = f"convolution_{branch}_1", f"attention_{branch}.shared_layer"
        shapes[f"{conv}.0.weight"] = (filters, 1, rows, 16)
        for vector in ("0.bias", "2.weight", "2.bias", "2.running_mean", "2.running_var"):
            shapes[f"{conv}.{vector}"] = (filters,)
        shapes |= {f"{gate}.0.weight": (hidden, filters), f"{gate}.0.bias": (hidden,)}
        shapes |= {f"{gate}.2.weight": (filters, hidden), f"{gate}.2.bias": (filters,)}
    return shapes


def fault(model: Model) -> str | None:
    tensors = model.tensors
    if missing := dssca_shapes().keys() - tensors.keys():
        return f"it lacks the tensor {min(missing)}"
    if unknown := tensors.keys() - dssca_shapes().keys():
        return f"D-SSCA has no tensor {min(unknown)!r}"
    filters = tensors["convolution_seq_1.0.bias"].size
    hidden = tensors["attention_seq.shared_layer.0.bias"].size
    if not (0 < filters <= MAX_FILTERS and 0 < hidden <= MAX_HIDDEN):
        return f"the limits are {MAX_FILTERS} filters and {MAX_HIDDEN} gate units a branch"
    for name, shape in dssca_shapes(filters, hidden).items():
        if tensors[name].shape != shape:
            return f"{name} has shape {tensors[name].shape}, not {shape}"
        if not np.isfinite(tensors[name]).all():
            return f"{name} holds NaN or infinite weights"
        if name.endswith("running_var") and (tensors[name] < 0).any():
            return f"{name} holds a negative variance"
    return None


def engines(model: Model) -> tuple[str, ...]:
    return "fused", "torchscript"


def network(model: Model) -> "nn.Module":
    from scanner.models.network import build_network

    return build_network(model)
