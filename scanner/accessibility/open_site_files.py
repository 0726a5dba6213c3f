"""Open chromatin from a file of peaks or of signal, fitted to a genome."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scanner.accessibility.open_sites import (
    OPEN_PEAK,
    OpenPeaks,
    OpenSites,
    distinct,
    megabases,
    strengths,
)
from scanner.accessibility.signal_peaks import signal_peaks
from scanner.core.errors import ScanError, first_few
from scanner.core.paths import Source, input_file, is_frame, source_name
from scanner.core.threads import thread_count
from scanner.formats import bigwig
from scanner.formats.delimited import NUMBER
from scanner.formats.intervals import IntervalRows, read_intervals
from scanner.genome.assemblies import plain_name, suggest_assembly
from scanner.genome.contig_names import match_names
from scanner.genome.regions import Regions, RegionSet

logger = logging.getLogger(__name__)

MAX_PEAKS = 5_000_000
_MAX_PER_MEGABASE = 3000
_LONGEST_CLOSED_CONTIG = 5_000_000
_CURE = "call peaks first, or give the signal as a bigWig"


def read_open_sites(
    source: Source, lengths: Mapping[str, int], workers: int | None = 1
) -> OpenSites:
    """Read DNase or ATAC data, as peaks or as a bigWig, for a genome with these contigs."""
    given = source if is_frame(source) else input_file(source, "accessibility")
    path = source_name(given)
    if isinstance(given, Path) and bigwig.is_bigwig(given):
        file = bigwig.Reader(given)
        names, matched = list(file.lengths), _match_declared(given, file.lengths, lengths)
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
    abut = 2 * np.isin(peaks["start"], peaks["end"]).sum() > len(peaks)
    if abut and not known.any() and all(map(NUMBER.fullmatch, rows["name"])):
        raise ScanError(f"{path} looks like a bedGraph of signal, not like peaks; {_CURE}")
    if len(peaks) > _MAX_PER_MEGABASE * megabases(peaks):
        raise ScanError(f"{path} has too many intervals for peaks; if they are reads, {_CURE}")
    return peaks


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
    if long := [name for name in missing if lengths[name] > _LONGEST_CLOSED_CONTIG]:
        logger.warning(
            f"{source} has no open site on {first_few(long)}; leaving that out of the scan"
        )
    if short := [name for name in missing if name not in long]:
        logger.warning(f"{source} has no open site on {first_few(short)}; scoring that as closed")
    return {name: intervals for name, intervals in regions.items() if name not in long}
