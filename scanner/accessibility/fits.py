"""Choosing the fit that takes a model's scores to a cell type, and applying it."""

import functools
import json
import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from scanner.accessibility.formula import Lines, apply_lines, as_boxes, lines_of
from scanner.accessibility.states import States
from scanner.engines import Logits
from scanner.genome.names import some
from scanner.models.architectures.matrix import HALF_BOUND_P_VALUE
from scanner.models.card import MAX_MOTIF_WIDTH
from scanner.models.catalog import factor_key
from scanner.models.cutoff import FLOOR_P_VALUE
from scanner.models.model import Model, Motif
from scanner.models.sites import STEPS, Sites
from scanner.results import PEAK_FLOOR

logger = logging.getLogger(__name__)

FITS_FILE = Path(__file__).parent / "data" / "fits.json"
_COLUMNS = "threshold", "precision", "recall", "peaks"
_NOTICES = {
    "borrowed": "using the cell-type fit made with other weights for {}, so precision is a guide",
    "pooled": "no cell-type fit for {}; using that of all factors, so precision is a guide",
    "matrix": "using the cell-type fit of all weight matrices for {}, so precision is a guide",
    "uncalibrated": "no calibration for {}; the cell-type scores rank, but are no probabilities",
}


@functools.cache
def _shipped_fits() -> dict[str, Any]:
    fits = json.loads(FITS_FILE.read_text())
    return {**fits, "factors": {factor_key(name): it for name, it in fits["factors"].items()}}


def _fit_for(model: Model) -> tuple[str, dict[str, Any]]:
    """Any calibrated network's logit means the same, so a fit outlives the weights it saw."""
    fits = _shipped_fits()
    if model.is_matrix:
        return "matrix", fits["matrix"]
    own = fits["factors"].get(factor_key(model.name))
    if own and own["checksum"] == model.checksum:
        return "own", own
    if model.threshold is None:
        return "uncalibrated", own or fits["pooled"]
    return ("borrowed", own) if own else ("pooled", fits["pooled"])


def matrix_motif(model: Model) -> Motif | None:
    """Return a weight matrix in the form that places a peak's summit, if it has one."""
    sites = Sites.of(model)
    if sites.has_pairs or sites.width > MAX_MOTIF_WIDTH:
        return None
    return Motif(sites.steps / STEPS / math.log(2), sites.bits(sites.logit_or_best(FLOOR_P_VALUE)))


def for_cell_type(model: Model, is_ranked: bool) -> Model:
    """Put on the card the fit, and its cut-offs in place of those of the sequence alone."""
    source, fits = _fit_for(model)
    fit = fits["ranked" if is_ranked else "unranked"]
    card = {key: it for key, it in model.card.items() if key not in ("measured", "cut_offs")}
    card["cell_type"] = {"fit": source, "chromatin": fit["chromatin"], "joint": fit["joint"]}
    card["threshold"] = fit["threshold"]
    if source != "uncalibrated":
        card["cut_offs"] = [dict(zip(_COLUMNS, row, strict=True)) for row in fit["cut_offs"]]
    if model.is_matrix:
        card["floor"] = math.log(PEAK_FLOOR) - 1  # below every cut-off: it has peaks, not hits
        card["motif"] = (motif := matrix_motif(model)) and motif.as_card()
    return replace(model, card=card)


def notice_shared_fits(models: Sequence[Model]) -> None:
    for source, notice in _NOTICES.items():
        if names := [it.name for it in models if it.card["cell_type"]["fit"] == source]:
            logger.warning(notice.format(some(names)))


def as_sequence_logits(model: Model, logits: Logits) -> Logits:
    """Return what a fit takes: a network's logits, or a matrix's made to look like them."""
    if not model.is_matrix:
        return logits
    return as_boxes(logits, np.float32(_matrix_shift(model)))


@functools.lru_cache(maxsize=10_000)
def _matrix_shift(model: Model) -> float:
    """Measure from a fixed p-value, whatever μ the user chose."""
    return -Sites.of(model).logit_or_best(HALF_BOUND_P_VALUE)


@functools.lru_cache(maxsize=256)  # every matrix has the same fit
def _lines(chromatin: tuple[float, ...], joint: tuple[float, ...]) -> Lines:
    return lines_of({"chromatin": chromatin, "joint": joint})


def lines_for(model: Model) -> Lines:
    """Return the table of a model that `for_cell_type` has returned."""
    return _lines(*(tuple(model.card["cell_type"][part]) for part in ("chromatin", "joint")))


def cell_type_logits(model: Model, logits: Logits, states: States) -> Logits:
    """Return the cell type's logits. The sequence's are used up."""
    logits = as_sequence_logits(model, logits)
    apply_lines(logits, states, lines_for(model))
    return logits
