import click

import scanner

from . import options


@options.command
@click.argument("store")
@options.workers
@options.quiet
def finish(store: str, workers: int | None, quiet: bool) -> None:
    """Write a plan's files, or list the parts that are missing."""
    scanner.finish(store, workers=workers)
