import json

import click

import scanner

from . import options


@options.command
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print a list of whole cards as JSON.")
@click.option("--torchscript", metavar="FILE", help="Write the named model as TorchScript.")
@click.option("--force", is_flag=True, help="Replace an existing --torchscript file.")
def models(name: str | None, as_json: bool, torchscript: str | None, force: bool) -> None:
    """List the shipped models, or show the card of one or of a file."""
    from scanner.models.card import describe, summary

    if torchscript is not None:
        if not name or as_json:
            raise click.UsageError("--torchscript needs a model's name or file, and no --json")
        scanner.export_torchscript(name, torchscript, force=force)
        return
    chosen = [scanner.load_model(name)] if name else scanner.shipped_models()
    if as_json:
        click.echo(json.dumps([model.card for model in chosen], indent=2))
    else:
        click.echo(describe(*chosen) if name else options.table([summary(each) for each in chosen]))
