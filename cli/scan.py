from typing import Any

import click

import scanner
from scanner.exports import PEAK_FORMATS, TRACK_FORMATS, endings_of

from . import options

# Those that `scan` and `plan` share.
scan_options = options.together(
    options.tf,
    options.model,
    options.motif,
    options.genome,
    options.accessibility,
    click.option(
        "--out",
        metavar="FILE",
        help=f"The track: {endings_of(TRACK_FORMATS)}. With several factors, holds {{tf}}.",
    ),
    click.option(
        "--peaks",
        metavar="FILE",
        help=f"The peaks: {endings_of(PEAK_FORMATS)}.  [default: --out with .bed]",
    ),
    options.hits,
    click.option(
        "--store", metavar="FOLDER", help="The zarr store, or s3://….  [default: --out with .zarr]"
    ),
    click.option(
        "--bin", default=10, show_default=True, metavar="N", help="Bases per track value."
    ),
    click.option(
        "--bin-stat", type=click.Choice(["mean", "max"]), default="mean", show_default=True
    ),
    options.regions,
    options.exclude,
    options.genes,
    click.option(
        "--contigs",
        type=click.Choice(["primary", "all"]),
        default="primary",
        show_default=True,
        help="primary leaves out a known assembly's alternate haplotypes, patches and decoys.",
    ),
    options.assembly,
    click.option("--no-track", is_flag=True, help="Find peaks only."),
    click.option(
        "--strand",
        type=click.Choice(["both", "forward", "reverse"]),
        default="both",
        show_default=True,
    ),
    options.threshold,
    options.precision,
    options.p_value,
    options.indirect,
    options.engine,
    click.option(
        "--device",
        type=click.Choice(["auto", "cpu", "cuda"]),
        default="auto",
        help="auto, the default, uses the visible GPUs, up to --workers of them, if CuPy is "
        "installed, and else the CPU.",
    ),
    click.option(
        "--chunk", type=int, metavar="BP", help="Bases per task.  [default: by the job's size]"
    ),
    click.option(
        "--force", is_flag=True, help="Scan the factors named again, and replace their files."
    ),
)


@options.command
@scan_options
@options.workers
@click.option("--scheduler", metavar="ADDRESS|FILE", help="Run on this Dask cluster.")
@options.quiet
@click.version_option(scanner.__version__, prog_name="tfbs-scan")
def scan(no_track: bool, **arguments: Any) -> None:
    """Map where transcription factors bind a genome.

    \b
        tfbs-scan --tf CTCF --genome hg19.fa --out ctcf.bw

    writes the track ctcf.bw, the peaks ctcf.bed and the store ctcf.zarr. The same command again
    resumes an unfinished run.
    """
    scanner.scan(track=not no_track, **arguments)
