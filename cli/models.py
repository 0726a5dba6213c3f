import json
from collections.abc import Sequence
from typing import Any

import click

import scanner

from . import options


@options.command
@click.argument("name", required=False)
@options.network
@click.option("--family", metavar="NAME", help="Only this family, or the family of this factor.")
@options.motif
@click.option("--json", "as_json", is_flag=True, help="Print a list of whole cards as JSON.")
@click.option("--torchscript", metavar="FILE", help="Write the named model as TorchScript.")
@options.force
def models(
    name: str | None,
    network: str,
    family: str | None,
    as_json: bool,
    torchscript: str | None,
    force: bool,
    model: Sequence[Any] = (),
) -> None:
    """List the shipped models, or the matrices of a file, or show one model's card."""
    from scanner.models.card_text import describe, shipped_summary

    if sum(map(bool, (name, model, family))) > 1:
        raise click.UsageError("give only one of a model's name, --motif and --family")
    if torchscript is not None:
        if not name or as_json:
            raise click.UsageError("--torchscript needs a model's name or file, and no --json")
        scanner.export_torchscript(name, torchscript, network=network, force=force)
        return
    given = scanner.load_model(name, network).factors if name else model
    chosen = given or scanner.shipped_models(network, family)
    if as_json:
        click.echo(json.dumps([model.card for model in chosen], indent=2))
    elif name and len(chosen) == 1:
        click.echo(describe(*chosen))
    else:
        rows = [each.kind.summary(each) if given else shipped_summary(each) for each in chosen]
        click.echo(options.table(rows))
