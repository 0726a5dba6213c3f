"""Whether a precision stated from one half of the test region is observed on the other.

python workflows/models/halves.py DATA    # DATA is as for build.py
"""

from pathlib import Path

import click
import numpy as np
from corpus import Corpus, settings_option

import scanner
from scanner.engines.base import create_engine
from scanner.models.model import Model
from scanner.training.calibration import cross_fitted

MIN_SUMMITS = 500


def gaps(corpus: Corpus, model: Model) -> dict[str, list[float]]:
    """Return observed less stated precision at the best F1, each way round, for two splits."""
    outcomes, segments = corpus.outcomes(model, create_engine("fused", model).base_logits)
    starts = np.array([segment.start for segment in segments])
    splits = {
        "first and second half": starts < (segments[0].start + segments[-1].end) / 2,
        "alternate Mb": starts // 1_000_000 % 2 == 0,
    }
    return {
        name: [
            round(float(half["observed"] - half["stated"]), 3)
            for half in cross_fitted(outcomes, split, model.own_sites)["precision_by_half"]
        ]
        for name, split in splits.items()
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@settings_option
def main(data: Path, settings: Path) -> None:
    corpus, worst = Corpus(data, settings), {}
    for model in scanner.shipped_models():
        if model.card["measured"]["summits"] >= MIN_SUMMITS:
            found = gaps(corpus, model)
            print(model.name, found, flush=True)
            for split, pair in found.items():
                worst.setdefault(split, []).append(np.abs(pair).max())
    for split, sizes in worst.items():
        within = f"{np.sum(np.array(sizes) <= 0.1)} of {len(sizes)} within 0.1"
        print(f"{split}\t{within}\tmedian {np.median(sizes):.3f}\tworst {max(sizes):.3f}")


if __name__ == "__main__":
    main()
