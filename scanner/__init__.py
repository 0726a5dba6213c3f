"""Map where transcription factors bind a genome, from DNA sequence and shape."""

import importlib
from typing import TYPE_CHECKING, Any

from scanner.errors import ScanError, UsageError
from scanner.version import VERSION

if TYPE_CHECKING:
    from scanner.exports.export import export
    from scanner.models.catalog import load_model, shipped_models
    from scanner.pipeline.scan import scan
    from scanner.store.store import open_store
    from scanner.training.evaluate import evaluate
    from scanner.training.train import train

__version__ = VERSION
__all__ = [
    "ScanError",
    "UsageError",
    "evaluate",
    "export",
    "load_model",
    "open_store",
    "scan",
    "shipped_models",
    "train",
]

# Imported on first use, so that --help is quick and the engines need neither zarr nor Dask.
_HOMES = {
    "evaluate": "training.evaluate",
    "export": "exports.export",
    "load_model": "models.catalog",
    "open_store": "store.store",
    "scan": "pipeline.scan",
    "shipped_models": "models.catalog",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scanner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"scanner.{_HOMES[name]}"), name)
