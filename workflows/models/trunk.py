"""One network for all factors at once, from which each factor's own training starts."""

from pathlib import Path

import numpy as np
import torch
from corpus import Corpus

from scanner.core.bases import FLANK
from scanner.core.paths import written_whole
from scanner.models.model import Model
from scanner.training import peak_examples
from scanner.training.learners import DsscaLearner, either_strand
from scanner.training.optimise import optimise, seeded
from scanner.training.peak_examples import distance_to

STEPS, RATE = 100_000, 0.01
SITES, TILES = 160, 96  # in a batch
TILE_WEIGHT = 8
UNKNOWN = -1
MIN_PEAKS = 400  # with sequence, over all of a factor's files


def labels(places: np.ndarray, summits: list[np.ndarray]) -> np.ndarray:
    """Return places × factors: 1 bound, 0 unbound, or UNKNOWN."""
    table = np.full((len(places), len(summits)), UNKNOWN, np.int8)
    for column, positions in enumerate(summits):
        table[peak_examples.is_unbound(places, positions), column] = 0
        table[distance_to(positions, places["place"]) <= FLANK, column] = 1
    return table


def train_trunk(corpus: Corpus, path: Path) -> None:
    """Write the network, and its logit for each factor in each background tile."""
    factors, by_factor, places = [], [], []
    for tf in corpus.files:
        summits = corpus.training_summits(tf)
        if (
            summits
            and (own := peak_examples.gather_sites(corpus.genome, summits))["support"].sum()
            >= MIN_PEAKS
        ):
            factors.append(tf)
            by_factor.append(own)
            places.append(peak_examples.summit_places(corpus.genome, summits))
    background, sites = corpus.background, np.concatenate(by_factor)
    site_labels, tile_labels = labels(sites, places), labels(background.tiles, places)
    tile_labels[tile_labels == 1] = UNKNOWN  # a tile's window may miss the site

    # Factors with few sites are drawn, and count, for more than their share.
    site_ladder = np.cumsum(
        np.concatenate([own["support"] ** 0.5 / len(own) ** 0.6 for own in by_factor])
    )
    tile_ladder = np.cumsum(np.sqrt(background.weights(background.tiles)))
    weights = torch.tensor([(len(own) / 3000) ** -0.3 for own in by_factor]).repeat(
        SITES + TILES, 1
    )
    weights[SITES:] *= TILE_WEIGHT
    rng = np.random.default_rng(0)

    def next_loss() -> torch.Tensor:
        rows = site_ladder.searchsorted(rng.random(SITES) * site_ladder[-1])
        tiles = tile_ladder.searchsorted(rng.random(TILES) * tile_ladder[-1])
        bound = peak_examples.site_windows(sites, rows, rng.integers(-20, 21, SITES))
        offsets = rng.integers(peak_examples.TILE_WINDOWS, size=TILES)
        windows = np.concatenate([bound, background.windows(background.tiles[tiles], offsets)])
        truth = torch.from_numpy(np.concatenate([site_labels[rows], tile_labels[tiles]])).float()
        return torch.nn.functional.binary_cross_entropy_with_logits(
            learner(either_strand(windows)).view_as(truth),
            truth.relu(),
            weights * (truth != UNKNOWN),
        )

    with seeded(0):
        learner = DsscaLearner(outputs=len(factors), dropout=0.05)
        torch.nn.init.constant_(learner.output.bias, -3)
        optimise(learner, next_loss, STEPS, RATE, "all factors")
        early, late = (learner.logits(background.windows(background.tiles, at)) for at in (24, 75))
    logits = np.maximum(early, late).reshape(-1, len(factors)).T.astype(np.float16)
    saved = {
        "factors": factors,
        "state": learner.state_dict(),
        "logits": torch.tensor(logits).contiguous(),
    }
    with written_whole(path) as partial:
        torch.save(saved, partial)


class Trunk:
    def __init__(self, path: Path) -> None:
        saved = torch.load(path, mmap=True)
        self.factors, self._logits = saved["factors"], saved["logits"]
        self._learner = DsscaLearner(outputs=len(self.factors))
        self._learner.load_state_dict(saved["state"])

    def of_factor(self, tf: str) -> tuple[Model, np.ndarray]:
        """Return one factor's network, and its logit in each background tile."""
        column = self.factors.index(tf)
        return self._learner.model(column), self._logits[column].float().numpy()
