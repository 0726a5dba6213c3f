from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("store")
@click.option("--out", metavar="FILE", required=True, help="The table of pairs, a .tsv file.")
@click.option(
    "--plot", metavar="FILE", help="The heat map: .png, .svg or .pdf.  [default: a .png by --out]"
)
@options.tf
@click.option("--genome", metavar="FILE", help="Where the store's genome is now, if it has moved.")
@options.threshold
@options.precision
@options.p_value
@options.indirect
@click.option(
    "--tile",
    type=int,
    default=200,
    metavar="BP",
    help="Summits in one tile are a shared site.  [default: 200]",
)
@options.workers
@options.force
@options.quiet
def cobinding(**arguments: Any) -> None:
    """Find the pairs of factors in a store that share their sites."""
    scanner.cobinding(**arguments)
