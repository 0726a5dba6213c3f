"""`enrich`: the families of factors that mark some regions, with GC, CpG and activity taken out."""

import logging
import math
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_ndtr, logit

from scanner.analysis.backgrounds import (
    Composition,
    Spans,
    as_region_set,
    batches_of,
    composition,
    drawn_background,
    given_background,
    read_spans,
)
from scanner.analysis.region_scores import Scores, from_engines, highest_in_regions
from scanner.core.errors import ScanError, UsageError
from scanner.core.paths import PathLike, Source, listed, new_plot
from scanner.core.progress import progress_bar
from scanner.core.threads import map_ahead, thread_count
from scanner.engines.base import engine_for_sequences
from scanner.formats.contigs import Genome
from scanner.formats.tsv import Columns, Row, checked_output, data_frame, table_text, write_text
from scanner.genome.assemblies import notice_other_species, recognise
from scanner.genome.references import open_genome
from scanner.genome.regions import RegionSet, Selection
from scanner.kinds.own_sites import best_bits
from scanner.models.catalog import Factors, ModelFiles, choose, shipped_models
from scanner.models.families import find_factor
from scanner.models.model import Model, join_factors
from scanner.motifs.matrix_loading import identity_of

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

Floats = NDArray[np.float64]

FEWEST_REGIONS = 10
TOP_SHARE = 0.05  # of the background; `fold` counts the regions that score as high
_SURE = 1e-7  # as near to 1 as a probability in float32 can be told from it
_FEWEST_BITS = -30  # for a region that gaps leave no room for a match
_RIDGE = 1.0  # among few regions, the covariates alone may tell the groups apart
_MOST_STEPS = 100
_COLUMNS: Columns = {
    "family": ("str", ""),
    "tf": ("str", ""),
    "fold": ("float64", ".3g"),
    "p": ("float64", ".3g"),
    "q": ("float64", ".3g"),
    "log10_p": ("float64", ".2f"),
    "share": ("float64", ".3g"),
    "background_share": ("float64", ".3g"),
    "members": ("int64", "d"),
    "model": ("str", ""),
}


class Comparison:
    """Tests whether a score is higher in one group of regions than in like regions of another.

    It is the score test of a logistic regression of the group on the covariates.
    """

    def __init__(self, in_first: NDArray[np.bool_], covariates: Floats) -> None:
        axes, sizes, _ = np.linalg.svd(covariates - covariates.mean(axis=0), full_matrices=False)
        axes = axes[:, sizes > 1e-6] * math.sqrt(len(axes))
        self._in_first, self._design = in_first, np.column_stack([np.ones(len(axes)), axes])
        self._log_odds = self._fit_log_odds()
        self._chances = expit(self._log_odds)
        weighted = self._design.T * self._chances * (1 - self._chances)
        self._projection = np.linalg.pinv(weighted @ self._design) @ weighted
        # Under these weights, the two groups have nearly the same mean of every covariate.
        self.weights = np.abs(in_first - self._chances)

    def _fit_log_odds(self) -> Floats:
        design, slopes = self._design, np.zeros(self._design.shape[1])
        ridge = _RIDGE * (np.arange(len(slopes)) > 0)
        for _ in range(_MOST_STEPS):
            chances = expit(design @ slopes)
            curvature = (design.T * chances * (1 - chances)) @ design + np.diag(ridge)
            gradient = design.T @ (self._in_first - chances) - ridge * slopes
            step = np.linalg.solve(curvature, gradient)
            slopes += step / max(1, size := np.abs(step).max())
            if size < 1e-9:
                break
        return design @ slopes

    def _adjusted(self, scores: Floats) -> Floats:
        return scores - self._design @ (self._projection @ scores)

    def joined(self, *scores: Floats) -> Floats:
        """Return the sum of the scores, with what the covariates leave of each on one scale."""
        return np.sum([it / max(it.std(), 1e-6) for it in map(self._adjusted, scores)], axis=0)

    def log_p(self, scores: Floats) -> float:
        """Return the log of the chance that the first group's scores would be at least so high.

        A few strong sites among thirty regions are far likelier than a normal distribution says,
        so the tail is that of the saddlepoint.
        """
        left = self._adjusted(scores)
        if (spread := math.sqrt(left**2 @ (self._chances * (1 - self._chances)))) < 1e-6:
            return 0.0
        left /= spread
        observed, tilt, low, high = left @ self._in_first, 0.0, -1e6, 1e6
        for _ in range(_MOST_STEPS):
            tilted = expit(self._log_odds + tilt * left)
            if abs(gap := left @ tilted - observed) < 1e-6:
                break
            low, high = (low, tilt) if gap > 0 else (tilt, high)
            newton = tilt - gap / max(left**2 @ (tilted * (1 - tilted)), 1e-12)
            tilt = newton if low < newton < high else (low + high) / 2
        gained = np.logaddexp(0, self._log_odds + tilt * left) - np.logaddexp(0, self._log_odds)
        deviance = 2 * max(tilt * observed - gained.sum(), 0)
        free = 1 - self._design.shape[1] / len(left)  # the fit makes few regions look too alike
        return float(log_ndtr(-math.copysign(math.sqrt(deviance * free), tilt)))

    def top_shares(self, scores: Floats) -> tuple[float, float]:
        """Return the share of each group that scores like the top of the second."""
        left, first, second = self._adjusted(scores).round(6), self._in_first, ~self._in_first
        least = np.quantile(
            left[second], 1 - TOP_SHARE, weights=self.weights[second], method="inverted_cdf"
        )
        shares = (np.average(left[it] >= least, weights=self.weights[it]) for it in (first, second))
        return float(next(shares)), float(next(shares))


