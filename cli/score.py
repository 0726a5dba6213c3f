from typing import Any

import click

import scanner

from . import options


@options.command
@options.tf
@options.model
@options.motif
@click.option("--sequences", metavar="FILE", required=True, help="FASTA; - is standard input.")
@click.option(
    "--out", metavar="FILE", default="-", help="A .tsv or .tsv.gz.  [default: standard output]"
)
@options.engine
@options.workers
@options.force
@options.quiet
def score(**arguments: Any) -> None:
    """Find the best window of each sequence in a FASTA file."""
    scanner.score_sequences(**arguments)
