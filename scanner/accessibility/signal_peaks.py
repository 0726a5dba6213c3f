"""Open-chromatin peaks called from a bigWig of DNase or ATAC signal."""

import hashlib
import logging
from functools import partial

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
from scanner.core.compiling import kernel
from scanner.core.threads import map_ahead
from scanner.core.version import VERSION
from scanner.formats.bigwig import Reader
from scanner.genome.references import file_stamp

logger = logging.getLogger(__name__)

_MARGIN = 10_000  # holds any peak's width
_HALF = SITE_FLANK // STEP
_LOUDEST = 1e30
_TIMES_BACKGROUND = 2
_PEAKS_PER_MEGABASE = 9 * SITES_PER_MEGABASE // 8  # the weakest grade of the fits is filled too


@kernel
def _heights(values: NDArray[np.float64]) -> NDArray[np.float64]:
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


def _peaks_in(reader: Reader, block: tuple[int, str, int]) -> OpenPeaks:
    contig, name, start = block
    length = reader.lengths[name]
    end = min(start + MEGABASE, length)
    origin = start - _MARGIN
    heights = _heights(reader.values(name, origin, end + _MARGIN))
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


def _call_peaks(reader: Reader, workers: int) -> OpenPeaks:
    blocks = [
        (contig, name, start)
        for contig, (name, length) in enumerate(reader.lengths.items())
        for start in range(0, length, MEGABASE)
    ]
    found, held, covered = [np.empty(0, OPEN_PEAK)], 0, 0
    most = _share_of(sum(reader.lengths.values()))
    called = map_ahead(partial(_peaks_in, reader), blocks, workers)
    for (_, name, start), peaks in zip(blocks, called, strict=True):
        found.append(peaks)
        held += len(peaks)
        covered += min(reader.lengths[name] - start, MEGABASE) if len(peaks) else 0
        if held > 2 * most:
            found, held = [_strongest(np.concatenate(found), most)], most
    return _strongest(np.concatenate(found), _share_of(covered))


def signal_peaks(reader: Reader, workers: int) -> OpenPeaks:
    """Call the peaks of the whole file, once: their ranks must not depend on the regions."""
    key = f"{VERSION} {file_stamp(reader.path)} ".encode() + bytes(reader.path.resolve())
    kept = cache_entry("peaks", hashlib.sha256(key).hexdigest()[:24]) / "open-peaks.npy"
    if not kept.exists():
        logger.info(f"finding the open sites of {reader.path}")
        peaks = _call_peaks(reader, workers)
        with written_privately(kept) as unfinished:
            np.save(unfinished, peaks)
    return np.load(kept)
