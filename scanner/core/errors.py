"""The failures that users are expected to meet."""

import importlib.util
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any


class ScanError(Exception):
    """Bad input or a fault, with a message that names the place and the cure."""


class UsageError(ScanError, ValueError):
    """An option that has no meaning, or options that contradict each other."""


def require_choice(option: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise UsageError(f"{option} must be one of {', '.join(choices)}, not {value!r}")


def require_between(option: str, value: int | None, low: int, high: int) -> None:
    if value is not None and not (low <= value <= high and value == int(value)):
        raise UsageError(f"{option} must be a whole number from {low:,} to {high:,}, not {value}")


def require_extra(module: str, extra: str, purpose: str) -> None:
    """Stop with the install command unless an optional dependency is there."""
    if importlib.util.find_spec(module) is None:
        raise ScanError(
            f"{purpose} needs {module}: run pip install '.[{extra}]' in the tfbs-scan source folder"
        )


def first_few(names: Collection[str], few: int = 3) -> str:
    return ", ".join(name[:60] for name in islice(names, few)) + ", …" * (len(names) > few)


def listing(names: Collection[str]) -> str:
    """Name them all, or as many as a message can hold and how many there are besides."""
    return first_few(names, 20).replace(", …", f" and {len(names) - 20:,} more")


@contextmanager
def quiet_pysam() -> Iterator[Any]:
    """Give pysam, without the messages that its C library prints beside ours."""
    import pysam

    verbosity = pysam.set_verbosity(0)
    try:
        yield pysam
    finally:
        pysam.set_verbosity(verbosity)