class _Candidate(NamedTuple):
    family: str
    tf: str
    model: Model


def _candidate(model: Model) -> _Candidate:
    factor, family = identity_of(model)
    return _Candidate(family, factor, model)


def _require_enough(count: int, what: str, advice: str = "give more") -> None:
    if count < FEWEST_REGIONS:
        raise ScanError(f"the test needs {FEWEST_REGIONS} {what}, and there are {count}; {advice}")


def _best_bits(genome: Genome, regions: RegionSet, models: list[Model]) -> Scores:
    """Return regions × models of the best match to each one's own motif, or 0 if it has none."""
    rows, bits = regions.rows, np.zeros((len(regions.rows), len(models)), np.float32)
    spans = rows[["contig", "start", "end"]].tolist()
    codes = np.concatenate([genome.read(regions.contig_names[it], *span) for it, *span in spans])
    edges = np.r_[0, np.cumsum(rows["end"] - rows["start"])]
    for column, model in enumerate(models):
        if model.motif:
            bits[:, column] = best_bits(codes, model.motif, edges[:-1], edges[1:])
    return bits.clip(_FEWEST_BITS)


def _score_batches(
    genome: Genome, spans: Spans, models: list[Model], engine: str, workers: int, quiet: bool
) -> Iterator[tuple[Scores, Scores]]:
    """Yield for each region each model's best logit and best match in turn, and its activity.

    The match counts because a network whose sites came from one cell line also learns what is open
    there, whichever factors open it.

    Activity is the mean over the whole atlas, whichever networks were chosen. Matrices have not
    learnt what a busy place looks like, so by themselves they go without it.
    """
    atlas = [] if all(it.kind.has_p_values for it in models) else shipped_models("atlas")
    scored = list(dict.fromkeys([*atlas, *models]))
    columns = {model: column for column, model in enumerate(scored)}
    engines = [engine_for_sequences(engine, it) for it in join_factors(scored)]
    source = partial(from_engines, genome, engines)

    def logits(batch: Spans) -> tuple[Scores, Scores]:
        regions = as_region_set(batch, genome)
        best = highest_in_regions(regions, genome.lengths, source, len(scored), workers=1)
        best = logit(best.clip(_SURE**2, 1 - _SURE))
        activity = best[:, : len(atlas)].sum(axis=1) / max(len(atlas), 1)
        both = best[:, [columns[it] for it in models]], _best_bits(genome, regions, models)
        return np.stack(both, axis=2).reshape(len(best), -1), activity

    with progress_bar("scoring", len(spans), unit=" regions", shown=not quiet) as bar:
        for best, activity in map_ahead(logits, batches_of(spans), workers):
            yield best, activity
            bar.update(len(best))


def _spool(batches: Iterator[tuple[Scores, Scores]], count: int, file: IO[bytes]) -> Floats:
    """Write the scores model by model. Return the activity, NaN where any score is missing."""
    activities, done = [], 0
    for best, activity in batches:
        for column, logits in enumerate(best.T):
            file.seek((column * count + done) * best.itemsize)
            file.write(logits.tobytes())
        activities.append(np.where(np.isnan(best).any(axis=1), np.nan, activity))
        done += len(best)
    file.seek(0)
    return np.concatenate(activities, dtype=float)


def _comparison(in_regions: NDArray[np.bool_], found: Composition, activity: Floats) -> Comparison:
    gc, cpg, length = found[:, 0], np.sqrt(found[:, 1]), np.log(found[:, 2])
    covariates = gc, cpg, gc**2, cpg**2, gc * cpg, length, length**2, activity
    comparison = Comparison(in_regions, np.column_stack(covariates))
    smaller = min(in_regions.sum(), (~in_regions).sum())
    if comparison.weights[in_regions].sum() < 0.125 * smaller:
        logger.warning(
            "the regions and the background differ so much in GC, CpG or activity that "
            "few of them can be compared; give a --background that is more like the regions"
        )
    return comparison


