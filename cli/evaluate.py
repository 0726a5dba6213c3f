import json
from typing import Any

import click

import scanner

from . import options
from .train import sources


@options.command
@options.tf
@options.model
@options.motif
@sources
@click.option(
    "--strand",
    type=click.Choice(["both", "forward", "reverse"]),
    help="With --sequences.  [default: both; forward for a model of --recipe paper]",
)
@options.regions
@options.exclude
@options.genes
@click.option("--plot", metavar="FILE", help="Draw precision against recall: .png, .svg or .pdf.")
@click.option("--json", "as_json", is_flag=True, help="Print an object instead of a table.")
@options.workers
@options.force
@options.quiet
def evaluate(as_json: bool, **arguments: Any) -> None:
    """Measure how well a model finds ChIP-seq peaks, or sorts sequences.

    On peaks, --motif beside --tf or --model gives the best matrix's figure too.
    """
    report = scanner.evaluate(**arguments)
    click.echo(json.dumps(report, indent=2) if as_json else options.table([report]))
