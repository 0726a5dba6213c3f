"""A progress bar on a terminal, and a plain line now and then anywhere else."""

import sys
from typing import Any

from tqdm import tqdm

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
