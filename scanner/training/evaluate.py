"""How well a model, and a weight matrix, find a factor's ChIP-seq peaks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scanner.cores import available_cores
from scanner.engines import create_engine
from scanner.errors import ScanError, UsageError
from scanner.files import PathLike, new_output, written_whole
from scanner.genome.assemblies import notice_other_species, recognise
from scanner.genome.genome import Genome
from scanner.genome.opening import open_genome
from scanner.genome.regions import Selection
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.motifs.matrix import Matrix, centred_scores, read_matrices
from scanner.training.measure import (
    Curve,
    Scorer,
    Values,
    default_track,
    measured_examples,
    precision_recall,
)
from scanner.training.segments import Segment, in_threads, segments_of
from scanner.training.summits import PeakFiles, Summits, read_summits

_PLOT_ENDINGS = (".png", ".svg", ".pdf")


def evaluate_on_peaks(
    genome: PathLike,
    *,
    peaks: PeakFiles,
    tf: Factors = None,
    model: ModelFiles = None,
    regions: Selection = None,
    exclude: Selection = None,
    matrix: PathLike | None = None,
    plot: PathLike | None = None,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Return a model's `average_precision` on the contigs that have peaks, with its counts.

    With `matrix`, also that of the file's best matrix. `plot` gets the precision-recall curves.
    """
    chosen, *others = choose_models(tf, model)
    if others:
        raise UsageError("peaks belong to one factor; give one --tf, --model or --motif-name")
    if plot is not None and Path(plot).suffix.lower() not in _PLOT_ENDINGS:
        raise UsageError(f"--plot {plot} must end in one of {', '.join(_PLOT_ENDINGS)}")
    plot_path = None if plot is None else new_output(plot, force, [])
    matrices = {} if matrix is None else read_matrices(matrix)
    reference = open_genome(genome)
    notice_other_species(recognise(reference.lengths), [chosen.card])
    summits = read_summits(peaks, reference, regions, exclude)
    engine = create_engine("auto", chosen)

    report, curves = measure(
        reference,
        summits,
        lambda _, codes: engine.base_logits(codes),
        matrices,
        workers or available_cores(),
        None if quiet else f"scoring {chosen.name}",
        binned=not chosen.is_matrix,
    )
    if plot_path:
        _draw(dict(zip((chosen.name, "weight matrix"), curves, strict=False)), plot_path)
    return {"name": chosen.name, **report}


def measure(
    genome: Genome,
    summits: Summits,
    scorer: Scorer,
    matrices: Mapping[str, Matrix],
    workers: int,
    label: str | None,
    binned: bool = True,
) -> tuple[dict[str, Any], list[Curve]]:
    """Return the figures, and the curves of the model and of the best matrix.

    A matrix is measured by its scores, which μ does not reorder, and not by its `binned` track.
    """

    def examples_in(segment: Segment) -> list[tuple[Values, Values]]:
        codes = segment.read(genome)
        logits = scorer(segment, codes)
        tracks = [default_track(logits) if binned else logits]
        tracks += [centred_scores(codes, matrix) for matrix in matrices.values()]
        return [measured_examples(track, codes, segment, summits) for track in tracks]

    by_segment = in_threads(examples_in, segments_of(summits.regions), workers, label)
    examples = [
        [np.concatenate(scores) for scores in zip(*parts, strict=True)]
        for parts in zip(*by_segment, strict=True)
    ]
    bound, unbound = examples[0]
    if not (len(bound) and len(unbound)):
        raise ScanError(
            f"{len(bound):,} summits and {len(unbound):,} unbound tiles have sequence here, "
            "and the measure needs both; check --genome and --regions"
        )
    ours, *theirs = (precision_recall(*scores) for scores in examples)
    report = {
        "average_precision": _rounded(ours.average_precision),
        "chance": _rounded(len(bound) / (len(bound) + len(unbound))),
        "summits": len(bound),
        "summits_without_sequence": len(summits) - len(bound),
        "unbound_tiles": len(unbound),
    }
    if not theirs:
        return report, [ours]
    name, best = max(zip(matrices, theirs, strict=True), key=lambda pair: pair[1].average_precision)
    rival = {"matrix": name, "matrix_average_precision": _rounded(best.average_precision)}
    return {**report, **rival}, [ours, best]


def _rounded(figure: float) -> float:
    return float(f"{figure:.4g}")


def _draw(curves: dict[str, Curve], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    lines = [
        axes.step(np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision])[0]
        for curve in curves.values()
    ]
    labels = [f"{name}, AP {curve.average_precision:.3f}" for name, curve in curves.items()]
    for text in axes.legend(lines, labels, frameon=False).get_texts():
        text.set_parse_math(False)
    with written_whole(path) as partial:
        figure.savefig(partial, dpi=150)
