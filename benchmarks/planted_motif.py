"""DeepBind's textbook check: one filter of width 5 finds C[AT][CG]GT in random 20-mers.

python benchmarks/planted_motif.py FOLDER    # gets the sequences, the model and logo.svg
"""

from pathlib import Path

import click
import numpy as np
import torch

from scanner.models.model import Model
from scanner.models.network import Inputs, build_network
from scanner.motifs.logo import probability_logo
from scanner.sequences.evaluate import evaluate
from scanner.sequences.labelled import read_labelled
from scanner.sequences.train import train

MOTIF = ("C", "AT", "CG", "G", "T")
LENGTH = 20


def write_set(path: Path, each: int, rng: np.random.Generator) -> Path:
    """A sixteenth of the unbound hold the motif by chance, so 96.9% is the best accuracy."""
    letters = rng.choice(list("ACGT"), (2 * each, LENGTH))
    starts = rng.integers(LENGTH - len(MOTIF) + 1, size=each)
    for offset, choices in enumerate(MOTIF):
        letters[np.arange(each), starts + offset] = rng.choice(list(choices), each)
    path.write_text("".join(f"{''.join(row)}\t{int(i < each)}\n" for i, row in enumerate(letters)))
    return path


def filter_counts(model: Model, test: Path) -> np.ndarray:
    """Count the bases, width × ACGT, where the filter peaks in each bound sequence."""
    data = read_labelled(test)
    one_hot = Inputs()(torch.tensor(data.codes[data.bound]))[0]
    places = build_network(model).convolution(one_hot)[:, 0].argmax(1)
    return one_hot.unfold(2, len(MOTIF), 1)[range(len(places)), :, places].sum(0).T.numpy()


def check(folder: Path, each: int = 5000, epochs: int | None = None) -> tuple[float, np.ndarray]:
    rng = np.random.default_rng(0)
    sequences, test = (
        write_set(folder / "train.tsv", each, rng),
        write_set(folder / "test.tsv", 500, rng),
    )
    design = {"arch": "deepbind", "filters": 1, "width": len(MOTIF), "recipe": "paper"}
    out = folder / "planted.safetensors"
    model = train(sequences=sequences, out=out, epochs=epochs, force=True, quiet=True, **design)
    return evaluate(sequences=test, model=model)["accuracy"], filter_counts(model, test)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    accuracy, counts = check(folder)
    (folder / "logo.svg").write_text(probability_logo(counts, column=36, height=110))
    print(f"test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
