"""The scans that a command needs, and the time, disk and files that they should take."""

import logging
import platform
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np

from scanner.core.version import VERSION
from scanner.engines.base import create_engine
from scanner.exports.targets import Target, files_of
from scanner.models.kind import Kind
from scanner.models.model import Model, join_factors
from scanner.pipeline.reuse import Reuse
from scanner.store.layout import Layout
from scanner.store.queries import Store
from scanner.store.scans import Scan, track_bin

logger = logging.getLogger(__name__)

_CHUNKS_PER_WORKER = 32  # so that the last ones leave few workers idle
_DEFAULT_CHUNKS = (2_000_000, 1_000_000, 500_000, 250_000)
_MAX_CHUNKS = 5000  # each is two files until the scan is finished, and quotas count files
_BASES_PER_HANDOUT = 2000  # scored by a core while the scheduler hands out a task
_MAX_BINS = 1_000_000  # which an export holds at once
_MAX_TRACK_VALUES = 64_000_000  # of all models, which a worker holds compressed
_MAX_NAMED = 20  # in a message


def _chunk_bins(layout: Layout, chunk: int | None, workers: int, factors: list[Model]) -> int:
    layout, models = layout.with_bin(track_bin(layout.bin, factors[0].step)), len(factors)
    if chunk:
        return max(int(chunk) // layout.bin, 1)
    for bases in _DEFAULT_CHUNKS:
        bins = max(bases // layout.bin, 1)
        count = len(layout.chunks(bins))
        enough = count > min(_CHUNKS_PER_WORKER * workers, _MAX_CHUNKS // 2)
        enough |= count >= workers and bases * models < 2 * _BASES_PER_HANDOUT * workers
        # Where storing a chunk costs more than scoring it:
        enough |= factors[0].kind.scan_overhead > 2 and count >= workers
        if enough and bins <= min(_MAX_BINS, _MAX_TRACK_VALUES // models):
            break
    return bins


def plan_scans(
    store: Store, reuse: Reuse, track: bool, chunk: int | None, workers: int
) -> list[Scan]:
    """Return the scans that have work to do, adding some for the models that need a new one.

    Kinds of model share no scan: they differ in device, in gaps and in what is kept.
    """
    if done := [name for name, scan in reuse.scans.items() if scan.is_complete]:
        names = ", ".join(done) if len(done) <= _MAX_NAMED else f"{len(done):,} of the factors"
        logger.info(f"{store.path} already has {names}")
    wanted = set(reuse.scans.values())
    by_kind: dict[Kind, list[Model]] = {}
    for model in sorted(reuse.new, key=lambda model: model.kind.is_baseline):
        by_kind.setdefault(model.kind, []).append(model)
    batches = (
        models[first : first + kind.factors_per_scan]
        for kind, models in by_kind.items()
        for first in range(0, len(models), kind.factors_per_scan)
    )
    for new in batches:
        versions = {name: version(name) for name in ("numpy", "numba", "numcodecs")}
        versions |= {"tfbs-scan": VERSION, "python": platform.python_version()}
        chunk_bins = _chunk_bins(store.layout, chunk, workers, new)
        scans, scan = store.scans, Scan.create(store.root, new, chunk_bins, track, versions)
        scans.append(scan)
        wanted.add(scan)
    return [scan for scan in store.scans if scan in wanted and not scan.is_complete]


# As measured for CTCF on human sequence.
_STORE_BYTES_PER_BIN = 0.45
_BIGWIG_BYTES_PER_BIN = 1.0
_CANDIDATES_PER_BASE = 0.002
_BYTES_PER_CANDIDATE = 20  # in its part and in its table, which briefly lie side by side
_FILES_PER_STORE, _FILES_PER_MODEL, _CANDIDATES_PER_FILE = 40, 20, 2**20 // 6
_TRIAL_SECONDS, _TRIAL_BASES = 0.2, 2**21


@dataclass(frozen=True)
class Forecast:
    """What is still to come. Gaps count as sequence, though they cost almost nothing."""

    parts: int
    chunks: int
    bases: int
    core_seconds: float
    store_bytes: int
    export_bytes: int
    files: int  # at most, and counting folders


def seconds_per_base(engine: str, model: Model, strand: str) -> float:
    """Time one core of this machine, on ever more bases until the trial is long enough."""
    scorer, rng = create_engine(engine, model), np.random.default_rng(0)
    length, seconds = 400, 0.0
    scorer.logits(np.zeros(length, np.uint8), strand)  # compiles
    while seconds < _TRIAL_SECONDS and length < _TRIAL_BASES:
        length *= 2
        codes, began = rng.integers(4, size=length, dtype=np.uint8), time.thread_time()
        scorer.logits(codes, strand)
        seconds = time.thread_time() - began
    return model.kind.scan_overhead * seconds / length


def forecast(
    layout: Layout, scans: Sequence[Scan], targets: Sequence[Target], engine: str, strand: str
) -> Forecast:
    """Describe the work left as one part."""
    whole = layout.total_bases
    chunks = bases = 0
    seconds, store_bytes, files = 0.0, 0.0, float(_FILES_PER_STORE + len(files_of(targets)))
    for scan in scans:
        missing, models, has_track = scan.missing_chunks(), scan.models, scan.record.has_track
        left = sum(scan.layout.bases(scan.bins_of(chunk)) for chunk in missing)
        chunks, bases = chunks + len(missing), bases + left
        networks = join_factors(models)
        seconds += left * len(networks) * seconds_per_base(engine, networks[0], strand)
        per_base = _CANDIDATES_PER_BASE * _BYTES_PER_CANDIDATE
        per_base += has_track * _STORE_BYTES_PER_BIN / scan.layout.bin
        store_bytes += left * len(models) * per_base
        per_model = _FILES_PER_MODEL + whole * _CANDIDATES_PER_BASE / _CANDIDATES_PER_FILE
        files += len(missing) * (1 + has_track) + len(models) * per_model
    tracks = sum(target.is_track for target in targets)
    export_bytes = tracks * whole / layout.bin * _BIGWIG_BYTES_PER_BIN
    return Forecast(1, chunks, bases, seconds, int(store_bytes), int(export_bytes), int(files))
