"""Reading and checking model files. No file's code is ever run."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from scanner.errors import ScanError, require_extra
from scanner.models.card import card_fault
from scanner.models.model import FORMAT_VERSION, METADATA_KEY, Model, Tensors

MAX_MODEL_BYTES = 256 * 2**20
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


def read_model(path: Path) -> Model:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ScanError(f"{path} is over the {MAX_MODEL_BYTES >> 20} MB limit for a model file")
    if path.suffix.lower() in (".pth", ".pt"):
        return _checked(_read_state_dict(path), {"name": path.stem}, str(path))
    return parse_model(path.read_bytes(), str(path))


def parse_model(content: bytes, source: str) -> Model:
    """Read a safetensors file. One without a card is named after `source`."""
    try:
        tensors = safetensors.numpy.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        card = dict(json.loads((header.get("__metadata__") or {}).get(METADATA_KEY, "{}")))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise ScanError(
            f"{source} is cut short or is no safetensors model ({error}); copy it again"
        ) from error
    if (version := card.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise ScanError(
            f"{source} has model format {version!r}, newer than {FORMAT_VERSION}; upgrade tfbs-scan"
        )
    return _checked(tensors, {"name": Path(source).stem, **card}, source)


def _read_state_dict(path: Path) -> dict[str, Any]:
    require_extra("torch", "torch", f"reading {path}")
    import torch

    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        return {name: tensor.detach().float().numpy() for name, tensor in state.items()}
    except (pickle.UnpicklingError, AttributeError) as error:
        raise ScanError(
            f"{path} holds code or objects besides tensors, and was not run; "
            "save it with torch.save(network.state_dict(), path)"
        ) from error
    except (RuntimeError, EOFError, OSError, LookupError) as error:
        raise ScanError(f"{path} is cut short or is no PyTorch file; copy it again") from error


def _checked(state: dict[str, Any], card: dict[str, Any], source: str) -> Model:
    tensors = {
        name.removeprefix("module."): np.ascontiguousarray(tensor, np.float32)
        for name, tensor in state.items()
        if not name.endswith("num_batches_tracked")
    }
    model = Model(tensors, {"architecture": "dssca", **card})
    if fault := card_fault(model.card) or _tensor_fault(tensors):
        raise ScanError(f"{source} is not a usable model: {fault}")
    return model


def _tensor_fault(tensors: Tensors) -> str | None:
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
