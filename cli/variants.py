from typing import Any

import click

import scanner

from . import options


@options.command
@options.tf
@options.model
@options.motif
@options.genome
@click.option(
    "--vcf",
    metavar="FILE",
    required=True,
    help="VCF, BCF, or a table such as a .bim or GWAS results; - is standard input.",
)
@click.option(
    "--best",
    is_flag=True,
    help="Only the factor that best explains each allele, and a call. Alone, it tries all factors.",
)
@options.accessibility
@click.option(
    "--out",
    metavar="FILE",
    default="-",
    help="A table (.tsv) or an annotated .vcf; add .gz for bgzip.  [default: standard output]",
)
@click.option(
    "--format",
    type=click.Choice(["tsv", "vcf"]),
    help="Where --out does not tell.  [default: tsv]",
)
@click.option(
    "--plot", metavar="FILE", help="With --best, draw the surest alleles: .png, .svg or .pdf."
)
@options.assembly
@options.engine
@options.workers
@options.force
@options.quiet
def variants(**arguments: Any) -> None:
    """Score how each allele of a VCF or table changes binding."""
    scanner.score_variants(**arguments)
