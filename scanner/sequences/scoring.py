"""Scores of whole sequences that are as long as a model's input."""

import numpy as np

from scanner.bases import WINDOW, Codes, N, reverse_complement
from scanner.engines import Logits, create_engine
from scanner.errors import ScanError, require_choice, require_extra
from scanner.models.architectures import architecture_of
from scanner.models.design import Design
from scanner.models.model import Model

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
    if model.is_matrix:
        engine = create_engine("auto", model)
        if sequences.shape[1] < engine.window:
            raise ScanError(f"{model.name} reads {engine.window} bases, not {sequences.shape[1]}")
        apart = np.pad(sequences, ((0, 0), (0, 1)), constant_values=N)
        sites = engine.base_logits(apart.ravel(), strand)
        return np.fmax.reduce(sites.reshape(apart.shape), axis=1)
    if sequences.shape[1] != input_length(model):
        raise ScanError(f"{model.name} reads {input_length(model)} bases, not {sequences.shape[1]}")
    logits = np.full(len(sequences), np.nan, np.float32)
    clean = (sequences < N).all(axis=1)
    if clean.any():
        strands = [sequences[clean]] * (strand != "reverse")
        strands += [reverse_complement(sequences[clean])] * (strand != "forward")
        forward = _forward_logits(model, np.concatenate(strands))
        logits[clean] = forward.reshape(len(strands), -1).mean(axis=0)
    return logits


def _forward_logits(model: Model, sequences: Codes) -> Logits:
    size = max(1, _BATCH_BASES // sequences.shape[1])
    batches = np.split(sequences, range(size, len(sequences), size))
    if "fused" in architecture_of(model).engines(model):
        # Sliding over the joints too is no slower than importing torch, which may not be there.
        engine = create_engine("auto", model)
        return np.concatenate([engine.window_logits(rows.ravel())[::WINDOW] for rows in batches])
    require_extra("torch", "torch", f"the model {model.name}")
    import torch

    from scanner.models.network import Inputs, build_network

    inputs, network = Inputs(), build_network(model)
    with torch.inference_mode():
        return torch.cat([network(*inputs(torch.tensor(rows))) for rows in batches]).numpy()
