"""The track as bigWig, a slab at a time. Slabs are the same whatever the scan's chunks were.

Each slab is encoded on its own, zoom levels included, so a file is written in one pass on every
core. The libraries that write the format take its values in one thread, and then read them all
back for the zoom levels.
"""

import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.compiling import kernel
from scanner.core.threads import map_ahead
from scanner.exports.output_format import Format, Request, require_contigs_within
from scanner.formats import bbi
from scanner.store.layout import Layout
from scanner.store.results import Result

Floats = NDArray[np.float32]
Made = TypeVar("Made")

# Runs of bins with one value, in order, cut to the regions scanned and to the slab.
Intervals = NDArray[np.void]
INTERVAL = np.dtype([("contig", "<i4"), ("value", "<f4"), ("start", "<i8"), ("end", "<i8")])

SLAB_BINS = 2**19
_MAX_THREADS = 16  # each holds a slab


class Source(NamedTuple):
    layout: Layout
    values: Callable[[slice], Floats]  # of a range of bins, NaN where there is none
    least_read: int = 1  # reading fewer bins costs as much

    @classmethod
    def of(cls, result: Result) -> "Source":
        return cls(result.scan.layout, result.values, result.scan.record.chunk_bins)


def map_slabs(
    function: Callable[[Intervals], Made], source: Source, threads: int
) -> Iterator[Made]:
    """Yield, in order, what `function` makes of each slab that has a value."""
    layout, together = source.layout, -(-source.least_read // SLAB_BINS)

    def task(slabs: list[int]) -> list[Made]:
        read = layout.trimmed(slice(slabs[0] * SLAB_BINS, (slabs[-1] + 1) * SLAB_BINS))
        values, made = source.values(read), []
        for slab in slabs:
            contig, start, end, *_ = layout.pieces(slice(slab * SLAB_BINS, (slab + 1) * SLAB_BINS))
            pieces = np.column_stack([contig, start, end, layout.first_bins[contig] - read.start])
            intervals = np.empty(min(len(values), SLAB_BINS) + len(pieces), INTERVAL)
            if count := _list_intervals(values, pieces, layout.bin, intervals):
                made.append(function(intervals[:count]))
        return made

    groups = itertools.groupby(layout.chunks(SLAB_BINS), lambda slab: slab // together)
    tasks = [list(slabs) for _, slabs in groups]
    return itertools.chain.from_iterable(map_ahead(task, tasks, min(threads, _MAX_THREADS)))


@kernel
def _list_intervals(values: Floats, pieces: Integers, size: int, intervals: Intervals) -> int:
    """A piece is a contig, a start, an end, and where the contig's bin 0 would lie in `values`."""
    count = 0
    for contig, start, end, origin in pieces:
        low, previous = start, np.float32(np.nan)
        for bin in range(start // size, (end - 1) // size + 1):
            value = values[np.uintp(origin + bin)]
            if not math.isnan(value):
                # Written anew for each bin: a branch on the end of a run would be a gamble.
                is_new = value != previous
                count += is_new
                low += is_new * (max(bin * size, start) - low)
                row = intervals[np.uintp(count - 1)]
                row["contig"], row["value"] = contig, value
                row["start"], row["end"] = low, min((bin + 1) * size, end)
            previous = value
    return count


Words = NDArray[np.uint32]
Zooms = NDArray[np.void]

_RUNS, _FIXED_STEP = 1, 3  # the types of section
_SECTION_RUNS = 4096
_KIND = bbi.Kind(0x888FFC26, struct.pack("<20xB3x", _RUNS))

_PLACES, _STATISTICS = ("contig", "start", "end", "bases"), ("min", "max", "sum", "squares")
_ZOOM = np.dtype([(name, "<u4") for name in _PLACES] + [(name, "<f4") for name in _STATISTICS])
_ZOOM_BINS = [bins for power in range(3, 16) if (bins := 4**power) <= SLAB_BINS]
_ZOOMS_PER_BLOCK = 1024


class BigWig(Format):
    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, bbi.MAX_CONTIG_LENGTH, "bigWig", "pass --no-track")

    def write(self, request: Request, path: Path) -> None:
        write_bigwig(path, Source.of(request.result), request.threads)


def write_bigwig(path: Path, source: Source, threads: int) -> None:
    layout = source.layout
    lengths = {name: length for name, length in layout.contig_lengths.items() if length}
    numbers = np.cumsum(layout.lengths > 0) - 1
    finest, *coarser = (bins * layout.bin for bins in _ZOOM_BINS)
    widths = [finest, *(width for width in coarser if width < layout.lengths.max())]
    batches = map_slabs(partial(_batch, numbers, layout.bin, widths), source, threads)
    bbi.write_file(path, _KIND, lengths, batches, widths)


def _batch(numbers: Integers, size: int, widths: Sequence[int], intervals: Intervals) -> bbi.Batch:
    words, edges = _sections(intervals, numbers, size)
    bounds = words[np.add.outer(edges[:-1], [0, 1, 0, 2])].tolist()
    sections = zip(edges.tolist(), edges[1:].tolist(), bounds, strict=False)
    levels = [[bbi.Block.of(words[low:high].tobytes(), 1, its) for low, high, its in sections]]

    finest = np.empty(len(intervals) + SLAB_BINS // _ZOOM_BINS[0] + 1, _ZOOM)
    finest = finest[: _summarise(intervals, numbers, widths[0], finest)]
    for zooms in accumulate(widths[1:], _coarsened, initial=finest):
        firsts = range(0, len(zooms), _ZOOMS_PER_BLOCK)
        levels.append([_zoom_block(zooms[first:][:_ZOOMS_PER_BLOCK]) for first in firsts])
    bases, total, squares = (zooms[it].sum(dtype=float) for it in ("bases", "sum", "squares"))
    summary = bbi.Summary(int(bases), zooms["min"].min(), zooms["max"].max(), total, squares)
    return bbi.Batch(levels, summary)


@kernel
def _sections(intervals: Intervals, numbers: Integers, size: int) -> tuple[Words, Integers]:
    """Return sections end to end, and their edges. Each takes the form with the fewer words."""
    contigs = intervals[-1]["contig"] - intervals[0]["contig"] + 1
    edges = np.empty(len(intervals) // _SECTION_RUNS + contigs + 1, np.int64)
    words = np.empty(3 * len(intervals) + 6 * len(edges), np.uint32)
    floats, done, count, at = words.view(np.float32), 0, 0, 0
    while done < len(intervals):
        rows, first, runs, bases = intervals[done : done + _SECTION_RUNS], intervals[done], 0, 0
        for row in rows:
            if row["contig"] != first["contig"]:
                break
            runs, bases = runs + 1, bases + row["end"] - row["start"]
        start, end, bins = first["start"], rows[runs - 1]["end"], bases // size

        edges[count], head, at = at, words[at:], at + 6
        head[0], head[1], head[2] = numbers[first["contig"]], start, end
        if bases == end - start and start % size == end % size == 0 and bins < 3 * runs:
            head[3], head[4], head[5], run = size, size, _FIXED_STEP | bins << 16, 0
            for bin in range(bins):
                row = rows[np.uintp(run)]
                floats[np.uintp(at + bin)] = row["value"]
                run += row["end"] == start + (bin + 1) * size
            at += bins
        else:
            head[3], head[4], head[5] = 0, 0, _RUNS | runs << 16
            for row in rows[:runs]:
                words[at], words[at + 1], floats[at + 2] = row["start"], row["end"], row["value"]
                at += 3
        done, count = done + runs, count + 1
    edges[count] = at
    return words[:at], edges[: count + 1]


@kernel
def _summarise(intervals: Intervals, numbers: Integers, width: int, zooms: Zooms) -> int:
    """Write a record for each `width` bases of a contig that have a value, and count them."""
    i, count, start = 0, 0, intervals[0]["start"]
    while i < len(intervals):
        contig, lowest = intervals[i]["contig"], intervals[i]["value"]
        limit = (start // width + 1) * width
        highest, bases, total, squares, end, at = lowest, 0, 0.0, 0.0, start, start
        while i < len(intervals) and intervals[np.uintp(i)]["contig"] == contig and at < limit:
            row = intervals[np.uintp(i)]
            value, end = row["value"], min(row["end"], limit)
            lowest, highest, bases = min(lowest, value), max(highest, value), bases + end - at
            total, squares = total + (end - at) * value, squares + (end - at) * value * value
            i, at = i + (end == row["end"]), end
            if end == row["end"] and i < len(intervals):
                at = intervals[np.uintp(i)]["start"]
        zoom, count = zooms[count], count + 1
        zoom["contig"], zoom["start"], zoom["end"] = numbers[contig], start, end
        zoom["bases"], zoom["min"], zoom["max"] = bases, lowest, highest
        zoom["sum"], zoom["squares"], start = total, squares, at
    return count


def _coarsened(zooms: Zooms, width: int) -> Zooms:
    windows = zooms["contig"].astype(np.int64) << 32 | zooms["start"] // width
    firsts = np.append(0, np.flatnonzero(windows[1:] != windows[:-1]) + 1)
    merged = zooms[firsts]
    for name in ("bases", "sum", "squares"):
        merged[name] = np.add.reduceat(zooms[name], firsts)
    for name, pick in (("end", np.maximum), ("min", np.minimum), ("max", np.maximum)):
        merged[name] = pick.reduceat(zooms[name], firsts)
    return merged


def _zoom_block(zooms: Zooms) -> bbi.Block:
    first, last = zooms[0].item(), zooms[-1].item()
    return bbi.Block.of(zooms.tobytes(), len(zooms), (first[0], first[1], last[0], last[2]))
