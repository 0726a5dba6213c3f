"""The formats that a result can be written in, by file name ending."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from scanner.store.layout import Layout
from scanner.store.store import Result


@dataclass(frozen=True)
class Request:
    result: Result
    threshold: float
    threads: int


class Format(ABC):
    endings: tuple[str, ...]  # in lower case
    holds_peaks = True

    def check(self, layout: Layout) -> None:  # noqa: B027 (most formats have no limits)
        """Refuse a genome that the format cannot hold."""

    @abstractmethod
    def write(self, request: Request, path: Path) -> None: ...
