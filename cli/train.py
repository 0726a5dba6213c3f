from typing import Any

import click

import scanner

from . import options


@options.command
@options.peaks
@options.genome
@click.option("--out", metavar="FILE", required=True, help="The model, ending in .safetensors.")
@click.option("--name", help="The factor's name.  [default: that of --out]")
@click.option("--start", metavar="NAME|FILE", help="Fine-tune this model; for few peaks.")
@options.regions
@options.exclude
@options.assembly
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="[default: 0]"
)
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True
)
@options.workers
@click.option("--force", is_flag=True, help="Replace an existing --out.")
@options.quiet
def train(**arguments: Any) -> None:
    """Train a calibrated model from ChIP-seq peaks."""
    scanner.train(**arguments)
