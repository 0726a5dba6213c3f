"""Open-chromatin peaks from BED, narrowPeak and broadPeak files."""

import math
import re
from array import array
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.sites import OPEN_PEAK, Table, megabases
from scanner.errors import ScanError
from scanner.genome.bed import bed_lines

MAX_PEAKS = 5_000_000
_MAX_PER_MEGABASE = 3000
_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")
_CURE = "call peaks first, or give the signal as a bigWig"


class _Numbers:
    """Cells as numbers, or NaN. 1,200 is over a thousand unless the file has decimal commas."""

    def __init__(self) -> None:
        self._values, self._grouped = array("d"), array("q")
        self._has_decimal_comma = False

    def add(self, fields: list[str], columns: tuple[int, ...]) -> None:
        for text in (fields[column] if column < len(fields) else "" for column in columns):
            try:
                self._values.append(float(text.replace(",", ".")))
            except ValueError:
                self._values.append(math.nan)
                continue
            if "," in text and _GROUPED.fullmatch(text):
                self._grouped.append(len(self._values) - 1)
            elif "," in text:
                self._has_decimal_comma = True

    def as_array(self) -> NDArray[np.float64]:
        values = np.array(self._values)
        values[np.array(self._grouped)] *= 1 if self._has_decimal_comma else 1000
        return values


def read_peaks(path: Path) -> tuple[list[str], Table]:
    """Return the file's contig names, and its peaks."""
    names: dict[str, int] = {}
    positions, lines, numbers = array("q"), array("q"), _Numbers()
    for number, fields, interval in bed_lines(path):
        if number > MAX_PEAKS:
            raise ScanError(f"{path} has over {MAX_PEAKS:,} lines, the limit; {_CURE}")
        positions.extend((names.setdefault(fields[0], len(names)), *interval))
        lines.append(number)
        numbers.add(fields, (3, 4, 6, 8, 9))

    peaks = np.zeros(len(positions) // 4, OPEN_PEAK)
    for index, column in enumerate(("contig", "start", "end", "summit")):
        peaks[column] = positions[index::4]
    fourth, score, seventh, ninth, offset = numbers.as_array().reshape(-1, 5).T
    # In a BED of 7 to 12 columns the seventh is where the thick part starts.
    is_plain_bed = ((peaks["start"] <= seventh) & (seventh <= peaks["end"])).all()
    peaks["has_summit"] = (peaks["start"] + offset == peaks["summit"]) & ~is_plain_bed
    is_bedgraph = bool(np.isfinite(fourth).all() and np.isnan(score).all())
    # Without a narrowPeak's or broadPeak's ninth column, the seventh may be any annotation.
    signals = (seventh, score) if np.isfinite(ninth).all() else (score, seventh)
    for signal in (score,) if is_plain_bed else signals:
        if len(np.unique(signal[np.isfinite(signal)])) > 1:
            if len(bad := np.array(lines)[~np.isfinite(signal)]):
                raise ScanError(f"{path}, line {bad[0]}: the peak's signal must be a number")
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
