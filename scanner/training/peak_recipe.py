"""Fitting one factor's network on peaks, in rounds with hard-negative mining between them.

Nearly all of a genome is easy to reject and teaches nothing. So a tile is drawn in proportion to
the probability that the network last gave it, and its loss is weighted back toward its true share.
Without that weight the few hardest tiles, many of them real sites that the experiment missed,
would swamp a factor with few peaks.
"""

import copy
import logging
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scanner.core.bases import WINDOW, Codes, reverse_complement
from scanner.core.errors import ScanError
from scanner.core.scores import probability
from scanner.core.threads import in_threads
from scanner.engines.base import Engine, create_engine
from scanner.models.layers import output_layer, rescaled
from scanner.models.model import Model, Motif
from scanner.models.network_spec import Design
from scanner.training.learners import DsscaLearner, GenericLearner, Learner, either_strand
from scanner.training.metrics import Values, precision_recall, roc_auc
from scanner.training.optimise import optimise
from scanner.training.peak_examples import TILE_BASES, TILE_WINDOWS, Background, Table, site_windows
from scanner.training.summit_motif import learn_motif

logger = logging.getLogger(__name__)

BOUND, UNBOUND = 64, 192  # windows in a batch
UNBOUND_ODDS = 50  # how much the whole unbound genome outweighs all bound windows
_SHIFT = 16
_EASY_SHARE = 0.3  # draws that ignore hardness, for each that follows it
_CORRECTION = 0.7  # the power of the weight that undoes the sampling; below 1, it favours the hard
_SUPPORT_POWER = 0.8
_WHOLE_SITE_WEIGHT = 3  # of a site in long sequence, where others lie in fragments
_REDRAW_STEPS = 250
_MINING_TILES = 10_000


