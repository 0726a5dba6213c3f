from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("store")
@click.option(
    "--regions",
    metavar="X",
    multiple=True,
    required=True,
    help="The locus: a gene, MYC+50kb, or chr20:1,000,001-1,020,000. A .pdf takes several.",
)
@click.option("--out", metavar="FILE", required=True, help="The figure: .pdf, .svg or .png.")
@options.tf
@click.option(
    "--tracks",
    metavar="FILE…",
    multiple=True,
    help="Your own bigWig, bedGraph or BED files, to draw too.",
)
@options.genes
@click.option("--threshold", type=float, metavar="P", help="Peak cut-off.  [default: the scan's]")
@options.precision
@options.p_value
@options.indirect
@options.force
@options.quiet
def plot(quiet: bool, **arguments: Any) -> None:
    """Draw a locus of a store, with genes, tracks and peaks."""
    scanner.plot(**arguments)
