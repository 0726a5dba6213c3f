"""The same three genes, as each source writes them and as people save them."""

import csv
import gzip
import io

import pandas as pd
import pytest

from scanner import ScanError
from scanner.formats.gene_files import read_genes

GENES = [
    ("1", -1, "Beta", 2999, 4000),
    ("1", 1, "Alpha", 100, 900),
    ("2", 1, "Gt(ROSA)26Sor", 0, 50),
]
BED = "1\t100\t900\tAlpha\t0\t+\n1\t2999\t4000\tBeta\t0\t-\n2\t0\t50\tGt(ROSA)26Sor\t0\t+\n"


def gff(*rows):
    """A row is a gene's number, a feature, attributes, and perhaps the bases left off each end."""
    lines = []
    for number, feature, attributes, *cut in rows:
        (contig, strand, name, start, end), (low, high) = GENES[number], cut or (0, 0)
        place = start + 1 + low, end - high, ".", "+" if strand > 0 else "-", "."
        cells = contig, "source", feature, *place, attributes.format(name=name, id=f"G{number}")
        lines.append("\t".join(map(str, cells)) + "\n")
    return "".join(lines)


def each_gene(*rows):
    return gff(*((number, *row) for number in range(3) for row in rows))


NAMED = 'gene_id "{id}"; gene_name "{name}"; note "a; b";'
GTF = "##provider: GENCODE\n" + each_gene(
    ("gene", NAMED),
    ("transcript", NAMED + ' transcript_id "t{id}";', 5, 0),
    ("exon", NAMED + ' transcript_id "t{id}";', 5, 20),
)


def from_spreadsheet(separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(it.split("\t") for it in GTF.splitlines())
    return text.getvalue()


FILES = {
    "GENCODE": GTF,
    "gzip": gzip.compress(GTF.encode()),
    "UTF-16": GTF.replace("\n", "\r\n").encode("utf-16"),
    "spaces": GTF.replace("\t", " "),
    **{f"spreadsheet {it!r}": from_spreadsheet(it) for it in "\t,;"},
    "exon first": each_gene(("exon", 'gene_id "{id}"; transcript_id "t";', 0, 9), ("gene", NAMED)),
    "exons alone": each_gene(
        ("exon", 'gene_id "{name}"; transcript_id "a{id}";', 0, 40),
        ("exon", 'gene_id "{name}"; transcript_id "a{id}";', 20, 5),
        ("exon", 'gene_id "{name}"; transcript_id "b{id}";', 25, 0),
    ),
    "a transgene appended": gff((0, "gene", NAMED), (1, "gene", NAMED), (2, "exon", NAMED)),
    "RefSeq's GTF": each_gene(("gene", 'gene_id "{id}"; transcript_id ""; gene "{name}";')),
    "Ensembl's GFF3": "##gff-version 3\n"
    + each_gene(
        ("chromosome", "ID=chromosome:1"),
        ("biological_region", "external_name=oe %3D 0.79"),
        ("ncRNA_gene", "ID=gene:{id};Name={name};description=a%3B b;gene_id={id}"),
        ("pseudogene", "ID=transcript:t{id};Parent=gene:{id};Name={name}-201", 3, 3),
        ("exon", "Parent=transcript:t{id};Name=e{id}", 3, 3),
    ).replace("(", "%28")
    + "###\n",
    "a start at 0, and a row with no attributes": GTF.replace("\t1\t50", "\t0\t50")
    + "2\t.\tgap\t60\t70\t.\t.\t.\n",
    "Prokka": each_gene(("CDS", "ID={id};gene={name};product=a b")) + "##FASTA\n>1\nACGT\n",
    "BED": "track name=genes\n" + BED,
    "BED of transcripts": BED + "1\t150\t800\tAlpha\t0\t+\t150\t800\t0\t1\t650,\t0,\n",
    "BioMart": "Gene stable ID,Chromosome/scaffold name,Gene start (bp),Gene end (bp),Strand,"
    "Gene name\n" + "".join(f"G,{c},{s + 1},{e},{sign},{n}\n" for c, sign, n, s, e in GENES),
    "UCSC's table": "#bin\tname\tchrom\tstrand\ttxStart\ttxEnd\tname2\n"
    + "".join(f"5\tNM_1\t{c}\t{'.+-'[sign]}\t{s}\t{e}\t{n}\n" for c, sign, n, s, e in GENES),
}


def read(tmp_path, content):
    (tmp_path / "x").write_bytes(content if isinstance(content, bytes) else content.encode())
    return [gene[:5] for gene in read_genes(tmp_path / "x")]


@pytest.mark.parametrize("kind", FILES)
def test_every_form_gives_the_same_genes(tmp_path, kind):
    assert read(tmp_path, FILES[kind]) == GENES


def test_a_data_frame_is_read_as_its_table():
    frame = pd.DataFrame(GENES, columns=["chrom", "strand", "gene_name", "start", "end"])
    assert [gene[:5] for gene in read_genes(frame)] == GENES


def test_copies_of_a_gene_stay_apart(tmp_path):
    copies = 'gene_id "{name}"; transcript_id "t";', 'gene_id "{name}"; transcript_id "t_2";'
    text = gff((1, "exon", copies[0], 0, 700), (1, "exon", copies[1], 700, 0))
    assert [gene[3:] for gene in read(tmp_path, text)] == [(100, 200), (800, 900)]


def test_genes_without_a_name_are_counted(tmp_path, caplog):
    assert read(tmp_path, BED + "2\t70\t90\t.\t0\t+\n") == GENES
    assert "leaving out 1 gene(s) with no name" in caplog.text


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "holds no gene"),
        ("1\t100\t900\n", "holds no gene"),
        (each_gene(("enhancer", "ID={id}")), "holds no gene"),
        (">1\nACGT\n", "FASTA"),
        (GTF + "2\tsource\tgene\t60", "line 11: expected the nine columns"),
        (GTF + gff((2, "gene", NAMED, 60, 0)), "line 11: the start 61 lies after the end 50"),
    ],
)
def test_what_holds_no_genes_is_refused(tmp_path, content, message):
    with pytest.raises(ScanError, match=message):
        read(tmp_path, content)
