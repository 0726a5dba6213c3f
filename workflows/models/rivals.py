"""Measure JASPAR's matrices again, and put on a model's card any that beats the rival there.

python workflows/models/rivals.py DATA [FACTOR…]    # DATA is as for build.py

Weights, motifs and checksums stay as they are.
"""

from dataclasses import replace
from pathlib import Path

import click
from corpus import SHIPPED, Corpus, settings_option

import scanner
from scanner.models.model import Model
from scanner.motifs.jaspar import factor_matrices
from scanner.training.metrics import measure_rivals


def challenge(corpus: Corpus, path: Path, matrices: list[Model]) -> None:
    model = scanner.load_model(path)
    rival = measure_rivals(corpus.test_genome, corpus.test_summits(model.name), matrices)
    measured = model.card["measured"]
    is_better = rival["matrix_average_precision"] > measured.get("matrix_average_precision", 0)
    if is_better:
        replace(model, card={**model.card, "measured": measured | rival}).save(path)
    print(model.name, *rival.values(), "rewritten" if is_better else "unchanged", flush=True)


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("factors", nargs=-1)
@settings_option
@click.option("--models", type=Path, default=SHIPPED, help="By default, the package's folder.")
def main(data: Path, factors: tuple[str, ...], settings: Path, models: Path) -> None:
    corpus = Corpus(data, settings)
    for tf in factors or sorted(path.stem for path in models.glob("*.safetensors")):
        if matrices := factor_matrices(tf):
            challenge(corpus, models / f"{tf}.safetensors", matrices)


if __name__ == "__main__":
    main()
