from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("store")
@click.option("--out", metavar="FOLDER", help="For the session and hub.  [default: STORE as .view]")
@options.tf
@click.option("--genome", metavar="FILE", help="The scanned genome, if it has moved.")
@options.genes
@click.option(
    "--tracks",
    metavar="FILE",
    multiple=True,
    help="Your own bigWig, bedGraph or BED files, for the page.",
)
@click.option("--threshold", type=float, metavar="P", help="Peak cut-off.  [default: the scan's]")
@options.precision
@options.p_value
@options.indirect
@click.option("--email", metavar="ADDRESS", help="The contact that the hub names.")
@click.option("--no-serve", is_flag=True, help="Only write the session and the hub.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="On 127.0.0.1.  [default: any free one]",
)
@click.option("--no-browser", is_flag=True, help="Print the address without opening it.")
@click.option("--force", is_flag=True, help="Write every file again, edited ones too.")
@options.quiet
def view(no_serve: bool, no_browser: bool, quiet: bool, **arguments: Any) -> None:
    """Browse a store, and write an IGV session and a UCSC hub."""
    scanner.view_store(serve=not no_serve, browser=not no_browser, **arguments)
