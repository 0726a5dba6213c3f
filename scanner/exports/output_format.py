"""What every output format provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from isal import igzip

from scanner.core.errors import ScanError
from scanner.store.layout import Layout
from scanner.store.results import Result


@dataclass(frozen=True)
class Request:
    result: Result
    threshold: float
    threads: int
    others: tuple["Request", ...] = ()  # for the same file
    part: Layout | None = None  # the regions to write, if not all
    indirect: bool = False


class Format(ABC):
    index_ending: str | None = None  # added to the name, for a format with an index beside it

    def check(self, layout: Layout) -> None:  # noqa: B027 (most formats have no limits)
        """Refuse a genome that the format cannot hold."""

    def recipe(self, request: Request) -> str:
        """Name all that decides the file's content."""
        result = request.result
        whole = f"{result.scan.id} {result.index} {type(self).__name__} {request.threshold}"
        whole += " indirect" * request.indirect
        return f"{whole} {request.part.checksum}" if request.part else whole

    @abstractmethod
    def write(self, request: Request, path: Path) -> None: ...

    def write_index(self, path: Path, index: Path) -> None:
        raise NotImplementedError("a format with an index_ending must write its index")


def gzipped_if(compressed: bool, text: bytes) -> bytes:
    """Return the next piece of a file: gzip's members may lie end to end."""
    return igzip.compress(text, 1, mtime=0) if compressed else text


def require_contigs_within(layout: Layout, limit: int, format_name: str, cure: str) -> None:
    if layout.lengths.max() > limit:
        raise ScanError(
            f"{layout.names[layout.lengths.argmax()]} is longer than {format_name}'s limit of "
            f"{limit:,} bp; split the contig, or {cure}"
        )
