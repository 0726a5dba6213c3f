"""Fitting one factor's network in rounds, each after a search of the genome for its mistakes."""

import copy
import logging
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from scanner.core.bases import WINDOW, Codes, reverse_complement
from scanner.core.errors import ScanError
from scanner.engines.base import create_engine
from scanner.models.design import Design
from scanner.models.layers import output_layer, rescaled
from scanner.models.model import Model, Motif
from scanner.training.batches import UNBOUND_ODDS, Batches
from scanner.training.dssca_learner import DsscaLearner
from scanner.training.examples import TILE_WINDOWS, Background, Table, site_windows
from scanner.training.learner import AnyLearner, Learner
from scanner.training.metrics import Values, precision_recall, roc_auc
from scanner.training.motif import learn_motif
from scanner.training.optimise import optimise

logger = logging.getLogger(__name__)

DROPOUT = 0.1
RATE = 0.007
_MINED_RATES = (RATE, 0.7 * RATE, 0.5 * RATE)
_FEWEST_STEPS, _MOST_STEPS = 1000, 10_000  # in a round
_MIN_GAIN = 1.005
_MIN_ROC_AUC = 0.7
_MAX_VALIDATION_TILES = 200_000
_MOTIF_SITES = 2000


class Standing(NamedTuple):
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

    def standing(self, learner: Learner) -> Standing:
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
        return Standing(curve.average_precision, roc_auc(bound, unbound, shares, weights))


def new_learner(batches: Batches, start: Model | Design) -> Learner:
    """Begin with a D-SSCA's weights, or with a design's random ones."""
    learner: Learner
    if isinstance(start, Model):
        hidden, filters = start.tensors["attention_seq.shared_layer.0.weight"].shape
        learner = DsscaLearner(dropout=DROPOUT, filters=filters, hidden=hidden)
        learner.start_from(start.tensors, np.concatenate([batches.draw()[0] for _ in range(8)]))
    elif start.is_published_dssca:
        learner = DsscaLearner(dropout=DROPOUT)
    else:
        learner = AnyLearner(start, standardised=True)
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


def mine(learner: Learner, batches: Batches, workers: int, label: str | None) -> None:
    batches.mine(create_engine("auto", learner.model()), workers, label)


def fit(
    learner: Learner, batches: Batches, validation: Validation, workers: int, quiet: bool
) -> None:
    """Train until a round brings no gain on validation, and leave the learner at its best."""
    steps = int(np.clip(len(batches.sites) // 2, _FEWEST_STEPS, _MOST_STEPS))

    def run_round(number: int, steps: int, rate: float) -> Standing:
        label = None if quiet else f"round {number}"
        train_round(learner, batches, steps, rate, label)
        standing = validation.standing(learner)
        logger.info(f"round {number}: held-out AP {standing.average_precision:.3f}")
        return standing

    best, best_state = run_round(1, steps // 2, RATE), copy.deepcopy(learner.state_dict())
    if not best.roc_auc >= _MIN_ROC_AUC:
        raise ScanError(
            f"the model is near chance on held-out peaks (ROC-AUC {best.roc_auc:.2f}); "
            "are the peaks from another assembly than the genome?"
        )
    for number, rate in enumerate(_MINED_RATES, 2):
        mine(learner, batches, workers, None if quiet else "finding hard negatives")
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
    """Learn from the sites that score best, which are the ones that a scan will report."""
    scores = _site_logits(learner, sites)
    return learn_motif(sites["codes"][np.argsort(-scores)[: min(len(sites) // 2, _MOTIF_SITES)]])
