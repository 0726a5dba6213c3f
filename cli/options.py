"""What several commands share: options, and the printing of tables."""

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

import scanner
from scanner.core.errors import UsageError
from scanner.core.paths import listed, require_distinct, safe_name
from scanner.engines import ENGINES


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Let an option that may be repeated also take a list, as in `--peaks *.bed`."""
        lists = {name for param in self.params if param.multiple for name in param.opts}
        has_argument = any(isinstance(it, click.Argument) and it.required for it in self.params)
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


def together(*options: Callable[..., Any]) -> Callable[..., Any]:
    """Make one decorator of several options, which keep their order in --help."""
    return lambda function: functools.reduce(lambda it, add: add(it), reversed(options), function)


def table(rows: Sequence[Mapping[str, Any]]) -> str:
    from scanner.formats.tsv import as_text

    def cell(value: Any) -> str:
        if isinstance(value, float):
            return f"{value:.4g}"
        return "NA" if value is None else as_text(str(value))

    return "\n".join(["\t".join(rows[0]), *("\t".join(map(cell, row.values())) for row in rows)])


network = click.option(
    "--network",
    type=click.Choice(["auto", "dssca", "atlas"]),
    default="auto",
    help="auto, the default, takes a named factor's own D-SSCA if it has one, and else the atlas.",
)
tf = together(
    click.option(
        "--tf",
        metavar="NAME[,NAME…]|FILE",
        multiple=True,
        help="Factors by name, in any case; 'all'; or those that a file of gene names holds.",
    ),
    network,
)
model = click.option(
    "--model", metavar="FILE", multiple=True, help="A .safetensors or .pth model file."
)
genome = click.option(
    "--genome", metavar="FILE", required=True, help="FASTA (plain, gzip or bgzip) or 2bit."
)
accessibility = click.option(
    "--accessibility",
    metavar="FILE",
    help="Score for the cell type of this DNase or ATAC data: BED, narrowPeak or bigWig.",
)
regions = click.option(
    "--regions",
    metavar="X",
    multiple=True,
    help="Only these: a BED file, a contig, a gene, or chr20:1,000,001-2,000,000.",
)
genes = click.option(
    "--genes",
    metavar="FILE",
    help="GTF, GFF3 or BED.  [default: GENCODE's, for hg19, hg38, mm10 and mm39]",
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
p_value = click.option(
    "--p-value", type=float, metavar="P", help="The cut-off for matrices.  [default: 1e-4]"
)
indirect = click.option(
    "--indirect", is_flag=True, help="Also the peaks that are not the factor's own sites."
)
hits = click.option(
    "--hits", metavar="FILE.tsv", help="Every hit of the matrices, in FIMO's columns."
)
assembly = click.option(
    "--assembly", metavar="NAME", help="When the contig lengths do not identify it."
)
engine = click.option(
    "--engine",
    metavar="|".join(["auto", *ENGINES]),
    default="auto",
    help="auto, the default, takes the first of these that can run the model: the fastest.",
)
workers = click.option(
    "--workers",
    type=click.IntRange(min=1),
    metavar="N",
    help="Cores to use.  [default: all that the job may use]",
)
force = click.option("--force", is_flag=True, help="Replace existing outputs.")
quiet = click.option("--quiet", is_flag=True, help="Print only notices and errors.")

_motif_options = {
    "motif": click.option(
        "--motif",
        metavar="FILE|ID",
        multiple=True,
        help="Weight matrices: a file, or JASPAR's own, as MA0106.3 or jaspar:TP53.",
    ),
    "motif_name": click.option(
        "--motif-name", metavar="NAME[,NAME…]", help="Only these of them, by factor or identifier."
    ),
    "background": click.option(
        "--background", metavar="GC|A,C,G,T", help="Of the matrices' log-odds.  [default: uniform]"
    ),
    "pseudocount": click.option(
        "--pseudocount", type=float, metavar="N", help="For each of their positions.  [default: 1]"
    ),
    "mu": click.option(
        "--mu",
        type=float,
        metavar="NATS",
        help="A site's logit is this plus its log-odds.  [default: 0 at a p-value of 1e-5]",
    ),
}


def motif(
    function: Callable[..., Any], offered: Sequence[str] = ("background", "pseudocount", "mu")
) -> Callable[..., Any]:
    """Add `--motif` and its options. The command gets the matrices as models, in `model`."""

    @functools.wraps(function)
    def with_matrices(motif: tuple[str, ...], motif_name: str | None, **arguments: Any) -> Any:
        given = {name: arguments.pop(name) for name in offered}
        settings = {name: value for name, value in given.items() if value is not None}
        if not motif:
            if motif_name is not None or settings:
                raise UsageError(f"--{next(iter(settings), 'motif-name')} goes with --motif")
            return function(**arguments)
        matrices = scanner.load_motifs(motif, motif_name, **settings)
        for name in ("out", "hits", "peaks", "plot"):  # a model recalls no path
            if isinstance(path := arguments.get(name), str):
                paths = {path.replace("{tf}", safe_name(each.name)) for each in matrices}
                require_distinct([Path(each).expanduser() for each in paths], motif)
        return function(**{**arguments, "model": [*listed(arguments.get("model")), *matrices]})

    shown = (_motif_options[name] for name in ("motif", "motif_name", *offered))
    return together(*shown)(with_matrices)
