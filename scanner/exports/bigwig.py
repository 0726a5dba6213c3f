"""The track as bigWig, with runs of equal bins merged."""

import struct
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, starmap
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scanner.compiled import kernel, numba_cache
from scanner.exports import bbi
from scanner.exports.formats import Format, Request, require_contigs_within
from scanner.results import NO_VALUE, TRACK_SCALE, Track
from scanner.store.layout import Integers, Layout
from scanner.store.store import Result
from scanner.tasks import map_ahead

_DEFLATE_LEVEL = 2  # here as small as 3, and smaller than both 1 and 6
_MAX_READERS = 6  # which keep the writer busy; each holds a chunk
_INDEX_OFFSET_AT = 24
_EMPTY_SECTION = struct.pack("<20xB3x", 1)  # of type bedGraph, with no items


class _Runs(NamedTuple):
    contig: Integers
    start: Integers
    end: Integers
    value: Integers

    def part(self, rows: slice) -> "_Runs":
        return _Runs(*(column[rows] for column in self))


@kernel
def _find_runs(track: Track, pieces: Integers, size: int) -> Integers:
    """Return `_Runs` by column. A piece is a contig, a start, an end and the contig's bin 0."""
    count = len(pieces)
    for i in range(1, len(track)):
        count += track[i] != track[i - 1]
    runs, count = np.empty((4, count), np.int64), 0
    for contig, start, end, origin in pieces:
        bin, last = start // size, (end - 1) // size
        while bin <= last:
            value, low = track[origin + bin], max(bin * size, start)
            while bin <= last and track[np.uintp(origin + bin)] == value:
                bin += 1
            if value != NO_VALUE:
                runs[0, count], runs[1, count] = contig, low
                runs[2, count], runs[3, count] = min(bin * size, end), value
                count += 1
    return runs[:, :count]


def _chunk_runs(result: Result, chunk: int) -> _Runs:
    layout, bins = result.scan.layout, result.scan.bins_of(chunk)
    contig, start, end, *_ = layout.pieces(bins)
    pieces = np.column_stack([contig, start, end, layout.first_bins[contig] - bins.start])
    return _Runs(*_find_runs(result.scan.read_track(result.index, bins), pieces, layout.bin))


def _runs(result: Result, threads: int) -> Iterator[_Runs]:
    """Also merge across the borders of chunks, so that the file does not depend on them."""
    chunks = map_ahead(partial(_chunk_runs, result), result.scan.chunks, min(threads, _MAX_READERS))
    held = None
    for runs in filter(lambda runs: len(runs.value), chunks):
        if held is not None:
            last = held.contig[-1], held.end[-1], held.value[-1]
            if last == (runs.contig[0], runs.start[0], runs.value[0]):
                runs.start[0], held = held.start[-1], held.part(slice(-1))
            yield held
        held = runs
    if held is not None:
        yield held


def _by_contig(contig: Integers, names: list[str]) -> Iterator[tuple[Any, slice]]:
    """Yield rows with their name, or with one each: a call of figwig costs as much as 200 names."""
    edges = np.flatnonzero(np.diff(contig, prepend=-1, append=-1))
    own = [names[number] for number in contig[edges[:-1]].tolist()]
    if len(own) > 1 and len(contig) < 200 * len(own):
        yield np.repeat(own, np.diff(edges)), slice(None)
    else:
        yield from zip(own, starmap(slice, pairwise(edges.tolist())), strict=True)


class BigWig(Format):
    endings = (".bw", ".bigwig")
    holds_peaks = False

    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, bbi.MAX_CONTIG_LENGTH, "bigWig", "pass --no-track")

    def write(self, request: Request, path: Path) -> None:
        with numba_cache():
            from figwig import BigWigWriter

        request.result.require_track()
        layout, is_empty = request.result.scan.layout, True
        sizes = {name: size for name, size in layout.contig_lengths.items() if size}
        with BigWigWriter(path, sizes, level=_DEFLATE_LEVEL, n_jobs=request.threads) as writer:
            for contig, start, end, value in _runs(request.result, request.threads):
                values, is_empty = value.astype(np.float32) / TRACK_SCALE, False
                for name, rows in _by_contig(contig, layout.names):
                    writer.write(name, start[rows], values[rows], end[rows], np.nan)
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
