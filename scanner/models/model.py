"""A model as data: tensors, and a card that says what they are (see `docs/models.md`)."""

import hashlib
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.core.paths import PathLike, written_whole
from scanner.models.card import Card, MotifCard, OwnSites
from scanner.models.kind import Kind, kind_of

FORMAT_VERSION = 2
METADATA_KEY = "tfbs_scan"
_BRANCHES = "seq", "shape"  # of a D-SSCA, which in format 1 have as many filters each

Tensors = dict[str, NDArray[np.float32]]


@dataclass(frozen=True)
class Motif:
    """A weight matrix that places a peak's summit and gives it a strand; it changes no score."""

    log_odds: NDArray[np.float64]  # width × ACGT, in bits
    min_bits: float

    @property
    def probabilities(self) -> NDArray[np.float64]:
        odds = np.exp2(self.log_odds - self.log_odds.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def match_bits(self, codes: Codes) -> NDArray[np.float64]:
        """Return (forward, reverse) × the starts of a match; -inf where it holds an N."""
        width = len(self.log_odds)
        words = codes[np.arange(len(codes) - width + 1)[:, None] + np.arange(width)]
        strands = np.stack([self.log_odds, self.log_odds[::-1, ::-1]])
        table = np.pad(strands, ((0, 0), (0, 0), (0, 1)), constant_values=-np.inf)
        return table[:, np.arange(width), words.clip(max=N)].sum(axis=2)

    def weakest_bits(self, own_sites: OwnSites | None) -> float:
        """Return the least that a match needs to place a summit or to make a peak an own site."""
        return min(self.min_bits, (own_sites or {}).get("min_bits", np.inf))

    def as_card(self) -> MotifCard:
        return {"log_odds": self.log_odds.tolist(), "min_bits": self.min_bits}


@dataclass(frozen=True, eq=False)
class Model:
    """Weights for one factor or for many. Each of its `factors` is a model too."""

    tensors: Tensors
    card: Card

    @property
    def name(self) -> str:
        return self.card["name"]

    @property
    def architecture(self) -> str:
        return self.card.get("architecture", "dssca")

    @property
    def kind(self) -> Kind:
        return kind_of(self.architecture)

    @cached_property
    def window(self) -> int:
        return self.kind.window(self)

    @property
    def step(self) -> int:
        return self.kind.step

    @cached_property
    def factors(self) -> list["Model"]:
        """A model for each factor. They share the tensors, and what the card says of them all."""
        if "factors" not in self.card:
            return [self]
        shared: Any = {name: value for name, value in self.card.items() if name != "factors"}
        own_cards = enumerate(self.card["factors"])
        return [self._sharing_tensors(shared | {"output": row} | own) for row, own in own_cards]

    @property
    def outputs(self) -> list[int]:
        """Which of the network's outputs each factor is."""
        return [factor.card.get("output", 0) for factor in self.factors]

    def with_card(self, *dropped: str, **fields: Any) -> "Model":
        kept = {name: value for name, value in self.card.items() if name not in dropped}
        return self._sharing_tensors(kept | fields)

    def _sharing_tensors(self, card: Any) -> "Model":
        model = Model(self.tensors, card)
        vars(model)["_tensors_digest"] = self._tensors_digest  # once for hundreds of factors
        return model

    @property
    def threshold(self) -> float | None:
        """The peak cut-off at the model's best F1, if it was measured."""
        return self.card.get("threshold")

    @cached_property
    def motif(self) -> Motif | None:
        if not (motif := self.card.get("motif")):
            return None
        return Motif(np.array(motif["log_odds"], np.float64), float(motif["min_bits"]))

    @property
    def own_sites(self) -> OwnSites | None:
        """What tells its own sites from its indirect peaks. Without it, all peaks are its own."""
        return self.card.get("own_sites") or None

    @cached_property
    def _tensors_digest(self) -> bytes:
        return _digest(b"", self.tensors).digest()

    @cached_property
    def checksum(self) -> str:
        """SHA-256 of all that decides a factor's track and peak candidates."""
        fields = [self.architecture, self.window, self.outputs]
        fields += [self.card.get("options") or {}, self.card.get("motif")]
        fields += [self.own_sites] if self.own_sites else []
        described = json.dumps(fields, sort_keys=True).encode()
        return hashlib.sha256(described + self._tensors_digest).hexdigest()

    @cached_property
    def format1_checksum(self) -> str:
        """Of the tensors and the motif alone, as a store of format 1 lists it."""
        motif = json.dumps(self.card.get("motif"), sort_keys=True).encode()
        return _digest(motif, self.tensors).hexdigest()

    def to_bytes(self) -> bytes:
        # What the first release can run keeps its format, so that it still can.
        filters = {np.size(self.tensors.get(f"convolution_{it}_1.0.bias", ())) for it in _BRANCHES}
        is_newer = self.card.keys() & {"factors", "output", "own_sites"} or len(filters) > 1
        version = FORMAT_VERSION if is_newer else 1
        card = json.dumps({**self.card, "format_version": version}, allow_nan=False)
        return safetensors.numpy.save(self.tensors, {METADATA_KEY: card})

    def save(self, path: PathLike) -> None:
        with written_whole(Path(path)) as partial:
            partial.write_bytes(self.to_bytes())


def _digest(start: bytes, tensors: Tensors) -> Any:
    digest = hashlib.sha256(start)
    for name, tensor in sorted(tensors.items()):
        digest.update(name.encode() + tensor.astype("<f4").tobytes())
    return digest


def by_kind(models: Iterable[Model]) -> dict[Kind, list[Model]]:
    groups: dict[Kind, list[Model]] = {}
    for model in models:
        groups.setdefault(model.kind, []).append(model)
    return groups


def join_factors(factors: Iterable[Model]) -> list[Model]:
    """Join neighbours that are outputs of one network, so that one engine scores them together."""

    def network(factor: Model) -> object:
        return id(factor.tensors) if "output" in factor.card else factor

    joined = []
    for _, group in itertools.groupby(factors, network):
        first, *others = group
        if others:
            cards = [factor.card for factor in (first, *others)]
            shared = {"name": first.architecture, "architecture": first.architecture}
            first = first._sharing_tensors(shared | {"factors": cards})
        joined.append(first)
    return joined
