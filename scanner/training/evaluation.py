"""`evaluate`: how well a model finds ChIP-seq peaks, or sorts labelled sequences."""

from pathlib import Path
from typing import Any

import numpy as np

from scanner.core.errors import UsageError
from scanner.core.paths import PathLike, Source, listed, new_plot
from scanner.core.threads import thread_count
from scanner.engines.base import sequence_logits
from scanner.genome.assemblies import notice_other_species, recognise
from scanner.genome.references import open_genome
from scanner.genome.regions import Selection
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.model import Model
from scanner.models.network_spec import trained_strand
from scanner.training.labelled_sequences import Files, read_labelled
from scanner.training.metrics import Curve, measure, measured_track, metrics
from scanner.training.peak_examples import PeakFiles, read_summits


def require_one_source(on_peaks: dict[str, Any], on_sequences: dict[str, Any]) -> None:
    """Refuse a mix of the options for `--peaks` and those for `--sequences`."""
    peaks, sequences = (
        {name for name, value in options.items() if listed(value)}
        for options in (on_peaks, on_sequences)
    )
    if ("peaks" in peaks) == ("sequences" in sequences):
        raise UsageError("give either --peaks and --genome, or --sequences")
    source, foreign = ("peaks", sequences) if "peaks" in peaks else ("sequences", peaks)
    if foreign:
        raise UsageError(f"--{min(foreign)} has no meaning with --{source}")
    if source == "peaks" and "genome" not in peaks:
        raise UsageError("--peaks needs --genome")


def evaluate(
    genome: PathLike | None = None,
    *,
    tf: Factors = None,
    network: str = "auto",
    model: ModelFiles = None,
    peaks: PeakFiles = None,
    regions: Selection = None,
    exclude: Selection = None,
    genes: Source | None = None,
    plot: PathLike | None = None,
    sequences: Files = None,
    negatives: Files = None,
    strand: str | None = None,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Measure a model on `peaks` along a `genome`, or on `sequences`.

    On peaks, return its `average_precision` on the contigs that have some, with the counts.
    Matrices beside a network are its rivals, and the best one's is returned too. `plot` gets the
    precision-recall curves. On sequences, return its `accuracy` at a score of 0.5, its `roc_auc`
    and its `pr_auc`.
    """
    require_one_source(
        {
            "peaks": peaks,
            "genome": genome,
            "regions": regions,
            "exclude": exclude,
            "genes": genes,
            "plot": plot,
        },
        {"sequences": sequences, "negatives": negatives, "strand": strand},
    )
    models = choose_models(tf, model, network)
    if genome is None:
        return _evaluate_on_sequences(sequences, negatives, models, strand)
    chosen, *rivals = sorted(models, key=lambda each: each.kind.is_baseline)
    if rivals and chosen.kind.is_baseline == rivals[0].kind.is_baseline:
        raise UsageError("peaks belong to one factor; give one --tf, --model or --motif-name")
    plot_path = new_plot("--plot", plot, force, [genes])
    reference = open_genome(genome)
    notice_other_species(recognise(reference.lengths), [chosen.card])
    summits = read_summits(peaks, reference, regions, exclude, genes)
    workers, label = thread_count(workers), None if quiet else f"scoring {chosen.name}"
    report, curves = measure(reference, summits, measured_track(chosen), rivals, workers, label)
    if plot_path:
        _draw(dict(zip((chosen.name, "weight matrix"), curves, strict=False)), plot_path)
    return {"name": chosen.name, **report}


def _draw(curves: dict[str, Curve], path: Path) -> None:
    from matplotlib.figure import Figure

    from scanner.figures.sheet import WIDTH, save, styled

    with styled():
        figure = Figure(figsize=(WIDTH / 2, 3.2), layout="constrained")
        axes = figure.add_subplot(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
        lines = [
            axes.step(np.r_[0, it.recall], np.r_[it.precision[0], it.precision], linewidth=1)[0]
            for it in curves.values()
        ]
        labels = [f"{name}, AP {curve.average_precision:.3f}" for name, curve in curves.items()]
        axes.legend(lines, labels, frameon=False)
        save([figure], path)


def _evaluate_on_sequences(
    sequences: Files, negatives: Files, models: list[Model], strand: str | None
) -> dict[str, Any]:
    chosen, *others = models
    if others:
        raise UsageError("labels belong to one factor; give one --tf or --model")
    data = read_labelled(sequences, negatives, chosen.kind.sequence_length(chosen))
    strand = strand or trained_strand(chosen)
    figures = metrics(sequence_logits(chosen, data.codes, strand), data.bound)
    return {
        "name": chosen.name,
        **{name: round(figure, 6) for name, figure in figures.items()},
        "strand": strand,
        "bound": int(data.bound.sum()),
        "unbound": int((~data.bound).sum()),
    }
