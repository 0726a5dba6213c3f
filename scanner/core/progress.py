"""A progress bar on a terminal, and a plain line now and then anywhere else."""

import logging
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from tqdm import tqdm

if TYPE_CHECKING:
    pass

logger = logging.getLogger(__name__)

Item = TypeVar("Item")

_LINE = "{desc}: {percentage:.0f}% of {total_fmt}{unit}, {rate_fmt}, {remaining} left"
_SECONDS_BETWEEN_LINES = 10


class _Bar(tqdm):
    _has_begun = False

    def update(self, n: float = 1) -> None:
        """Time the work from the end of its first step, which may include compiling."""
        if self._has_begun or self.disable:
            super().update(n)
        else:
            self._has_begun = True
            self.n += n
            self.initial = self.last_print_n = self.n
            self.unpause()


class _Lines(_Bar):
    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        if msg is None and self.n:
            print(self, file=sys.stderr, flush=True)
        return False


def progress_bar(label: str, total: int, done: int = 0, *, unit: str, shown: bool) -> Any:
    """Return a context manager whose `update(amount)` advances the bar."""
    options: dict[str, Any] = {"desc": label, "total": total, "initial": done, "unit": unit}
    options |= {"unit_scale": True, "smoothing": 0.05, "miniters": 1, "disable": not shown}
    if sys.stderr.isatty():
        return _Bar(dynamic_ncols=True, **options)
    return _Lines(bar_format=_LINE, mininterval=_SECONDS_BETWEEN_LINES, leave=False, **options)


def with_progress(
    batches: Iterable[Item], size: Callable[[Item], int], unit: str, shown: bool
) -> Iterator[Item]:
    """Pass batches on, and now and then say how far a stream of unknown length has got."""
    done = 0
    started = last = time.monotonic()
    for batch in batches:
        yield batch
        done += size(batch)
        if shown and (now := time.monotonic()) - last >= _SECONDS_BETWEEN_LINES:
            logger.info(f"{done:,} {unit}, {done / (now - started):,.0f} a second")
            last = now


def in_bytes(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(count / 1e6, 1):.0f} MB"
