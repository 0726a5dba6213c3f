import json

import click

import scanner

from . import options


@options.command
@click.argument("name", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print a list of whole cards as JSON.")
def models(name: str | None, as_json: bool) -> None:
    """List the shipped models, or show one's card."""
    chosen = [scanner.load_model(name)] if name else scanner.shipped_models()
    if as_json:
        click.echo(json.dumps([model.card for model in chosen], indent=2))
    elif name:
        for key, value in chosen[0].card.items():
            if isinstance(value, str | int | float):
                click.echo(f"{key}\t{value}")
    else:
        click.echo("name\tthreshold")
        for model in chosen:
            click.echo(f"{model.name}\t{model.threshold}")
