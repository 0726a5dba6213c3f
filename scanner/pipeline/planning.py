"""The scans that a command needs, and the time, disk and files that they should take."""

import logging
import platform
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

from scanner.core.bases import N
from scanner.core.errors import ScanError, listing
from scanner.core.progress import in_bytes
from scanner.core.version import VERSION
from scanner.engines.base import create_engine
from scanner.exports.targets import Target, files_of
from scanner.models.model import Model, by_kind, join_factors
from scanner.pipeline.reuse import Reuse, Work
from scanner.store.layout import Layout
from scanner.store.queries import Store
from scanner.store.scans import Scan, track_bin
from scanner.store.storage import Location

logger = logging.getLogger(__name__)

_CHUNKS_PER_WORKER = 32  # so that the last ones leave few workers idle
_DEFAULT_CHUNKS = (2_000_000, 1_000_000, 500_000, 250_000)
_MAX_CHUNKS = 5000  # each is two files until the scan is finished, and quotas count files
_BASES_PER_HANDOUT = 2000  # scored by a core while the scheduler hands out a task
_MAX_BINS = 1_000_000  # which an export holds at once
_MAX_TRACK_VALUES = 64_000_000  # of all models, which a worker holds compressed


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
        logger.info(f"{store.path} already has {listing(done)}")
    wanted = set(reuse.scans.values())
    kinds = by_kind(sorted(reuse.new, key=lambda model: model.kind.is_baseline))
    batches = (
        models[first : first + kind.factors_per_scan]
        for kind, models in kinds.items()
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
_BIGWIG_TO_STORE = 2.2
_SURE_SHARE = 0.6  # of an estimate, which any real job reaches
_BYTES_PER_CANDIDATE = 20  # in its part and in its table, which briefly lie side by side
_FILES_PER_STORE, _FILES_PER_TABLE, _CANDIDATES_PER_FILE = 40, 20, 2**20 // 6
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


def _store_bytes_per_base(model: Model, layout: Layout, has_track: bool) -> float:
    track = has_track * model.kind.bytes_per_value / track_bin(layout.bin, model.step)
    return track + model.kind.peaks_per_base * _BYTES_PER_CANDIDATE


def _export_bytes_per_base(target: Target, model: Model, layout: Layout) -> float:
    """Peaks take next to nothing beside a track."""
    per_value = _BIGWIG_TO_STORE * model.kind.bytes_per_value
    return target.is_track * per_value / track_bin(layout.bin, model.step)


def require_room(location: Location, work: Work, reuse: Reuse, targets: Sequence[Target]) -> None:
    """Refuse new scans whose store and files will clearly not fit on their disks."""
    new, layout = {model.name: model for model in reuse.new}, work.layout
    needs = [
        (it.path.parent, _export_bytes_per_base(it, new[it.factor], layout))
        for it in targets
        if it.factor in new
    ]
    if isinstance(location, Path):
        needs += [(location, _store_bytes_per_base(it, layout, work.track)) for it in reuse.new]
    disks: dict[int, tuple[Path, float]] = {}
    for folder, per_base in needs:
        first, total = disks.get(disk := folder.stat().st_dev, (folder, 0))
        disks[disk] = first, total + per_base * layout.total_bases
    for folder, size in disks.values():
        free = shutil.disk_usage(folder).free
        if _SURE_SHARE * size > free:  # only then is it worth reading the genome
            size *= _known_share(work)
        if _SURE_SHARE * size > free:
            raise ScanError(
                f"this scan needs about {in_bytes(size)} at {folder}, where {in_bytes(free)} is "
                "free; make room, write elsewhere, or scan less, with fewer factors, --regions or "
                "--no-track"
            )


def _known_share(work: Work) -> float:
    """Sample the share of the selected bases that are no N: a gap takes no room."""
    contig, start, end = work.layout.regions.T
    ends = np.cumsum(end - start)
    samples = np.linspace(0, ends[-1], 1000, endpoint=False).astype(np.int64)
    rows = ends.searchsorted(samples, "right")
    places = zip(contig[rows].tolist(), (end[rows] - ends[rows] + samples).tolist(), strict=True)
    names = work.layout.names
    return float(np.mean([work.genome.read(names[it], at, at + 1)[0] < N for it, at in places]))


def forecast(work: Work, scans: Sequence[Scan], targets: Sequence[Target], engine: str) -> Forecast:
    """Describe the work left as one part."""
    layout, strand, by_name = (
        work.layout,
        work.header.options.strand,
        {it.name: it for it in work.models},
    )
    whole = layout.total_bases
    chunks = bases = 0
    seconds, store_bytes, files = 0.0, 0.0, float(_FILES_PER_STORE + len(files_of(targets)))
    for scan in scans:
        missing, models, has_track = scan.missing_chunks(), scan.models, scan.record.has_track
        left = sum(scan.layout.bases(scan.bins_of(chunk)) for chunk in missing)
        chunks, bases = chunks + len(missing), bases + left
        networks = join_factors(models)
        seconds += left * len(networks) * seconds_per_base(engine, networks[0], strand)
        store_bytes += left * len(models) * _store_bytes_per_base(models[0], layout, has_track)
        candidates = len(models) * whole * models[0].kind.peaks_per_base
        files += len(missing) * (1 + has_track) + candidates / _CANDIDATES_PER_FILE
        files += len(scan.first_of_each_table) * _FILES_PER_TABLE
    export_bytes = whole * sum(
        _export_bytes_per_base(it, by_name[it.factor], layout) for it in targets
    )
    return Forecast(1, chunks, bases, seconds, int(store_bytes), int(export_bytes), int(files))
