"""The two regressions of `scanner.accessibility.cell_types`, and the cut-offs of the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from study import KINDS, Sample, Study

from scanner.accessibility.cell_types import (
    apply_lines,
    chromatin_terms,
    joint_terms,
    lines_of,
)
from scanner.accessibility.open_sites import MEGABASE
from scanner.accessibility.states import SHAPE, STEP
from scanner.core.bases import FLANK
from scanner.core.scores import probability
from scanner.kinds.box_peaks import call_peaks
from scanner.kinds.own_sites import mark_indirect
from scanner.models.model import Model
from scanner.training.calibration import cut_off_table, default_threshold
from scanner.training.metrics import BOUND_DISTANCE
from scanner.training.outcomes import Outcomes, best_near, outcome_rows
from scanner.training.peak_examples import distance_to

# How firmly a fit is held to its prior, counted in summits.
_FREE, _CHROMATIN_PULL, _JOINT_PULL = 0.03, 3, 15
_BASES_PER_SUMMIT = 2 * FLANK + 1
_SAMPLING = 17  # one base in so many; odd, to meet both phases of the stride
_NEAR_STATES = 20 * int(np.prod(SHAPE[1:]))  # within 200 bp of an open site


def regression(terms, bound, total, prior=None, pull=_FREE) -> np.ndarray:
    """Fit `bound` out of `total` by logistic regression, with a penalty for leaving the prior."""
    prior = np.zeros(terms.shape[1]) if prior is None else np.array(prior)

    def loss(weights):
        logits = terms @ weights
        penalty = pull * np.square(weights - prior).sum() / 2
        gradient = terms.T @ (total * probability(logits) - bound) + pull * (weights - prior)
        return total @ np.logaddexp(0, logits) - bound @ logits + penalty, gradient

    def curvature(weights):
        p = probability(terms @ weights)
        return (terms.T * (total * p * (1 - p))) @ terms + pull * np.eye(len(prior))

    return minimize(loss, prior, jac=True, hess=curvature, method="trust-exact").x.round(4)


def fit_chromatin(experiments: Sequence["Experiment"], prior=None) -> np.ndarray:
    """Fit the odds from the state alone."""
    bound = sum(it.study.bound_steps(it.tf, it.cell, it.kind) for it in experiments)
    total = np.maximum(sum(it.study.all_steps(it.cell, it.kind) for it in experiments), bound)
    seen, scale = total > 0, STEP / _BASES_PER_SUMMIT
    counts = scale * bound[seen], scale * total[seen]
    pull = _FREE if prior is None else _CHROMATIN_PULL
    return regression(chromatin_terms()[seen], *counts, prior, pull)


@dataclass(frozen=True, eq=False)
class Experiment:
    """One factor in one cell line, on a sample of the region."""

    study: Study
    tf: str
    cell: str
    kind: str
    sample: Sample
    model: Model

    @property
    def states(self) -> np.ndarray:
        return self.sample.states(self.study.states(self.cell, self.kind))

    @cached_property
    def examples(self) -> dict[str, np.ndarray]:
        """Weighted bases. The unbound ones that tell little are many and alike, so few are kept."""
        bases = np.arange(0, len(self.sample.logits), _SAMPLING)
        bases = bases[(self.sample.weight(bases) > 0) & ~np.isnan(self.sample.logits[bases])]
        logits, states = self.sample.logits[bases], self.states[bases // STEP]
        positions, weights = self.sample.position(bases), self.sample.weight(bases)
        is_bound = distance_to(self.study.truth(self.tf, self.cell), positions) <= FLANK
        telling = 3 * probability(logits) + 0.05 * (states < _NEAR_STATES) + 0.002
        chance = np.where(is_bound, 1, np.minimum(weights * telling, 1))
        kept = np.random.default_rng(0).random(len(bases)) < chance
        weights = weights * _SAMPLING / _BASES_PER_SUMMIT / chance
        columns = {"logit": logits, "state": states, "weight": weights, "is_bound": is_bound}
        return {name: it[kept] for name, it in {**columns, "half": half_of(positions)}.items()}

    def evidence(self, fit: dict) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the rows of all peaks and of the summits, and then the same for the own sites.

        A row's segment is its half.
        """
        sample, truth = self.sample, self.study.truth(self.tf, self.cell)
        logits, summits = sample.logits.copy(), truth[self._is_sampled(truth)]
        apply_lines(logits, self.states, lines_of(fit))
        peaks = marked_peaks(logits, sample.codes, self.model)
        peaks = peaks[sample.weight(peaks["summit"]) > 0]
        return [
            judged(
                sample.position(it["summit"]),
                it["logit"],
                sample.weight(it["summit"]),
                truth,
                summits,
            )
            for it in (peaks, peaks[~peaks["indirect"]])
        ]

    def _is_sampled(self, positions: np.ndarray) -> np.ndarray:
        piece = self.sample.starts.searchsorted(positions, "right") - 1
        return self.sample.weights[piece] > 0


