"""Peaks as text."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from scanner.exports.formats import Format, Request
from scanner.files import safe_name
from scanner.results import PEAK, probability

_ROWS_AT_ONCE = 4096


class Columns(NamedTuple):
    """A block of peaks. Text is made from whole columns, at a fifth of the cost of rows."""

    contig: list[str]
    start: list[int]
    end: list[int]
    name: list[str]
    score: list[int]
    strand: list[str]
    summit: list[int]
    logit: list[float]


def peak_columns(request: Request) -> Iterator[Columns]:
    """Name each peak after its summit, so that it keeps its name at every cut-off."""
    names, factor = request.result.scan.layout.names, safe_name(request.result.model.name)
    for block in request.result.peak_blocks(request.threshold):
        for first in range(0, len(block), _ROWS_AT_ONCE):
            peaks = block[first : first + _ROWS_AT_ONCE]
            numbers, start, end, summit, logit, strand = (
                peaks[it].tolist() for it in PEAK.names or ()
            )
            contig = [names[number] for number in numbers]
            name = [f"{factor}_{on}_{at + 1}" for on, at in zip(contig, summit, strict=True)]
            score = (1000 * probability(peaks["logit"])).round().astype(int).tolist()
            yield Columns(
                contig, start, end, name, score, [".+-"[it] for it in strand], summit, logit
            )


class Bed(Format):
    def lines(self, peaks: Columns) -> list[str]:
        return [
            f"{contig}\t{start}\t{end}\t{name}\t{score}\t{strand}\t{summit}\t{summit + 1}\n"
            for contig, start, end, name, score, strand, summit, _ in zip(*peaks, strict=True)
        ]

    def blocks(self, request: Request) -> Iterator[bytes]:
        return ("".join(self.lines(peaks)).encode() for peaks in peak_columns(request))

    def write(self, request: Request, path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(self.blocks(request))


class NarrowPeak(Bed):
    def lines(self, peaks: Columns) -> list[str]:
        return [
            f"{contig}\t{start}\t{end}\t{name}\t{score}\t{strand}\t{logit:.4f}\t-1\t-1\t"
            f"{summit - start}\n"
            for contig, start, end, name, score, strand, summit, logit in zip(*peaks, strict=True)
        ]
