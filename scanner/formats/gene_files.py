"""Reading genes from GTF, GFF3, BED and other tables of intervals, as one row for each locus."""

import logging
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple
from urllib.parse import unquote

from scanner.core.errors import ScanError
from scanner.core.paths import Source
from scanner.formats.delimited import Table, whole_number
from scanner.formats.interval_layouts import (
    IntervalLayout,
    column_titled,
    find_layout,
    is_row,
    refuse_other_formats,
)
from scanner.formats.intervals import (
    STRANDS,
    fault_of_row,
    is_no_sequence,
    open_intervals,
    table_intervals,
)

logger = logging.getLogger(__name__)

# The best first: as the titles of columns, and as attributes.
_NAME_TITLES = "genename genesymbol externalgenename hgncsymbol mgisymbol symbol name2 gene"
_ID_TITLES = "geneid genestableid ensemblgeneid"
_NAME_KEYS = "gene_name", "gene_symbol", "gene", "Name", "name", "locus_tag"
_ID_KEYS = "gene_id", "geneID", "ID"
_ATTRIBUTE = re.compile(r'(?:^|;) *(\w+)[= ] *(?:"([^"]*)"|([^;]*))')
_GENE_ID = re.compile(r'\bgene_id[= ]"?([^";]*)')
_KINDS_OF_GENE = "_gene", "pseudogene"
_KINDS_OF_TRANSCRIPT = "RNA", "transcript", "CDS"


class Gene(NamedTuple):
    contig: str
    strand: int  # 1, -1, or 0 if there is none
    name: str
    start: int
    end: int
    id: str = ""


def is_list_of_names(table: Table) -> bool:
    """Tell a table with one word on each line, and no range."""
    refuse_other_formats(table)
    return bool(table.sample) and not any(
        any(cells[1:]) or is_row(cells) for _, cells in table.sample
    )


def read_genes(source: Source) -> list[Gene]:
    """Return the genes, with overlapping rows of one name, such as transcripts, joined."""
    with open_intervals(source) as table:
        sample = [cells for _, cells in takewhile(is_no_sequence, table.sample)]
        layout = find_layout(table, sample, ()) if sample else IntervalLayout("BED")
        has_attributes = layout.name == "GFF" and column_titled(table, _NAME_TITLES) is None
        parts = sorted(_features(table, layout) if has_attributes else _named_rows(table))
    genes: list[Gene] = []
    for part in (it for it in parts if it.name):
        if genes and part[:3] == genes[-1][:3] and part.start < genes[-1].end:
            genes[-1] = genes[-1]._replace(end=max(genes[-1].end, part.end))
        else:
            genes.append(part)
    if not genes:
        raise ScanError(f"{table.path} holds no gene; give GTF, GFF3, or BED with the genes' names")
    if unnamed := sum(not part.name for part in parts):
        logger.warning(f"{table.path}: leaving out {unnamed:,} gene(s) with no name")
    return genes


def _named_rows(table: Table) -> Iterator[Gene]:
    label = column_titled(table, f"{_NAME_TITLES} {_ID_TITLES}")
    contigs, rows = table_intervals(table, label=label)
    columns = (rows[it].tolist() for it in ("contig", "strand", "name", "start", "end"))
    for contig, strand, name, start, end in zip(*columns, strict=True):
        yield Gene(contigs[contig], strand, name, start, end)


def _features(table: Table, layout: IntervalLayout) -> list[Gene]:
    """Return the genes' own rows, and the span of each transcript whose gene has none."""
    first = layout.contig
    assert isinstance(first, int)
    spans: dict[tuple[str, str, str, object], Gene] = {}
    with_own_row: set[tuple[str, str]] = set()
    for line, cells in takewhile(is_no_sequence, table.rows):
        if len(cells) < first + 8:
            raise table.error(line, "expected the nine columns of GTF or GFF3; is it cut short?")
        contig, _, feature, low, high, _, strand = cells[first : first + 7]
        # Where spaces or semicolons separate the columns, they have split the last one too.
        text = table.separator.replace("\t", " ").join(cells[first + 8 :])
        gene_id = match[1] if (match := _GENE_ID.search(text)) else ""
        is_top = "Parent=" not in text
        if is_gene := feature == "gene" or (is_top and feature.endswith(_KINDS_OF_GENE)):
            with_own_row.add((contig, gene_id))
        elif gene_id:
            if (contig, gene_id) in with_own_row:
                continue
        elif not (is_top and feature.endswith(_KINDS_OF_TRANSCRIPT)):
            continue
        start, end = whole_number(low), whole_number(high)
        if not contig or start is None or end is None or start > end:
            raise table.error(line, fault_of_row(layout, contig, low, high))
        found = {key: quoted or bare.strip() for key, quoted, bare in _ATTRIBUTE.findall(text)}
        name, id = (
            unquote(next(filter(None, map(found.get, keys)), ""))
            for keys in (_NAME_KEYS + _ID_KEYS, _ID_KEYS)
        )
        key = contig, strand, id, line if is_gene or not id else found.get("transcript_id")
        own = Gene(contig, STRANDS.get(strand, 0), name, max(start - 1, 0), end, id)
        known = spans.get(key, own)
        spans[key] = known._replace(start=min(known.start, own.start), end=max(known.end, end))
    # A sorted file may have a gene's row after its first exon, which may lack the gene's name.
    return [
        gene
        for (contig, _, id, part), gene in spans.items()
        if isinstance(part, int) or (contig, id) not in with_own_row
    ]
