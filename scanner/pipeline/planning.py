"""Turning a scan's options into scans in a store, ready to run."""

import logging
import platform
from importlib.metadata import version

from scanner.pipeline.reuse import Reuse
from scanner.store.layout import Layout
from scanner.store.scans import Scan
from scanner.store.store import Store
from scanner.version import VERSION

logger = logging.getLogger(__name__)

_CHUNKS_PER_WORKER = 32  # so that the last ones leave few workers idle
_DEFAULT_CHUNKS = (2_000_000, 1_000_000, 500_000, 250_000)
_MAX_CHUNKS = 5000  # each is two files until the scan is finished, and quotas count files
_BASES_PER_HANDOUT = 2000  # scored by a core while the scheduler hands out a task
_MAX_BINS = 1_000_000  # which an export holds at once
_MAX_TRACK_VALUES = 64_000_000  # of all models, which a worker holds compressed
_MAX_NAMED = 20  # in a message
_MAX_MATRICES = 256  # in a scan; more would need smaller chunks, which are slower to export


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
    store: Store, reuse: Reuse, track: bool, chunk: int | None, workers: int
) -> list[Scan]:
    """Return the scans that have work to do, adding some for the models that need a new one.

    Networks and matrices share no scan: they differ in device, in gaps and in what is kept.
    """
    if done := [name for name, scan in reuse.scans.items() if scan.is_complete]:
        names = ", ".join(done) if len(done) <= _MAX_NAMED else f"{len(done):,} of the factors"
        logger.info(f"{store.path} already has {names}")
    wanted = set(reuse.scans.values())
    networks, matrices = (
        [it for it in reuse.new if it.is_matrix == kind] for kind in (False, True)
    )
    batches = [matrices[i : i + _MAX_MATRICES] for i in range(0, len(matrices), _MAX_MATRICES)]
    for new in filter(None, [networks, *batches]):
        versions = {name: version(name) for name in ("numpy", "numba", "numcodecs")}
        versions |= {"tfbs-scan": VERSION, "python": platform.python_version()}
        chunk_bins = _chunk_bins(store.layout, chunk, workers, len(new), new[0].is_matrix)
        scans, scan = store.scans, Scan.create(store.root, new, chunk_bins, track, versions)
        scans.append(scan)
        wanted.add(scan)
    return [scan for scan in store.scans if scan in wanted and not scan.is_complete]
