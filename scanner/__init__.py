"""Map where transcription factors bind a genome, from DNA sequence and shape."""

import importlib
from typing import TYPE_CHECKING, Any

from scanner.errors import ScanError, UsageError
from scanner.version import VERSION

if TYPE_CHECKING:
    from scanner.analysis.score import score_sequences
    from scanner.analysis.shape import shape_tracks
    from scanner.engines.archive import export_torchscript
    from scanner.exports.export import export
    from scanner.models.architectures.matrix import matrix_model
    from scanner.models.catalog import load_model, shipped_models
    from scanner.motifs.loading import load_motif, load_motifs
    from scanner.pipeline.job_array import finish, part, plan
    from scanner.pipeline.scan import scan
    from scanner.store.store import open_store
    from scanner.training.evaluate import evaluate
    from scanner.training.train import train
    from scanner.variants.score import score_variants
    from scanner.view.viewer import view_store

__version__ = VERSION
__all__ = [
    "ScanError",
    "UsageError",
    "evaluate",
    "export",
    "export_torchscript",
    "finish",
    "load_model",
    "load_motif",
    "load_motifs",
    "matrix_model",
    "open_store",
    "part",
    "plan",
    "scan",
    "score_sequences",
    "score_variants",
    "shape_tracks",
    "shipped_models",
    "train",
    "view_store",
]

# Imported on first use, so that --help is quick and the engines need neither zarr nor Dask.
_HOMES = {
    "evaluate": "training.evaluate",
    "export": "exports.export",
    "export_torchscript": "engines.archive",
    "finish": "pipeline.job_array",
    "load_model": "models.catalog",
    "load_motif": "motifs.loading",
    "load_motifs": "motifs.loading",
    "matrix_model": "models.architectures.matrix",
    "open_store": "store.store",
    "part": "pipeline.job_array",
    "plan": "pipeline.job_array",
    "scan": "pipeline.scan",
    "score_sequences": "analysis.score",
    "score_variants": "variants.score",
    "shape_tracks": "analysis.shape",
    "shipped_models": "models.catalog",
    "train": "training.train",
    "view_store": "view.viewer",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scanner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"scanner.{_HOMES[name]}"), name)
