"""Measure the fits on cell lines that they have not seen, and print docs/cell-types.md's tables.

python workflows/accessibility/measure.py DATA WORK

For each cell line, every fit is made again from the others alone. It is made twice, on alternate
megabases of the region, and each is applied to the megabases that it has not seen.
"""

import logging
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
import pandas as pd
from build import MIN_SUMMITS, best_matrix
from fitting import (
    experiments_on,
    half_of,
    joint_prior,
    judged,
    marked_peaks,
    own_fit,
    shared_fit,
    with_cut_offs,
)
from stand_ins import as_signal, as_wide_peaks
from study import KINDS, PIECE, Study

import scanner
from scanner.accessibility.cell_types import (
    apply_lines,
    chromatin_terms,
    lines_of,
)
from scanner.accessibility.states import DISTANCES, SHAPE, STEP, Openness
from scanner.core.bases import FLANK
from scanner.core.scores import probability
from scanner.core.spans import contains
from scanner.engines.base import create_engine
from scanner.genome.regions import Segment
from scanner.motifs.jaspar import factor_matrices
from scanner.training.metrics import default_track, measured_examples, precision_recall

HALVES = (0,), (1,)
_OPEN_FIRST = 1000  # bits


class Region(Segment):
    origin = 0  # it begins the contig, so it needs no margin


def whole_logits(study: Study, model) -> np.ndarray:
    def scan():
        return create_engine("auto", model).base_logits(study.codes)

    if model.kind.has_p_values:
        return scan()
    return study.kept(f"whole-{model.name}-{model.checksum[:16]}", scan)


def experiments_without(study: Study, left_out: str, tf: str, model) -> dict:
    """Not even the choice of the sample knows the cell line that is left out."""
    cells = [cell for cell in study.cells(tf) if cell != left_out and len(study.truth(tf, cell))]
    pieces = model.kind.as_network_logits(model, whole_logits(study, model)).reshape(-1, PIECE)
    sample = study.sample(tf, cells, 4, lambda _, numbers: pieces[numbers].ravel())
    return experiments_on(sample, study, tf, cells, model)


def fits_without(study: Study, left_out: str, factors: list[str]) -> dict:
    """Return each fit's two forms, one from each half."""
    networks = {
        tf: experiments_without(study, left_out, tf, scanner.load_model(tf)) for tf in factors
    }
    fits = {}
    for kind in KINDS:
        by_factor = {tf: its[kind] for tf, its in networks.items()}
        for halves in HALVES:
            every = [it for its in by_factor.values() for it in its]
            pooled = shared_fit(every, halves)
            prior = joint_prior(by_factor, pooled, halves)
            for tf, its in by_factor.items():
                wanted = kind == "ranked" and left_out in study.cells(tf)
                fit = own_fit(its, pooled, prior, halves)
                fits.setdefault((tf, kind), []).append(
                    with_cut_offs(fit, its, halves) if wanted else fit
                )
                if wanted:  # as for a factor with no fit: the pool has not seen it either
                    others = [it for it in every if it.tf != tf]
                    fit = shared_fit(others, halves)
                    fits.setdefault((tf, "pooled"), []).append(fit)
    matrices = {tf: matrix for tf in factors if (matrix := best_matrix(tf))}
    every = [
        it
        for tf, matrix in matrices.items()
        for it in experiments_without(study, left_out, tf, matrix)["ranked"]
    ]
    fits["matrix"] = [shared_fit(every, halves) for halves in HALVES]
    return fits


