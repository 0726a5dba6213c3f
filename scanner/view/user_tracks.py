"""What is drawn beside the predictions: the user's own signal and intervals, and the genes."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.errors import ScanError
from scanner.core.paths import Source, input_file, is_frame, listed, source_name
from scanner.core.spans import joined_ranges
from scanner.formats import bigwig
from scanner.formats.delimited import Numbers
from scanner.formats.intervals import INTERVAL, IntervalRows, is_bedgraph
from scanner.formats.text import readable
from scanner.genome.contig_names import match_declared
from scanner.genome.genes import Genes, NoSuchGeneError, genes_of
from scanner.genome.regions import RegionSet, count_bases, genes_as_regions, read_peaks

_BEDGRAPH = re.compile(r"(?i)\.(bedgraph|bdg|bg)(?!\.bed)(\.\w+)?$")


class BigWigTrack:
    """A bigWig, which is read a locus at a time."""

    def __init__(self, name: str, path: Path, lengths: Mapping[str, int]) -> None:
        self.name, self._reader = name, bigwig.Reader(path)
        matched = match_declared(str(path), self._reader.lengths, lengths)
        self._own_names = {contig: own for own, contig in matched.items()}

    def covers(self, contig: str) -> bool:
        return contig in self._own_names

    def values(self, contig: str, start: int, end: int, bins: int) -> NDArray[np.float64]:
        """Return the value farthest from 0 in each of at most `bins` equal bins, or NaN for none.

        A mean would hide a narrow peak in a wide view.
        """
        bins = min(bins, end - start)
        if not self.covers(contig):
            return np.full(bins, np.nan)
        return self._reader.extremes(self._own_names[contig], start, end, bins)


class IntervalTrack:
    """Peaks, genes or other intervals, which are held in memory."""

    def __init__(self, name: str, regions: RegionSet) -> None:
        self.name = name
        self._contigs = {}
        for contig, its in regions.by_contig().items():
            rows = regions.rows[its[regions.rows["start"][its].argsort(kind="stable")]]
            rows["end"] = np.maximum(rows["end"], rows["start"] + 1)  # an insertion has no width
            self._contigs[contig] = rows, rows["start"].copy(), np.maximum.accumulate(rows["end"])

    def covers(self, contig: str) -> bool:
        return contig in self._contigs

    def rows(self, contig: str, start: int, end: int) -> IntervalRows:
        """Return the intervals that reach into a range, whole and in the order of their starts."""
        if not self.covers(contig):
            return np.empty(0, INTERVAL)
        rows, starts, reach = self._contigs[contig]
        near = rows[reach.searchsorted(start, "right") : starts.searchsorted(end)]
        return near[near["end"] > start]

    def named(self, name: str) -> list[tuple[str, int, int]]:
        return [
            (contig, start, end)
            for contig, (rows, _, _) in self._contigs.items()
            for start, end in rows[rows["name"] == name][["start", "end"]].tolist()
        ]


class BedGraphTrack:
    """Signal that answers as a bigWig does, but is held in memory."""

    def __init__(self, name: str, regions: RegionSet) -> None:
        rows = regions.rows
        if (rows["end"] - rows["start"]).sum() > count_bases(regions.merged()):
            raise ScanError(f"{name} is read as a bedGraph, but its intervals overlap; merge them")
        rows["strength"], rows["name"] = Numbers(rows["name"].tolist()).as_array(), ""
        self.name, self._intervals = name, IntervalTrack(name, regions)

    def covers(self, contig: str) -> bool:
        return self._intervals.covers(contig)

    def values(self, contig: str, start: int, end: int, bins: int) -> NDArray[np.float64]:
        rows, width = self._intervals.rows(contig, start, end), end - start
        bins = min(bins, width)
        first = (rows["start"] - start).clip(min=0) * bins // width
        counts = -(-(rows["end"] - start).clip(max=width) * bins // width) - first
        places, values = joined_ranges(first, counts), rows["strength"].repeat(counts)
        low, high = np.full(bins, np.nan), np.full(bins, np.nan)
        np.fmin.at(low, places, values)
        np.fmax.at(high, places, values)
        return np.where(-low > high, low, high)


SignalTrack = BigWigTrack | BedGraphTrack
UserTrack = SignalTrack | IntervalTrack


def read_tracks(
    sources: Source | Iterable[Source] | None, lengths: Mapping[str, int]
) -> list[UserTrack]:
    """Open `--tracks`. Each is named after its file, or its whole path if any name recurs."""
    given = [it if is_frame(it) else input_file(it, "track") for it in listed(sources)]
    names = [Path(source_name(it)).name for it in given]
    if len(set(names)) < len(names):
        names = list(map(source_name, given))
    return [_read_track(readable(names[at]), it, lengths) for at, it in enumerate(given)]


def _read_track(name: str, source: Source, lengths: Mapping[str, int]) -> UserTrack:
    if isinstance(source, Path) and bigwig.is_bigwig(source):
        return BigWigTrack(name, source, lengths)
    regions = read_peaks(source, lengths, "track")
    is_signal = is_bedgraph(regions.rows, is_named_so=bool(_BEDGRAPH.search(name)))
    return BedGraphTrack(name, regions) if is_signal else IntervalTrack(name, regions)


def known_genes(lengths: Mapping[str, int], genes: Source | None = None) -> Genes | None:
    """Return the genes of `--genes` or of the assembly, or None if they are not known."""
    try:
        return genes_of(lengths, genes)
    except NoSuchGeneError:
        return None


def gene_track(
    lengths: Mapping[str, int], genes: Source | Genes | None = None
) -> IntervalTrack | None:
    known = genes if isinstance(genes, Genes) else known_genes(lengths, genes)
    return IntervalTrack("Genes", genes_as_regions(known, lengths)) if known else None
