from typing import Any

import click

import scanner

from . import options


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, no_args_is_help=False)
def motifs() -> None:
    """Discover motifs in sequences, or fit an energy matrix to binding data."""


@options.command
@click.option("--sequences", metavar="FILE", help="FASTA.")
@click.option("--peaks", metavar="FILE…", multiple=True, help="Or BED or narrowPeak files.")
@click.option("--genome", metavar="FILE", help="The peaks' genome: FASTA or 2bit.")
@click.option("--flank", default=50, metavar="BP", show_default=True, help="Each side of a summit.")
@click.option(
    "--method",
    type=click.Choice(["greedy", "em", "gibbs", "pattern"]),
    default="em",
    show_default=True,
    help="That of Consensus, MEME, the Gibbs sampler or Weeder.",
)
@click.option("--width", type=int, metavar="W", required=True, help="From 4 to 50.")
@click.option(
    "--out", metavar="X.meme", required=True, help="X.sites.tsv and X.svg are written beside it."
)
@click.option("--count", default=1, metavar="N", show_default=True, help="How many motifs.")
@click.option(
    "--sites",
    type=click.Choice(["zoops", "oops"]),
    default="zoops",
    show_default=True,
    help="Zero or one site in a sequence, or exactly one.",
)
@click.option("--strand", type=click.Choice(["both", "forward"]), default="both", show_default=True)
@click.option("--keep-repeats", is_flag=True, help="Search microsatellites and duplicates too.")
@click.option("--seed", type=click.IntRange(min=0), default=0, metavar="N", show_default=True)
@options.force
@options.quiet
def discover(quiet: bool, **arguments: Any) -> None:
    """Find motifs that sequences or peaks share."""
    found = scanner.discover_motifs(**arguments)
    click.echo("motif\tconsensus\tsites\tlog10_e")
    for motif in found:
        click.echo(f"{motif.name}\t{motif.consensus}\t{len(motif.sites)}\t{motif.log10_e:.1f}")


@options.command
@click.option(
    "--data",
    "--sequences",
    metavar="FILE",
    required=True,
    help="FASTA, or a table with a column of sequences of one length.",
)
@click.option(
    "--method",
    type=click.Choice(["logodds", "qp", "regression", "beeml"]),
    required=True,
    help="The first two take aligned sites, regression affinities, and beeml SELEX counts.",
)
@click.option(
    "--out",
    metavar="FILE",
    required=True,
    help="X.safetensors or X.meme; X.energies.tsv and X.svg are written beside it.",
)
@click.option("--name", help="The factor's name.  [default: that of --out]")
@click.option("--column", metavar="TITLE|N", help="The affinities or counts, if there is a choice.")
@click.option(
    "--values",
    type=click.Choice(["affinity", "kd", "log-affinity", "energy"]),
    help="What regression's column holds.  [default: affinity, or kd if its title says so]",
)
@click.option("--dinucleotide", is_flag=True, help="Let regression fit neighbouring pairs.")
@click.option("--input-column", metavar="TITLE|N", help="For beeml, the counts before selection.")
@click.option(
    "--library",
    type=click.Choice(["random", "listed"]),
    help="Or what the library held: all sequences, or those in the table.",
)
@click.option("--width", type=int, metavar="W", help="For beeml, when the reads are not aligned.")
@click.option("--gc", default=0.5, metavar="P", show_default=True, help="The background's G + C.")
@options.force
@options.quiet
def fit(quiet: bool, **arguments: Any) -> None:
    """Fit an energy matrix to sites, affinities or SELEX counts."""
    motif = scanner.fit_motif(**arguments)
    row = {"sites": motif.sites, "mu": motif.mu, **motif.quality}
    click.echo("\t".join(row))
    click.echo("\t".join("NA" if value is None else f"{round(value, 4)}" for value in row.values()))


motifs.add_command(discover)
motifs.add_command(fit)
