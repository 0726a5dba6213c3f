from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("store")
@click.option(
    "--out",
    metavar="FILE",
    help="Its ending picks the format: .bw, .bed, .bed.gz, .narrowPeak, .narrowPeak.gz or .bb; "
    ".tsv or .tsv.gz for a table.",
)
@options.hits
@options.tf
@options.threshold
@options.precision
@options.p_value
@click.option(
    "--bin", type=int, metavar="N", help="Bases per row of a table.  [default: as scanned]"
)
@options.regions
@options.workers
@click.option("--force", is_flag=True, help="Replace a file that this store did not write.")
@options.quiet
def export(quiet: bool, **arguments: Any) -> None:
    """Write tracks, peaks, hits or a factor × bin table from a store."""
    scanner.export(**arguments)
