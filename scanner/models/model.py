"""A model as data: tensors, and a card that says what they are (see `docs/models.md`)."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from scanner.core.paths import PathLike, written_whole

FORMAT_VERSION = 1
METADATA_KEY = "tfbs_scan"

Tensors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Motif:
    """A weight matrix that places a peak's summit and gives it a strand; it changes no score."""

    log_odds: NDArray[np.float64]  # width × ACGT, in bits
    min_bits: float

    def as_card(self) -> dict[str, Any]:
        return {"log_odds": self.log_odds.tolist(), "min_bits": self.min_bits}


@dataclass(frozen=True, eq=False)
class Model:
    tensors: Tensors
    card: dict[str, Any]

    @property
    def name(self) -> str:
        return self.card["name"]

    @property
    def architecture(self) -> str:
        return self.card.get("architecture", "dssca")

    @property
    def is_matrix(self) -> bool:
        return self.architecture == "matrix"

    @property
    def threshold(self) -> float | None:
        """The peak cut-off at the model's best F1, if it was measured."""
        return self.card.get("threshold")

    @cached_property
    def motif(self) -> Motif | None:
        if not (motif := self.card.get("motif")):
            return None
        return Motif(np.array(motif["log_odds"], np.float64), float(motif["min_bits"]))

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of all that decides a scan's track and peak candidates."""
        digest = hashlib.sha256(json.dumps(self.card.get("motif"), sort_keys=True).encode())
        for name, tensor in sorted(self.tensors.items()):
            digest.update(name.encode() + tensor.astype("<f4").tobytes())
        return digest.hexdigest()

    def to_bytes(self) -> bytes:
        card = json.dumps({**self.card, "format_version": FORMAT_VERSION}, allow_nan=False)
        return safetensors.numpy.save(self.tensors, {METADATA_KEY: card})

    def save(self, path: PathLike) -> None:
        with written_whole(Path(path)) as partial:
            partial.write_bytes(self.to_bytes())
