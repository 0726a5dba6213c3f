"""An accessibility file, fitted to a genome."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from scanner.accessibility.peak_files import read_peaks
from scanner.accessibility.signal_files import SignalFile, is_binary_track
from scanner.accessibility.sites import Integers, OpenSites, Table, distinct, strengths
from scanner.cores import thread_count
from scanner.errors import ScanError
from scanner.files import PathLike, input_file
from scanner.genome.assemblies import suggest_assembly
from scanner.genome.bed import fit_to_genome
from scanner.genome.names import match_names, plain_name, some
from scanner.genome.regions import Regions

logger = logging.getLogger(__name__)

_LONGEST_CLOSED_CONTIG = 5_000_000


def read_open_sites(
    source: PathLike, lengths: Mapping[str, int], workers: int | None = 1
) -> OpenSites:
    """Read DNase or ATAC data, as peaks or as a bigWig, for a genome with these contigs."""
    path = input_file(source, "accessibility")
    if is_binary_track(path):
        file = SignalFile(path)
        names, matched = list(file.lengths), _match_declared(path, file.lengths, lengths)
        peaks = file.peaks(thread_count(workers))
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
    path: Path, names: list[str], peaks: Table, lengths: Mapping[str, int]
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
            f"{source} has open sites on {some(sorted(with_sites))}, but none on "
            f"{some(regions)}; give a file that covers what is scanned"
        )
    missing = [name for name in regions if name not in with_sites]
    if long := [name for name in missing if lengths[name] > _LONGEST_CLOSED_CONTIG]:
        logger.warning(f"{source} has no open site on {some(long)}; leaving that out of the scan")
    if short := [name for name in missing if name not in long]:
        logger.warning(f"{source} has no open site on {some(short)}; scoring that as closed")
    return {name: intervals for name, intervals in regions.items() if name not in long}
