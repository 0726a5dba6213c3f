from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("store")
@click.option(
    "--out", metavar="FILE", default="-", help="A .tsv or .tsv.gz.  [default: standard output]"
)
@click.option(
    "--by",
    type=click.Choice(["peak", "gene"]),
    default="peak",
    show_default=True,
    help="A row for each peak with its nearest gene, or for each target gene of a factor.",
)
@click.option(
    "--distance",
    type=int,
    metavar="BP",
    help="With --by gene: how far from a gene's start a peak counts.  [default: 100000]",
)
@options.genes
@options.tf
@options.regions
@options.threshold
@options.precision
@options.p_value
@options.indirect
@options.force
@options.quiet
def annotate(**arguments: Any) -> None:
    """Give a store's peaks their nearest genes, or rank target genes."""
    scanner.annotate(**arguments)
