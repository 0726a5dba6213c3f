"""How a step that has independent tasks asks for them to be run."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from typing import Any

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


def map_ahead(function: Callable[[Any], Any], items: Sequence[Any], threads: int) -> Iterator[Any]:
    """Yield results in order, with at most `threads` more of them made in advance."""
    if min(threads, len(items)) <= 1:
        yield from map(function, items)
        return
    with ThreadPool(threads) as pool:
        coming = [pool.apply_async(function, [item]) for item in items[:threads]]
        for item in items[threads:]:
            coming.append(pool.apply_async(function, [item]))
            yield coming.pop(0).get()
        yield from (result.get() for result in coming)
