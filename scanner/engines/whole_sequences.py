"""Scores of whole sequences that are as long as a model's input."""

from collections.abc import Iterator

import numpy as np

from scanner.core.bases import Codes, N, reverse_complement
from scanner.core.errors import ScanError, require_choice, require_extra
from scanner.engines.base import Logits, create_engine, fill_slots
from scanner.models.design import Design
from scanner.models.model import Model
from scanner.models.networks import is_fused
from scanner.models.weight_matrix import WeightMatrix

_BATCH_BASES = 25_000


def input_length(model: Model) -> int:
    return Design.of(model).length


def trained_strand(model: Model) -> str:
    """The paper's recipe shows a network each sequence as it is written; all others show both."""
    return "forward" if (model.card.get("training") or {}).get("recipe") == "paper" else "both"


def sequence_logits(model: Model, sequences: Codes, strand: str = "both") -> Logits:
    """Return the logit of each row of sequences × `input_length(model)`, NaN if it holds an N.

    A weight matrix takes rows of any length, and gives each its best site.
    """
    require_choice("--strand", strand, ("both", "forward", "reverse"))
    length = sequences.shape[1]
    needed = WeightMatrix.of(model).width if model.is_matrix else input_length(model)
    if length < needed or (length > needed and not model.is_matrix):
        raise ScanError(f"{model.name} reads {needed} bases, not {length}")
    size = max(1, _BATCH_BASES // length)
    batches = np.split(sequences, range(size, len(sequences), size))
    score = _by_engine if model.is_matrix or is_fused(model) else _by_torch
    return np.concatenate(list(score(model, batches, strand)))


def _by_engine(model: Model, batches: list[Codes], strand: str) -> Iterator[Logits]:
    engine = create_engine("auto", model)
    for rows in batches:
        codes, starts, _ = fill_slots([row.tobytes() for row in rows])
        yield np.fmax.reduceat(engine.base_logits(codes, strand), starts)


def _by_torch(model: Model, batches: list[Codes], strand: str) -> Iterator[Logits]:
    require_extra("torch", "torch", f"the model {model.name}")
    import torch

    from scanner.models.layers import Inputs, build_network

    inputs, network = Inputs(), build_network(model).requires_grad_(False)
    for rows in batches:
        filled = rows % N
        strands = [filled] * (strand != "reverse")
        strands += [reverse_complement(filled)] * (strand != "forward")
        logits = np.mean([network(*inputs(torch.tensor(it))).numpy() for it in strands], axis=0)
        yield np.where((rows < N).all(axis=1), logits, np.nan)
