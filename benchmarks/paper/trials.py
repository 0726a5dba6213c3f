"""One training and its test, each kept on disk as it finishes."""

import hashlib
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scanner.core.paths import written_whole
from scanner.engines.base import sequence_logits
from scanner.models.model import Model
from scanner.models.model_files import read_model
from scanner.models.network_spec import Design, trained_strand
from scanner.training import sequence_recipes
from scanner.training.labelled_sequences import Labelled
from scanner.training.metrics import metrics
from scanner.training.trainer import fit_model


class Method(NamedTuple):
    architecture: str = "dssca"
    options: dict[str, Any] = {}  # noqa: RUF012 (never changed)
    recipe: str = "paper"


def digest(*parts: Any) -> str:
    total = hashlib.sha256()
    for part in parts:
        is_data = isinstance(part, Labelled)
        total.update(
            part.codes.tobytes() + part.bound.tobytes() if is_data else repr(part).encode()
        )
    return total.hexdigest()[:20]


def _best_recipe() -> list[bytes]:
    """Return its code and data, so that a new recipe is not served an old result."""
    return [Path(path).read_bytes() for path in (sequence_recipes.__file__, sequence_recipes.START)]


@dataclass(frozen=True)
class Trials:
    cache: Path
    seeds: int
    epochs: int
    folds: int
    rows: int | None
    device: str

    def cut(self, data: Labelled) -> Labelled:
        if self.rows is None or len(data) <= self.rows:
            return data
        return data[np.random.default_rng(0).permutation(len(data))[: self.rows]]

    def model(self, method: Method, data: Labelled, seed: int) -> Model:
        design = Design(method.architecture, data.codes.shape[1], method.options)
        limits = {"epochs": self.epochs, "folds": self.folds} if method.recipe == "paper" else {}
        key = digest(design.as_card(), limits or _best_recipe(), seed, data)
        if not (path := self.cache / f"{key}.safetensors").exists():
            start = time.process_time()
            model = fit_model(data, design, method.recipe, seed, self.device, **limits)
            model.card["training"]["cpu_seconds"] = seconds = round(time.process_time() - start, 1)
            model.save(path)
            print(f"{method}, {len(data):,} rows, seed {seed}: {seconds} s", file=sys.stderr)
        return read_model(path)

    def run(self, method: Method, train: Labelled, test: Labelled, seed: int) -> dict[str, float]:
        model = self.model(method, train, seed)
        if not (path := self.cache / f"{digest(model.checksum, test)}.json").exists():
            figures = metrics(sequence_logits(model, test.codes, trained_strand(model)), test.bound)
            with written_whole(path) as partial:
                partial.write_text(json.dumps(figures))
        seconds = model.card["training"]["cpu_seconds"]
        return {"seed": seed, **json.loads(path.read_text()), "cpu_seconds": seconds}
