"""Regions in a genome: as they were given, and merged into the bases that they select."""

import logging
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scanner.core.bases import Codes, Integers
from scanner.core.errors import ScanError, first_few
from scanner.core.paths import Source, input_file, is_frame, listed
from scanner.core.spans import Intervals, merge, subtract
from scanner.formats.contigs import Genome
from scanner.formats.delimited import Table
from scanner.formats.gene_files import Gene, is_list_of_names
from scanner.formats.interval_layouts import RANGE
from scanner.formats.intervals import INTERVAL, IntervalRows, Rows, open_intervals, table_intervals
from scanner.genome.assemblies import plain_name, suggest_assembly
from scanner.genome.contig_names import match_names, unambiguous_aliases
from scanner.genome.genes import GeneList, Genes, NoSuchGeneError, genes_of, range_of

logger = logging.getLogger(__name__)
Regions = dict[str, Intervals]
Selection = Source | Iterable[Source] | None

_FILE_NAME = re.compile(r"(?i)^[^:]*(/|\.(bed|bb|gz|txt|[ct]sv|xls|g[ft]f|saf|\w+peak)$)")
_RANGE = re.compile(r"(.+):\s*(\d[\d,]{0,18})\s*(?:[-–]\s*(\d[\d,]{0,18}))?")
_WITH_FLANKS = re.compile(r"(?i)(.+)\+(\d{1,9}) ?(?:(kb?)|bp)?")  # MYC+10kb
_CHROMOSOME = re.compile(r"(?i)(chr)?(\d+|[IVX]+|Y|MT?)|chr.*_.*|N[CTW]_[\d.]+")
_UNPLACED = "at several places, or on a contig that the genome lacks"


def count_bases(regions: Regions) -> int:
    return sum(int(np.diff(intervals).sum()) for intervals in regions.values())


@dataclass(frozen=True, eq=False)
class RegionSet:
    """Intervals as they were given: in their order, unmerged, with names, strands and summits."""

    contig_names: list[str]
    rows: IntervalRows  # records of `INTERVAL`, whose contig is an index into `contig_names`

    def __len__(self) -> int:
        return len(self.rows)

    def by_contig(self) -> dict[str, Integers]:
        """Return the indices of the rows on each contig that has any."""
        order = self.rows["contig"].argsort(kind="stable")
        groups = np.split(order, np.bincount(self.rows["contig"]).cumsum()[:-1])
        return {name: it for name, it in zip(self.contig_names, groups, strict=False) if len(it)}

    def merged(self) -> Regions:
        bounds = np.column_stack([self.rows["start"], self.rows["end"]])
        return {contig: merge(bounds[its]) for contig, its in self.by_contig().items()}

    def fitted(
        self, lengths: Mapping[str, int], source: str, keep_absent: bool = False
    ) -> "RegionSet":
        """Return the rows on the genome's contigs, under its names and clipped to their ends."""
        matched = match_names(self.contig_names, lengths, source, keep_absent=keep_absent)
        found = self.renamed([matched.get(name) for name in self.contig_names])
        rows = found.rows
        limits = np.array([lengths.get(it, 2**62) for it in found.contig_names], np.int64)[
            rows["contig"]
        ]
        overruns = rows["end"] > limits
        if (beyond := overruns & (rows["start"] >= limits)).any():
            reach = {name: int(rows["end"][its].max()) for name, its in found.by_contig().items()}
            contig = found.contig_names[rows["contig"][beyond.argmax()]]
            raise ScanError(
                f"{source} reaches {contig}:{reach[contig]:,}, but {contig} is "
                f"{lengths[contig]:,} bp long; {suggest_assembly(lengths, reach)}"
            )
        if overruns.any():
            logger.warning(
                f"{source}: clipped {overruns.sum():,} interval(s) at the end of their contig"
            )
        rows["end"] = np.minimum(rows["end"], limits)
        rows["summit"] = np.minimum(rows["summit"], limits - 1)
        return found

    def renamed(self, names: Sequence[str | None]) -> "RegionSet":
        """Give each contig a new name, which several may share, or None to drop its rows."""
        kept = {name: number for number, name in enumerate(dict.fromkeys(filter(None, names)))}
        numbers = np.array([kept.get(it or "", -1) for it in names], np.int32)[self.rows["contig"]]
        rows = self.rows[numbers >= 0]
        rows["contig"] = numbers[numbers >= 0]
        return RegionSet(list(kept), rows)


def _joined(sets: list[RegionSet]) -> RegionSet:
    if len(sets) == 1:
        return sets[0]
    names = [name for each in sets for name in each.contig_names]
    rows = np.concatenate([np.empty(0, INTERVAL), *(each.rows for each in sets)])
    firsts = np.cumsum([0, *(len(each.contig_names) for each in sets)])[:-1]
    rows["contig"] += np.repeat(firsts, [len(each) for each in sets]).astype(np.int32)
    return RegionSet(names, rows).renamed(names)


