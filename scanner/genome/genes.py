"""A genome's genes, from the package or from a user's file, and finding one by its name."""

import difflib
import functools
import lzma
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scanner.core.errors import ScanError, first_few
from scanner.core.paths import Source, input_file, is_frame, source_name
from scanner.formats.gene_files import Gene, read_genes
from scanner.formats.intervals import INTERVAL, IntervalRows
from scanner.genome.assemblies import known_assemblies, plain_name, recognise
from scanner.genome.contig_names import match_names, unambiguous_aliases

ASSEMBLIES = ("hg19", "hg38", "mm10", "mm39")  # whose genes come with the package


class NoSuchGeneError(ScanError):
    """A name is no gene's, or the genome's genes are not known."""

    def __init__(self, message: str, genes: "GeneList | None" = None) -> None:
        super().__init__(message)
        self.genes = genes  # those that were searched


@dataclass(frozen=True, eq=False)
class GeneList:
    """Genes under their source's own names for the contigs."""

    source: str
    genes: list[Gene]

    @functools.cached_property
    def contigs(self) -> list[str]:
        return list(dict.fromkeys(gene.contig for gene in self.genes))

    @functools.cached_property
    def rows(self) -> IntervalRows:
        """The genes as intervals, whose contig is an index into `contigs`."""
        rows = np.zeros(len(self.genes), INTERVAL)
        numbers = {contig: number for number, contig in enumerate(self.contigs)}
        rows["contig"] = [numbers[gene.contig] for gene in self.genes]
        for column in ("strand", "name", "start", "end"):
            rows[column] = [getattr(gene, column) for gene in self.genes]
        rows["summit"], rows["strength"] = (rows["start"] + rows["end"]) // 2, np.nan
        return rows

    @functools.cached_property
    def _by_name(self) -> dict[str, list[Gene]]:
        """By name in upper case, and else by identifier, with or without its version and prefix."""
        names: dict[str, list[Gene]] = {}
        ids: dict[str, list[Gene]] = {}
        for gene in self.genes:
            names.setdefault(gene.name.upper(), []).append(gene)
            if id := gene.id.upper():
                for spelling in {id, re.sub(r"^GENE[:-]|(?<=\d{11})\.\d+(_\d+)?$", "", id)}:
                    ids.setdefault(spelling, []).append(gene)
        return ids | names

    def named(self, name: str) -> list[Gene]:
        """Case counts only where it tells genes apart, as for the fly's `dl` and `Dl`."""
        if not (found := self._by_name.get(name.upper())):
            raise NoSuchGeneError(f"{self.source} has no gene of that name", self)
        return [gene for gene in found if gene.name == name] or found

    def advice(self, unknown: str) -> str:
        """Finish the message about a name that no gene has."""
        alike = (name for name in self._by_name if name[0] == unknown[0].upper())
        close = difflib.get_close_matches(unknown.upper()[:60], alike, cutoff=0.75)
        names = " or ".join(self._by_name[name][0].name for name in close)
        hint = f" (do you mean {names}?)" if close else ""
        return f"{hint}; try its older names, or give its range, or other genes with --genes"


@dataclass(frozen=True)
class Genes:
    """A list of genes, and the genome's name for each of the list's contigs that it has."""

    listed: GeneList
    contigs: dict[str, str]

    def find(self, name: str) -> Gene:
        """Return the genome's one gene of that name, under the genome's name for its contig."""
        everywhere = self.listed.named(name)
        found = [
            gene._replace(contig=self.contigs[gene.contig])
            for gene in everywhere
            if gene.contig in self.contigs
        ]
        if not found:
            raise ScanError(
                f"{name} lies on {everywhere[0].contig} of {self.listed.source}, "
                "which the genome lacks"
            )
        if len(found) > 1:
            raise ScanError(
                f"{self.listed.source} has {len(found):,} genes named {name}, at "
                f"{first_few([range_of(gene) for gene in found])}; give the range that you mean"
            )
        return found[0]


def range_of(gene: Gene) -> str:
    return f"{gene.contig}:{gene.start + 1:,}-{gene.end:,}"


def genes_of(lengths: Mapping[str, int], source: Source | None = None) -> Genes:
    """Return the genes of a file or data frame, or else of the assembly that has these lengths."""
    if source is not None:
        listed = _from_user(source)
        return Genes(listed, match_names(listed.contigs, lengths, listed.source))
    if (assembly := recognise(lengths)) not in ASSEMBLIES:
        raise NoSuchGeneError(
            (f"the genome is {assembly}" if assembly else "the contig lengths match no assembly")
            + f", and only the genes of {', '.join(ASSEMBLIES)} come with the program; "
            "give its genes with --genes (GTF, GFF3 or BED)"
        )
    # A contig of another length has other coordinates, as has the chrM of UCSC's hg19.
    aliases, contigs = unambiguous_aliases(lengths, assembly), {}
    for known in known_assemblies()[assembly].sequences:
        name = known.names[0]
        own = name if name in lengths else aliases.get(plain_name(name), "")
        if lengths.get(own) == known.length:
            contigs[name] = own
    return Genes(_packaged(assembly), contigs)


def packaged_file(assembly: str) -> Path:
    return Path(__file__).parent / "data" / f"{assembly}.genes.xz"


@functools.cache
def _packaged(assembly: str) -> GeneList:
    """A line is a column, which compresses best. Each start counts from the one before it."""
    _, *lines = lzma.decompress(packaged_file(assembly).read_bytes()).decode().splitlines()
    contigs, strands, names, steps, widths = map(str.split, lines)
    starts = np.array(steps, np.int64).cumsum()
    ends = starts + np.array(widths, np.int64)
    columns = contigs, map(int, strands), names, starts.tolist(), ends.tolist()
    return GeneList(assembly, list(map(Gene, *columns)))


def _from_user(source: Source) -> GeneList:
    if is_frame(source):
        return GeneList(source_name(source), read_genes(source))
    status = (path := input_file(source, "gene")).stat()
    return _from_file(path, status.st_ino, path.is_file() and (status.st_ctime_ns, status.st_size))


@functools.lru_cache(maxsize=1)  # a pipe can be read only once, and a GTF has millions of lines
def _from_file(path: Path, *version: object) -> GeneList:
    return GeneList(str(path), read_genes(path))
