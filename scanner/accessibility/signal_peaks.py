"""Open-chromatin peaks called from a bigWig of DNase or ATAC signal."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.open_sites import (
    MEGABASE,
    OPEN_PEAK,
    SITE_FLANK,
    SITES_PER_MEGABASE,
    OpenPeaks,
)
from scanner.accessibility.states import STEP
from scanner.core.cache import cache_entry, written_privately
from scanner.core.compiling import kernel, numba_cache
from scanner.core.errors import ScanError
from scanner.core.threads import map_ahead
from scanner.core.version import VERSION
from scanner.genome.references import file_stamp

logger = logging.getLogger(__name__)

_MAGIC = (0x888FFC26, 0x8789F2EB)  # bigWig, and bigBed, which the reader refuses by name
_MARGIN = 10_000  # holds any peak's width
_HALF = SITE_FLANK // STEP
_LOUDEST = 1e30
_TIMES_BACKGROUND = 2
_PEAKS_PER_MEGABASE = 9 * SITES_PER_MEGABASE // 8  # the weakest grade of the fits is filled too


def is_binary_track(path: Path) -> bool:
    if not path.is_file():  # what is read from a pipe is gone
        return False
    with path.open("rb") as file:
        start = file.read(4)
    return any(int.from_bytes(start, order) in _MAGIC for order in ("little", "big"))


@kernel
def _heights(values: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the sum over 150 bases around each step. Equal stretches give equal sums."""
    steps = np.zeros(len(values) // STEP)
    for step in range(len(steps)):
        total = 0.0
        for base in range(np.uintp(step * STEP), np.uintp(step * STEP + STEP)):
            total += min(max(values[base], 0), _LOUDEST)
        steps[step] = total
    heights = np.zeros(len(steps))
    for offset in range(2 * _HALF + 1):
        heights[_HALF:-_HALF] += steps[offset : len(steps) - 2 * _HALF + offset]
    return heights


@kernel
def _maxima(heights: NDArray[np.float64], lowest: float) -> NDArray[np.int64]:
    """Return the first and last step of each top that nothing within 70 bases exceeds."""
    tops, count = np.empty((len(heights), 2), np.int64), 0
    for first in range(_HALF, len(heights) - _HALF):
        height = heights[first]
        if height > lowest and height > heights[first - 1] and height >= heights[first + 1]:
            last = first
            while last + 1 < len(heights) and heights[last + 1] == height:
                last += 1
            before, after = heights[first - _HALF : first], heights[last : last + _HALF + 1]
            if before.max() < height and after.max() <= height:
                tops[count, 0], tops[count, 1] = first, last
                count += 1
    return tops[:count]


def _peaks_in(reader: Any, block: tuple[int, str, int]) -> OpenPeaks:
    contig, name, start = block
    length = reader.chrom_sizes[name]
    end = min(start + MEGABASE, length)
    origin, first = start - _MARGIN, max(start - _MARGIN, 0)
    values = np.zeros(end + _MARGIN - origin, np.float32)
    inside = values[None, first - origin :]
    reader.read(name, [first], inside.size, out=inside, n_jobs=1, oob=0)
    heights = _heights(values)
    own = heights[_MARGIN // STEP :][: -(-(end - start) // STEP)]
    background = np.median(own[:: 2 * _HALF + 1])
    tops = _maxima(heights, _TIMES_BACKGROUND * background)
    peaks = np.zeros(len(tops), OPEN_PEAK)
    low, high = (origin + tops * STEP + STEP // 2).T
    peaks["contig"], peaks["signal"] = contig, heights[tops[:, 0]]
    peaks["start"], peaks["end"] = (low - SITE_FLANK).clip(0), (high + SITE_FLANK).clip(max=length)
    peaks["summit"] = ((low + high) // 2).clip(0, length - 1)
    # A long flat top is a peak drawn as a box, whose summit is unknown.
    peaks["has_summit"] = high - low < SITE_FLANK
    return peaks[(start <= peaks["summit"]) & (peaks["summit"] < end)]


def _strongest(peaks: OpenPeaks, count: int) -> OpenPeaks:
    """Keep ties, so that no contig is preferred."""
    if len(peaks) <= count:
        return peaks
    return peaks[peaks["signal"] >= np.partition(peaks["signal"], -count)[-count]]


def _share_of(bases: int) -> int:
    return _PEAKS_PER_MEGABASE * max(bases, MEGABASE) // MEGABASE


def _call_peaks(reader: Any, workers: int) -> OpenPeaks:
    blocks = [
        (contig, name, start)
        for contig, (name, length) in enumerate(reader.chrom_sizes.items())
        for start in range(0, length, MEGABASE)
    ]
    found, held, covered = [np.empty(0, OPEN_PEAK)], 0, 0
    most = _share_of(sum(reader.chrom_sizes.values()))
    called = map_ahead(partial(_peaks_in, reader), blocks, workers)
    for (_, name, start), peaks in zip(blocks, called, strict=True):
        found.append(peaks)
        held += len(peaks)
        covered += min(reader.chrom_sizes[name] - start, MEGABASE) if len(peaks) else 0
        if held > 2 * most:
            found, held = [_strongest(np.concatenate(found), most)], most
    return _strongest(np.concatenate(found), _share_of(covered))


class SignalFile:
    def __init__(self, path: Path) -> None:
        with numba_cache():
            from figwig import BigWigReader

        self._path, self._stamp = path, file_stamp(path)
        with self._explained():
            self._reader = BigWigReader(path)
        self.lengths: dict[str, int] = self._reader.chrom_sizes

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:  # figwig's messages name the file
            raise ScanError(
                f"{str(error).rstrip('.')}; give a whole bigWig, or peaks as BED text"
            ) from error

    def peaks(self, workers: int) -> OpenPeaks:
        """Call the peaks of the whole file, once: their ranks must not depend on the regions."""
        key = f"{VERSION} {self._stamp} ".encode() + bytes(self._path.resolve())
        kept = cache_entry("peaks", hashlib.sha256(key).hexdigest()[:24]) / "peaks.npy"
        if not kept.exists():
            logger.info(f"finding the open sites of {self._path}")
            with self._explained():
                peaks = _call_peaks(self._reader, workers)
            with written_privately(kept) as unfinished:
                np.save(unfinished, peaks)
        return np.load(kept)
