"""DeepBind's textbook check: one filter of width 5 finds C[AT][CG]GT in random 20-mers.

python benchmarks/planted_motif.py FOLDER    # gets the sequences, the model and logo.svg
"""

from pathlib import Path

import click
import numpy as np
import torch

import scanner
from scanner.models.layers import Inputs, build_network
from scanner.models.model import Model
from scanner.models.network_spec import Design
from scanner.motifs.logos import probability_logo
from scanner.training.labelled_sequences import Labelled, read_labelled
from scanner.training.learners import GenericLearner, loss_of
from scanner.training.optimise import optimise, seeded

MOTIF = ("C", "AT", "CG", "G", "T")
LENGTH = 20
DESIGN = Design("deepbind", LENGTH, {"filters": 1, "width": len(MOTIF)})
MAX_STARTS = 60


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


def fit(data: Labelled, rng: np.random.Generator) -> GenericLearner:
    learner = GenericLearner(DESIGN)
    learner.network.convolution[0].weight.data *= 0.02  # so that the data picks the pattern
    learner.network.convolution[0].bias.data.zero_()

    def next_loss() -> torch.Tensor:
        batch = data[rng.integers(len(data), size=100)]
        return loss_of(learner(batch.codes), batch.bound)

    optimise(learner, next_loss, 150, 0.05, None)
    return learner


def check(folder: Path) -> tuple[float, np.ndarray, int]:
    """Return the test accuracy, the filter's counts, and the starts that it took.

    A filter no wider than the motif often settles on a part of it, so it is started afresh until
    the accuracy on a tenth of the training set, held out, shows that it has the whole.
    """
    rng = np.random.default_rng(0)
    data = read_labelled(write_set(folder / "train.tsv", 5000, rng))
    test, held = write_set(folder / "test.tsv", 500, rng), np.arange(len(data)) % 10 == 0
    with seeded(0):
        for starts in range(1, MAX_STARTS + 1):  # noqa: B007 (read after the loop)
            learner = fit(data[~held], rng)
            if np.mean((learner.logits(data.codes[held]) > 0) == data.bound[held]) > 0.93:
                break
    model = Model(learner.model().tensors, {"name": "planted", **DESIGN.as_card()})
    model.save(folder / "planted.safetensors")
    report = scanner.evaluate(
        sequences=test, model=folder / "planted.safetensors", strand="forward"
    )
    return report["accuracy"], filter_counts(model, test), starts


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    accuracy, counts, starts = check(folder)
    (folder / "logo.svg").write_text(probability_logo(counts, column=36, height=110))
    print(f"test accuracy {accuracy:.3f}, at start {starts}")


if __name__ == "__main__":
    main()
