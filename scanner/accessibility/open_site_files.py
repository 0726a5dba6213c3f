"""Open chromatin from a file of peaks or of signal, fitted to a genome."""

import logging
import math
import re
from array import array
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.accessibility.open_sites import (
    OPEN_PEAK,
    OpenPeaks,
    OpenSites,
    distinct,
    megabases,
    strengths,
)
from scanner.accessibility.signal_peaks import signal_peaks
from scanner.core.bases import Integers
from scanner.core.errors import ScanError, first_few
from scanner.core.paths import PathLike, input_file
from scanner.core.threads import thread_count
from scanner.formats import bigwig
from scanner.formats.intervals import bed_lines
from scanner.genome.assemblies import plain_name, suggest_assembly
from scanner.genome.contig_names import match_names
from scanner.genome.regions import Regions, fit_to_genome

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


def read_peaks(path: Path) -> tuple[list[str], OpenPeaks]:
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


def _require_peaks(path: Path, peaks: OpenPeaks, is_bedgraph: bool) -> None:
    """Refuse other things that are written as BED, which would open the whole genome."""
    if is_bedgraph and 2 * np.isin(peaks["start"], peaks["end"]).sum() > len(peaks):
        raise ScanError(f"{path} looks like a bedGraph of signal, not like peaks; {_CURE}")
    if len(peaks) > _MAX_PER_MEGABASE * megabases(peaks):
        raise ScanError(f"{path} has too many intervals for peaks; if they are reads, {_CURE}")


logger = logging.getLogger(__name__)

_LONGEST_CLOSED_CONTIG = 5_000_000


def read_open_sites(
    source: PathLike, lengths: Mapping[str, int], workers: int | None = 1
) -> OpenSites:
    """Read DNase or ATAC data, as peaks or as a bigWig, for a genome with these contigs."""
    path = input_file(source, "accessibility")
    if bigwig.is_bigwig_or_bigbed(path):
        file = bigwig.Reader(path)
        names, matched = list(file.lengths), _match_declared(path, file.lengths, lengths)
        peaks = signal_peaks(file, thread_count(workers))
    else:
        names, peaks = read_peaks(path)
        matched = _match_reached(path, names, peaks, lengths)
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


def _match_declared(
    path: Path, declared: Mapping[str, int], lengths: Mapping[str, int]
) -> dict[str, str]:
    matched = match_names(declared, lengths, str(path))
    for name, contig in list(matched.items()):
        if declared[name] == lengths[contig]:
            continue
        if plain_name(name) != "M":
            reach = {matched[each]: declared[each] for each in matched}
            raise ScanError(
                f"{path} gives {contig} {declared[name]:,} bp, but it is {lengths[contig]:,} bp "
                f"long; {suggest_assembly(lengths, reach)}"
            )
        del matched[name]  # hg19 and GRCh37 differ in nothing else
    return matched


def _match_reached(
    path: Path, names: list[str], peaks: OpenPeaks, lengths: Mapping[str, int]
) -> dict[str, str]:
    """Check the peaks as any BED file's are checked, and clip them."""
    matched = match_names(names, lengths, str(path))
    order = peaks["contig"].argsort(kind="stable")
    members = np.split(order, np.bincount(peaks["contig"]).cumsum()[:-1])
    columns = np.column_stack([peaks["start"], peaks["end"], peaks["summit"]])
    rows: dict[str, Integers] = {}
    for name, its in zip(names, members, strict=False):
        if name in matched:
            rows[matched[name]] = np.r_[rows.get(matched[name], its[:0]), its]
    fitted = fit_to_genome({name: columns[its] for name, its in rows.items()}, lengths, str(path))
    for name, its in rows.items():
        peaks["start"][its], peaks["end"][its], peaks["summit"][its] = fitted[name].T
    return matched


def covered_regions(
    sites: OpenSites, regions: Regions, lengths: Mapping[str, int], source: PathLike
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
    if long := [name for name in missing if lengths[name] > _LONGEST_CLOSED_CONTIG]:
        logger.warning(
            f"{source} has no open site on {first_few(long)}; leaving that out of the scan"
        )
    if short := [name for name in missing if name not in long]:
        logger.warning(f"{source} has no open site on {first_few(short)}; scoring that as closed")
    return {name: intervals for name, intervals in regions.items() if name not in long}
