"""One chunk's work, the same wherever it runs."""

import functools
import itertools
import threading
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from scanner.accessibility.states import Openness
from scanner.core.errors import ScanError
from scanner.core.scores import NO_VALUE
from scanner.core.version import VERSION
from scanner.engines.base import Engine, create_engine
from scanner.engines.devices import choose_devices
from scanner.genome.references import GenomeFile, file_stamp
from scanner.genome.regions import places
from scanner.kinds.own_sites import mark_indirect
from scanner.models.model import join_factors
from scanner.pipeline.packing import pack
from scanner.pipeline.scorers import scorer_for
from scanner.store.peak_tables import ChunkBases
from scanner.store.scans import ChunkTrack, Scan
from scanner.store.storage import Location, storage_at


@dataclass(frozen=True)
class Job:
    store: Location
    scan_id: str
    genome: GenomeFile
    engine: str
    device: str  # as asked for; each worker of a cluster makes its own choice
    version: str = VERSION
    # Workers keep what they opened for a job, and a later run must not be given that.
    run: str = field(default_factory=lambda: uuid.uuid4().hex)


ATTEMPTS = 3


class ChunkError(ScanError):
    """A failure that another attempt may not meet."""

    @classmethod
    def of(cls, scan: Scan, chunk: int, cause: object) -> "ChunkError":
        return cls(
            f"scanning {scan.region_of(chunk)} failed: {str(cause) or repr(cause)}\n"
            "The same command goes on from the chunks that are done."
        )


class _Worker:
    """What the chunks of a job share within one process."""

    def __init__(self, job: Job) -> None:
        if job.version != VERSION:
            raise ScanError(
                f"this scan needs tfbs-scan {job.version}, not {VERSION}; install it on every node"
            )
        self.job = job
        self.scan = Scan(storage_at(job.store, writable=True), job.scan_id)
        self.models = join_factors(self.scan.models)
        self.options = self.scan.root.header.options
        self.stamp, self.genome = job.genome.require_same(), job.genome.open()
        sites = self.scan.root.open_sites()
        self.openness = Openness(sites) if sites else None
        self.engines: dict[str, list[Engine]] = {}

    @functools.cached_property
    def own_devices(self) -> Iterator[str]:
        return itertools.cycle(choose_devices(self.job.device, self.job.engine, self.models))

    def start(self, device: str) -> None:
        if device not in self.engines:
            engine = self.job.engine
            self.engines[device] = [create_engine(engine, its, device) for its in self.models]

    def run(self, chunk: int, device: str) -> None:
        scan, options, bins = self.scan, self.options, self.scan.bins_of(chunk)
        packed, peaks, engines = pack(self.genome, scan, chunk), [], self.engines[device]
        track = ChunkTrack(scan.record.chunk_bins) if scan.record.has_track else None
        stretches = places(packed.stretches[:, :1], packed.stretches[:, 1:])
        states = self.openness.states(stretches) if self.openness else None
        # A cell type may raise any logit, so none is too low to matter.
        may_skip = states is None and self.models[0].kind.skips_hidden_windows
        with scorer_for(packed, engines[0], may_skip) as scorer:
            for network, engine in zip(self.models, engines, strict=True):
                scorer.score(engine, options.strand)
                for row, model in enumerate(network.factors):
                    scorer.select(row)
                    if states is not None:
                        scorer.fit_to_cell_type(model, states)
                    if track:
                        values = np.full(bins.stop - bins.start, NO_VALUE, np.uint16)
                        use_max = options.bin_stat == "max"
                        scorer.fill_bins(packed.bin_spans, scan.layout.bin, use_max, values)
                        track.add(values)
                    called = mark_indirect(scorer.peaks(model), packed.codes, model)
                    peaks.append(packed.own_peaks(called))
        if file_stamp(Path(self.job.genome.path)) != self.stamp:
            raise ScanError(f"{self.job.genome.path} changed during the scan")
        self.scan.write_chunk(chunk, track, peaks, ChunkBases(packed.checksum, packed.known_bases))


_worker_for = functools.lru_cache(maxsize=2)(_Worker)
_STARTING = threading.Lock()


def scan_chunk(job: Job, chunk: int, device: str | None = None) -> int:
    """Score a chunk with each model, write it to the store, and return its number.

    Without `device`, this process's own devices take turns.
    """
    with _STARTING:
        worker = _worker_for(job)
        device = device or next(worker.own_devices)
        worker.start(device)
    try:
        worker.run(chunk, device)
    except Exception as error:
        raise ChunkError.of(worker.scan, chunk, error) from error
    return chunk
