"""Running a scan's tasks on this machine, in this thread or on Dask."""

import contextlib
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from scanner.core.progress import progress_bar
from scanner.core.threads import TaskMap, available_cores, on_threads
from scanner.engines.devices import describe
from scanner.genome.references import GenomeFile
from scanner.pipeline.chunks import ATTEMPTS, ChunkError, Job, scan_chunk
from scanner.store.scans import Scan

logger = logging.getLogger(__name__)

_MAX_THREADS_PER_GPU = 16  # each holds a chunk's logits in the GPU's memory


class Runner(ABC):
    """Somewhere to scan chunks, and to run the tasks that follow."""

    engine: str
    device = "auto"  # for workers that choose their own
    workers: int  # threads, over all nodes
    where: str  # the devices, in words
    map_tasks: TaskMap

    @abstractmethod
    def _run(
        self, job: Job, scan: Scan, chunks: Sequence[int], on_done: Callable[[int], None]
    ) -> None: ...

    def scan_chunks(
        self, scan: Scan, genome: GenomeFile, chunks: Sequence[int], quiet: bool
    ) -> int:
        """Scan those of `chunks` that are not done, and return the bases that were."""
        bases = {chunk: scan.layout.bases(scan.bins_of(chunk)) for chunk in chunks}
        missing, total = scan.missing_chunks(chunks), sum(bases.values())
        done = total - sum(bases[chunk] for chunk in missing)
        label = ", ".join(scan.names) if len(scan.names) <= 3 else f"{len(scan.names)} factors"
        if done:
            left = f"{len(missing):,} of {len(bases):,} chunks are left"
            logger.info(f"resuming {label}: {left} for {self.where}")
        else:
            team = f"{self.workers} worker(s) on {self.where}"
            logger.info(f"scanning {total:,} bp for {label} with {team}")
        job = Job(scan.storage.location.absolute(), scan.id, genome, self.engine, self.device)
        with progress_bar(label, total, done, unit="bp", shown=not quiet) as bar:
            self._run(job, scan, missing, lambda chunk: bar.update(bases[chunk]))
        return done


class LocalRunner(Runner):
    def __init__(self, engine: str, devices: Sequence[str], workers: int | None) -> None:
        self.engine = engine
        self.workers = workers or max(available_cores(), len(devices))
        self._devices = devices[: self.workers]
        self.where = describe(self._devices)
        self.map_tasks = on_threads(self.workers)

    def _run(
        self, job: Job, scan: Scan, chunks: Sequence[int], on_done: Callable[[int], None]
    ) -> None:
        if (threads := min(self.workers, len(chunks))) <= 1:
            for chunk in chunks:
                on_done(_scan_with_retries(job, chunk, self._devices[0]))
            return

        from distributed import as_completed

        with local_cluster(threads, self._devices) as client:
            futures = client.map(partial(_scan_on_own_device, job), chunks, pure=False)
            for future in as_completed(futures, loop=client.loop):
                on_done(future.result())


def _scan_with_retries(job: Job, chunk: int, device: str) -> int:
    for _ in range(ATTEMPTS - 1):
        with contextlib.suppress(ChunkError):
            return scan_chunk(job, chunk, device)
    return scan_chunk(job, chunk, device)


def _scan_on_own_device(job: Job, chunk: int) -> int:
    from distributed import get_worker

    return _scan_with_retries(job, chunk, get_worker().name)


def share_threads(workers: int, devices: Sequence[str]) -> dict[str, int]:
    """Deal `workers` threads to the devices, leaving out those that get none."""
    if list(devices) != ["cpu"]:
        workers = min(workers, _MAX_THREADS_PER_GPU * len(devices))
    threads = (len(range(turn, workers, len(devices))) for turn in range(len(devices)))
    return {device: count for device, count in zip(devices, threads, strict=True) if count}


@contextmanager
def local_cluster(workers: int, devices: Sequence[str] = ("cpu",)) -> Iterator[Any]:
    """Start Dask inside this process, with one Dask worker for each device and named after it.

    The kernels release the GIL, so threads do as well as processes, without a second of start-up,
    a copy of the libraries each, or a scheduler port that other users of the machine could reach.
    While one of a GPU's threads waits for the GPU, the others read, call peaks and compress.
    """
    import dask
    from distributed import Client, Scheduler, SpecCluster, Worker
    from distributed.comm import inproc

    class PromptWorker(Worker):
        async def close(self, *arguments: Any, **options: Any) -> Any:
            """Leave the chunks under way: with TorchScript, Ctrl-C would wait minutes for them."""
            return await super().close(*arguments, **{**options, "executor_wait": False})

    # Otherwise Dask names itself by asking for a route to a public address, and warns if offline.
    inproc.global_manager._ip = inproc.global_manager._ip or "127.0.0.1"
    # Dask opens an HTTP port even with no dashboard, by default on every interface.
    node = {"protocol": "inproc://", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,
    }
    scheduler = {"cls": Scheduler, "options": {**node, "port": 0}}
    by_device = {
        device: {"cls": PromptWorker, "options": {**node, "nthreads": threads, "memory_limit": 0}}
        for device, threads in share_threads(workers, devices).items()
    }
    with (
        dask.config.set(settings),
        SpecCluster(by_device, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client
