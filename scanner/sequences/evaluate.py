"""How well a model sorts labelled sequences."""

from typing import Any

from scanner.core.errors import UsageError
from scanner.engines.whole_sequences import input_length, sequence_logits, trained_strand
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.sequences.labelled import Files, read_labelled
from scanner.training.metrics import metrics


def evaluate_on_sequences(
    sequences: Files,
    *,
    negatives: Files = None,
    tf: Factors = None,
    model: ModelFiles = None,
    strand: str | None = None,
) -> dict[str, Any]:
    """Return a model's `accuracy` at a score of 0.5, its `roc_auc` and its `pr_auc`."""
    chosen, *others = choose_models(tf, model)
    if others:
        raise UsageError("labels belong to one factor; give one --tf or --model")
    data = read_labelled(sequences, negatives, None if chosen.is_matrix else input_length(chosen))
    strand = strand or trained_strand(chosen)
    figures = metrics(sequence_logits(chosen, data.codes, strand), data.bound)
    return {
        "name": chosen.name,
        **{name: round(figure, 6) for name, figure in figures.items()},
        "strand": strand,
        "bound": int(data.bound.sum()),
        "unbound": int((~data.bound).sum()),
    }