class Batches:
    def __init__(
        self, sites: Table, tiles: Table, background: Background, rng: np.random.Generator
    ) -> None:
        self.sites, self.tiles, self.background, self.rng = sites, tiles, background, rng
        self.hardness = np.full(len(tiles), 1 / UNBOUND_ODDS)
        self._shares = background.weights(tiles) / background.weights(tiles).sum()
        # A site seen in many experiments is surer and stronger.
        site_weights = sites["support"] ** _SUPPORT_POWER * np.where(
            sites["in_fragment"], 1, _WHOLE_SITE_WEIGHT
        )
        self._site_cdf = np.cumsum(site_weights) / site_weights.sum()
        self._queue: list[tuple[NDArray[np.int64], NDArray[np.float32]]] = []

    def mine(self, engine: Engine, workers: int, label: str | None) -> None:
        """Score every window of every tile, on one strand."""

        def hardest(tiles: Table) -> NDArray[np.float32]:
            low, high = tiles["start"][0], tiles["start"][-1] + TILE_BASES
            logits = engine.window_logits(self.background.codes[low:high])
            return logits[tiles["start"][:, None] - low + np.arange(TILE_WINDOWS)].max(axis=1)

        groups = np.array_split(self.tiles, -(-len(self.tiles) // _MINING_TILES))
        self.hardness = probability(np.concatenate(in_threads(hardest, groups, workers, label)))
        self._queue.clear()

    def _refill(self) -> None:
        chances = self._shares * (self.hardness + _EASY_SHARE * (self._shares @ self.hardness))
        cdf, draws = np.cumsum(chances), _REDRAW_STEPS * UNBOUND
        rows = cdf.searchsorted((np.arange(draws) + self.rng.random()) * (cdf[-1] / draws))
        rows = self.rng.permutation(rows.clip(max=len(cdf) - 1))
        importance = (self._shares[rows] * cdf[-1] / chances[rows]) ** _CORRECTION
        weights = (importance * (UNBOUND_ODDS / importance.mean())).astype(np.float32)
        self._queue = list(
            zip(rows.reshape(-1, UNBOUND), weights.reshape(-1, UNBOUND), strict=True)
        )

    def draw(self) -> tuple[Codes, NDArray[np.int64], NDArray[np.float32]]:
        """Return the windows, bound ones first, and the unbound ones' tiles and weights."""
        if not self._queue:
            self._refill()
        tiles, weights = self._queue.pop()
        sites = self._site_cdf[:-1].searchsorted(self.rng.random(BOUND))
        bound = site_windows(self.sites, sites, self.rng.integers(-_SHIFT, _SHIFT + 1, BOUND))
        unbound = self.background.windows(
            self.tiles[tiles], self.rng.integers(TILE_WINDOWS, size=UNBOUND)
        )
        return np.concatenate([bound, unbound]), tiles, weights

    def loss(self, learner: Learner) -> Tensor:
        windows, tiles, weights = self.draw()
        bound, unbound = learner(either_strand(windows)).split([BOUND, UNBOUND])
        self.hardness[tiles] = (self.hardness[tiles] + unbound.detach().sigmoid().cpu().numpy()) / 2
        softplus = torch.nn.functional.softplus
        return softplus(-bound).mean() + (softplus(unbound) * unbound.new_tensor(weights)).mean()


SEQUENCE_FILTERS, SHAPE_FILTERS = 48, 16  # unless --filters is given
DROPOUT = 0.1
RATE = 0.007
_MINED_RATES = (RATE, 0.7 * RATE, 0.5 * RATE)
_FEWEST_STEPS, _MOST_STEPS = 1000, 10_000  # in a round
_MIN_GAIN = 1.005
_MIN_ROC_AUC = 0.7
_MAX_VALIDATION_TILES = 200_000
_MOTIF_SITES = 2000


class HeldOutScores(NamedTuple):
    average_precision: float
    roc_auc: float


def _both_strands(learner: Learner, windows: Codes) -> Values:
    return (learner.logits(windows) + learner.logits(reverse_complement(windows))) / 2


def _site_logits(learner: Learner, sites: Table) -> Values:
    return _both_strands(learner, site_windows(sites, np.arange(len(sites)), 0))


@dataclass(frozen=True)
class Validation:
    """Held-out sites and tiles, by one window each."""

    sites: Table
    tiles: Table
    background: Background
    summits_per_base: float

    def scores(self, learner: Learner) -> HeldOutScores:
        tiles = self.tiles[:: -(-len(self.tiles) // _MAX_VALIDATION_TILES)]
        bound = _site_logits(learner, self.sites)
        unbound = _both_strands(learner, self.background.windows(tiles, TILE_WINDOWS // 2))
        shares = self.background.weights(tiles)
        shares /= shares.sum()
        curve = precision_recall(
            bound, unbound, shares * len(bound) / (200 * self.summits_per_base)
        )

        # Sites in fragments are weighted as tiles are, or lying in one would count as a signal.
        weights = np.where(self.sites["in_fragment"], self.background.fragment_weight, 1)
        return HeldOutScores(curve.average_precision, roc_auc(bound, unbound, shares, weights))


def new_learner(batches: Batches, start: Model | Design) -> Learner:
    """Begin with a D-SSCA's weights, or with a design's random ones."""
    learner: Learner
    if isinstance(start, Model):
        sample = np.concatenate([batches.draw()[0] for _ in range(8)])
        learner = DsscaLearner.starting_from(start.tensors, sample, DROPOUT)
    elif start.is_published_dssca and "filters" not in start.given:
        learner = DsscaLearner(SEQUENCE_FILTERS, SHAPE_FILTERS, sparse=True)
    elif start.is_published_dssca:
        learner = DsscaLearner(dropout=DROPOUT)
    else:
        learner = GenericLearner(start, standardised=True)
    # Begin where the unbound windows weigh as much in the loss as the bound ones.
    rows = batches.rng.integers(len(batches.tiles), size=5000)
    logits = learner.logits(batches.background.windows(batches.tiles[rows], 0))
    odds = np.average(
        np.exp(logits.clip(max=np.percentile(logits, 99.9))),
        weights=batches.background.weights(batches.tiles[rows]),
    )
    with torch.no_grad():
        learner.get_parameter(f"{output_layer(learner)}.bias").sub_(math.log(UNBOUND_ODDS * odds))
    return learner


def train_round(
    learner: Learner, batches: Batches, steps: int, rate: float, label: str | None
) -> None:
    optimise(
        learner, lambda: batches.loss(learner), steps, rate, label, filters=learner.muon_filters
    )


def mine_hard_negatives(
    learner: Learner, batches: Batches, workers: int, label: str | None
) -> None:
    batches.mine(create_engine("auto", learner.model()), workers, label)


def require_more_than_chance(held_out_roc_auc: float) -> None:
    if not held_out_roc_auc >= _MIN_ROC_AUC:
        raise ScanError(
            f"the model is near chance on held-out peaks (ROC-AUC {held_out_roc_auc:.2f}); "
            "are the peaks from another assembly than the genome?"
        )


def fit(
    learner: Learner, batches: Batches, validation: Validation, workers: int, quiet: bool
) -> None:
    """Train until a round brings no gain on validation, and leave the learner at its best."""
    steps = int(np.clip(len(batches.sites) // 2, _FEWEST_STEPS, _MOST_STEPS))

    def run_round(number: int, steps: int, rate: float) -> HeldOutScores:
        label = None if quiet else f"round {number}"
        train_round(learner, batches, steps, rate, label)
        scores = validation.scores(learner)
        logger.info(f"round {number}: held-out AP {scores.average_precision:.3f}")
        return scores

    best, best_state = run_round(1, steps // 2, RATE), copy.deepcopy(learner.state_dict())
    require_more_than_chance(best.roc_auc)
    for number, rate in enumerate(_MINED_RATES, 2):
        mine_hard_negatives(learner, batches, workers, None if quiet else "finding hard negatives")
        previous, now = best, run_round(number, steps, rate)
        if now > best:
            best, best_state = now, copy.deepcopy(learner.state_dict())
        if now.average_precision < _MIN_GAIN * previous.average_precision:
            break
    learner.load_state_dict(best_state)


def roughly_calibrated(learner: Learner, summits_per_base: float) -> Model:
    """Return the model, moved from the odds of a batch to those of the genome."""
    return rescaled(learner.model(), 1, math.log(UNBOUND_ODDS * WINDOW * summits_per_base))


def motif_of(learner: Learner, sites: Table) -> Motif | None:
    return motif_of_best(sites, _site_logits(learner, sites))


def motif_of_best(sites: Table, scores: Values) -> Motif | None:
    """Learn from the sites that score best, which are the ones that a scan will report."""
    return learn_motif(sites["codes"][np.argsort(-scores)[: min(len(sites) // 2, _MOTIF_SITES)]])
