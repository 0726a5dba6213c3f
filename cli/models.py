import json
from collections.abc import Sequence
from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("name", required=False)
@options.motif
@click.option("--json", "as_json", is_flag=True, help="Print a list of whole cards as JSON.")
@click.option("--torchscript", metavar="FILE", help="Write the named model as TorchScript.")
@options.force
def models(
    name: str | None, as_json: bool, torchscript: str | None, force: bool, model: Sequence[Any] = ()
) -> None:
    """List the shipped models, or the matrices of a file, or show one model's card."""
    from scanner.models.describing import describe

    if name and model:
        raise click.UsageError("give a model's name or --motif, not both")
    if torchscript is not None:
        if not name or as_json:
            raise click.UsageError("--torchscript needs a model's name or file, and no --json")
        scanner.export_torchscript(name, torchscript, force=force)
        return
    chosen = [scanner.load_model(name)] if name else model or scanner.shipped_models()
    if as_json:
        click.echo(json.dumps([model.card for model in chosen], indent=2))
    elif name:
        click.echo(describe(*chosen))
    else:
        click.echo(options.table([each.kind.summary(each) for each in chosen]))
