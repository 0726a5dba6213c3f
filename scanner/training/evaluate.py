"""How well a model, and a weight matrix, find a factor's ChIP-seq peaks."""

from pathlib import Path
from typing import Any

import numpy as np

from scanner.core.errors import UsageError
from scanner.core.paths import PLOT_ENDINGS, PathLike, new_output, require_ending, written_whole
from scanner.core.threads import thread_count
from scanner.genome.assemblies import notice_other_species, recognise
from scanner.genome.references import open_genome
from scanner.genome.regions import Selection
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.training.measure import measure, measured_track
from scanner.training.metrics import Curve
from scanner.training.summits import PeakFiles, read_summits


def evaluate_on_peaks(
    genome: PathLike,
    *,
    peaks: PeakFiles,
    tf: Factors = None,
    model: ModelFiles = None,
    regions: Selection = None,
    exclude: Selection = None,
    plot: PathLike | None = None,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Return a model's `average_precision` on the contigs that have peaks, with its counts.

    Matrices beside a network are its rivals, and the best one's is returned too. `plot` gets the
    precision-recall curves.
    """
    chosen, *rivals = sorted(choose_models(tf, model), key=lambda each: each.is_matrix)
    if rivals and chosen.is_matrix == rivals[0].is_matrix:
        raise UsageError("peaks belong to one factor; give one --tf, --model or --motif-name")
    require_ending("--plot", plot, *PLOT_ENDINGS)
    plot_path = None if plot is None else new_output(plot, force, [])
    reference = open_genome(genome)
    notice_other_species(recognise(reference.lengths), [chosen.card])
    summits = read_summits(peaks, reference, regions, exclude)
    workers, label = thread_count(workers), None if quiet else f"scoring {chosen.name}"
    report, curves = measure(reference, summits, measured_track(chosen), rivals, workers, label)
    if plot_path:
        _draw(dict(zip((chosen.name, "weight matrix"), curves, strict=False)), plot_path)
    return {"name": chosen.name, **report}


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
