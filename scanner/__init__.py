"""Map where transcription factors bind a genome, from DNA sequence and shape."""

import importlib
from typing import TYPE_CHECKING, Any

from scanner.errors import ScanError as ScanError
from scanner.errors import UsageError as UsageError
from scanner.version import VERSION

if TYPE_CHECKING:
    from scanner.analysis.cobinding.cobinding import cobinding as cobinding
    from scanner.analysis.explain.explain import explain as explain
    from scanner.analysis.score import score_sequences as score_sequences
    from scanner.analysis.shape import shape_tracks as shape_tracks
    from scanner.engines.archive import export_torchscript as export_torchscript
    from scanner.exports.export import export as export
    from scanner.models.architectures.matrix import matrix_model as matrix_model
    from scanner.models.catalog import load_model as load_model
    from scanner.models.catalog import shipped_models as shipped_models
    from scanner.motifs.discover import discover_motifs as discover_motifs
    from scanner.motifs.fit import fit_motif as fit_motif
    from scanner.motifs.loading import load_motif as load_motif
    from scanner.motifs.loading import load_motifs as load_motifs
    from scanner.pipeline.job_array import finish as finish
    from scanner.pipeline.job_array import part as part
    from scanner.pipeline.job_array import plan as plan
    from scanner.pipeline.scan import scan as scan
    from scanner.sequences.dispatch import evaluate as evaluate
    from scanner.sequences.dispatch import train as train
    from scanner.store.store import open_store as open_store
    from scanner.variants.score import score_variants as score_variants
    from scanner.view.viewer import view_store as view_store

# Imported on first use, so that --help is quick and the engines need neither zarr nor Dask.
_HOMES = {
    "cobinding": "analysis.cobinding.cobinding",
    "discover_motifs": "motifs.discover",
    "evaluate": "sequences.dispatch",
    "explain": "analysis.explain.explain",
    "export": "exports.export",
    "export_torchscript": "engines.archive",
    "finish": "pipeline.job_array",
    "fit_motif": "motifs.fit",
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
    "train": "sequences.dispatch",
    "view_store": "view.viewer",
}
__all__ = ["ScanError", "UsageError", *_HOMES]
__version__ = VERSION


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scanner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"scanner.{_HOMES[name]}"), name)
