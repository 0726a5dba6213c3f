from typing import Any

import click

import scanner

from . import options


@options.command
@options.tf
@options.model
@options.motif
@click.option("--sequences", metavar="FILE", help="FASTA; - is standard input.")
@click.option(
    "--regions",
    metavar="X",
    multiple=True,
    help="Or these, a row each: a file of peaks or regions, a gene, or chr20:1,001-1,200.",
)
@options.genes
@click.option("--genome", metavar="FILE", help="The regions' genome: FASTA or 2bit.")
@click.option("--store", metavar="FOLDER", help="Or a scan of it, to read their scores from.")
@click.option(
    "--out",
    metavar="FILE",
    default="-",
    help="A .tsv or .tsv.gz, or for regions AnnData's .h5ad.  [default: standard output]",
)
@options.engine
@options.workers
@options.force
@options.quiet
def score(
    sequences: str | None,
    regions: tuple[str, ...],
    genome: str | None,
    store: str | None,
    genes: str | None,
    **arguments: Any,
) -> None:
    """Find each factor's best score in each sequence or region."""
    if regions and not sequences:
        scanner.score_regions(regions, genome=genome, store=store, genes=genes, **arguments)
    elif sequences and not (regions or genome or store or genes):
        scanner.score_sequences(sequences, **arguments)
    else:
        raise click.UsageError("give either --sequences, or --regions with --genome or --store")
