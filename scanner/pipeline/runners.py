"""Running chunks in this thread or on Dask."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from scanner.pipeline.chunk import Job, scan_chunk

_MAX_THREADS_PER_GPU = 16  # each holds a chunk's logits in the card's memory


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
    While one of a GPU's threads waits for the card, the others read, call peaks and compress.
    """
    import dask
    from distributed import Client, Scheduler, SpecCluster, Worker
    from distributed.comm import inproc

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
        device: {"cls": Worker, "options": {**node, "nthreads": threads, "memory_limit": 0}}
        for device, threads in share_threads(workers, devices).items()
    }
    with (
        dask.config.set(settings),
        SpecCluster(by_device, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def _scan_on_own_device(job: Job, chunk: int) -> int:
    from distributed import get_worker

    return scan_chunk(job, chunk, get_worker().name)


def run_chunks(
    job: Job,
    chunks: Sequence[int],
    workers: int,
    devices: Sequence[str],
    on_done: Callable[[int], None],
) -> None:
    if min(workers, len(chunks)) <= 1:
        for chunk in chunks:
            on_done(scan_chunk(job, chunk, devices[0]))
        return

    from distributed import as_completed

    with local_cluster(min(workers, len(chunks)), devices) as client:
        futures = client.map(_scan_on_own_device, [job] * len(chunks), chunks, pure=False)
        for future in as_completed(futures, loop=client.loop):
            on_done(future.result())
