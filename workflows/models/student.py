"""One factor's small D-SSCA, taught by the atlas and by the factor's summits.

The atlas gives every window a probability, which says far more than bound or unbound does. Nearly
all of those are tiny, so a window is drawn by its own, and weighted back toward its true share.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from stepping import Steps
from teacher import Teacher

from scanner.core.bases import FLANK, WINDOW
from scanner.core.scores import probability
from scanner.genome.regions import contigs_of
from scanner.models.model import Model
from scanner.training.learners import DsscaLearner, either_strand
from scanner.training.optimise import seeded

BATCH, RATE = 512, 0.005
_RISE, _FALL = 0.03, 0.8  # shares of the steps over which the rate does so
_SUMMITS_SHARE = 0.35  # of a window's target
_BOUND, _UNBOUND = 20, 200  # from a summit; between the two, the atlas alone speaks
_BESIDE, _WEIGHT_BESIDE = 120, 0.1
_SLOPE_POWER = 4
_SUPPORT_POWER = 0.5
_DRAWING_POWER = 0.6
_CORRECTION = 0.8  # the power of the weight that undoes the drawing


class Recipe(NamedTuple):
    sequence: int  # filters
    shape: int
    steps: int
    centred: bool  # on one motif, which windows to either side of a site may not hold


class Truth(NamedTuple):
    places: np.ndarray  # of the summits, in order
    support: np.ndarray


def _on_crest(chances: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return 1 where no neighbour scores higher, and less on the slopes."""
    is_next, highest = np.diff(places) <= FLANK, chances.copy()
    np.maximum(highest[1:], chances[:-1] * is_next, out=highest[1:])
    np.maximum(highest[:-1], chances[1:] * is_next, out=highest[:-1])
    return ((chances + 0.01) / (highest + 0.01)) ** _SLOPE_POWER


def targets_of(teacher: Teacher, tf: str, truth: Truth, centred: bool) -> tuple[np.ndarray, ...]:
    """Return each lesson's target, its weight, and the greater of the target and the atlas's."""
    places, in_fragment = teacher.lessons["place"], teacher.lessons["in_fragment"]
    # Complete sequence also stands for what is missing; see `peak_examples.Background`.
    whole_bases = len(teacher.codes) * (1 - in_fragment.mean())
    of_fragment = whole_bases / (teacher.bases - len(teacher.codes) + whole_bases) or 1
    weights = np.where(in_fragment, np.float32(of_fragment), np.float32(1))

    nearest = ((truth.places[1:] + truth.places[:-1]) // 2).searchsorted(places)
    distances = abs(truth.places[nearest] - places)
    is_bound = distances <= _BOUND
    is_unbound = (distances > _UNBOUND) & np.isin(contigs_of(places), contigs_of(truth.places))
    # A site seen in many experiments is surer and stronger. Its lessons stand for ± 50 bp.
    support = truth.support[nearest[is_bound]] ** _SUPPORT_POWER
    weights[is_bound] *= 1 + _SUMMITS_SHARE * (support / support.mean() * FLANK / _BOUND - 1)

    chances = probability(teacher.logits(tf)).astype(np.float32)
    if centred:  # the atlas sees further than the student, which cannot learn what it does not see
        weights[~is_bound & (distances < _BESIDE)] *= _WEIGHT_BESIDE
        weights *= np.where(is_bound, 1, _on_crest(chances, places))
    targets = chances + np.float32(_SUMMITS_SHARE) * (is_bound - chances) * (is_bound | is_unbound)
    return targets, weights, np.maximum(targets, chances)


def teach(teacher: Teacher, tf: str, truth: Truth, recipe: Recipe) -> Model:
    rng, count = np.random.default_rng(0), recipe.steps * BATCH
    targets, weights, heights = targets_of(teacher, tf, truth, recipe.centred)
    ladder = np.cumsum(weights * heights**_DRAWING_POWER, dtype=float)
    rows = np.arange(len(ladder), dtype=np.int32).repeat(
        np.diff((ladder * (count / ladder[-1])).round(), prepend=0).astype(int)
    )
    rng.shuffle(rows)
    weights = heights.clip(1e-12) ** -(_DRAWING_POWER * _CORRECTION)
    sample = rows[: 100 * BATCH]
    mean = np.average(targets[sample], weights=weights[sample])
    weights /= (weights * targets)[sample].mean()
    every, lessons = sliding_window_view(teacher.codes, WINDOW), teacher.lessons
    with seeded(0):
        learner = DsscaLearner(recipe.sequence, recipe.shape, sparse=True)
        torch.nn.init.constant_(learner.output.bias, math.log(mean / (1 - mean)))
        steps = Steps(learner, BATCH)
        for step, batch in enumerate(rows.reshape(-1, BATCH)):
            reach, done = lessons["reach"][batch], (step + 0.5) / recipe.steps
            shifts = (rng.random(BATCH) * (2 * reach + 1)).astype(int) - reach
            windows = either_strand(every[lessons["index"][batch] + shifts - FLANK])
            rate = RATE * min(done / _RISE, 1, (1 - done) / _FALL)
            steps.take(windows, targets[batch], weights[batch], rate)
        steps.finish()
    return learner.model()
