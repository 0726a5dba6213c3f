"""What several commands share: options, and the printing of tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from scanner.files import safe_name


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let an option that may be repeated also take a list, as in `--peaks *.bed`."""
        lists = {name for param in self.params if param.multiple for name in param.opts}
        has_argument = any(isinstance(param, click.Argument) for param in self.params)
        if has_argument and args and args[0].startswith("-"):
            lists = set()  # a list would swallow the argument that is still to come
        words: list[str] = []
        for word in args:
            if len(words) > 1 and words[-2] in lists - {"--tf"} and not word.startswith("-"):
                words.append(words[-2])
            words.append(word)
        return super().parse_args(ctx, words)


def command(function: Callable[..., Any]) -> click.Command:
    debug = click.option("--debug", is_flag=True, expose_value=False, help="Show tracebacks.")
    settings = {"help_option_names": ["-h", "--help"]}
    return debug(click.command(cls=_Command, context_settings=settings)(function))


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4g}"
        return "NA" if value is None else safe_name(str(value))

    return "\n".join(["\t".join(rows[0]), *("\t".join(map(cell, row.values())) for row in rows)])


tf = click.option(
    "--tf", metavar="NAME[,NAME…]", multiple=True, help="Factors by name, in any case, or 'all'."
)
model = click.option(
    "--model", metavar="FILE", multiple=True, help="A .safetensors or .pth model file."
)
genome = click.option(
    "--genome", metavar="FILE", required=True, help="FASTA (plain, gzip or bgzip) or 2bit."
)
peaks = click.option(
    "--peaks", metavar="FILE…", multiple=True, required=True, help="BED or narrowPeak files."
)
regions = click.option(
    "--regions",
    metavar="X",
    multiple=True,
    help="Only these: a BED file, a contig, or chr20:1,000,001-2,000,000.",
)
exclude = click.option(
    "--exclude", metavar="X", multiple=True, help="Not these; written as for --regions."
)
threshold = click.option(
    "--threshold", type=float, metavar="P", help="Peak cut-off.  [default: the model's own]"
)
precision = click.option(
    "--precision",
    type=float,
    metavar="P",
    help="Or the cut-off at which this share of peaks is real.",
)
assembly = click.option(
    "--assembly", metavar="NAME", help="When the contig lengths do not identify it."
)
workers = click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Cores to use, and the most GPUs.  [default: all that the job may use]",
)
quiet = click.option("--quiet", is_flag=True, help="Print only notices and errors.")
