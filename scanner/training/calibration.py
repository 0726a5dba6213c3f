"""Turning a network's scores into probabilities, and choosing its own sites and its cut-offs.

A base is bound if it lies within 50 bp of a ChIP-seq summit.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, Integers
from scanner.core.scores import PEAK_FLOOR, probability
from scanner.core.threads import in_threads
from scanner.formats.contigs import Genome
from scanner.genome.regions import Segment, places
from scanner.kinds.own_sites import ctcf_motif
from scanner.models.card import OwnSites
from scanner.models.families import find_factor
from scanner.models.kind import FactorLogits
from scanner.models.model import Model, Motif
from scanner.motifs.jaspar import Targets
from scanner.motifs.matrix_loading import identity_of
from scanner.training.metrics import Scorer, Values, near_summits
from scanner.training.outcomes import Outcomes, Rows, outcome_rows, peak_rows, summit_rows
from scanner.training.peak_examples import Summits, distance_to, fragment_mask

_HEADROOM = 2.0  # logits, so that no peak that calibration lifts over the floor has been dropped
_THINNED_BELOW = -5.0  # lower unbound bases are many and alike, so few are kept
_SAMPLING = 7  # one base in so many; odd, to meet both phases of the stride
_THIN = 101


def gather_outcomes(
    genome: Genome,
    summits: Summits,
    segments: Sequence[Segment],
    scorer: Scorer,
    model: Model,
    fragment_weight: float = 1,
    workers: int = 1,
    label: str | None = None,
    ctcf_sites: Mapping[str, Integers] | None = None,
) -> Outcomes:
    """Scan `segments`, in order, with a model's nearly calibrated logit for each base.

    `ctcf_sites` are by contig. With them, calibration can keep the factor's own sites off those.
    """
    numbers = {name: it for it, name in enumerate(dict.fromkeys(it.contig for it in segments))}

    def observe(number: int) -> tuple[Rows, Rows, Rows]:
        segment = segments[number]
        codes, origin = segment.read(genome), segment.origin
        logits, in_fragment = scorer(codes), fragment_mask(codes)
        start, end = segment.start - origin, segment.end - origin
        truth = summits.positions[segment.contig] - origin

        bases = np.arange(start, end, _SAMPLING)
        bases = bases[~np.isnan(logits[bases])]
        is_bound = distance_to(truth, bases) <= FLANK
        every = np.where(is_bound | (logits[bases] > _THINNED_BELOW), 1, _THIN)
        kept = (bases + origin) // _SAMPLING % every == 0
        bases, is_bound, every = bases[kept], is_bound[kept], every[kept]
        weights = np.where(in_fragment[bases], fragment_weight, 1) * every

        raised = logits[:: model.step] + np.float32(_HEADROOM)
        peaks = model.kind.call_peaks(FactorLogits(model, None, codes, raised, "both"))
        peaks = peaks[(peaks["summit"] >= start) & (peaks["summit"] < end)]
        peaks["logit"] -= _HEADROOM
        ctcf = (ctcf_sites or {}).get(segment.contig)
        called = peak_rows(
            peaks, codes, model.motif, truth, None if ctcf is None else ctcf - origin
        )
        has_score = ~np.isnan(near_summits(logits, segment, summits))
        sought = summit_rows(summits.between(*segment)[has_score] - origin, codes, model.motif)
        for rows in (called, sought):
            rows["weight"][in_fragment[rows["place"]]], rows["segment"] = fragment_weight, number
            rows["place"] += places(numbers[segment.contig], origin)
        return outcome_rows(logits[bases], is_bound, weights, number), called, sought

    parts = in_threads(observe, range(len(segments)), workers, label)
    return Outcomes.of_sites(*map(np.concatenate, zip(*parts, strict=True)))


MIN_PEAKS = 30  # behind a stated precision
_THRESHOLDS = np.unique([float(f"{p:.3g}") for p in probability(np.arange(-4.5, 6, 0.1))])
_RESAMPLES = 400


def fit_line(bases: Rows) -> tuple[float, float]:
    """Return the slope and intercept of a logistic regression of the truth on the logit."""
    from scipy.optimize import minimize

    x = np.column_stack([bases["logit"], np.ones(len(bases))])
    weights, truth = bases["weight"] / bases["weight"].sum(dtype=float), bases["is_true"]

    def loss(line: Values) -> tuple[float, Values]:
        logits = x @ line
        errors = weights * (probability(logits) - truth)
        return weights @ np.logaddexp(0, np.where(truth, -logits, logits)), errors @ x

    def hessian(line: Values) -> Values:
        p = probability(x @ line)
        return (x.T * weights * p * (1 - p)) @ x

    settings = {"jac": True, "hess": hessian, "method": "trust-exact", "tol": 1e-10}
    slope, intercept = minimize(loss, [1.0, 0.0], **settings).x
    return float(slope), float(intercept)


def _counts(outcomes: Outcomes, threshold: float, segments: int) -> Values:
    """Return true peaks, peaks, found summits and summits, 4 × segments."""

    def total(rows: Rows) -> Values:
        return np.bincount(rows["segment"], rows["weight"], segments).astype(float)

    peaks = outcomes.peaks[probability(outcomes.peaks["logit"]) >= threshold]
    found = outcomes.summits[probability(outcomes.summits["logit"]) >= threshold]
    return np.array(
        [total(rows) for rows in (peaks[peaks["is_true"]], peaks, found, outcomes.summits)]
    )


def _reaching(rows: Rows, values: Values) -> Values:
    """Sum the values of the rows that reach each of the cut-offs."""
    reached = _THRESHOLDS.searchsorted(probability(rows["logit"]), "right")
    return np.bincount(reached, values, len(_THRESHOLDS) + 1)[:0:-1].cumsum()[::-1]


def cut_off_table(outcomes: Outcomes) -> list[dict[str, float]]:
    """Return precision and recall at each cut-off that leaves `MIN_PEAKS` peaks."""
    peaks, summits = outcomes.peaks, outcomes.summits
    counts, called, true = (
        _reaching(peaks, it)
        for it in (np.ones(len(peaks)), peaks["weight"], peaks["weight"] * peaks["is_true"])
    )
    recalls = _reaching(summits, summits["weight"]) / (summits["weight"].sum(dtype=float) or 1)
    return [
        {
            "threshold": float(_THRESHOLDS[row]),
            "precision": round(float(true[row] / called[row]), 3),
            "recall": round(float(recalls[row]), 3),
            "peaks": int(counts[row]),
        }
        for row in np.flatnonzero(counts >= MIN_PEAKS)
    ]


def best_threshold(table: Sequence[dict[str, float]]) -> float:
    """Return the cut-off with the best F1, smoothed over its neighbours against chance."""
    if not table:
        return PEAK_FLOOR
    f1 = [
        2 * row["precision"] * row["recall"] / (row["precision"] + row["recall"] or 1)
        for row in table
    ]
    smoothed = np.convolve(np.pad(f1, 2, "edge"), [1, 2, 3, 2, 1], "valid")
    return table[int(smoothed.argmax())]["threshold"]


def default_threshold(every: Outcomes, own: Outcomes) -> float:
    """Return the own sites' best cut-off. Leaving peaks out is no reason for a stricter one."""
    tables = filter(None, map(cut_off_table, (every, own)))
    return min(map(best_threshold, tables), default=PEAK_FLOOR)


