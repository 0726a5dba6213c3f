"""Peaks as BED or narrowPeak, plain or with a tabix index, and as bigBed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from scanner.core.errors import quiet_pysam
from scanner.core.paths import safe_name
from scanner.core.scores import Peaks, probability
from scanner.exports.output_format import Format, Request, require_contigs_within
from scanner.formats import bbi
from scanner.store.layout import Layout, inside
from scanner.store.results import Result

_ROWS_AT_ONCE = 4096
_ENDINGS = "", "_indirect"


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


def peak_names(result: Result, peaks: Peaks) -> list[str]:
    """Name each peak after its summit, so that it keeps its name at every cut-off."""
    contigs, factor = result.scan.layout.names, safe_name(result.model.name)
    summits = zip(*(peaks[it].tolist() for it in ("contig", "summit", "indirect")), strict=True)
    return [f"{factor}_{contigs[on]}_{at + 1}{_ENDINGS[kind]}" for on, at, kind in summits]


def peak_columns(request: Request) -> Iterator[Columns]:
    names = request.result.scan.layout.names
    blocks = request.result.peak_blocks(request.threshold, request.indirect)
    for block in inside(request.part, blocks):
        for first in range(0, len(block), _ROWS_AT_ONCE):
            peaks = block[first : first + _ROWS_AT_ONCE]
            numbers, start, end, summit, logit, strand = (
                peaks[it].tolist() for it in ("contig", "start", "end", "summit", "logit", "strand")
            )
            contig = [names[number] for number in numbers]
            name = peak_names(request.result, peaks)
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


MAX_CONTIG_LENGTH = 2**29


@contextmanager
def _htslib() -> Iterator[Any]:
    with quiet_pysam() as pysam:
        try:
            yield pysam
        except OSError as error:  # pysam drops the system's reason
            raise OSError(error.strerror or f"{error}; is the disk full?") from error


class TabixBed(Bed):
    index_ending = ".tbi"

    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, MAX_CONTIG_LENGTH, "tabix", "write the peaks as .bed or .bb")

    def write(self, request: Request, path: Path) -> None:
        with _htslib() as pysam, pysam.BGZFile(str(path.absolute()), "wb") as file:
            for block in self.blocks(request):
                file.write(block)

    def write_index(self, path: Path, index: Path) -> None:
        with _htslib() as pysam:
            pysam.tabix_index(str(path.absolute()), preset="bed", index=str(index.absolute()))


class TabixNarrowPeak(TabixBed, NarrowPeak):
    """The lines of the one, written as the other."""


class BigBed(Bed):
    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, bbi.MAX_CONTIG_LENGTH, "bigBed", "write the peaks as .bed")

    def write(self, request: Request, path: Path) -> None:
        lengths = request.result.scan.layout.contig_lengths
        rows = (
            row
            for peaks in peak_columns(request)
            for row in zip(peaks.contig, peaks.start, peaks.end, self.lines(peaks), strict=True)
        )
        bbi.write_bigbed(path, lengths, rows)
