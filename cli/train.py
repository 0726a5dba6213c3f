from typing import Any

import click

import scanner

from . import options

# The examples: peaks along a genome, or labelled sequences.
sources = options.together(
    click.option("--peaks", metavar="FILE…", multiple=True, help="BED or narrowPeak files."),
    click.option(
        "--genome", metavar="FILE", help="With --peaks: FASTA (plain, gzip or bgzip) or 2bit."
    ),
    click.option(
        "--sequences",
        metavar="FILE…",
        multiple=True,
        help="Or labelled tables, a bound and an unbound FASTA file, or bound sequences alone.",
    ),
    click.option("--negatives", metavar="FILE…", multiple=True, help="Unbound sequences."),
)


@options.command
@sources
@click.option("--out", metavar="FILE", required=True, help="The model, ending in .safetensors.")
@click.option("--name", help="The factor's name.  [default: that of --out]")
@click.option("--start", metavar="atlas|NAME|FILE", help="Build on this; for few peaks.")
@options.regions
@options.exclude
@options.genes
@options.assembly
@click.option(
    "--recipe", type=click.Choice(["paper", "best"]), help="For --sequences.  [default: best]"
)
@click.option("--length", type=int, metavar="BP", help="Train on the middle of each sequence.")
@click.option("--epochs", type=int, metavar="N", help="[default: the recipe's]")
@click.option("--arch", metavar="NAME", help="The network, such as deepbind.  [default: dssca]")
@click.option(
    "--filters",
    type=int,
    metavar="N",
    help="Of dssca (128; fewer on peaks), deepbind (16) or cnn (32).",
)
@click.option("--layers", type=int, metavar="N", help="Convolutions of dssca.  [default: 1]")
@click.option("--attention/--no-attention", default=None, help="The gates of dssca.")
@click.option(
    "--fusion", type=click.Choice(["features", "data"]), help="dssca in two branches, or in one."
)
@click.option("--shapes", metavar="X[,X…]", help="Of dssca: EP, HelT, MGW, ProT, Roll, or none.")
@click.option("--width", type=int, metavar="BP", help="Of deepbind's filters.  [default: 24]")
@click.option("--k", type=int, metavar="BP", help="Of the transformer's words.  [default: 5]")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="[default: 0]"
)
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", show_default=True
)
@options.workers
@options.force
@options.quiet
def train(**arguments: Any) -> None:
    """Train a model from ChIP-seq peaks, or from labelled sequences."""
    scanner.train(**arguments)
