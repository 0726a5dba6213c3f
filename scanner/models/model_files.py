"""Reading and checking model files. No file's code is ever run."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from scanner.core.errors import ScanError, require_extra
from scanner.formats.text import readable
from scanner.models.card import MAX_NAME_LENGTH, Card, faulty_field
from scanner.models.kind import kind_names
from scanner.models.model import FORMAT_VERSION, METADATA_KEY, Model
from scanner.models.networks import ARCHITECTURES

MAX_MODEL_BYTES = 256 * 2**20


def read_model(path: Path) -> Model:
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ScanError(f"{path} is over the {MAX_MODEL_BYTES >> 20} MB limit for a model file")
    if path.suffix.lower() in (".pth", ".pt"):
        return _checked(_read_state_dict(path), {"name": readable(path.stem)}, str(path))
    return parse_model(path.read_bytes(), str(path))


def read_card(path: Path) -> dict[str, Any]:
    """Read the card of a file that is known to be sound, and none of its weights."""
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[METADATA_KEY])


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
    if (version := card.get("format_version", 1)) not in range(1, FORMAT_VERSION + 1):
        raise ScanError(
            f"{source} has model format {version!r}, newer than {FORMAT_VERSION}; upgrade tfbs-scan"
        )
    return _checked(tensors, {"name": readable(Path(source).stem), **card}, source)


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


def _checked(state: dict[str, Any], card: Any, source: str) -> Model:
    tensors = {
        name.removeprefix("module."): np.ascontiguousarray(tensor, np.float32)
        for name, tensor in state.items()
        if not name.endswith("num_batches_tracked")
    }
    model = Model(tensors, card | {"architecture": card.get("architecture", "dssca")})
    if fault := card_fault(model.card) or model.kind.fault(model):
        raise ScanError(f"{source} is not a usable model: {fault}")
    return model


def card_fault(card: Card) -> str | None:
    if not (isinstance(card.get("name"), str) and 0 < len(card["name"]) <= MAX_NAME_LENGTH):
        return f"its name must have 1 to {MAX_NAME_LENGTH} characters"
    if field := faulty_field(card):
        return f"the field {field!r} of its card is not as docs/models.md describes it"
    if card["architecture"] not in {*ARCHITECTURES, *kind_names()} - {"network"}:
        return f"its architecture {card['architecture']!r} is unknown; upgrade tfbs-scan"
    if "factors" not in card:
        return None
    if not card["factors"] or not all("name" in own for own in card["factors"]):
        return "each of its factors needs a name"
    for factor in Model({}, card).factors:
        if factor.architecture != card["architecture"] or "factors" in factor.card:
            return "its factors must share its network"
        if field := faulty_field(factor.card):
            return (
                f"the field {field!r} of one of its factors is not as docs/models.md describes it"
            )
    return None
