from typing import Any

import click

import scanner

from . import options


@options.command
@click.option("--tf", metavar="NAME", multiple=True, help="A factor by name, in any case.")
@options.network
@options.model
@options.motif
@click.option(
    "--genome", metavar="FILE", help="FASTA or 2bit, to find sites in.  [default: simulated DNA]"
)
@click.option(
    "--regions",
    metavar="X",
    multiple=True,
    help="Sites to explain, or where to seek them: a BED file, contig, gene, or chr20:1,001-1,100.",
)
@options.genes
@click.option("--sequence", metavar="BASES", help="Explain this site instead.")
@click.option("--sites", type=int, default=3, metavar="N", help="Sites to show.  [default: 3]")
@click.option(
    "--sites-only", is_flag=True, help="Leave out what the model has learnt, which is far quicker."
)
@options.indirect
@click.option(
    "--taxon",
    default="vertebrates",
    metavar="NAME",
    help="The part of JASPAR to match, such as plants or insects.  [default: vertebrates]",
)
@click.option(
    "--out", metavar="FILE", required=True, help="The .html page. Its numbers go beside it."
)
@options.workers
@options.force
@options.quiet
def explain(**arguments: Any) -> None:
    """Show what a model has learnt, and why it scores a site."""
    scanner.explain(**arguments)
