"""The time, disk and files that a planned scan should take."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scanner.engines import create_engine
from scanner.exports.targets import Target, files_of
from scanner.models.model import Model
from scanner.store.layout import Layout
from scanner.store.scans import Scan

# As measured for CTCF on human sequence.
_STORE_BYTES_PER_BIN = 0.45
_BIGWIG_BYTES_PER_BIN = 1.0
_CANDIDATES_PER_BASE = 0.002
_BYTES_PER_CANDIDATE = 20  # in its part and in its table, which briefly lie side by side
_FILES_PER_STORE, _FILES_PER_MODEL, _CANDIDATES_PER_FILE = 40, 20, 2**20 // 6
_TRIAL_SECONDS, _TRIAL_BASES = 0.2, 2**21
_OVERHEAD = 1.1  # reading, bins, peaks and writing
_MATRIX_OVERHEAD = 4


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
    scorer.base_logits(np.zeros(length, np.uint8), strand)  # compiles
    while seconds < _TRIAL_SECONDS and length < _TRIAL_BASES:
        length *= 2
        codes, began = rng.integers(4, size=length, dtype=np.uint8), time.thread_time()
        scorer.base_logits(codes, strand)
        seconds = time.thread_time() - began
    return (_MATRIX_OVERHEAD if model.is_matrix else _OVERHEAD) * seconds / length


def forecast(
    layout: Layout, scans: Sequence[Scan], targets: Sequence[Target], engine: str, strand: str
) -> Forecast:
    """Describe the work left as one part."""
    whole = layout.total_bases
    chunks = bases = 0
    seconds, store_bytes, files = 0.0, 0.0, float(_FILES_PER_STORE + len(files_of(targets)))
    for scan in scans:
        missing, models, has_track = scan.missing_chunks(), scan.models, scan.record.has_track
        left = sum(layout.bases(scan.bins_of(chunk)) for chunk in missing)
        chunks, bases = chunks + len(missing), bases + left
        seconds += left * len(models) * seconds_per_base(engine, models[0], strand)
        per_base = _CANDIDATES_PER_BASE * _BYTES_PER_CANDIDATE
        per_base += has_track * _STORE_BYTES_PER_BIN / layout.bin
        store_bytes += left * len(models) * per_base
        per_model = _FILES_PER_MODEL + whole * _CANDIDATES_PER_BASE / _CANDIDATES_PER_FILE
        files += len(missing) * (1 + has_track) + len(models) * per_model
    tracks = sum(target.is_track for target in targets)
    export_bytes = tracks * whole / layout.bin * _BIGWIG_BYTES_PER_BIN
    return Forecast(1, chunks, bases, seconds, int(store_bytes), int(export_bytes), int(files))
