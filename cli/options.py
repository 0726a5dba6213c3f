"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click


def command(function: Callable[..., Any]) -> click.Command:
    debug = click.option("--debug", is_flag=True, expose_value=False, help="Show tracebacks.")
    made = click.command(context_settings={"help_option_names": ["-h", "--help"]})(function)
    return debug(made)


tf = click.option(
    "--tf", metavar="NAME[,NAME…]", multiple=True, help="Factors by name, in any case, or 'all'."
)
model = click.option(
    "--model", metavar="FILE", multiple=True, help="A .safetensors or .pth model file."
)
genome = click.option(
    "--genome", metavar="FILE", required=True, help="FASTA (plain, gzip or bgzip) or 2bit."
)
regions = click.option(
    "--regions",
    metavar="X",
    multiple=True,
    help="Only these: a BED file, a contig, or chr20:1,000,001-2,000,000.",
)
exclude = click.option(
    "--exclude", metavar="X", multiple=True, help="Not these; written as for --regions."
)
threshold = click.option(
    "--threshold", type=float, metavar="P", help="Peak cut-off.  [default: the model's own]"
)
precision = click.option(
    "--precision",
    type=float,
    metavar="P",
    help="Or the cut-off at which this share of peaks is real.",
)
assembly = click.option(
    "--assembly", metavar="NAME", help="When the contig lengths do not identify it."
)
workers = click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Cores to use.  [default: all that the job may use]",
)
quiet = click.option("--quiet", is_flag=True, help="Print only notices and errors.")
