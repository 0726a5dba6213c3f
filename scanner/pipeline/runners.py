"""Running chunks in this thread or on Dask."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from scanner.pipeline.chunk import Job, scan_chunk


@contextmanager
def local_cluster(workers: int) -> Iterator[Any]:
    """Start Dask inside this process.

    The kernels release the GIL, so threads do as well as processes, without a second of start-up,
    a copy of the libraries each, or a scheduler port that other users of the machine could reach.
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
    worker = {"cls": Worker, "options": {**node, "nthreads": workers, "memory_limit": 0}}
    with (
        dask.config.set(settings),
        SpecCluster({0: worker}, scheduler, silence_logs=logging.CRITICAL) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def run_chunks(
    job: Job, chunks: Sequence[int], workers: int, on_done: Callable[[int], None]
) -> None:
    if min(workers, len(chunks)) <= 1:
        for chunk in chunks:
            on_done(scan_chunk(job, chunk))
        return

    from distributed import as_completed

    with local_cluster(min(workers, len(chunks))) as client:
        futures = client.map(scan_chunk, [job] * len(chunks), chunks, pure=False)
        for future in as_completed(futures, loop=client.loop):
            on_done(future.result())