def genes_as_regions(genes: Genes, lengths: Mapping[str, int]) -> RegionSet:
    """Return all genes that the genome has, and refuse those of another assembly."""
    contigs = genes.listed.contigs
    regions = RegionSet(contigs, genes.listed.rows).renamed(list(map(genes.contigs.get, contigs)))
    return regions.fitted(lengths, genes.listed.source)


def is_flanked(text: str) -> bool:
    return bool(_WITH_FLANKS.fullmatch(text))


def gene_with_flanks(genes: Genes, text: str, lengths: Mapping[str, int]) -> Gene:
    """Find a gene by its name, which may be followed by the bases to add on each side."""
    flanked = _WITH_FLANKS.fullmatch(text)
    gene = genes.find(flanked[1] if flanked else text)
    flank = int(flanked[2]) * (1000 if flanked[3] else 1) if flanked else 0
    end = min(gene.end + flank, lengths[gene.contig])
    return gene._replace(start=max(gene.start - flank, 0), end=end)


class _TypedRegions:
    """Reads contigs, ranges as IGV writes them, and genes' names, in that order of preference."""

    def __init__(self, lengths: Mapping[str, int], genes: Source | None) -> None:
        self._lengths, self._gene_source = lengths, genes

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return unambiguous_aliases(self._lengths)

    @cached_property
    def _genes(self) -> Genes:
        genes = genes_of(self._lengths, self._gene_source)
        genes_as_regions(genes, self._lengths)
        return genes

    def _is_contig(self, name: str) -> bool:
        return name in self._lengths or plain_name(name) in self._aliases

    def read(self, texts: list[str]) -> RegionSet:
        source = f"the region {texts[0]}" if len(texts) == 1 else "the list of regions"
        return self._as_set([self._place(text) for text in texts], source)

    def _as_set(self, found: list[Gene], source: str) -> RegionSet:
        listed = GeneList(source, found)
        return RegionSet(listed.contigs, listed.rows).fitted(self._lengths, source)

    def _place(self, text: str) -> Gene:
        """A contig or a range is returned as a gene too, with its text for a name."""
        # Names such as HLA-A*01:01 look like ranges, so an exact name comes first.
        match = None if text in self._lengths else _RANGE.fullmatch(text) or RANGE.fullmatch(text)
        if not self._is_contig(name := match[1] if match else text):
            try:  # a gene's name may look like a range or a path, as IGHV3-30-2 and THRA1/BTR do
                gene = self._gene(text)
            except NoSuchGeneError as error:
                raise self._unknown(text, name, error) from None
            logger.info(f"{text} is {range_of(gene)} in {self._genes.listed.source}")
            return gene
        if not match:
            own = name if name in self._lengths else self._aliases[plain_name(name)]
            return Gene(name, 0, text, 0, self._lengths[own])
        first, last = (int(it.replace(",", "")) for it in (match[2], match[3] or match[2]))
        if not 1 <= first <= last < 2**62:
            raise ScanError(f"the region {text} must start at 1 or later, and not after its end")
        return Gene(name, 0, text, first - 1, last)

    def _gene(self, text: str) -> Gene:
        return gene_with_flanks(self._genes, text, self._lengths)

    def _unknown(self, text: str, contig: str, error: NoSuchGeneError) -> ScanError:
        """Speak of what the text most looks like: a path, a range, a contig or a gene."""
        if _FILE_NAME.search(text) or (text and Path(text).expanduser().is_dir()):
            input_file(text, "BED")
        contigs = first_few(self._lengths)
        if not text or (":" in text and contig == text):
            return ScanError(
                f"cannot read the region {text!r}; write it like chr20:1,000,001-2,000,000"
            )
        if ":" in text or _CHROMOSOME.fullmatch(contig):
            return ScanError(
                f"the region {text} names {contig}, but the genome has {contigs}; use its names"
            )
        advice = error.genes.advice(text) if error.genes else ""
        return ScanError(
            f"{text} is no file and no contig of the genome ({contigs}), and {error}{advice}"
        )

    def gene_list(self, table: Table) -> RegionSet:
        """Read a name from each row. Few long lists are free of synonyms, and many have a title."""
        try:
            genes = self._genes.listed
        except NoSuchGeneError as error:
            raise ScanError(
                f"{table.path} holds no regions, though it may list genes: {error}"
            ) from None
        found: list[Gene] = []
        left_out: dict[str, list[str]] = {f"that {genes.source} lacks": [], _UNPLACED: []}
        unknown, unplaced = left_out.values()
        for line, (name, *rest) in table.rows:
            if any(rest):
                raise table.error(line, "expected one gene's name on each line")
            try:
                found.append(self._gene(name))
            except ScanError as error:
                (unknown if isinstance(error, NoSuchGeneError) else unplaced).append(name)
        if len(unknown) > len(found) + len(unplaced):
            raise ScanError(
                f"{table.path} holds no regions, and {first_few(unknown)} are no genes of "
                f"{genes.source}; give BED, or one gene's name on each line"
            )
        for reason, names in left_out.items():
            if names:
                logger.warning(
                    f"{table.path}: leaving out {len(names):,} name(s) {reason}: {first_few(names)}"
                )
        return self._as_set(found, str(table.path))


