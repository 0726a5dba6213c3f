"""Run the D-SSCA paper's experiments, and write a table, a summary and a figure for each.

\b
python benchmarks/paper SETS --peaks PEAKS --genome GENOME --out OUT

SETS holds a folder for each set, with train.data[.gz] and test.data[.gz], and perhaps
published.tsv. The defaults are the whole published protocol. The same command again resumes.
"""

import logging
from pathlib import Path

import click
from experiments import ON_PEAKS, ON_SETS, Experiments
from report import write_report
from trials import Trials

from scanner.training import sequence_recipes

_INPUT = click.Path(exists=True, path_type=Path)
_COUNT = click.IntRange(min=1)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("sets", type=_INPUT)
@click.option("--peaks", type=_INPUT, help="A folder of FACTOR__CELL__….narrowPeak.gz files.")
@click.option("--genome", type=_INPUT)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True)
@click.option("--only", type=click.Choice([*ON_SETS, *ON_PEAKS]), multiple=True)
@click.option("--seeds", type=_COUNT, default=3)
@click.option("--epochs", type=_COUNT, default=sequence_recipes.PAPER_EPOCHS)
@click.option(
    "--folds",
    type=click.IntRange(1, sequence_recipes.PAPER_FOLDS),
    default=sequence_recipes.PAPER_FOLDS,
)
@click.option("--rows", type=click.IntRange(min=100), help="At most this many to train on, a set.")
@click.option("--factor", "factors", multiple=True, help="For `cells`; else all that can be.")
@click.option("--exclude", multiple=True, help="Regions to leave out of `chromosome`.")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
def main(sets, peaks, genome, out, only, factors, exclude, **protocol) -> None:
    names = only or [*ON_SETS, *ON_PEAKS]
    if set(names) & set(ON_PEAKS) and not (peaks and genome):
        raise click.UsageError(f"{', '.join(ON_PEAKS)} need --peaks and --genome; or use --only")
    if not any(sets.glob("*/train.data*")):
        raise click.UsageError(f"no folder in {sets} has a train.data")
    logging.getLogger("scanner.genome").setLevel(logging.ERROR)  # a notice for every peak file
    (out / "cache").mkdir(parents=True, exist_ok=True)
    experiments = Experiments(
        Trials(out / "cache", **protocol), sets, peaks, genome, factors, exclude
    )
    for name in names:
        print(write_report(name, experiments.run(name), protocol, sets / "published.tsv", out))


main()
