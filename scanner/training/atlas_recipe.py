"""Training the atlas, in steps that can be saved and resumed.

The sites are few for such a network, so each run learns its own accidents, and the mean of several
runs is far better than any one. Those runs are the teachers. The atlas then learns their mean, on
windows that are changed at random so that it never sees one twice.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scanner.core.bases import Codes
from scanner.models.atlas_layout import VIEW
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

_BLOCK, _HELD_OUT = 500_000, 10  # one block of so many bases in so many can be held out
_WARM_UP = 60  # steps
_LADDER_STEPS = 50  # between two updates of the chances that background tiles are drawn
_FEW_SUMMITS = 4
_BACKGROUND_SHARE = 5.0  # a tile of whole sequence also stands for those that are missing
_MUTATED, _SPLICED = 0.05, 0.5  # shares of a taught batch's bases, and of its sites
_SPLICE = 100  # bases that come from another site
_LIFT = 2.5  # added to both logits of a taught window, so that unlikely sites teach too


@dataclass(frozen=True)
class Recipe:
    """A teacher's. Strong decay keeps it from learning its windows by heart."""

    steps: int = 2700
    sites: int = 320  # in a batch
    background: int = 192
    filters: int = 768
    known_share: float = 0.9  # of the filters, at most, that start as matrices
    channels: int = 96
    units: int = 320
    dropout: float = 0.15
    filter_rate: float = 0.0015
    rate: float = 0.002
    direct_rate: float = 0.0006
    word_rate: float = 0.008
    bias_rate: float = 0.004
    weight_decay: float = 1
    direct_decay: float = 2
    filter_decay: float = 0.2
    fall: float = 0.7  # the last share of the steps, over which the rates fall to nothing
    background_weight: float = 4
    correction: float = 0.7  # 1 would undo the preference for hard background
    busy_power: float = 0.33
    rarity_power: float = 0.35
    bfloat16: bool = False  # for the dense layers; quicker only on hardware that has it
    hold_out: bool = False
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

    def update(self) -> None:
        """Take in the latest losses. A tile that has none yet counts as fairly hard."""
        is_used = ~(self.is_held_out & self.recipe.hold_out)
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
    """Learns from the ChIP-seq sites or, if it has `teachers`, from them.

    It then starts as the first, which must be of its own size.
    """

    def __init__(
        self,
        examples: Examples,
        outputs: Sequence[Output],
        starts: Sequence[Start],
        recipe: Recipe,
        device: torch.device,
        teachers: Sequence[dict[str, Any]] = (),
    ) -> None:
        self.examples, self.recipe, self.device, self.done = examples, recipe, device, 0
        weights = np.array([output.weight for output in outputs], float)
        self.draws = Draws(examples, weights > 1, recipe)
        if teachers:  # a low weight is for doubtful labels, which teachers no longer pass on
            weights = weights.clip(1)
        sites = np.bincount(examples.owners, minlength=len(outputs))
        weights *= (sites.clip(300) / 3000) ** -recipe.rarity_power
        self._weights = self._tensor((weights / weights.sum()).astype(np.float32))
        torch.manual_seed(recipe.seed)
        sizes = recipe.filters, recipe.channels, recipe.units
        starts = starts[: int(recipe.filters * recipe.known_share)]
        self.learner = net = AtlasLearner(len(outputs), starts, *sizes, recipe.dropout).to(device)
        net.output.bias.data[:] = self._tensor(np.log(sites.clip(1) / len(examples.tiles) / 2))
        self._teachers = [AtlasLearner.trained(it["learner"]).to(device) for it in teachers]
        if teachers:
            net.load_state_dict(teachers[0]["learner"])
        matrices = [layer.weight for layer in (net.cell, *net.mix, net.hidden, net.output)]
        biases = [p for name, p in net.named_parameters() if name.endswith("bias")]
        groups = [
            ([net.filters.weight], recipe.filter_rate, recipe.filter_decay),
            ([net.words], recipe.word_rate, recipe.weight_decay),
            ([net.direct], recipe.direct_rate, recipe.direct_decay),
            (matrices, recipe.rate, recipe.weight_decay),
            (biases, recipe.bias_rate, 0),
        ]
        adam = [{"params": own, "lr": rate, "weight_decay": decay} for own, rate, decay in groups]
        self._optimiser = torch.optim.AdamW(adam, betas=(0.9, 0.99), eps=1e-12, fused=True)
        self._rates = [rate for _, rate, _ in groups]
        self.draws.update()

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _logits(self, network: AtlasLearner, codes: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.recipe.bfloat16):
            return network(codes).float()

    def step(self) -> None:
        recipe, examples = self.recipe, self.examples
        rng = np.random.default_rng([recipe.seed, self.done])
        torch.manual_seed(int(rng.integers(2**62)))
        rows, numbers, row_weights = self.draws.draw(rng)
        shifts = examples.random_shifts(rows, rng)
        windows = examples.windows(rows, shifts)
        self.learner.train().zero_grad()
        if self._teachers:
            # One teacher a step costs least, and over the steps it is their mean that is learnt.
            codes = self._tensor(_changed(windows, recipe.sites, rng))
            taught = self._logits(self._teachers[self.done % len(self._teachers)], codes)
            logits = self._logits(self.learner, codes)
            slopes = (logits.detach() + _LIFT).sigmoid() - (taught + _LIFT).sigmoid()
            losses = logits.detach().sigmoid()
        else:
            is_bound, weights, is_guess = map(self._tensor, examples.labels(rows, shifts))
            logits = self._logits(self.learner, self._tensor(windows))
            chances = logits.detach().sigmoid()
            # A guess that a window is unbound counts less, the more it looks bound.
            losses = slopes = (chances - is_bound) * weights * (1 - chances * is_guess).square()
        self.draws.note(numbers, (losses[recipe.sites :] * self._weights).norm(dim=1).cpu().numpy())
        logits.backward(slopes * self._weights * self._tensor(row_weights / len(rows))[:, None])

        left = (recipe.steps - self.done) / (recipe.fall * recipe.steps)
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * min((self.done + 1) / _WARM_UP, 1, left)
        self._optimiser.step()
        self.done += 1
        if self.done % _LADDER_STEPS == 0:
            self.draws.update()

    @torch.no_grad()
    def held_out_precision(self) -> NDArray[np.float64]:
        """Return each output's AP on the held-out tiles, or NaN. It serves to compare recipes."""
        rows = np.flatnonzero(self.draws.is_held_out)
        columns = []
        for part in np.array_split(rows, len(rows) // 1024 + 1):
            logits = self.learner.eval()(self._tensor(self.examples.windows(part, 0 * part)))
            is_bound, weights, _ = self.examples.labels(part, 0 * part)
            is_known = weights > 0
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
            "optimiser": self._optimiser.state_dict()["state"],
            "losses": torch.from_numpy(self.draws.losses),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a saved state. The recipe's steps and rates may have changed since."""
        self.done, self.draws.losses = state["done"], state["losses"].cpu().numpy()
        self.learner.load_state_dict(state["learner"])
        optimiser = self._optimiser
        optimiser.load_state_dict({**optimiser.state_dict(), "state": state["optimiser"]})
        self.draws.update()


def _changed(windows: Codes, sites: int, rng: np.random.Generator) -> Codes:
    """Mutate the windows, and give some of the sites, which come first, a piece of another."""
    bases, count = windows.reshape(-1), int(windows.size * _MUTATED)
    bases[rng.integers(len(bases), size=count)] = bases[rng.integers(len(bases), size=count)]
    count = int(sites * _SPLICED)
    along = np.arange(VIEW) - rng.integers(-_SPLICE // 2, VIEW - _SPLICE // 2, (count, 1))
    others = windows[rng.permutation(sites)[:count]]
    np.copyto(windows[:count], others, where=(along >= 0) & (along < _SPLICE))
    return windows