def cross_applied(logits: np.ndarray, states: np.ndarray, fits: list[dict]) -> np.ndarray:
    logits, lines = logits.copy(), [lines_of(fit) for fit in fits]
    for start in range(0, len(logits), 10**6):
        steps = states[start // STEP : (start + 10**6) // STEP]
        apply_lines(logits[start : start + 10**6], steps, lines[1 - half_of(np.array(start))])
    return logits


@dataclass
class Trial:
    """One factor in the cell line that was left out."""

    study: Study
    tf: str
    cell: str

    def examples(self, track: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        study, region = self.study, Region(self.study.contig, 200, self.study.length - 200)
        return measured_examples(track, study.codes, region, study.summits(self.tf, self.cell))

    def ap(self, track: np.ndarray) -> float:
        return precision_recall(*self.examples(track)).average_precision

    def by_openness(self, name: str, track: np.ndarray) -> dict[str, float]:
        """Also measure within open, and within closed, chromatin alone."""
        distance = DISTANCES[self.study.states(self.cell, "ranked") // np.prod(SHAPE[1:])]
        marks = np.repeat((distance < 100).astype(np.float32), STEP) + 0 * track
        (bound, unbound), (bound_open, unbound_open) = self.examples(track), self.examples(marks)
        figures = {name: precision_recall(bound, unbound).average_precision}
        for mark, part in enumerate(("closed", "open")):
            if (bound_open == mark).sum() >= 10:
                scores = bound[bound_open == mark], unbound[unbound_open == mark]
                figures[f"{name}, {part}"] = precision_recall(*scores).average_precision
        return {**figures, "summits": len(bound), "open summits": bound_open.mean()}

    def calibration(self, logits: np.ndarray, fits: list[dict], model) -> dict[str, float]:
        study, truth = self.study, self.study.truth(self.tf, self.cell)
        peaks = marked_peaks(logits, study.codes, model)
        peaks = peaks[~peaks["indirect"] & ~contains(study.blacklist, peaks["summit"])]
        fits = [fit.get("own_sites", fit) for fit in fits]
        peaks, found = judged(peaks["summit"], peaks["logit"], 1, truth, truth)
        thresholds = np.array([fit["threshold"] for fit in fits])
        stated = [r[1] for it in fits for r in it["cut_offs"] if r[0] == it["threshold"]]
        called = peaks[probability(peaks["logit"]) >= thresholds[1 - peaks["segment"]]]
        expected = 7 * np.nansum(probability(logits[::7])) / (2 * FLANK + 1)
        return {
            "stated precision": np.mean(stated),
            "precision": called["is_true"].mean(),
            "recall": (probability(found["logit"]) >= thresholds[1 - found["segment"]]).mean(),
            "expected summits": expected,
        }

    def run(self, fits: dict, other_forms: dict[str, np.ndarray]) -> dict:
        study, tf, model = self.study, self.tf, scanner.load_model(self.tf)
        sequence, states = whole_logits(study, model), study.states(self.cell, "ranked")
        ours = cross_applied(sequence, states, fits[tf, "ranked"])
        alone = (chromatin_terms() @ fits[tf, "ranked"][0]["chromatin"]).astype(np.float32)
        row = {
            "tf": tf,
            "cell": self.cell,
            **self.by_openness("sequence", default_track(sequence)),
            **self.by_openness("cell type", default_track(ours)),
            **self.calibration(ours, fits[tf, "ranked"], model),
            "accessibility": self.ap(np.repeat(alone[states], STEP)),
        }
        variants = {
            "pooled fit": (states, "pooled"),
            "no signal": (study.states(self.cell, "unranked"), "unranked"),
            "wide, with summits": (other_forms["wide"], "ranked"),
            "wide, three columns": (other_forms["bare"], "unranked"),
            "bigWig": (other_forms["signal"], "ranked"),
        }
        for name, (its, kind) in variants.items():
            row[name] = self.ap(default_track(cross_applied(sequence, its, fits[tf, kind])))
        if best := best_matrix(tf):
            boxes = best.kind.as_network_logits(best, whole_logits(study, best))
            row["matrix, fitted"] = self.ap(
                default_track(cross_applied(boxes, states, fits["matrix"]))
            )
            # Closed chromatin is ranked too, after all that is open, which favours the matrix.
            first = np.repeat(_OPEN_FIRST * other_forms["inside"].astype(np.float32), STEP)
            matrices = factor_matrices(tf)
            row["matrix in open"] = max(self.ap(whole_logits(study, it) + first) for it in matrices)
        return row


def rows_for(study: Study, cell: str) -> pd.DataFrame:
    factors, region = study.settings["measured"], study.origin + np.array([[0, study.length]])
    fits, sites = fits_without(study, cell, factors), study.sites[cell]
    forms = {
        "wide": as_wide_peaks(study, cell, with_summits=True),
        "bare": as_wide_peaks(study, cell, with_summits=False),
        "signal": as_signal(study, cell),
    }
    forms = {name: Openness(it).states(region) for name, it in forms.items()}
    centres = study.origin + np.arange(STEP // 2, study.length, STEP)
    forms["inside"] = contains(sites.edges, centres)
    return pd.DataFrame(
        Trial(study, tf, cell).run(fits, forms)
        for tf in factors
        if cell in study.cells(tf) and len(study.truth(tf, cell)) >= MIN_SUMMITS
    )


def report(rows: pd.DataFrame) -> None:
    def geometric(values):
        return np.exp(np.log(values).mean())

    columns = ["sequence", "matrix in open", "accessibility", "cell type"]
    table = rows.groupby("tf")[columns].agg(geometric)
    table.insert(0, "cell lines", rows.groupby("tf").size())
    table["ratio"] = table["cell type"] / table["sequence"]
    print(table.round(3).to_string(), f"\n{len(rows)} pairs of a factor and a cell line")
    rivals = [*columns[:3], "pooled fit", "matrix, fitted", "no signal", "bigWig"]
    for name in (*rivals, "wide, with summits", "wide, three columns"):
        ratios = (rows["cell type"] / rows[name]).dropna()
        print(
            f"{name}: AP {geometric(rows[name]):.3f}, ours {geometric(ratios):.2f} times that, "
            f"and higher in {(ratios > 1).sum()} of {len(ratios)}"
        )
    for part in ("open", "closed"):
        ours, theirs = rows[f"cell type, {part}"].dropna(), rows[f"sequence, {part}"].dropna()
        print(f"{part}, {len(ours)} pairs: {geometric(ours):.3f}, sequence {geometric(theirs):.3f}")
    print(f"ours: AP {geometric(rows['cell type']):.3f}")
    means = rows[["open summits", "stated precision", "precision", "recall"]].mean()
    gaps = (rows["precision"] - rows["stated precision"]).abs().quantile([0.25, 0.5, 0.75, 1])
    excess = (rows["expected summits"] / rows["summits"]).quantile([0.25, 0.5, 0.75])
    print(means.round(2).to_string())
    print("precision's gap, quartiles and most:", gaps.round(2).tolist())
    print("expected over seen summits, quartiles:", excess.round(2).tolist())


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--settings", type=Path, default=Path(__file__).with_name("shipped.toml"))
def main(data: Path, work: Path, settings: Path) -> None:
    logging.disable(logging.WARNING)
    study = Study(data, work, settings)
    rows = pd.concat([rows_for(study, cell) for cell in study.sites], ignore_index=True)
    rows.to_csv(work / "measured.tsv", sep="\t", index=False, float_format="%.4g")
    report(rows)


if __name__ == "__main__":
    main()
