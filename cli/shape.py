from typing import Any

import click

import scanner

from . import options


@options.command
@options.genome
@options.regions
@options.exclude
@options.genes
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    help="shape.bw writes shape.EP.bw and four more; .tsv, .tsv.gz or - is one table.",
)
@options.workers
@options.force
@options.quiet
def shape(**arguments: Any) -> None:
    """Write the five DNA shape tracks of a genome or region."""
    scanner.shape_tracks(**arguments)
