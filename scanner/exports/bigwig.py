"""The track as bigWig, with runs of equal bins merged."""

import struct
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.compiled import numba_cache
from scanner.exports import bbi
from scanner.exports.formats import Format, Request, require_contigs_within
from scanner.results import track_values
from scanner.store.layout import Integers, Layout
from scanner.store.store import Result
from scanner.tasks import map_ahead

_DEFLATE_LEVEL = 3  # here smaller than both 1 and 6
_MAX_READERS = 6  # which keep the writer busy; each holds a chunk
_INDEX_OFFSET_AT = 24
_EMPTY_SECTION = struct.pack("<20xB3x", 1)  # of type bedGraph, with no items


class _Runs(NamedTuple):
    contig: str
    edges: Integers  # one more than there are values
    values: NDArray[np.float32]


def _runs_by_piece(result: Result, chunk: int) -> list[_Runs]:
    layout, bins = result.scan.layout, result.scan.bins_of(chunk)
    track, pieces, found = result.scan.read_track(result.index, bins), layout.pieces(bins), []
    for contig, start, end in zip(*(column.tolist() for column in pieces[:3]), strict=True):
        first, origin = start // layout.bin, layout.first_bins[contig] - bins.start
        values = track[origin + first : origin + (end - 1) // layout.bin + 1]
        changes = np.flatnonzero(values[1:] != values[:-1]) + 1
        edges = np.concatenate([[start], (first + changes) * layout.bin, [end]])
        kept = np.concatenate([values[:1], values[changes]])
        found.append(_Runs(layout.names[contig], edges, track_values(kept)))
    return found


def _runs(result: Result, threads: int) -> Iterator[_Runs]:
    """Also merge across the borders of chunks, so that the file does not depend on them."""
    readers = min(threads, _MAX_READERS)
    pieces = chain.from_iterable(
        map_ahead(partial(_runs_by_piece, result), result.scan.chunks, readers)
    )
    held = next(pieces)
    for runs in pieces:
        joins = (held.contig, held.edges[-1]) == (runs.contig, runs.edges[0])
        if joins and held.values[-1] == runs.values[0]:
            runs.edges[0] = held.edges[-2]
            held = _Runs(held.contig, held.edges[:-1], held.values[:-1])
        yield held
        held = runs
    yield held


class BigWig(Format):
    endings = (".bw", ".bigwig")
    holds_peaks = False

    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, bbi.MAX_CONTIG_LENGTH, "bigWig", "pass --no-track")

    def write(self, request: Request, path: Path) -> None:
        with numba_cache():
            from figwig import BigWigWriter

        request.result.require_track()
        sizes = {
            name: size for name, size in request.result.scan.layout.contig_lengths.items() if size
        }
        is_empty = True
        with BigWigWriter(path, sizes, level=_DEFLATE_LEVEL, n_jobs=request.threads) as writer:
            for contig, edges, values in _runs(request.result, request.threads):
                if not np.isnan(values).all():
                    writer.write(contig, edges[:-1], values, edges[1:], np.nan)
                    is_empty = False
        if is_empty:
            add_empty_index(path)


def add_empty_index(path: Path) -> None:
    """figwig leaves the index out of a file with no values, which UCSC's reader then rejects."""
    with path.open("r+b") as file:
        end = file.seek(-4, 2)
        signature = file.read()
        file.seek(end)
        block = bbi.write_block(file, _EMPTY_SECTION, 0, 0, 0)
        index_offset = file.tell()
        file.write(bbi.place_index([block], index_offset) + signature)
        file.seek(_INDEX_OFFSET_AT)
        file.write(struct.pack("<Q", index_offset))
