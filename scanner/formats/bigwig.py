"""bigWig: read by pybigtools, and written here.

Each batch of intervals is encoded on its own, zoom levels included, so a file is written in one
pass on every core. The libraries that write the format take its values in one thread, and then
read them all back for the zoom levels.
"""

import struct
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from itertools import accumulate
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError
from scanner.formats import bbi

# Runs of bins with one value, in the genome's order. A contig is given by its number.
Intervals = NDArray[np.void]
INTERVAL = np.dtype([("contig", "<i4"), ("value", "<f4"), ("start", "<i8"), ("end", "<i8")])

Words = NDArray[np.uint32]
Zooms = NDArray[np.void]

_RUNS, _FIXED_STEP = 1, 3  # the types of section
_SECTION_RUNS = 4096
_FILE_TYPE = bbi.FileType(0x888FFC26, struct.pack("<20xB3x", _RUNS))

_PLACES, _STATISTICS = ("contig", "start", "end", "bases"), ("min", "max", "sum", "squares")
_ZOOM = np.dtype([(name, "<u4") for name in _PLACES] + [(name, "<f4") for name in _STATISTICS])
_ZOOM_BINS = [4**power for power in range(3, 10)]
_ZOOMS_PER_BLOCK = 1024


def is_bigwig(path: Path) -> bool:
    return _FILE_TYPE.is_kind_of(path)


class Reader:
    """Threads may share it. `lengths` has the contigs in the order of their names."""

    def __init__(self, path: Path) -> None:
        import pybigtools

        self.path, self._lock = path, threading.Lock()
        file = path.open("rb")  # given a path, pybigtools goes by its ending
        weakref.finalize(self, file.close)
        with bbi.explained(path, "bigWig"):
            self._file = pybigtools.open(file)
        if not self._file.is_bigwig:
            raise ScanError(f"{path} is a bigBed file; give a bigWig, or peaks as BED text")
        self.lengths: dict[str, int] = dict(sorted(self._file.chroms().items()))

    def values(self, contig: str, start: int, end: int) -> NDArray[np.float64]:
        """Return each base's value: 0 where there is none, and beyond the contig's ends."""
        with self._lock, bbi.explained(self.path, "bigWig"):
            return self._file.values(contig, start, end, fillna=0, oob=0)

    def extremes(self, contig: str, start: int, end: int, bins: int) -> NDArray[np.float64]:
        """Return the value farthest from 0 in each of so many equal bins, or NaN for none."""
        with self._lock, bbi.explained(self.path, "bigWig"):
            low, high = (
                self._file.values(contig, start, end, bins, summary, fillna=None)
                for summary in ("min", "max")
            )
        return np.where(-low > high, low, high)


class Encoder:
    """For contigs in byte order, and batches of intervals that span `batch_bins` bins at most."""

    def __init__(self, lengths: Mapping[str, int], bin_size: int, batch_bins: int) -> None:
        self._lengths = {name: length for name, length in lengths.items() if length}
        self._numbers = np.cumsum([length > 0 for length in lengths.values()]) - 1
        self._bin_size, self._batch_bins = bin_size, batch_bins
        finest, *coarser = (bins * bin_size for bins in _ZOOM_BINS)
        longest = max(lengths.values())
        self._widths = [finest, *(width for width in coarser if width < longest)]

    def encode(self, intervals: Intervals) -> bbi.Batch:
        """Threads may call this side by side."""
        words, edges = _sections(intervals, self._numbers, self._bin_size)
        bounds = words[np.add.outer(edges[:-1], [0, 1, 0, 2])].tolist()
        sections = zip(edges.tolist(), edges[1:].tolist(), bounds, strict=False)
        levels = [[bbi.Block.of(words[low:high].tobytes(), 1, its) for low, high, its in sections]]

        finest = np.empty(len(intervals) + self._batch_bins // _ZOOM_BINS[0] + 1, _ZOOM)
        finest = finest[: _summarise(intervals, self._numbers, self._widths[0], finest)]
        for zooms in accumulate(self._widths[1:], _coarsened, initial=finest):
            firsts = range(0, len(zooms), _ZOOMS_PER_BLOCK)
            levels.append([_zoom_block(zooms[first:][:_ZOOMS_PER_BLOCK]) for first in firsts])
        bases, total, squares = (zooms[it].sum(dtype=float) for it in ("bases", "sum", "squares"))
        summary = bbi.Summary(int(bases), zooms["min"].min(), zooms["max"].max(), total, squares)
        return bbi.Batch(levels, summary)

    def writing(self, path: Path) -> AbstractContextManager[Callable[[bbi.Batch], None]]:
        return bbi.writing(path, _FILE_TYPE, self._lengths, self._widths)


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
