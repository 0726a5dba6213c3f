from typing import Any

import click

import scanner
from scanner.exports import PEAK_FORMATS, TABLE_ENDINGS, TRACK_FORMATS, endings_of

from . import options


@options.command
@click.argument("store")
@click.option(
    "--out",
    metavar="FILE",
    help=f"Its ending picks the format. A track: {endings_of(TRACK_FORMATS)}. "
    f"Peaks: {endings_of(PEAK_FORMATS)}. A table: {', '.join(TABLE_ENDINGS)}.",
)
@options.hits
@options.tf
@options.threshold
@options.precision
@options.p_value
@options.indirect
@click.option(
    "--bin", type=int, metavar="N", help="Bases per row of a table.  [default: as scanned]"
)
@options.regions
@options.genes
@options.workers
@click.option("--force", is_flag=True, help="Replace a file that this store did not write.")
@options.quiet
def export(quiet: bool, **arguments: Any) -> None:
    """Write tracks, peaks, hits or a factor × bin table from a store."""
    scanner.export(**arguments)
