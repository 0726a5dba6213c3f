"""Pre-train the network that `--recipe best` starts from: ChIP-seq sites against their shuffles.

python workflows/models/start.py DATA

DATA is as for build.py. It learns from no factor of the sets in DATA/benchmark, and from no site
that shares 40 bases with a bound sequence there.
"""

from pathlib import Path

import click
import numpy as np
from corpus import Corpus, settings_option

from scanner.core.bases import FLANK, Codes, reverse_complement
from scanner.core.paths import require_writable
from scanner.core.version import VERSION
from scanner.models.model import Model
from scanner.motifs.site_windows import word_numbers
from scanner.training import peak_examples, sequence_recipes
from scanner.training.labelled_sequences import read_labelled, with_shuffles
from scanner.training.learners import DsscaLearner
from scanner.training.optimise import optimise, seeded

STEPS, RATE = 80_000, 0.01
MIN_SITES = 100


def words(codes: Codes) -> np.ndarray:
    """Return each row's 32-mers as numbers."""
    return word_numbers(codes.ravel(), 32).reshape(codes.shape)[:, :-31]


def unseen_sites(corpus: Corpus, sets: Path) -> list[peak_examples.Table]:
    """Return each factor's sites that have nothing to do with the sets."""
    labelled = [read_labelled(path) for path in sorted(sets.glob("*/*.data*"))]
    bound = np.concatenate([each.codes[each.bound] for each in labelled])
    known = np.unique(words(np.concatenate([bound, reverse_complement(bound)]))[:, ::8])
    edge = (
        peak_examples.SITE_FLANK - FLANK - peak_examples.MAX_SHIFT
    )  # bases that no window reaches
    by_factor = []
    for tf in sorted(corpus.files.keys() - {path.name.split("__")[0] for path in sets.iterdir()}):
        if not (summits := corpus.training_summits(tf)):
            continue
        sites = peak_examples.gather_sites(corpus.genome, summits)
        own = words(sites["codes"][:, edge:-edge])
        by_factor.append(sites[(known[known[:-1].searchsorted(own)] != own).all(axis=1)])
    return [sites for sites in by_factor if len(sites) >= MIN_SITES]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@settings_option
@click.option(
    "--out", type=Path, default=sequence_recipes.START, help="By default, into the package."
)
def main(data: Path, settings: Path, out: Path) -> None:
    require_writable(out)
    corpus, rng = Corpus(data, settings), np.random.default_rng(0)
    by_factor = unseen_sites(corpus, data / "benchmark")
    sites = np.concatenate(by_factor)
    # Factors with few sites are drawn for more than their share.
    ladder = np.cumsum(np.concatenate([np.full(len(own), len(own) ** -0.5) for own in by_factor]))

    def next_loss():
        rows = ladder.searchsorted(rng.random(sequence_recipes.BEST_BATCH // 2) * ladder[-1])
        shifts = rng.integers(-peak_examples.MAX_SHIFT, peak_examples.MAX_SHIFT + 1, len(rows))
        batch = with_shuffles(peak_examples.site_windows(sites, rows, shifts), rng)
        return sequence_recipes.loss_on_both_strands(learner, batch)

    with seeded(0):
        learner = DsscaLearner()
        optimise(learner, next_loss, STEPS, RATE, "pre-training")
    record = {"sites": len(sites), "factors": len(by_factor), "steps": STEPS, "version": VERSION}
    card = {"name": "sites against shuffles", "credit": corpus.settings.get("credit")}
    Model(learner.model().tensors, {**card, "training": record}).save(out)


if __name__ == "__main__":
    main()
