"""A cell type's logit, from the sequence's logit and the state of the chromatin.

Two logistic regressions make it. The first gives the odds of binding from the state alone. The
second weighs those against the sequence, whose logit has a slope for each of three ranges. In the
lower two the slope also depends on how open the place is. In the top one it does not, or the lines
would cross, and the best sites score higher closed than open. That makes four numbers a state.
"""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.sites import UNRANKED
from scanner.accessibility.states import DISTANCES, SHAPE, STEP, States
from scanner.compiled import kernel
from scanner.engines import Logits

Floats = NDArray[np.float64]
Lines = NDArray[np.float32]  # by state: the logit at the knot, and the three slopes

LOWEST, KNOT, TOP = np.float32(-10), np.float32(-3), np.float32(0)
_BOX = 85  # the bases that a site raises in a network's track
_SLAB = 2048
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


@kernel
def apply_lines(logits: Logits, states: States, lines: Lines) -> None:
    """Turn the sequence's logits into the cell type's, in place. NaN stays NaN."""
    for step, state in enumerate(states):
        level, low, middle, top = lines[state, 0], lines[state, 1], lines[state, 2], lines[state, 3]
        for base in range(np.uintp(step * STEP), np.uintp(step * STEP + STEP)):
            logit = LOWEST if logits[base] < LOWEST else logits[base]
            capped = TOP if logit > TOP else logit
            slope = low if capped < KNOT else middle
            logits[base] = level + slope * (capped - KNOT) + top * (logit - capped)


@kernel
def as_boxes(logits: Logits, shift: np.float32) -> Logits:
    """Make a weight matrix's logits like a network's: a base takes the best site near it."""
    boxes = np.empty_like(logits)
    best, spare = np.empty(_SLAB + _BOX, np.float32), np.empty(_SLAB + _BOX, np.float32)
    for start in range(0, len(logits), _SLAB):
        given = logits[max(start - _BOX // 2, 0) : start + _SLAB + _BOX // 2]
        best[:] = -math.inf
        copy = best[max(_BOX // 2 - start, 0) :]
        for i, logit in enumerate(given):
            copy[i] = logit if logit > -math.inf else -math.inf
        width = 1
        while width < _BOX:  # each pass doubles the width that `best` looks ahead
            ahead = best[min(width, _BOX - width) :]
            for i in range(len(ahead)):
                spare[i] = best[i] if best[i] > ahead[i] else ahead[i]
            best, spare, width = spare, best, 2 * width
        own, written = logits[start : start + _SLAB], boxes[start:]
        for i in range(len(own)):
            written[i] = own[i] if math.isnan(own[i]) else best[i] + shift
    return boxes
