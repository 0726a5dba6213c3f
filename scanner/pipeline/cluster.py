"""Running a scan's tasks on the user's own Dask cluster."""

import asyncio
import contextlib
import importlib.metadata
import logging
import os
import queue
import re
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, input_file
from scanner.core.version import VERSION
from scanner.engines.base import resolve_engine
from scanner.engines.devices import choose_devices, describe, trial_models
from scanner.genome.references import GenomeFile
from scanner.models.model import Model
from scanner.pipeline.chunks import ATTEMPTS, ChunkError, Job, scan_chunk
from scanner.pipeline.runners import Runner
from scanner.store.scans import Scan
from scanner.store.storage import PARTIAL, Storage

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

Scheduler: TypeAlias = "PathLike | Client"

_ADDRESS = re.compile(r"\w+://.*|[^/]+:\d+")
_DIED = "every worker that took the task died; give the workers more memory"
_QUIET_SECONDS = 60  # without a result, before asking whether any worker is left


class ClusterRunner(Runner):
    def __init__(self, client: Any, engine: str, device: str, places: dict[str, str]) -> None:
        self._client, self.engine, self.device = client, engine, device
        self.workers = max(sum(client.nthreads(list(places)).values()), 1)
        kinds = Counter(places.values()).most_common()
        self.where = f"a cluster ({'; '.join(f'{count} × {kind}' for kind, count in kinds)})"
        self.map_tasks = self._map

    def _run(
        self, job: Job, scan: Scan, chunks: Sequence[int], on_done: Callable[[int], None]
    ) -> None:
        from distributed import KilledWorker

        with self._submitted(partial(scan_chunk, job), chunks) as ended:
            for chunk, future in ended:
                try:
                    if future.status != "finished":  # fetching would double the scheduler's work
                        future.result()
                except KilledWorker as error:
                    raise ChunkError.of(scan, chunk, _DIED) from error
                on_done(chunk)

    def _map(self, function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        from distributed import KilledWorker

        with self._submitted(function, items) as ended:
            try:
                yield from (future.result() for _, future in ended)
            except KilledWorker as error:
                raise ScanError(f"writing the results failed: {_DIED}") from error

    @contextlib.contextmanager
    def _submitted(
        self, function: Callable[[Any], Any], items: Sequence[Any]
    ) -> Iterator[Iterator[tuple[Any, Any]]]:
        """Yield each item with its future as they end, and withdraw the rest on leaving."""
        ended: queue.SimpleQueue[Any] = queue.SimpleQueue()
        futures = self._client.map(function, items, pure=False, retries=ATTEMPTS - 1)
        waiting = dict(zip(futures, items, strict=True))
        for future in futures:
            future.add_done_callback(ended.put)

        def as_they_end() -> Iterator[tuple[Any, Any]]:
            while waiting:
                future = self._next(ended)
                yield waiting.pop(future), future
                future.release()  # or losing its worker would have the task done again

        try:
            yield as_they_end()
        finally:
            for future in futures:
                future.release()

    def _next(self, ended: queue.SimpleQueue[Any]) -> Any:
        while True:
            with contextlib.suppress(queue.Empty):
                return ended.get(timeout=_QUIET_SECONDS)
            if self._client.status == "running" and not self._client.nthreads():
                logger.warning("the cluster has no worker left; waiting for one")


@contextlib.contextmanager
def connect(
    scheduler: Scheduler,
    engine: str,
    device: str,
    models: Sequence[Model],
    genome: GenomeFile,
    storage: Storage,
) -> Iterator[ClusterRunner]:
    """Yield a runner once every worker has shown that it can do this scan's work."""
    with _loss_explained(), _client_for(scheduler) as client:
        if not client.nthreads():
            logger.warning("the cluster has no worker yet; waiting for one")
            while not client.nthreads():
                time.sleep(0.2)
        _require_same_version(client)
        trial = partial(_try_worker, engine, device, trial_models(engine, models), genome, storage)
        yield ClusterRunner(client, engine, device, _try_workers(client, trial, storage))


@contextlib.contextmanager
def _loss_explained() -> Iterator[None]:
    from distributed.comm import CommClosedError

    try:
        yield
    except (CancelledError, CommClosedError) as error:
        raise ScanError(
            "the Dask scheduler was lost or restarted; "
            "the same command goes on from the chunks that are done"
        ) from error


@contextlib.contextmanager
def _client_for(scheduler: Scheduler) -> Iterator[Any]:
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    if isinstance(scheduler, Client):
        yield scheduler
        return
    text = os.fspath(scheduler)
    where = {"address": text}
    if not _ADDRESS.fullmatch(text):
        where = {"scheduler_file": str(input_file(text, "scheduler"))}
    with silence_logging_cmgr(logging.CRITICAL):
        try:
            client = Client(**where, set_as_default=False)
        except (KeyError, OSError, ValueError) as error:
            raise ScanError(
                f"cannot reach a Dask scheduler by {text}: {error}; check that it is running"
            ) from error
        with client:
            yield client


def _ask_workers(client: Any, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Return each worker's answer or error, but for those lost meanwhile."""
    answers = client.run(function, *arguments, on_error="return")
    return {it: answer for it, answer in answers.items() if not isinstance(answer, OSError)}


def _require_same_version(client: Any) -> None:
    # A function of the standard library, which a node without this package can run too.
    question = importlib.metadata.version, "tfbs-scan"
    answers = {f"the worker {it}": answer for it, answer in _ask_workers(client, *question).items()}
    try:
        answers["the scheduler"] = client.run_on_scheduler(*question)
    except importlib.metadata.PackageNotFoundError as error:
        answers["the scheduler"] = error
    for node, answer in answers.items():
        if answer != VERSION:
            has = f"tfbs-scan {answer}" if isinstance(answer, str) else "no tfbs-scan"
            raise ScanError(f"{node} has {has}; start it with tfbs-scan {VERSION} installed")


def _try_worker(
    engine: str, device: str, models: Sequence[Model], genome: GenomeFile, storage: Storage
) -> tuple[str, str, list[tuple[int, str]]]:
    """Return this worker's devices, the key of a file that it wrote to the store, and notices."""
    notices: list[tuple[int, str]] = []
    engine = resolve_engine(engine, *models)
    devices = choose_devices(device, engine, models, notify=lambda *it: notices.append(it))
    try:
        genome.require_same()
        genome.open()
    except OSError as error:
        raise ScanError(f"{error}; every node must be able to read the genome") from error
    key = f"{PARTIAL}{uuid.uuid4().hex}"
    try:
        storage.write(key, b"")
    except Exception as error:
        raise ScanError(_unshared(storage, error)) from error
    return describe(devices), key, notices


def _unshared(storage: Storage, cause: object) -> str:
    return f"{cause}; put {storage.location.name} where every node can write it, with --store"


async def _off_the_loop(function: Callable[[], Any]) -> Any:
    return await asyncio.to_thread(function)  # a busy event loop would look like a dead worker


def _try_workers(client: Any, trial: Callable[[], Any], storage: Storage) -> dict[str, str]:
    answers = _ask_workers(client, _off_the_loop, trial)
    written = {name for name in storage.names() if name.startswith(PARTIAL)}
    for name in written:
        storage.delete(name)
    for worker, answer in answers.items():
        if not isinstance(answer, Exception) and answer[1] not in written:
            answer = ScanError(_unshared(storage, "it sees another store at that path"))
        if isinstance(answer, Exception):
            raise ScanError(f"the worker {worker} cannot take part: {answer}") from answer
    notices = Counter(notice for *_, own in answers.values() for notice in own)
    for (level, text), count in notices.items():
        logger.log(level, f"on {count} worker(s), {text}")
    return {worker: devices for worker, (devices, *_) in answers.items()}