def read_peaks(source: Source, lengths: Mapping[str, int], what: str = "peak") -> RegionSet:
    """Read a file or a data frame of intervals, in the genome's names and within its contigs."""
    with open_intervals(source if is_frame(source) else input_file(source, what)) as table:
        return _intervals_of(table, lengths)


def _intervals_of(table: Table, lengths: Mapping[str, int], keep_absent: bool = False) -> RegionSet:
    if not (found := RegionSet(*table_intervals(table, lengths))):
        logger.warning(f"{table.path} holds no interval")
    return found.fitted(lengths, str(table.path), keep_absent)


def read_region_set(
    selection: Selection,
    lengths: Mapping[str, int],
    genes: Source | None = None,
    keep_absent: bool = False,
) -> RegionSet:
    """Read files, data frames, contigs, ranges and genes' names, one after the other.

    `genes` replaces the genes that come with the package. With `keep_absent`, a file's rows on
    contigs that the genome lacks stay.
    """

    def is_typed(item: Source) -> bool:
        if is_frame(item):
            return False
        path = Path(item).expanduser()
        return os.fspath(item).strip() in lengths or path.is_dir() or not path.exists()

    if genes is not None and not is_frame(genes):
        input_file(genes, "gene")  # even if no name needs it
    sets, reader = [], _TypedRegions(lengths, genes)
    for typed, items in groupby(listed(selection), is_typed):
        if typed:
            sets.append(reader.read([os.fspath(item).strip() for item in items]))
            continue
        for item in items:
            with open_intervals(item if is_frame(item) else input_file(item, "BED")) as table:
                if is_list_of_names(table):
                    sets.append(reader.gene_list(table))
                else:
                    sets.append(_intervals_of(table, lengths, keep_absent))
    return _joined(sets)


def read_regions(
    selection: Selection, lengths: Mapping[str, int], genes: Source | None = None
) -> Regions:
    return read_region_set(selection, lengths, genes).merged()


def select_regions(
    lengths: Mapping[str, int],
    regions: Selection,
    exclude: Selection,
    skipped: Iterable[str] = (),
    genes: Source | None = None,
) -> Regions:
    """Return `regions`, or without them all contigs but those `skipped`, less `exclude`."""
    if listed(regions):
        chosen = read_regions(regions, lengths, genes)
    else:
        chosen = {name: np.array([[0, length]]) for name, length in lengths.items() if length}
        for name in skipped:
            chosen.pop(name, None)
    for contig, removed in read_regions(exclude, lengths, genes).items():
        if contig in chosen:
            chosen[contig] = subtract(chosen[contig], removed)
    chosen = {contig: intervals for contig, intervals in chosen.items() if len(intervals)}
    if not chosen:
        raise ScanError("no base is selected; check --regions and --exclude")
    return chosen


def read_bed(source: Source, lengths: Mapping[str, int]) -> Rows:
    """Return the start, end and summit of the peaks of a file or data frame, by contig."""
    peaks = read_peaks(source, lengths)
    columns = np.column_stack([peaks.rows[name] for name in ("start", "end", "summit")])
    return {contig: columns[its] for contig, its in peaks.by_contig().items()}


_CONTIG_BITS = 40


def places(contigs: Integers | int, positions: Integers | int) -> Integers:
    return (np.asarray(contigs, np.int64) << _CONTIG_BITS) + positions


def contigs_of(places: Integers) -> Integers:
    return places >> _CONTIG_BITS


SEGMENT_BASES = 100_000
MARGIN = 1000  # read on both sides of a segment; a multiple of the measure's tile


class Segment(NamedTuple):
    contig: str
    start: int
    end: int

    @property
    def origin(self) -> int:
        """The coordinate of the first code that `read` returns."""
        return self.start - self.start % MARGIN - MARGIN

    def read(self, genome: Genome) -> Codes:
        return genome.read(self.contig, self.origin, self.end + -self.end % MARGIN + MARGIN)


def segments_of(regions: Regions) -> list[Segment]:
    """Cut regions at every multiple of `SEGMENT_BASES`."""
    return [
        Segment(contig, max(low, start), min(low + SEGMENT_BASES, end))
        for contig, intervals in regions.items()
        for start, end in intervals.tolist()
        for low in range(start - start % SEGMENT_BASES, end, SEGMENT_BASES)
    ]
