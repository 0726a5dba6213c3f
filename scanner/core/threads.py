"""How many cores a run may use, and running independent tasks on them."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import TYPE_CHECKING, Any, TypeVar

from scanner.core.errors import require_between
from scanner.core.progress import progress_bar

if TYPE_CHECKING:
    pass

MAX_WORKERS = 4096

# SLURM, Grid Engine, LSF, PBS Pro and Torque. Not every site enforces a grant with cgroups.
_GRANTS = (
    "SLURM_CPUS_PER_TASK",
    "SLURM_CPUS_ON_NODE",
    "NSLOTS",
    "LSB_DJOB_NUMPROC",
    "NCPUS",
    "PBS_NUM_PPN",
)


def available_cores() -> int:
    """Count the cores that this job may use, by its affinity, its cgroup and its batch system."""
    from dask.system import cpu_count

    granted = [int(text) for name in _GRANTS if (text := os.environ.get(name, "")).isdecimal()]
    return min([cpu_count(), *filter(None, granted)])


def thread_count(workers: int | None) -> int:
    """Check `--workers`, or give its default."""
    require_between("--workers", workers, 1, MAX_WORKERS)
    return int(workers or available_cores())


Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Yields a function's result for each item, in any order. A task may run twice, or on another node.
TaskMap = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[Any]]


def on_threads(workers: int) -> TaskMap:
    return partial(_map_unordered, workers)


def _map_unordered(
    workers: int, function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    if min(workers, len(items)) <= 1:
        yield from map(function, items)
        return
    # Unlike an executor, this pool does not make Ctrl-C wait for the tasks under way.
    with ThreadPool(min(workers, len(items))) as pool:
        yield from pool.imap_unordered(function, items)


def map_ahead(
    function: Callable[[Any], Any], items: Iterable[Any], threads: int, ahead: int = 0
) -> Iterator[Any]:
    """Yield results in order, with at most `threads` + `ahead` more of them made in advance."""
    if isinstance(items, Sized):
        threads = min(threads, len(items))
    if threads <= 1:
        yield from map(function, items)
        return
    with ThreadPool(threads) as pool:
        coming: deque[AsyncResult[Any]] = deque()
        for item in items:
            coming.append(pool.apply_async(function, [item]))
            if len(coming) > threads + ahead:
                yield coming.popleft().get()
        yield from (result.get() for result in coming)


def in_threads(
    function: Callable[[Item], Outcome], items: Sequence[Item], workers: int, label: str | None
) -> list[Outcome]:
    """Apply a function that spends its time in kernels; a `label` shows the progress."""
    outcomes = []
    with progress_bar(label or "", len(items), unit=" parts", shown=label is not None) as bar:
        for outcome in map_ahead(function, items, workers):
            outcomes.append(outcome)
            bar.update(1)
    return outcomes


def score_batches_in_order(
    batches: Iterable[Item], scorers: Sequence[Callable[[Item], Outcome]], threads: int
) -> Iterator[tuple[Item, list[Outcome]]]:
    """Yield each batch, in order, with what each scorer makes of it.

    Each pair is a task, so that a short input with many models still uses every core. No more is
    read than keeps the threads busy.
    """
    pairs = ((batch, scorer) for batch in batches for scorer in scorers)
    done = map_ahead(lambda it: (it[0], it[1](it[0])), pairs, threads, threads + len(scorers))
    for group in zip(*[done] * len(scorers), strict=True):
        yield group[0][0], [result for _, result in group]
