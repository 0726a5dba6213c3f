"""Map where transcription factors bind a genome, from DNA sequence and shape."""

import importlib
from typing import TYPE_CHECKING, Any

from scanner.core.errors import ScanError as ScanError
from scanner.core.errors import UsageError as UsageError
from scanner.core.version import VERSION

if TYPE_CHECKING:
    from scanner.analysis.annotation import annotate as annotate
    from scanner.analysis.best_windows import score_sequences as score_sequences
    from scanner.analysis.cobinding import cobinding as cobinding
    from scanner.analysis.enrichment import enrich as enrich
    from scanner.analysis.explain.explanation import explain as explain
    from scanner.analysis.region_scores import score_regions as score_regions
    from scanner.analysis.shape_tracks import shape_tracks as shape_tracks
    from scanner.analysis.variants.reporting import score_variants as score_variants
    from scanner.exports.exporting import export as export
    from scanner.exports.exporting import export_torchscript as export_torchscript
    from scanner.exports.exporting import torch_module as torch_module
    from scanner.figures.plotting import plot as plot
    from scanner.models.catalog import load_model as load_model
    from scanner.models.catalog import shipped_models as shipped_models
    from scanner.models.weight_matrix import matrix_model as matrix_model
    from scanner.motifs.discovery import discover_motifs as discover_motifs
    from scanner.motifs.energy_fitting import fit_motif as fit_motif
    from scanner.motifs.matrix_loading import load_motif as load_motif
    from scanner.motifs.matrix_loading import load_motifs as load_motifs
    from scanner.page.viewer import view_store as view_store
    from scanner.pipeline.job_array import finish as finish
    from scanner.pipeline.job_array import part as part
    from scanner.pipeline.job_array import plan as plan
    from scanner.pipeline.scanning import scan as scan
    from scanner.store.queries import open_store as open_store
    from scanner.training.evaluation import evaluate as evaluate
    from scanner.training.trainer import train as train

# Imported on first use, so that --help is quick and the engines need neither zarr nor Dask.
_HOMES = {
    "annotate": "analysis.annotation",
    "cobinding": "analysis.cobinding",
    "discover_motifs": "motifs.discovery",
    "enrich": "analysis.enrichment",
    "evaluate": "training.evaluation",
    "explain": "analysis.explain.explanation",
    "export": "exports.exporting",
    "export_torchscript": "exports.exporting",
    "finish": "pipeline.job_array",
    "fit_motif": "motifs.energy_fitting",
    "load_model": "models.catalog",
    "load_motif": "motifs.matrix_loading",
    "load_motifs": "motifs.matrix_loading",
    "matrix_model": "models.weight_matrix",
    "open_store": "store.queries",
    "part": "pipeline.job_array",
    "plan": "pipeline.job_array",
    "plot": "figures.plotting",
    "scan": "pipeline.scanning",
    "score_regions": "analysis.region_scores",
    "score_sequences": "analysis.best_windows",
    "score_variants": "analysis.variants.reporting",
    "shape_tracks": "analysis.shape_tracks",
    "shipped_models": "models.catalog",
    "torch_module": "exports.exporting",
    "train": "training.trainer",
    "view_store": "page.viewer",
}
__all__ = ["ScanError", "UsageError", *_HOMES]
__version__ = VERSION


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scanner' has no attribute {name!r}")
    return getattr(importlib.import_module(f"scanner.{_HOMES[name]}"), name)
