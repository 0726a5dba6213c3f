"""Open-chromatin peaks from BED, narrowPeak and broadPeak files."""

import math
from array import array
from pathlib import Path

import numpy as np

from scanner.accessibility.sites import OPEN_PEAK, Table, megabases
from scanner.errors import ScanError
from scanner.genome.bed import bed_lines

MAX_PEAKS = 5_000_000
_MAX_PER_MEGABASE = 3000
_CURE = "call peaks first, or give the signal as a bigWig"


def _number(fields: list[str], column: int) -> float:
    try:
        return float(fields[column].replace(",", "."))
    except (IndexError, ValueError):
        return math.nan


def read_peaks(path: Path) -> tuple[list[str], Table]:
    """Return the file's contig names, and its peaks."""
    names: dict[str, int] = {}
    positions, numbers = array("q"), array("d")
    for number, fields, interval in bed_lines(path):
        if number > MAX_PEAKS:
            raise ScanError(f"{path} has over {MAX_PEAKS:,} lines, the limit; {_CURE}")
        positions.extend((names.setdefault(fields[0], len(names)), *interval))
        numbers.extend([number, *(_number(fields, it) for it in (3, 4, 6, 8, 9))])

    peaks = np.zeros(len(positions) // 4, OPEN_PEAK)
    for index, column in enumerate(("contig", "start", "end", "summit")):
        peaks[column] = positions[index::4]
    lines, fourth, score, seventh, ninth, offset = np.array(numbers).reshape(-1, 6).T
    # In a BED of 7 to 12 columns the seventh is where the thick part starts.
    is_plain_bed = ((peaks["start"] <= seventh) & (seventh <= peaks["end"])).all()
    peaks["has_summit"] = (peaks["start"] + offset == peaks["summit"]) & ~is_plain_bed
    is_bedgraph = bool(np.isfinite(fourth).all() and np.isnan(score).all())
    # Without a narrowPeak's or broadPeak's ninth column, the seventh may be any annotation.
    signals = (seventh, score) if np.isfinite(ninth).all() else (score, seventh)
    for signal in (score,) if is_plain_bed else signals:
        if len(np.unique(signal[np.isfinite(signal)])) > 1:
            if len(bad := lines[~np.isfinite(signal)]):
                raise ScanError(f"{path}, line {bad[0]:.0f}: the peak's signal must be a number")
            peaks["signal"] = signal
            break
    _require_peaks(path, peaks, is_bedgraph)
    return list(names), peaks


def _require_peaks(path: Path, peaks: Table, is_bedgraph: bool) -> None:
    """Refuse other things that are written as BED, which would open the whole genome."""
    if is_bedgraph and 2 * np.isin(peaks["start"], peaks["end"]).sum() > len(peaks):
        raise ScanError(f"{path} looks like a bedGraph of signal, not like peaks; {_CURE}")
    if len(peaks) > _MAX_PER_MEGABASE * megabases(peaks):
        raise ScanError(f"{path} has too many intervals for peaks; if they are reads, {_CURE}")