def _family_rows(
    candidates: Sequence[_Candidate], tests: Sequence[tuple[float, float, float]]
) -> list[Row]:
    """Correct for the choice of the best member (Bonferroni), then for the families (BH)."""
    families: dict[str, list[int]] = {}
    for index in sorted(range(len(tests)), key=lambda it: tests[it][0]):
        families.setdefault(candidates[index].family, []).append(index)
    ranked = sorted(
        (tests[it[0]][0] + math.log(len(it)), it[0], len(it)) for it in families.values()
    )
    log10_p = np.minimum([it[0] for it in ranked], 0) / math.log(10)
    p = 10 ** log10_p.clip(-300)
    q = np.minimum.accumulate((p * len(p) / np.arange(1, len(p) + 1))[::-1])[::-1]
    rows = []
    for (_, best, members), *chances in zip(ranked, p, q, log10_p, strict=True):
        (family, tf, model), (_, share, other) = candidates[best], tests[best]
        rows.append((family, tf, share / other, *chances, share, other, members, model.name))
    return rows


def enrich(
    regions: Selection,
    *,
    genome: PathLike,
    background: Selection = None,
    tf: Factors = None,
    network: str = "auto",
    model: ModelFiles = None,
    genes: Source | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    engine: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | Path":
    """Find the families of factors that score higher in `regions` than in a background.

    Without `background`, like sequence is drawn from the genome. Without `tf` and `model`, all
    factors are tested. Return a data frame with a row for each family, best first, or write that
    table to `out`. `plot` gets a picture of the best.
    """
    if seed < 0:
        raise UsageError(f"--seed must be 0 or more, not {seed}")
    threads = thread_count(workers)
    sources = [it for given in (regions, background, model, tf) for it in listed(given)]
    path = checked_output(out, force, [genome, genes, *sources])
    picture = new_plot("--plot", plot, force, [genome, genes, *sources], beside=path)
    chosen = choose(tf if listed(tf) or listed(model) else "all", model, network)
    left_out = {it for it in chosen.in_bulk if (known := find_factor(it)) and not known.motif}
    if not (models := [it for it in chosen.models if it.name not in left_out]):
        raise ScanError(
            "--tf lists only cofactors and factors with no known motif; "
            f"to test one, name it: --tf {min(left_out)}"
        )
    reference = open_genome(genome)
    notice_other_species(recognise(reference.lengths), (it.card for it in models))

    spans = read_spans(regions, reference, genes, "--regions")
    _require_enough(len(spans), "separate regions in --regions")
    found = composition(reference, spans, threads)
    _require_enough(int((found[:, 2] > 0).sum()), "regions with sequence", "check --genome")
    if listed(background):
        others = given_background(background, reference, genes, spans, seed)
        _require_enough(len(others), "regions of --background apart from --regions")
    else:
        others = drawn_background(reference, spans, found, seed, threads)
        _require_enough(len(others), "like regions elsewhere in the genome", "give --background")
    found = np.concatenate([found, composition(reference, others, threads)])
    in_regions = np.arange(len(found)) < len(spans)

    with tempfile.TemporaryFile() as file:  # so that memory does not grow with regions × factors
        both = np.concatenate([spans, others])
        batches = _score_batches(reference, both, models, engine, threads, quiet)
        activity = _spool(batches, len(both), file)
        kept = ~np.isnan(activity) & (found[:, 2] > 0)
        for group, name in ((in_regions, "--regions"), (~in_regions, "the background")):
            _require_enough(int(kept[group].sum()), f"regions of {name} that are clear of gaps")
            if (lost := (~kept[group]).sum()) and (group[0] or listed(background)):
                logger.warning(f"{name}: left out {lost:,} region(s) in or beside gaps")
        counts = int(kept[in_regions].sum()), int(kept[~in_regions].sum())
        if not quiet:
            logger.info("comparing {:,} regions with {:,} of the background".format(*counts))
        comparison, tests = _comparison(in_regions[kept], found[kept], activity[kept]), []
        for _ in models:
            pair = np.frombuffer(file.read(8 * len(both)), np.float32).reshape(2, -1)
            scores = comparison.joined(*pair[:, kept].astype(float))
            tests.append((comparison.log_p(scores), *comparison.top_shares(scores)))
    rows = _family_rows(list(map(_candidate, models)), tests)
    result = (
        write_text(path, table_text(_COLUMNS, [rows])) if path else data_frame(_COLUMNS, [rows])
    )
    if picture:
        _draw(rows, models, counts, picture)
    return result


def _draw(rows: list[Row], models: list[Model], counts: tuple[int, int], path: Path) -> None:
    from scanner.figures.enriched_families import Family, draw_families

    motifs = {model.name: model.kind.motif(model) for model in models}
    families = [
        Family(family, tf, motifs[model], fold, q, share, other)
        for family, tf, fold, _, q, _, share, other, _, model in rows
    ]
    draw_families(families, *counts, path)
