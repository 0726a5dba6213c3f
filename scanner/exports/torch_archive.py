"""A model as a TorchScript archive, for programs that have torch but not this package."""

import io
import json
import warnings
from pathlib import Path

from scanner.core.errors import require_extra
from scanner.core.paths import PathLike, new_output, written_whole
from scanner.models.catalog import load_model
from scanner.models.model import Model


def export_torchscript(model: PathLike | Model, out: PathLike, *, force: bool = False) -> Path:
    """Write a factor's model, a model file or a `Model` for `torch.jit.load`, with its card."""
    path = new_output(out, force, [model])
    chosen = model if isinstance(model, Model) else load_model(model)
    require_extra("torch", "torch", "exporting to TorchScript")
    import torch

    from scanner.engines.torchscript import script

    archive = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # torch deprecates TorchScript
        card = {"card.json": json.dumps(chosen.card)}
        torch.jit.save(script(chosen.kind.torch_module(chosen).eval()), archive, card)
    with written_whole(path) as partial:
        partial.write_bytes(archive.getvalue())
    return path
