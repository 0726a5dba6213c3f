from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("store")
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    help="Its ending picks the format: .bw, .bed, .bed.gz, .narrowPeak, .narrowPeak.gz or .bb.",
)
@options.tf
@options.threshold
@options.precision
@options.workers
@click.option("--force", is_flag=True, help="Replace a file that this store did not write.")
@options.quiet
def export(quiet: bool, **arguments: Any) -> None:
    """Write a track, or peaks at another cut-off, from a store."""
    scanner.export(**arguments)
