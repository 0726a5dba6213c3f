"""Training the atlas, in steps that can be saved and resumed."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scanner.training.atlas_examples import (
    MAYBE_BOUND,
    SURELY_BOUND,
    Examples,
    Floats,
    Integers,
    Output,
)
from scanner.training.atlas_learner import AtlasLearner, Start
from scanner.training.metrics import precision_recall
from scanner.training.optimise import Muon

_BLOCK, _HELD_OUT = 500_000, 10  # one block of so many bases in so many is held out
_WARM_UP = 100  # steps
_LADDER_STEPS = 20  # between two updates of the chances that background tiles are drawn
_FEW_SUMMITS = 4
_BACKGROUND_SHARE = 5.0  # a tile of whole sequence also stands for those that are missing
_AVERAGED = 0.04  # the share of the steps so far that the average of the weights reaches back


@dataclass(frozen=True)
class Recipe:
    steps: int = 10_000
    sites: int = 640  # in a batch
    background: int = 384
    filters: int = 768
    channels: int = 96
    units: int = 320
    dropout: float = 0.05
    filter_rate: float = 0.004
    matrix_rate: float = 0.004
    rate: float = 0.0025
    direct_rate: float = 0.0006
    word_rate: float = 0.008
    weight_decay: float = 0.1
    direct_decay: float = 0.5
    filter_decay: float = 0.01
    fall: float = 0.7  # the last share of the steps, over which the rates fall to nothing
    background_weight: float = 4
    correction: float = 0.7  # 1 would undo the preference for hard background
    busy_power: float = 0.33
    rarity_power: float = 0.35
    hold_out_until: float = 0.6  # share of the steps
    seed: int = 0


class Draws:
    """Draws sites by how much they teach, and background tiles by their last loss."""

    def __init__(self, examples: Examples, emphasised: NDArray[np.bool_], recipe: Recipe) -> None:
        self.recipe, tiles = recipe, examples.tiles
        near = examples.summits_near(MAYBE_BOUND)
        is_site = tiles["in_fragment"] | (near > 0)
        self.sites, self.background = np.flatnonzero(is_site), np.flatnonzero(~is_site)
        self.is_held_out = tiles["place"] // _BLOCK % _HELD_OUT == 0
        # Fragments lie in open chromatin, so a lone site in whole sequence stands for many unseen.
        is_lone = ~tiles["in_fragment"] & (near <= _FEW_SUMMITS)
        is_emphasised = examples.summits_near(SURELY_BOUND, emphasised) > 0
        worth = (1 + near) ** recipe.busy_power * (1 + is_emphasised) * (1 + is_lone)
        self._worth = worth[self.sites]
        self.losses = np.full(len(self.background), np.nan, np.float32)

    def update(self, *, hold_out: bool) -> None:
        """Take in the latest losses. A tile that has none yet counts as fairly hard."""
        is_used = ~(self.is_held_out & hold_out)
        self._site_ladder = np.cumsum(self._worth * is_used[self.sites])
        seen = self.losses[~np.isnan(self.losses)]
        typical = seen.mean() if len(seen) else 1
        hardness = (np.nan_to_num(self.losses / typical, nan=1) + 0.15).clip(max=30)
        self._hardness = hardness / hardness.mean()
        self._ladder = np.cumsum(hardness * is_used[self.background], dtype=float)

    def draw(self, rng: np.random.Generator) -> tuple[Integers, Integers, Floats]:
        """Return tiles, sites first; the numbers in the background of the rest; and weights."""
        recipe = self.recipe
        sites, others = (
            ladder.searchsorted(rng.random(count) * ladder[-1], "right")
            for ladder, count in (
                (self._site_ladder, recipe.sites),
                (self._ladder, recipe.background),
            )
        )
        weights = np.ones(recipe.sites + recipe.background, np.float32)
        weights[recipe.sites :] = (
            recipe.background_weight / self._hardness[others] ** recipe.correction
        )
        return np.concatenate([self.sites[sites], self.background[others]]), others, weights

    def note(self, numbers: Integers, losses: Floats) -> None:
        """Forget a high loss slowly, since the next window of a tile may miss what was hard."""
        self.losses[numbers] = np.fmax(losses, (self.losses[numbers] + losses) / 2)


class AtlasTraining:
    def __init__(
        self,
        examples: Examples,
        outputs: Sequence[Output],
        starts: Sequence[Start],
        recipe: Recipe,
        device: torch.device,
    ) -> None:
        self.examples, self.recipe, self.device, self.done = examples, recipe, device, 0
        weights = np.array([output.weight for output in outputs], float)
        self.draws = Draws(examples, weights > 1, recipe)
        sites = np.bincount(examples.owners, minlength=len(outputs))
        weights *= (sites.clip(300) / 3000) ** -recipe.rarity_power
        self._weights = self._tensor((weights / weights.sum()).astype(np.float32))
        torch.manual_seed(recipe.seed)
        sizes = recipe.filters, recipe.channels, recipe.units
        self.learner = net = AtlasLearner(len(outputs), starts, *sizes, recipe.dropout).to(device)
        net.output.bias.data[:] = self._tensor(np.log(sites.clip(1) / len(examples.tiles) / 2))
        self.average = copy.deepcopy(net).eval()  # the result
        matrices = [layer.weight for layer in (net.cell, *net.mix, net.hidden)]
        biases = [p for name, p in net.named_parameters() if name.endswith("bias")]
        groups = [
            ([net.filters.weight], recipe.filter_rate, recipe.filter_decay),
            ([net.words], recipe.word_rate, recipe.weight_decay),
            ([net.direct], recipe.direct_rate, recipe.direct_decay),
            ([net.output.weight], recipe.rate, recipe.weight_decay),
            (biases, recipe.filter_rate, 0),
        ]
        adam = [{"params": own, "lr": rate, "weight_decay": decay} for own, rate, decay in groups]
        self._optimisers = [
            torch.optim.AdamW(adam, betas=(0.9, 0.99), eps=1e-12, fused=True),
            Muon(matrices, recipe.matrix_rate, recipe.weight_decay),
        ]
        self._groups = [
            (group, group["lr"]) for each in self._optimisers for group in each.param_groups
        ]
        self._is_stale = True

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    @property
    def holds_out(self) -> bool:
        return self.done <= self.recipe.hold_out_until * self.recipe.steps

    def step(self) -> None:
        recipe, examples = self.recipe, self.examples
        if self._is_stale or self.done % _LADDER_STEPS == 0:
            self.draws.update(hold_out=self.holds_out)
            self._is_stale = False
        rng = np.random.default_rng([recipe.seed, self.done])
        torch.manual_seed(int(rng.integers(2**62)))
        rows, numbers, row_weights = self.draws.draw(rng)
        shifts = examples.random_shifts(rows, rng)
        is_bound, weights, is_guess = map(self._tensor, examples.labels(rows, shifts))

        logits = self.learner(self._tensor(examples.windows(rows, shifts)))
        chances = logits.detach().sigmoid()
        # A guess that a window is unbound counts less, the more it looks bound.
        slopes = (chances - is_bound) * weights * (1 - chances * is_guess).square() * self._weights
        self.draws.note(numbers, slopes[recipe.sites :].norm(dim=1).cpu().numpy())
        self.learner.zero_grad()
        logits.backward(slopes * self._tensor(row_weights / len(rows))[:, None])

        left = (recipe.steps - self.done) / (recipe.fall * recipe.steps)
        for group, rate in self._groups:
            group["lr"] = rate * min((self.done + 1) / _WARM_UP, 1, left)
        for optimiser in self._optimisers:
            optimiser.step()
        self.done += 1
        averages, latest = self.average.state_dict(), self.learner.state_dict()
        for name, tensor in averages.items():
            if tensor.is_floating_point():
                tensor.lerp_(latest[name], 1 / (1 + _AVERAGED * self.done))

    @torch.no_grad()
    def held_out_precision(self) -> NDArray[np.float64]:
        """Return each output's AP on the held-out tiles, or NaN. It serves to compare recipes."""
        rows = np.flatnonzero(self.draws.is_held_out)
        columns = []
        for part in np.array_split(rows, len(rows) // 1024 + 1):
            logits = self.average(self._tensor(self.examples.windows(part, 0 * part)))
            is_bound, weights, _ = self.examples.labels(part, 0 * part)
            is_known = weights > 0.5
            columns.append(
                (logits.cpu().numpy(), is_known & (is_bound > 0), is_known & (is_bound == 0))
            )
        shares = np.where(np.isin(rows, self.draws.background), _BACKGROUND_SHARE, 1)
        by_output = zip(
            *(np.concatenate(each).T for each in zip(*columns, strict=True)), strict=True
        )
        figures = [
            precision_recall(own[bound], own[unbound], shares[unbound]).average_precision
            if bound.any()
            else np.nan
            for own, bound, unbound in by_output
        ]
        return np.array(figures)

    def state(self) -> dict[str, Any]:
        return {
            "done": self.done,
            "learner": self.learner.state_dict(),
            "average": self.average.state_dict(),
            "optimisers": [optimiser.state_dict()["state"] for optimiser in self._optimisers],
            "losses": torch.from_numpy(self.draws.losses),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a saved state. The recipe's steps and rates may have changed since."""
        self.done, self.draws.losses = state["done"], state["losses"].cpu().numpy()
        self.learner.load_state_dict(state["learner"])
        self.average.load_state_dict(state["average"])
        for optimiser, own in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict({**optimiser.state_dict(), "state": own})
        groups = [group for each in self._optimisers for group in each.param_groups]
        self._groups = [(new, rate) for new, (_, rate) in zip(groups, self._groups, strict=True)]
        self._is_stale = True
