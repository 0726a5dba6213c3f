"""Batches of bound and unbound windows, the unbound ones drawn by how hard they are.

Nearly all of a genome is easy to reject and teaches nothing. So a tile is drawn in proportion to
the probability that the network last gave it, and its loss is weighted back toward its true share.
Without that weight the few hardest tiles, many of them real sites that the experiment missed,
would swamp a factor with few peaks.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scanner.core.bases import Codes
from scanner.core.scores import probability
from scanner.core.threads import in_threads
from scanner.engines.base import Engine
from scanner.training.examples import TILE_BASES, TILE_WINDOWS, Background, Table, site_windows
from scanner.training.learner import Learner, either_strand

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
        self._site_ladder = np.cumsum(site_weights) / site_weights.sum()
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
        ladder, draws = np.cumsum(chances), _REDRAW_STEPS * UNBOUND
        rows = ladder.searchsorted((np.arange(draws) + self.rng.random()) * (ladder[-1] / draws))
        rows = self.rng.permutation(rows.clip(max=len(ladder) - 1))
        undoing = (self._shares[rows] * ladder[-1] / chances[rows]) ** _CORRECTION
        weights = (undoing * (UNBOUND_ODDS / undoing.mean())).astype(np.float32)
        self._queue = list(
            zip(rows.reshape(-1, UNBOUND), weights.reshape(-1, UNBOUND), strict=True)
        )

    def draw(self) -> tuple[Codes, NDArray[np.int64], NDArray[np.float32]]:
        """Return the windows, bound ones first, and the unbound ones' tiles and weights."""
        if not self._queue:
            self._refill()
        tiles, weights = self._queue.pop()
        sites = self._site_ladder[:-1].searchsorted(self.rng.random(BOUND))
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
