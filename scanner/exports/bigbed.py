"""Peaks as bigBed.

pybigtools, the one library that writes it, leaves an unreadable file and no error when there is
no peak, when over 65,535 contigs have one, and after Ctrl-C.
"""

import struct
from collections.abc import Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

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
_SIGNATURE, _VERSION = 0x8789F2EB, 4
_HEADER = struct.Struct("<IHHQQQHHQQIQ")
_SUMMARY = struct.Struct("<Q4d")
_PEAKS_PER_BLOCK = 512


class _Row(NamedTuple):
    contig: str
    start: int
    end: int
    line: str


class BigBed(Bed):
    endings = (".bb", ".bigbed")

    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, bbi.MAX_CONTIG_LENGTH, "bigBed", "write the peaks as .bed")

    def write(self, request: Request, path: Path) -> None:
        layout = request.result.scan.layout
        numbers = {name: number for number, name in enumerate(layout.names)}
        summary_at = _HEADER.size + len(_AUTO_SQL)
        names_at = summary_at + _SUMMARY.size
        names = bbi.name_index(layout.names, layout.lengths.tolist(), names_at)
        data_at = names_at + len(names)

        blocks, count, largest = [], 0, 1
        with path.open("wb") as file:
            file.seek(data_at + 8)
            for rows in self._batches(request):
                contig = numbers[rows[0].contig]
                content = b"".join(_item(contig, row) for row in rows)
                blocks.append(bbi.write_block(file, content, contig, rows[0].start, rows[-1].end))
                count, largest = count + len(rows), max(largest, len(content))
            blocks = blocks or [bbi.write_block(file, b"", 0, 0, 0)]
            index_at = file.tell()
            file.write(bbi.place_index(blocks, index_at) + struct.pack("<I", _SIGNATURE))

            file.seek(0)
            places = names_at, data_at, index_at, FIELDS, FIELDS, _HEADER.size, summary_at
            file.write(_HEADER.pack(_SIGNATURE, _VERSION, 0, *places, largest, 0))
            file.write(_AUTO_SQL + _summary(request) + names + struct.pack("<Q", count))

    def _batches(self, request: Request) -> Iterator[list[_Row]]:
        rows = (
            _Row(*row)
            for peaks in peak_columns(request)
            for row in zip(peaks.contig, peaks.start, peaks.end, self.lines(peaks), strict=True)
        )
        for _, of_contig in groupby(rows, lambda row: row.contig):
            while batch := list(islice(of_contig, _PEAKS_PER_BLOCK)):
                yield batch


def _item(contig: int, row: _Row) -> bytes:
    rest = row.line[:-1].split("\t", 3)[3]
    return struct.pack("<III", contig, row.start, row.end) + rest.encode() + b"\0"


def _summary(request: Request) -> bytes:
    """Describe the depth of coverage, which is 1 since peaks do not overlap."""
    blocks = request.result.peak_blocks(request.threshold)
    covered = sum(int(np.sum(block["end"] - block["start"])) for block in blocks)
    return _SUMMARY.pack(covered, bool(covered), bool(covered), covered, covered)
