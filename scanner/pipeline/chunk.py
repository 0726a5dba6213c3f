"""One chunk's work, the same wherever it runs."""

import functools
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scanner.engines import Engine, create_engine
from scanner.errors import ScanError
from scanner.genome.opening import file_stamp, open_genome
from scanner.pipeline.packing import pack
from scanner.pipeline.scorers import scorer_for
from scanner.results import NO_VALUE
from scanner.store.store import checked_store, open_group


@dataclass(frozen=True)
class Job:
    """All that a worker is told. It has its own device, and reads the rest from the store."""

    store: Path
    scan_number: int
    scan_id: str
    genome: Path
    genome_stamp: str
    engine: str


class _Worker:
    """What the chunks of a job share within one process."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.store = checked_store(job.store, open_group(job.store, "r+"))
        self.scan = self.store.open_scan(job.scan_number)
        self.genome = open_genome(job.genome)
        self.engines: dict[str, list[Engine]] = {}

    def start(self, device: str) -> None:
        if device not in self.engines:
            models = self.scan.models
            self.engines[device] = [create_engine(self.job.engine, its, device) for its in models]

    def run(self, chunk: int, device: str) -> None:
        options, bins = self.store.header["options"], self.scan.bins_of(chunk)
        packed = pack(self.genome, self.scan.layout, bins)
        models, track, peaks = self.scan.models, None, []
        if self.scan.record["has_track"]:
            track = np.full((len(models), bins.stop - bins.start), NO_VALUE, np.uint16)
        with scorer_for(packed.codes, device) as scorer:
            for index, engine in enumerate(self.engines[device]):
                scorer.score(engine, options["strand"])
                if track is not None:
                    use_max = options["bin_stat"] == "max"
                    scorer.fill_bins(packed.bin_spans, options["bin"], use_max, track[index])
                peaks.append(packed.own_peaks(scorer.peaks(models[index].motif)))
        self._require_unchanged()
        self.scan.write_chunk(chunk, track, peaks, packed.checksum)

    def _require_unchanged(self) -> None:
        job = self.job
        if file_stamp(job.genome) != job.genome_stamp:
            raise ScanError(f"{job.genome} changed during the scan; run the same command again")
        if self.store.open_scan(job.scan_number).record.get("id") != job.scan_id:
            raise ScanError(f"another run has started {job.store} afresh")


_worker_for = functools.lru_cache(maxsize=2)(_Worker)
_STARTING = threading.Lock()


def scan_chunk(job: Job, chunk: int, device: str = "cpu") -> int:
    """Score a chunk with each model, write it to the store, and return its number."""
    with _STARTING:
        worker = _worker_for(job)
        worker.start(device)
    try:
        worker.run(chunk, device)
    except (OSError, MemoryError, RuntimeError) as error:
        region = worker.scan.layout.describe(worker.scan.bins_of(chunk))
        raise ScanError(
            f"scanning {region} into {job.store} failed: {str(error) or repr(error)}\n"
            "The same command goes on from the chunks that are done."
        ) from error
    return chunk
