"""Reading a cell type's open sites from peaks, or finding them in a bigWig of coverage."""

import hashlib
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.open_sites import (
    MEGABASE,
    OPEN_PEAK,
    SITE_FLANK,
    SITES_PER_MEGABASE,
    OpenPeaks,
    OpenSites,
    distinct,
    megabases,
    strengths,
)
from scanner.accessibility.states import STEP
from scanner.core.cache import cache_entry, written_privately
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError, first_few
from scanner.core.paths import Source, input_file, is_frame, source_name
from scanner.core.threads import map_ahead, thread_count
from scanner.core.version import VERSION
from scanner.formats import bigwig
from scanner.formats.bigwig import Reader
from scanner.formats.intervals import IntervalRows, is_bedgraph, read_intervals
from scanner.genome.contig_names import match_declared, match_names
from scanner.genome.references import file_stamp
from scanner.genome.regions import Regions, RegionSet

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


MAX_PEAKS = 5_000_000
_MAX_PER_MEGABASE = 3000
LONGEST_CLOSED_CONTIG = 5_000_000
_CURE = "call peaks first, or give the signal as a bigWig"


def read_open_sites(
    source: Source, lengths: Mapping[str, int], workers: int | None = 1
) -> OpenSites:
    """Read DNase or ATAC data, as peaks or as a bigWig, for a genome with these contigs."""
    given = source if is_frame(source) else input_file(source, "accessibility")
    path = source_name(given)
    if isinstance(given, Path) and bigwig.is_bigwig(given):
        file = bigwig.Reader(given)
        names, matched = list(file.lengths), match_declared(str(given), file.lengths, lengths)
        peaks = signal_peaks(file, thread_count(workers))
    else:
        names, rows = read_intervals(given, lengths, MAX_PEAKS)
        peaks = as_open_peaks(path, rows)
        matched = match_names(names, lengths, path)
        present = RegionSet(names, rows).renamed([matched.get(name) for name in names])
        on_genome = np.array([name in matched for name in names], bool)[peaks["contig"]]
        clipped = present.fitted(lengths, path).rows
        for column in ("end", "summit"):
            peaks[column][on_genome] = clipped[column]
    # Ranks are taken in the whole file, so that a genome of one chromosome gives the same scores.
    peaks = distinct(peaks)
    grades = strengths(peaks)
    numbers = {name: number for number, name in enumerate(sorted(lengths, key=str.encode))}
    contigs = np.array([numbers[matched[it]] if it in matched else -1 for it in names], np.int64)
    peaks["contig"] = contigs[peaks["contig"]]
    if not (known := peaks["contig"] >= 0).any():
        raise ScanError(f"{path} shows no open site in this genome; give DNase or ATAC data for it")
    if grades is None:
        logger.warning(f"{path} ranks no peak above another; peaks with a signal predict better")
    return OpenSites.of(peaks[known], None if grades is None else grades[known])


def as_open_peaks(path: str, rows: IntervalRows) -> OpenPeaks:
    """Refuse other things that are written as BED, which would open the whole genome."""
    peaks = np.zeros(len(rows), OPEN_PEAK)
    for column in ("contig", "start", "end", "summit", "has_summit"):
        peaks[column] = rows[column]
    known = np.isfinite(rows["strength"])
    if len(np.unique(rows["strength"][known])) > 1:
        if not known.all():
            line = rows["line"][known.argmin()]
            raise ScanError(f"{path}, line {line}: the peak's signal must be a number")
        peaks["signal"] = rows["strength"]
    if is_bedgraph(rows):
        raise ScanError(f"{path} looks like a bedGraph of signal, not like peaks; {_CURE}")
    if len(peaks) > _MAX_PER_MEGABASE * megabases(peaks):
        raise ScanError(f"{path} has too many intervals for peaks; if they are reads, {_CURE}")
    return peaks


def covered_regions(
    sites: OpenSites, regions: Regions, lengths: Mapping[str, int], source: str
) -> Regions:
    """Leave out long contigs with no site: the file does not cover them, they are not closed."""
    names = sorted(lengths, key=str.encode)
    with_sites = {names[contig] for contig in sites.contigs}
    if with_sites.isdisjoint(regions):
        raise ScanError(
            f"{source} has open sites on {first_few(sorted(with_sites))}, but none on "
            f"{first_few(regions)}; give a file that covers what is scanned"
        )
    missing = [name for name in regions if name not in with_sites]
    if long := [name for name in missing if lengths[name] > LONGEST_CLOSED_CONTIG]:
        logger.warning(
            f"{source} has no open site on {first_few(long)}; leaving that out of the scan"
        )
    if short := [name for name in missing if name not in long]:
        logger.warning(f"{source} has no open site on {first_few(short)}; scoring that as closed")
    return {name: intervals for name, intervals in regions.items() if name not in long}
