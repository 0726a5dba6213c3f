"""Peaks as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scanner.exports.formats import Format, Request
from scanner.files import safe_name
from scanner.results import probability


class Row(NamedTuple):
    contig: str
    start: int
    end: int
    name: str
    score: int
    strand: str
    summit: int
    logit: float


def peak_rows(request: Request) -> Iterator[Row]:
    """Name each peak after its summit, so that it keeps its name at every cut-off."""
    names, factor = request.result.scan.layout.names, safe_name(request.result.model.name)
    for block in request.result.peak_blocks(request.threshold):
        scores = (1000 * probability(block["logit"])).round().astype(int)
        for peak, score in zip(block.tolist(), scores.tolist(), strict=True):
            contig, start, end, summit, logit, strand = peak
            name = f"{factor}_{names[contig]}_{summit + 1}"
            yield Row(names[contig], start, end, name, score, ".+-"[strand], summit, logit)


class Bed(Format):
    endings: tuple[str, ...] = (".bed",)

    def columns(self, row: Row) -> tuple[object, ...]:
        return *row[:6], row.summit, row.summit + 1

    def lines(self, request: Request) -> Iterator[str]:
        return ("\t".join(map(str, self.columns(row))) + "\n" for row in peak_rows(request))

    def write(self, request: Request, path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(self.lines(request))


class NarrowPeak(Bed):
    endings: tuple[str, ...] = (".narrowpeak",)

    def columns(self, row: Row) -> tuple[object, ...]:
        return *row[:6], f"{row.logit:.4f}", -1, -1, row.summit - row.start
