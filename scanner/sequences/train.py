"""From labelled sequences to a model file."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scanner.core.bases import WINDOW
from scanner.core.errors import ScanError, UsageError, require_choice, require_extra
from scanner.core.paths import PathLike, listed, new_output
from scanner.core.version import VERSION
from scanner.formats.text import readable
from scanner.models.design import Design
from scanner.models.model import Model
from scanner.models.networks import architecture_of
from scanner.sequences.labelled import Files, Labelled, read_labelled
from scanner.training.train import checked_name

logger = logging.getLogger(__name__)

MIN_PER_CLASS = 10


def train_on_sequences(
    sequences: Files,
    *,
    out: PathLike,
    negatives: Files = None,
    name: str | None = None,
    arch: str = "dssca",
    recipe: str = "best",
    length: int | None = None,
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Train on labelled sequences, write the model to `out`, and return it.

    `options` are those of the architecture (`docs/networks.md`).
    """
    require_extra("torch", "torch", "training")
    require_choice("--recipe", recipe, ("paper", "best"))
    if epochs is not None and epochs < 1:
        raise UsageError(f"--epochs must be 1 or more, not {epochs}")
    design = Design.chosen(arch, WINDOW if length is None else length, options)
    name, files = checked_name(name, Path(out)), [*listed(sequences), *listed(negatives)]
    path = new_output(out, force, files)

    data = read_labelled(sequences, negatives, length, seed)
    design = replace(design, length=data.codes.shape[1])
    if fault := design.fault():
        raise ScanError(f"{files[0]}: {fault}; --length cuts long sequences to their middle")
    counts = f"{data.bound.sum():,} bound and {(~data.bound).sum():,} unbound sequences"
    if min(data.bound.sum(), (~data.bound).sum()) < MIN_PER_CLASS:
        raise ScanError(f"{files[0]}: {counts} are too few; training needs {MIN_PER_CLASS} of each")
    logger.info(f"training {name} on {counts} of {design.length:,} bp")
    limits = {} if epochs is None else {"epochs": epochs}
    fitted = fit_model(data, design, recipe, seed, device, None if quiet else "training", **limits)
    sources = [readable(Path(file).name) for file in files]
    note = f"{arch} by the {recipe} recipe, from {counts} of {design.length:,} bp; not calibrated"
    card = {**fitted.card, "name": name, "sources": sources, "notes": [note]}
    model = Model(fitted.tensors, card)
    model.save(path)
    logger.info(f"wrote {path}")
    return model


def fit_model(
    data: Labelled,
    design: Design,
    recipe: str,
    seed: int,
    device: str = "auto",
    label: str | None = None,
    **limits: int,
) -> Model:
    """Run a recipe. `limits` are its `epochs`, and the paper's `folds`."""
    from scanner.sequences import best, paper
    from scanner.training.optimise import choose_device, seeded

    fit = paper.fit if recipe == "paper" else best.fit
    with seeded(seed):
        rng = np.random.default_rng(seed)
        tensors, record = fit(data, design, rng, choose_device(device), label, **limits)
    record |= {"sites": int(data.bound.sum()), "recipe": recipe, "seed": seed, "version": VERSION}
    model = Model(tensors, {"name": design.architecture, **design.as_card(), "training": record})
    if fault := architecture_of(model).fault(model):
        raise ScanError(f"training failed: {fault}; try another --seed")
    return model
