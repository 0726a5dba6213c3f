"""A cell type's logit, from the sequence's logit and the state of the chromatin.

Two logistic regressions make it. The first gives the odds of binding from the state alone. The
second weighs those against the sequence, whose logit has a slope for each of three ranges. In the
lower two the slope also depends on how open the place is. In the top one it does not, or the lines
would cross, and the best sites score higher closed than open. That makes four numbers a state.
"""

import functools
import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.open_sites import UNRANKED
from scanner.accessibility.states import DISTANCES, SHAPE, STEP, States
from scanner.core.compiling import kernel, routine
from scanner.core.errors import first_few
from scanner.engines.base import Logits
from scanner.models.families import factor_key
from scanner.models.model import Model

logger = logging.getLogger(__name__)

Floats = NDArray[np.float64]
Lines = NDArray[np.float32]  # by state: the logit at the knot, and the three slopes

LOWEST, KNOT, TOP = np.float32(-10), np.float32(-3), np.float32(0)
_DISTANCE_KNOTS = (0, 40, 80, 120, 170, 250, 500, 1000, 2000)
_LEAST_SLOPE = 0.1  # a better sequence never scores lower
_LEAST_GAP = 0.5  # logits between an open summit and closed chromatin
_ROUNDING = 1024  # so that no machine's way of adding up shows in the result


@functools.cache
def _state_columns() -> tuple[Floats, Floats, Floats, Floats, Floats]:
    distance_class, strength, neighbours, surroundings = np.indices(SHAPE).reshape(4, -1)
    distance = DISTANCES[distance_class].astype(float)
    nearness = np.interp(distance, (0, 60, 200, 1000, 2000), (1, 1, 0.5, 0.25, 0))
    return distance, nearness, (strength - UNRANKED) / 3, neighbours / 3, (surroundings - 5) / 3


@functools.cache
def chromatin_terms() -> Floats:
    """Return states × the terms of the first regression."""
    distance, nearness, strength, neighbours, surroundings = _state_columns()
    profile = [np.interp(distance, _DISTANCE_KNOTS, hat) for hat in np.eye(len(_DISTANCE_KNOTS))]
    scaled = strength, (strength - 0.3).clip(0), (strength - 1.6).clip(0), neighbours, surroundings
    others = (distance < 100) * strength, neighbours, surroundings
    return np.column_stack([*profile, *(nearness * term for term in scaled), *others])


def _parts(chromatin: Sequence[float]) -> tuple[Floats, Floats]:
    """Return states × the terms that add to the logit, and those that add to a lower slope."""
    _, nearness, _, _, surroundings = _state_columns()
    odds, one = (chromatin_terms() @ chromatin + 5) / 2, np.ones(len(nearness))
    return (
        np.column_stack([one, odds, odds.clip(0), surroundings]),
        np.column_stack([one, nearness]) / 2,
    )


def joint_terms(chromatin: Sequence[float], states: States, logits: Logits) -> Floats:
    """Return examples × the terms of the second regression."""
    level, slope = (part[states] for part in _parts(chromatin))
    low, middle = (logits.clip(*ends)[:, None] - KNOT for ends in ((LOWEST, KNOT), (KNOT, TOP)))
    return np.column_stack([level, slope * low, slope * middle, logits.clip(TOP) - TOP])


def lines_of(fit: Mapping[str, Any]) -> Lines:
    (terms, slope), weights = _parts(fit["chromatin"]), np.array(fit["joint"])
    level = terms @ weights[: terms.shape[1]]
    low, middle = weights[terms.shape[1] : -1].reshape(2, -1) @ slope.T
    # Good sequence is rare in closed chromatin, so a slope there can overshoot the open summit's.
    distance, nearness, *_ = _state_columns()
    at_summit = np.resize((level + middle * (TOP - KNOT))[distance == 0], len(level))
    steepest = (at_summit - _LEAST_GAP * (1 - nearness) - level) / (TOP - KNOT)
    middle = np.where(nearness < 0.5, np.minimum(middle, steepest), middle)
    slopes = np.column_stack([low, middle, np.full(len(level), weights[-1])])
    lines = np.column_stack([level, slopes.clip(_LEAST_SLOPE)])
    return (np.rint(lines * _ROUNDING) / _ROUNDING).astype(np.float32)


@routine
def _on_line(logit: np.float32, lines: Lines, state: int) -> np.float32:
    level, low, middle, top = lines[state, 0], lines[state, 1], lines[state, 2], lines[state, 3]
    logit = LOWEST if logit < LOWEST else logit
    capped = TOP if logit > TOP else logit
    return level + (low if capped < KNOT else middle) * (capped - KNOT) + top * (logit - capped)


@kernel
def apply_lines(logits: Logits, states: States, lines: Lines) -> None:
    """Turn the sequence's logit of each base into the cell type's, in place. NaN stays NaN."""
    for step, state in enumerate(states):
        for base in range(np.uintp(step * STEP), np.uintp(step * STEP + STEP)):
            logits[base] = _on_line(logits[base], lines, state)


@kernel
def _apply_lines_in_steps(logits: Logits, states: States, lines: Lines, step: int) -> None:
    for i in range(len(logits)):
        logits[i] = _on_line(logits[i], lines, states[(i * step + step // 2) // STEP])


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
    if (shared := model.kind.shared_cell_type_fit) != "pooled":
        return shared, fits[shared]
    own = fits["factors"].get(factor_key(model.name))
    if own and own["checksum"] == model.checksum:
        return "own", own
    if model.threshold is None:
        return "uncalibrated", own or fits["pooled"]
    return ("borrowed", own) if own else ("pooled", fits["pooled"])


def for_cell_type(model: Model, is_ranked: bool) -> Model:
    """Put on the card the fit, and its cut-offs in place of those of the sequence alone."""
    source, fits = _fit_for(model)
    fit = fits["ranked" if is_ranked else "unranked"]
    fields: dict[str, Any] = {
        "cell_type": {"fit": source, "chromatin": fit["chromatin"], "joint": fit["joint"]}
    }
    own = fit.get("own_sites", fit) if model.own_sites else fit
    fields["threshold"] = own["threshold"]
    if source != "uncalibrated":
        tables = {"cut_offs": own, **({"indirect_cut_offs": fit} if model.own_sites else {})}
        for name, its in tables.items():
            fields[name] = [dict(zip(_COLUMNS, row, strict=True)) for row in its["cut_offs"]]
    fitted = model.with_card("measured", "cut_offs", "indirect_cut_offs", **fields)
    return model.kind.for_cell_type(fitted)


def notice_shared_fits(models: Sequence[Model]) -> None:
    for source, notice in _NOTICES.items():
        if names := [it.name for it in models if it.card["cell_type"]["fit"] == source]:
            logger.warning(notice.format(first_few(names)))


@functools.lru_cache(maxsize=256)  # every matrix has the same fit
def _lines(chromatin: tuple[float, ...], joint: tuple[float, ...]) -> Lines:
    return lines_of({"chromatin": chromatin, "joint": joint})


def lines_for(model: Model) -> Lines:
    """Return the table of a model that `for_cell_type` has returned."""
    return _lines(*(tuple(model.card["cell_type"][part]) for part in ("chromatin", "joint")))


def cell_type_logits(model: Model, logits: Logits, states: States) -> Logits:
    """Return the cell type's logits. The sequence's are used up."""
    logits = model.kind.as_network_logits(model, logits)
    if model.step == 1:
        apply_lines(logits, states, lines_for(model))
    else:
        _apply_lines_in_steps(logits, states, lines_for(model), model.step)
    return logits
