from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("store")
@click.argument("number", type=int)
@options.workers
@options.quiet
def part(**arguments: Any) -> None:
    """Scan one part of a plan, counted from 1."""
    scanner.part(**arguments)
