import dataclasses
import json
from typing import Any

import click

import scanner

from . import options
from .scan import scan_options


def _duration(seconds: float) -> str:
    if seconds >= 7200:
        return f"{seconds / 3600:,.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 120 else f"{max(seconds, 1):.0f} s"


@options.command
@scan_options
@click.option(
    "--parts", type=int, metavar="N", help="The array's size.  [default: 10 core-minutes each]"
)
@click.option("--json", "as_json", is_flag=True, help="Print the forecast as JSON.")
@options.quiet
def plan(no_track: bool, as_json: bool, **arguments: Any) -> None:
    """Prepare a scan as a job array, and print what it will take.

    \b
        tfbs-scan plan --tf all --genome hg19.fa --out '{tf}.bw' --store all.zarr --parts 200
        tfbs-scan part all.zarr 1    # and so on to 200, anywhere and in any order
        tfbs-scan finish all.zarr
    """
    from scanner.core.progress import in_bytes

    expected = scanner.plan(track=not no_track, **arguments)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(expected)))
        return
    seconds = expected.core_seconds
    each = _duration(seconds / min(expected.parts, max(expected.chunks, 1)))
    click.echo(
        f"parts\t{expected.parts}\n"
        f"work\t{expected.bases:,} bp in {expected.chunks:,} chunks\n"
        f"time\tabout {each} a part and {_duration(seconds)} in all, on one core like this one\n"
        f"disk\tabout {in_bytes(expected.store_bytes)} for the store "
        f"and {in_bytes(expected.export_bytes)} for the exports\n"
        f"files\tabout {expected.files:,} at the most"
    )