def experiments_on(
    sample: Sample, study: Study, tf: str, cells: list[str], model: Model
) -> dict[str, list[Experiment]]:
    model = model.kind.for_cell_type(model)
    return {it: [Experiment(study, tf, cell, it, sample, model) for cell in cells] for it in KINDS}


def half_of(positions: np.ndarray) -> np.ndarray:
    return (positions // MEGABASE % 2).astype(np.int8)


def marked_peaks(logits: np.ndarray, codes: np.ndarray, model: Model) -> np.ndarray:
    return mark_indirect(call_peaks(logits, codes, model.motif), codes, model)


def judged(called, logits, weights, truth, summits) -> tuple[np.ndarray, np.ndarray]:
    is_true = distance_to(truth, called) <= BOUND_DISTANCE
    return (
        outcome_rows(logits, is_true, weights, half_of(called)),
        outcome_rows(best_near(called, logits, summits), True, 1, half_of(summits)),
    )


def fit_joint(experiments: Sequence[Experiment], chromatin, prior=None, halves=(0, 1)):
    """Weigh the sequence against the chromatin, whose fit `chromatin` gives by factor."""
    parts, thinning = [], 1 + len(experiments) // 25
    for experiment in experiments:
        rows = experiment.examples
        kept = np.flatnonzero(np.isin(rows["half"], halves))[::thinning]
        terms = joint_terms(chromatin[experiment.tf], rows["state"][kept], rows["logit"][kept])
        parts.append((terms, (rows["is_bound"] * rows["weight"])[kept], rows["weight"][kept]))
    pull = _FREE if prior is None else _JOINT_PULL
    return regression(*map(np.concatenate, zip(*parts, strict=True)), prior, pull)


def shared_fit(experiments: list[Experiment], halves=(0, 1)) -> dict:
    """One fit for all these experiments."""
    chromatin = fit_chromatin(experiments)
    joint = fit_joint(experiments, {it.tf: chromatin for it in experiments}, None, halves)
    return {"chromatin": chromatin.tolist(), "joint": joint.tolist()}


def joint_prior(by_factor: dict[str, list[Experiment]], pooled, halves=(0, 1)):
    """Where a factor's second regression starts, given a first one of its own."""
    chromatin = {tf: fit_chromatin(its, pooled["chromatin"]) for tf, its in by_factor.items()}
    return fit_joint([it for its in by_factor.values() for it in its], chromatin, None, halves)


def own_fit(experiments: list[Experiment], pooled, prior, halves=(0, 1)) -> dict:
    chromatin = fit_chromatin(experiments, pooled["chromatin"])
    joint = fit_joint(experiments, {experiments[0].tf: chromatin}, prior, halves)
    return {"chromatin": chromatin.tolist(), "joint": joint.tolist()}


def _cut_offs(evidence: list, halves) -> dict:
    """Return the cut-off and the table of the second of each experiment's two sets of rows."""

    def pooled(parts) -> Outcomes:
        peaks, summits = map(np.concatenate, zip(*parts, strict=True))
        return Outcomes(peaks[:0], peaks, summits).within(np.isin([0, 1], halves))

    every, kept = map(pooled, zip(*evidence, strict=True))
    threshold = default_threshold(every, kept)
    # The experiments share most of their sites, so together they are worth the peaks of one.
    rows = [
        [row["threshold"], row["precision"], row["recall"], -(-row["peaks"] // len(evidence))]
        for number, row in enumerate(cut_off_table(kept))
        if number % 2 == 0 or row["threshold"] == threshold
    ]
    return {"threshold": threshold, "cut_offs": rows}


def with_cut_offs(fit: dict, experiments: Sequence[Experiment], halves=(0, 1)) -> dict:
    """Add those of all peaks and, as `own_sites`, those of the models that tell theirs apart."""
    evidence = {it: it.evidence(fit) for it in experiments}
    fit = fit | _cut_offs([(every, every) for every, _ in evidence.values()], halves)
    of_own = [rows for it, rows in evidence.items() if it.model.own_sites]
    return fit | ({"own_sites": _cut_offs(of_own, halves)} if of_own else {})
