"""The track as bigWig, a slab at a time. Slabs are the same whatever the scan's chunks were."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.compiling import kernel
from scanner.core.threads import map_ahead
from scanner.exports.output_format import Format, Request, require_contigs_within
from scanner.formats import bbi
from scanner.formats.bigwig import INTERVAL, Encoder, Intervals
from scanner.store.layout import Layout
from scanner.store.results import Result

Floats = NDArray[np.float32]

SLAB_BINS = 2**19
_MAX_THREADS = 16  # each holds a slab


class Source(NamedTuple):
    """One or more tracks of a layout."""

    layout: Layout
    values: Callable[[slice], Iterable[Floats]]  # of a range of bins, NaN where there is none
    least_read: int = 1  # reading fewer bins costs as much

    @classmethod
    def of(cls, result: Result) -> "Source":
        scan = result.scan
        return cls(scan.layout, lambda bins: [result.own_values(bins)], scan.record.chunk_bins)


def _encoded_slabs(
    encoder: Encoder, source: Source, threads: int
) -> Iterator[tuple[int, bbi.Batch]]:
    """Yield each slab that has a value, with its track's number. A track's slabs are in order."""
    layout, together = source.layout, -(-source.least_read // SLAB_BINS)

    def task(slabs: list[int]) -> list[tuple[int, bbi.Batch]]:
        read = layout.trimmed(slice(slabs[0] * SLAB_BINS, (slabs[-1] + 1) * SLAB_BINS))
        by_slab, made = [], []
        for slab in slabs:
            contig, start, end, *_ = layout.pieces(slice(slab * SLAB_BINS, (slab + 1) * SLAB_BINS))
            origins = layout.first_bins[contig] - read.start
            by_slab.append(np.column_stack([contig, start, end, origins]))
        for track, values in enumerate(source.values(read)):
            for pieces in by_slab:
                intervals = np.empty(min(len(values), SLAB_BINS) + len(pieces), INTERVAL)
                if count := _list_intervals(values, pieces, layout.bin, intervals):
                    made.append((track, encoder.encode(intervals[:count])))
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


class BigWig(Format):
    def check(self, layout: Layout) -> None:
        require_contigs_within(layout, bbi.MAX_CONTIG_LENGTH, "bigWig", "pass --no-track")

    def write(self, request: Request, path: Path) -> None:
        source = Source.of(request.result)
        if request.part:
            source = source._replace(layout=request.part.with_bin(source.layout.bin))
        write_bigwigs([path], source, request.threads)


def write_bigwigs(paths: Sequence[Path], source: Source, threads: int) -> None:
    """Write each of the source's tracks, all in one pass."""
    encoder = Encoder(source.layout.contig_lengths, source.layout.bin, SLAB_BINS)
    with ExitStack() as files:
        adders = [files.enter_context(encoder.writing(path)) for path in paths]
        for track, batch in _encoded_slabs(encoder, source, threads):
            adders[track](batch)
