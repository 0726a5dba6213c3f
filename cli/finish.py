import click

import scanner

from . import options


@options.command
@click.argument("store")
@options.workers
@click.option("--force", is_flag=True, help="Replace a file that this store did not write.")
@options.quiet
def finish(store: str, workers: int | None, force: bool, quiet: bool) -> None:
    """Write a plan's files, or list the parts that are missing."""
    scanner.finish(store, workers=workers, force=force)
