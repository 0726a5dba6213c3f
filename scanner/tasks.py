"""How a step that has independent tasks asks for them to be run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from functools import partial
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import Any, TypeVar

from scanner.progress import progress_bar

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
