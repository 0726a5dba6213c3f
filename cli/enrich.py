from functools import partial
from typing import Any

import click

import scanner

from . import options


@options.command
@click.option(
    "--regions",
    metavar="X",
    multiple=True,
    required=True,
    help="A file of peaks or regions, genes, or ranges such as chr20:1,001-1,200.",
)
@click.option(
    "--background",
    metavar="X",
    multiple=True,
    help="Regions to compare them with.  [default: like sequence from the genome]",
)
@options.genome
@options.genes
@options.tf
@options.model
@partial(options.motif, offered=["pseudocount"])  # --background means regions here
@click.option("--seed", type=int, default=0, show_default=True, help="For drawing the background.")
@click.option(
    "--out", metavar="FILE", default="-", help="A .tsv or .tsv.gz.  [default: standard output]"
)
@click.option("--plot", metavar="FILE", help="Draw the best families: .png, .svg or .pdf.")
@options.engine
@options.workers
@options.force
@options.quiet
def enrich(**arguments: Any) -> None:
    """Find the families of factors that mark some regions. All are tested by default."""
    scanner.enrich(**arguments)
