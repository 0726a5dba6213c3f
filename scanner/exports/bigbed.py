"""Peaks as bigBed.

pybigtools, the one library that writes it, leaves an unreadable file and no error when there is
no peak, when over 65,535 contigs have one, and after Ctrl-C.
"""

import struct
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path

from scanner.exports import bbi
from scanner.exports.bed import Bed, peak_columns
from scanner.exports.formats import Request, require_contigs_within
from scanner.store.layout import Layout

FIELDS = 8
_AUTO_SQL = b"""table bindingSites
"Transcription factor binding sites predicted by tfbs-scan"
(
string chrom;      "Contig"
uint chromStart;   "Start of the peak"
uint chromEnd;     "End of the peak"
string name;       "Factor, contig and summit"
uint score;        "Binding probability times 1000"
char[1] strand;    "Strand of the motif, or . if unknown"
uint thickStart;   "Summit"
uint thickEnd;     "Summit plus 1"
)
\0"""
_KIND = bbi.Kind(0x8789F2EB, b"", FIELDS, _AUTO_SQL)
_PEAKS_PER_BLOCK = 512
_DEFLATE_LEVEL = 6


class BigBed(Bed):
    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, bbi.MAX_CONTIG_LENGTH, "bigBed", "write the peaks as .bed")

    def write(self, request: Request, path: Path) -> None:
        lengths = request.result.scan.layout.contig_lengths
        bbi.write_file(path, _KIND, lengths, self._batches(request))

    def _batches(self, request: Request) -> Iterator[bbi.Batch]:
        numbers = {name: number for number, name in enumerate(request.result.scan.layout.names)}
        rows = (
            row
            for peaks in peak_columns(request)
            for row in zip(peaks.contig, peaks.start, peaks.end, self.lines(peaks), strict=True)
        )
        for name, of_contig in groupby(rows, lambda row: row[0]):
            while batch := list(islice(of_contig, _PEAKS_PER_BLOCK)):
                yield _batch(numbers[name], batch)


def _batch(contig: int, rows: list[tuple[str, int, int, str]]) -> bbi.Batch:
    content = b"".join(
        struct.pack("<III", contig, start, end) + line[:-1].split("\t", 3)[3].encode() + b"\0"
        for _, start, end, line in rows
    )
    bounds = contig, rows[0][1], contig, rows[-1][2]
    block = bbi.Block.of(content, len(rows), bounds, _DEFLATE_LEVEL)
    bases = sum(end - start for _, start, end, _ in rows)
    return bbi.Batch([[block]], bbi.Summary(bases, 1, 1, bases, bases))  # peaks do not overlap
