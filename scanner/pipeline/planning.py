"""Turning a scan's options into scans in a store, ready to run."""

import logging
import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from scanner.errors import require_between, require_choice
from scanner.models.model import Model
from scanner.pipeline.reuse import find_scan
from scanner.store.editing import add_scan
from scanner.store.layout import Layout
from scanner.store.scans import Scan
from scanner.store.store import Store
from scanner.version import VERSION

logger = logging.getLogger(__name__)

MAX_BIN = 1_000_000
MIN_CHUNK, MAX_CHUNK = 100, 100_000_000
_CHUNKS_PER_WORKER = 32  # so that the last ones leave few workers idle
_DEFAULT_CHUNKS = (2_000_000, 1_000_000, 500_000, 250_000)
_MAX_CHUNKS = 5000  # each is two files until the scan is finished, and quotas count files
_BASES_PER_HANDOUT = 2000  # scored by a core while the scheduler hands out a task
_MAX_BINS = 1_000_000  # which an export holds at once
_MAX_TRACK_VALUES = 64_000_000  # of all models, which a worker holds compressed
_MAX_NAMED = 20  # in a message
_MAX_MATRICES = 256  # in a scan; more would need smaller chunks, which are slower to export


def scoring_options(bin: int, bin_stat: str, strand: str) -> dict[str, Any]:
    require_choice("--bin-stat", bin_stat, ("mean", "max"))
    require_choice("--strand", strand, ("both", "forward", "reverse"))
    require_between("--bin", bin, 1, MAX_BIN)
    return {"bin": int(bin), "bin_stat": bin_stat, "strand": strand}


def _chunk_bins(
    layout: Layout, chunk: int | None, workers: int, models: int, are_matrices: bool = False
) -> int:
    if chunk:
        return max(int(chunk) // layout.bin, 1)
    for bases in _DEFAULT_CHUNKS:
        bins = max(bases // layout.bin, 1)
        count = len(layout.chunks(bins))
        enough = count > min(_CHUNKS_PER_WORKER * workers, _MAX_CHUNKS // 2)
        enough |= count >= workers and bases * models < 2 * _BASES_PER_HANDOUT * workers
        enough |= are_matrices and count >= workers  # storing a chunk costs more than scoring it
        if enough and bins <= min(_MAX_BINS, _MAX_TRACK_VALUES // models):
            break
    return bins


def plan_scans(
    store: Store, models: Sequence[Model], track: bool, chunk: int | None, workers: int
) -> list[Scan]:
    """Return the unfinished scans that `models` need, adding some for those that have none.

    Networks and matrices share no scan: they differ in device, in gaps and in what is kept.
    """
    found = [find_scan(store, model, track) for model in models]
    if done := [
        model.name for model, scan in zip(models, found, strict=True) if scan and scan.finished
    ]:
        names = ", ".join(done) if len(done) <= _MAX_NAMED else f"{len(done):,} of the factors"
        logger.info(f"{store.path} already has {names}")
    lacking = [model for model, scan in zip(models, found, strict=True) if scan is None]
    networks, matrices = ([it for it in lacking if it.is_matrix == kind] for kind in (False, True))
    batches = [matrices[i : i + _MAX_MATRICES] for i in range(0, len(matrices), _MAX_MATRICES)]
    for new in filter(None, [networks, *batches]):
        versions = {name: version(name) for name in ("numpy", "numba", "zarr")}
        versions |= {"tfbs-scan": VERSION, "python": platform.python_version()}
        chunk_bins = _chunk_bins(store.layout, chunk, workers, len(new), new[0].is_matrix)
        found.append(add_scan(store, new, chunk_bins, track, {"versions": versions}))
    return [scan for scan in store.scans if scan in found and not scan.finished]