_BY_CHANCE = 0.2  # of the moved peaks may hold a match
_LEAST_MOVED = 100  # peaks that are moved, however few reach the cut-off
_CTCF_BITS = 10.0  # about 2% of other places reach it
_STRONG_CTCF_BITS = 14.0  # where the cut-off starts if CTCF's sites are known
_ON_CTCF = 0.08  # of the own sites may lie on those; under a tenth, with room for chance
_SAME_MOTIF = 0.8  # likeness


def _reads_ctcf_motif(model: Model) -> bool:
    def probabilities(motif: Motif) -> NDArray[np.float64]:
        odds = np.exp2(motif.log_odds - motif.log_odds.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    if (is_kin := identity_of(model).family == "CTCF") or not model.motif:
        return is_kin
    alike = Targets([probabilities(ctcf_motif())]).align(probabilities(model.motif)).similarity
    return bool(alike[0] >= _SAME_MOTIF)


def _rare_bits(peaks: Rows, threshold: float, motif: Motif) -> float:
    """Return the least score that the peaks, when moved, reach only by the allowed chance."""
    count = max(np.count_nonzero(probability(peaks["logit"]) >= threshold), _LEAST_MOVED)
    moved = peaks["moved_bits"][np.argsort(-peaks["logit"], kind="stable")[:count]]
    if len(moved := moved[~np.isnan(moved)]) < MIN_PEAKS:  # as among short stretches of sequence
        return motif.min_bits
    return round(float(np.quantile(moved, 1 - _BY_CHANCE, method="higher")) + 0.001, 3)


def own_site_rule(model: Model, calibrated: Outcomes) -> OwnSites | None:
    """Choose the cut-offs that tell a factor's own sites, or none if all its peaks are kept.

    Each bears on which peaks are called, and so on the other. Both only grow stricter, until the
    peaks that they leave meet both aims.
    """
    known, motif = find_factor(identity_of(model).factor), model.motif
    if (binds_dna := model.card.get("binds_dna")) is None:  # a user's model
        binds_dna = motif is not None and (known is None or known.binds_dna)
    if not binds_dna:
        return None
    rule, peaks = OwnSites(), calibrated.peaks
    if motif:
        rule["min_bits"] = _rare_bits(peaks, best_threshold(cut_off_table(calibrated)), motif)
    if not _reads_ctcf_motif(model):
        rule["ctcf_bits"] = _STRONG_CTCF_BITS if peaks["on_ctcf"].any() else _CTCF_BITS
    while rule:
        own = calibrated.own(rule)
        threshold = default_threshold(calibrated, own)
        on_ctcf = own.peaks["on_ctcf"][probability(own.peaks["logit"]) >= threshold]
        if "ctcf_bits" in rule and on_ctcf.sum() > _ON_CTCF * len(on_ctcf):
            rule["ctcf_bits"] -= 1
        elif (
            motif
            and len(own.peaks) >= MIN_PEAKS
            and (bits := _rare_bits(own.peaks, threshold, motif)) > rule["min_bits"]
        ):
            rule["min_bits"] = bits
        else:
            return rule
    return None


def cross_fitted(
    outcomes: Outcomes, in_first: NDArray[np.bool_], rule: OwnSites | None
) -> dict[str, Any]:
    """Calibrate and choose the cut-off on each half of the segments, and count on the other."""
    segments = len(in_first)
    counts, gaps = np.zeros((4, segments)), []
    for half in (in_first, ~in_first):
        every = outcomes.rescaled(*fit_line(outcomes.within(half).bases))
        own = every.own(rule)
        both = _counts(own, default_threshold(every.within(half), own.within(half)), segments)
        counts[:, ~half] = both[:, ~half]
        stated, observed = (
            both[0, part].sum() / (both[1, part].sum() or 1) for part in (half, ~half)
        )
        gaps.append({"stated": round(stated, 3), "observed": round(observed, 3)})

    # Whole segments are resampled, since peaks come in clusters.
    draws = np.random.default_rng(0).poisson(1, (segments, _RESAMPLES))
    figures: dict[str, Any] = {"precision_by_half": gaps}
    for name, (hits, tries) in (("precision", counts[:2]), ("recall", counts[2:])):
        shares = hits @ draws / np.maximum(tries @ draws, 1e-9)
        figures[name] = round(float(hits.sum() / (tries.sum() or 1)), 3)
        figures[f"{name}_interval"] = np.percentile(shares, [2.5, 97.5]).round(3).tolist()
    return figures


def _share(rows: Rows, holds: NDArray[np.bool_]) -> float:
    return round(float(rows["weight"] @ holds / (rows["weight"].sum() or 1)), 3)


def _own_site_figures(
    every: Outcomes, own: Outcomes, rule: OwnSites, threshold: float
) -> dict[str, float]:
    def reach(rows: Rows) -> NDArray[np.bool_]:
        return probability(rows["logit"]) >= threshold

    called, of_own = (it.peaks[reach(it.peaks)] for it in (every, own))
    figures = {
        "own_motif_share": _share(called, np.isin(called["place"], of_own["place"])),
        "indirect_precision": _share(called, called["is_true"]),
        "indirect_recall": _share(every.summits, reach(every.summits)),
    }
    if "min_bits" in rule:
        with_motif = own.summits[own.summits["bits"] >= rule["min_bits"]]
        figures["motif_recall"] = _share(with_motif, reach(with_motif))
    return figures


def calibration(
    model: Model, outcomes: Outcomes, region: str
) -> tuple[tuple[float, float], dict[str, Any]]:
    """Return the slope and intercept that calibrate the logits, and the card's fields after it."""
    line = fit_line(outcomes.bases)
    every = outcomes.rescaled(*line)
    own = every.own(rule := own_site_rule(model, every))
    threshold = default_threshold(every, own)
    segments = 1 + max(
        int(rows["segment"].max(initial=0))
        for rows in (outcomes.bases, outcomes.peaks, outcomes.summits)
    )
    in_first = np.arange(segments) < np.median(outcomes.summits["segment"])
    measured = {
        "region": region,
        "summits": len(outcomes.summits),
        **cross_fitted(outcomes, in_first, rule),
        **(_own_site_figures(every, own, rule, threshold) if rule else {}),
    }
    fields = {"threshold": threshold, "cut_offs": cut_off_table(own), "measured": measured}
    if rule:
        fields |= {"own_sites": rule, "indirect_cut_offs": cut_off_table(every)}
    return line, fields


def calibrate(model: Model, outcomes: Outcomes, region: str) -> tuple[Model, tuple[float, float]]:
    """Return the model with calibrated scores, a cut-off and its figures, and the line applied."""
    line, fields = calibration(model, outcomes, region)
    rescaled = model.kind.rescaled(model, *line)
    return rescaled.with_card("own_sites", "indirect_cut_offs", **fields), line
