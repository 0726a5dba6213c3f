"""Fitting one output to the atlas, whose shared layers stay as they are.

The output is a sum of the other outputs, of the features behind them, and of a few new filters.
Each part has a prior, so that few sites give something near the related factors, and many sites
their own model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scanner.core.bases import Codes, N
from scanner.core.errors import ScanError
from scanner.core.spans import merge, subtract
from scanner.engines.atlas import CpuAtlas
from scanner.formats.contigs import Genome
from scanner.genome.regions import Regions, segments_of
from scanner.models.atlas_layout import (
    BROAD_BLEND,
    GROUP,
    SIDE_VIEWS,
    VIEW,
    VIEW_FLANK,
    Weights,
    bare_atlas,
    with_outputs,
)
from scanner.models.model import Model, Motif
from scanner.training.atlas_examples import (
    MAYBE_BOUND,
    SURELY_BOUND,
    Examples,
    Floats,
    Output,
    gather_examples,
)
from scanner.training.atlas_learner import Filters
from scanner.training.metrics import roc_auc
from scanner.training.peak_examples import SITE_FLANK, Summits, Table
from scanner.training.peak_recipe import motif_of_best, require_more_than_chance
from scanner.training.summit_motif import learn_motif

_BOUND_WINDOWS, _UNBOUND_WINDOWS = 200_000, 1_000_000  # at most
_REACH = 35, 60  # of a bound window's summit: nearer than in training, to keep its motif in view
_SHIFTS = 12  # windows of a site's tile, at most
_SEGMENTS = 1000  # of the genome, from which unbound windows are taken
_SITE_FLANK = 600
# Short stretches between gaps are no fair sample of a genome.
_FRAGMENT_WEIGHTS = {True: 0.5, False: 0.2}  # for bound and unbound windows

_FEW, _MANY = 4000, 40_000  # windows whose features are computed
_BOUND_BATCH, _UNBOUND_BATCH = 128, 256
_UNBOUND_ODDS = 20
_EASY = 0.01  # added to a window's chance of being bound, to give that of its being drawn
_SITES_A_FILTER = 64
_SEED_SITES = 2000  # at most, in which a motif is sought to start a filter
# The priors' standard deviations, for inputs of variance 1.
_PRIORS = {"of_outputs": 0.1, "of_features": 0.015, "of_filters": 1.0, "bias": 3.0}
_PRIORS |= {"filters.weight": 0.3, "filters.bias": 1.0}
_PLENTY = 10_000  # sites; the filters would learn fewer by heart, so their priors then narrow
_RATE = 0.03  # in those standard deviations
_FILTER_SHARE = 0.35  # of an output's logit, for the filters that it is given


class Windows(NamedTuple):
    codes: Codes
    weights: Floats


def windows_of(examples: Examples, rng: np.random.Generator, *, bound: bool) -> Windows:
    """Draw the bound or the unbound windows of examples that have one output."""
    is_near = examples.summits_near(MAYBE_BOUND) > 0
    rows = np.flatnonzero(is_near).repeat(_SHIFTS) if bound else np.flatnonzero(~is_near)
    rows = rng.permutation(rows)[: _BOUND_WINDOWS if bound else _UNBOUND_WINDOWS]
    shifts = examples.random_shifts(rows, rng)
    is_bound, weights, is_guess = (column[:, 0] for column in examples.labels(rows, shifts, _REACH))
    weights[examples.tiles["in_fragment"][rows]] *= _FRAGMENT_WEIGHTS[bound]
    kept = (is_bound == bound) & (weights > 0) & np.logical_not(is_guess)
    return Windows(examples.windows(rows[kept], shifts[kept]), weights[kept])


def sample_windows(
    genome: Genome, summits: Summits, rng: np.random.Generator
) -> tuple[Windows, Windows]:
    """Return bound and unbound windows of the summits' regions. Either may be empty."""
    around: Regions = {}
    for contig, whole in summits.regions.items():
        near = merge(summits.positions[contig][:, None] + np.array([-_SITE_FLANK, _SITE_FLANK]))
        around[contig] = subtract(whole, subtract(whole, near))
    segments, sampled = segments_of(summits.regions), dict[str, list[tuple[int, int]]]()
    for choice in np.sort(rng.permutation(len(segments))[:_SEGMENTS]):
        sampled.setdefault(segments[choice].contig, []).append(segments[choice][1:])
    background = {contig: np.array(spans) for contig, spans in sampled.items()}
    outputs = [Output("", summits.positions, frozenset(summits.regions))]
    return (
        windows_of(gather_examples(genome, around, outputs), rng, bound=True),
        windows_of(gather_examples(genome, background, outputs), rng, bound=False),
    )


class _Rows(NamedTuple):
    """Windows with what the atlas's last layer reads in them, [window, feature or none]."""

    codes: Tensor
    features: Tensor
    weights: Floats


def _bare(windows: Windows) -> _Rows:
    return _Rows(
        torch.from_numpy(windows.codes), torch.empty(len(windows.codes), 0), windows.weights
    )


def _with_features(weights: Weights, windows: Windows) -> _Rows:
    codes, count = windows.codes, weights["output"].shape[1]
    last = {"output": np.eye(count, dtype=np.float32), "output_bias": np.zeros(count, np.float32)}
    last["output_blend"] = np.zeros((count, SIDE_VIEWS), np.float32)
    engine = CpuAtlas(bare_atlas(weights | last))
    features = np.empty((len(codes), count), np.float32)
    for start in range(0, len(codes), 500):
        features[start : start + 500] = engine.view_logits(codes[start : start + 500]).T
    return _Rows(torch.from_numpy(codes), torch.from_numpy(features), windows.weights)


def _thinned(windows: Windows, hardness: Floats, count: int, rng: np.random.Generator) -> Windows:
    """Keep up to about `count` windows, the harder the likelier, to stand for all."""
    odds = windows.weights * hardness
    chances = (odds * (count / odds.sum())).clip(max=1)
    kept = rng.random(len(odds)) < chances
    return Windows(windows.codes[kept], windows.weights[kept] / chances[kept])


class _NewOutput(nn.Module):
    def __init__(
        self, weights: Weights, bound: Tensor, plain: Tensor, sites: int, motif: Motif | None
    ) -> None:
        super().__init__()
        filters = int(np.clip(sites // _SITES_A_FILTER, 2, GROUP))
        narrowing = min(sites / _PLENTY, 1) ** 0.5
        self.priors = {
            name: prior * (narrowing if "filters" in name else 1) for name, prior in _PRIORS.items()
        }
        self.mean, self.spread = plain.mean(0), (plain.var(0) + 0.01).sqrt()
        outputs = torch.tensor(weights["output"])
        self.outputs = outputs / ((plain @ outputs.T).std(0)[:, None] + 0.1)
        self.of_outputs = nn.Parameter(torch.zeros(len(outputs)))
        self.of_features = nn.Parameter(torch.zeros(len(self.mean)))
        self.of_filters = nn.Parameter(torch.zeros(filters))
        self.bias = nn.Parameter(torch.tensor(-float(np.log(_UNBOUND_ODDS))))
        # The new filters start as the atlas's that tell the sites best. Unused ones fill a group.
        gains = ((bound.mean(0) - self.mean) / self.spread)[: len(weights["filters"])]
        best = gains.argsort(descending=True)[:GROUP].numpy()
        self.filters = Filters([], GROUP)
        self.filters.weight.data = torch.tensor(weights["filters"][best])
        self.filters.bias.data = torch.tensor(weights["filter_bias"][best])
        self.usual = self.mean[best[:filters]]
        if motif:  # the atlas may have no filter like it
            fresh = Filters([2**motif.log_odds], 1)
            self.filters.weight.data[filters - 1] = fresh.weight.data[0]
            self.filters.bias.data[filters - 1] = fresh.bias.data[0]
        self.starts = {name: it.detach().clone() for name, it in self.named_parameters()}

    def linear(self) -> tuple[Tensor, Tensor]:
        """Return the weights of the atlas's features, and the bias."""
        weights = self.of_outputs @ self.outputs + self.of_features / self.spread
        return weights, self.bias - weights @ self.mean - self.of_filters @ self.usual

    def forward(self, codes: Tensor, features: Tensor) -> Tensor:
        weights, bias = self.linear()
        logits = self.filters(codes)[1][:, : len(self.of_filters)] @ self.of_filters + bias
        return logits + (features if features.shape[1] else self.mean) @ weights

    @torch.no_grad()
    def hardness(self, rows: _Rows) -> Floats:
        pieces = zip(rows.codes.split(2048), rows.features.split(2048), strict=True)
        return torch.cat([self(*piece) for piece in pieces]).sigmoid().numpy() + _EASY

    def penalty(self) -> Tensor:
        parts = [
            (it - self.starts[name]) / self.priors[name] for name, it in self.named_parameters()
        ]
        return torch.stack([part.square().sum() for part in parts]).sum() / 2


def _train(
    output: _NewOutput,
    examples: tuple[_Rows, _Rows],
    sites: int,
    rounds: list[int],
    rng: np.random.Generator,
) -> None:
    """Take so many steps in each round. Before each, the unbound windows are scored again."""
    bound, unbound = examples
    groups = [
        {"params": [it], "lr": _RATE * output.priors[name]}
        for name, it in output.named_parameters()
    ]
    optimiser = torch.optim.Adam(groups, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, sum(rounds))
    truth = (torch.arange(_BOUND_BATCH + _UNBOUND_BATCH) < _BOUND_BATCH).float()
    for steps in rounds:
        hardness = output.hardness(unbound)
        draws = [
            rng.choice(len(odds), (steps, count), p=odds / odds.sum(dtype=float))
            for odds, count in (
                (bound.weights.astype(float), _BOUND_BATCH),
                (unbound.weights * hardness.astype(float), _UNBOUND_BATCH),
            )
        ]
        undone = _UNBOUND_ODDS * np.average(hardness, weights=unbound.weights) / hardness
        for own, others in zip(*draws, strict=True):
            logits = output(
                torch.cat([bound.codes[own], unbound.codes[others]]),
                torch.cat([bound.features[own], unbound.features[others]]),
            )
            shares = np.r_[np.full(len(own), 1 / len(own)), undone[others] / len(others)]
            loss = functional.binary_cross_entropy_with_logits(
                logits, truth, torch.from_numpy(shares).float(), reduction="sum"
            )
            optimiser.zero_grad()
            (loss + output.penalty() / sites).backward()
            optimiser.step()
            schedule.step()


def _features(weights: Weights, windows: Windows, count: int, rng: np.random.Generator) -> _Rows:
    return _with_features(weights, _thinned(windows, np.ones_like(windows.weights), count, rng))


def _fit_filters(
    weights: Weights,
    examples: tuple[Windows, Windows],
    sites: int,
    motif: Motif | None,
    rng: np.random.Generator,
) -> _NewOutput:
    """Fit the new filters alone. They are so cheap that they can see every window."""
    own, plain = (_features(weights, each, _FEW, rng).features for each in examples)
    output = _NewOutput(weights, own, plain, sites, motif)
    steps = int(np.clip(sites // 10, min(sites, 400), 1200))
    _train(output, (_bare(examples[0]), _bare(examples[1])), sites, [100, steps, steps], rng)
    return output


def _with_filters(weights: Weights, output: _NewOutput) -> tuple[Weights, Floats, float]:
    """Return the atlas with the new filters first, and the output's weights and bias in it."""
    grown = {
        name: np.pad(weights[name], ((0, 0), (GROUP, 0))) for name in ("cell", "hidden", "output")
    }
    for name, new in (("filters", output.filters.rounded()), ("filter_bias", output.filters.bias)):
        grown[name] = np.concatenate([new.detach().numpy(), weights[name]])
    linear, bias = (tensor.detach().numpy() for tensor in output.linear())
    links = np.pad(output.of_filters.detach().numpy(), (0, GROUP - len(output.of_filters)))
    return with_outputs(weights | grown), np.r_[links, linear], float(bias)


def with_own_filters(
    weights: Weights,
    outputs: list[int],
    examples: tuple[Windows, Windows],
    sites: int,
    rng: np.random.Generator,
) -> Weights:
    """Mix some outputs' logits with that of new filters, fitted to these bound and unbound windows.

    Fitted together, the filters would learn little: the atlas has seen those sites already.
    """
    grown, row, bias = _with_filters(weights, _fit_filters(weights, examples, sites, None, rng))
    for name, new in (("output", row), ("output_bias", bias)):
        grown[name][outputs] += _FILTER_SHARE * (new - grown[name][outputs])
    return grown


def with_new_output(
    weights: Weights,
    examples: tuple[Windows, Windows],
    summits: Summits,
    motif: Motif | None,
    rng: np.random.Generator,
) -> Weights:
    """Return an atlas whose one output is fitted to these bound and unbound windows.

    It is only roughly calibrated.
    """
    (bound, unbound), sites = examples, len(summits)
    output = _fit_filters(weights, examples, sites, motif, rng)
    hard = _thinned(unbound, output.hardness(_bare(unbound)), _MANY, rng)
    rows = _features(weights, bound, _MANY, rng), _with_features(weights, hard)
    _train(output, rows, sites, [int(np.clip(sites // 20, 150, 500))] * 4, rng)
    grown, row, bias = _with_filters(weights, output)
    bias += np.log(_UNBOUND_ODDS * 2 * SURELY_BOUND * summits.per_base)
    own = {"output": row, "output_bias": bias, "output_blend": BROAD_BLEND}
    return grown | {name: np.array([value], np.float32) for name, value in own.items()}


def _held_out_roc_auc(
    engine: CpuAtlas, examples: tuple[Windows, Windows], rng: np.random.Generator
) -> float:
    bound, unbound = (_thinned(it, np.ones_like(it.weights), _FEW, rng) for it in examples)
    high, low = (engine.view_logits(it.codes)[0] for it in (bound, unbound))
    return roc_auc(high, low, unbound.weights, bound.weights)


def fit_factor(
    atlas: Model,
    genome: Genome,
    summits: Summits,
    held: Regions,
    sites: Table,
    rng: np.random.Generator,
) -> tuple[Model, Motif | None]:
    """Return a model of the summits outside `held`, and the motif of the best of their sites."""
    rest = {
        contig: left
        for contig, spans in summits.regions.items()
        if len(left := subtract(spans, held[contig]) if contig in held else spans)
    }
    trained = replace(summits, regions=rest)
    examples, unseen = (
        sample_windows(genome, part, rng) for part in (trained, replace(summits, regions=held))
    )
    if not all(len(windows.codes) for windows in (*examples, *unseen)):
        raise ScanError("the atlas needs 150 bp of sequence without N at the peaks, and elsewhere")
    seed = learn_motif(rng.permutation(sites["codes"])[:_SEED_SITES])
    weights = with_new_output(atlas.tensors, examples, trained, seed, rng)
    model = Model(weights, {"architecture": "atlas", "output": 0})
    engine = CpuAtlas(model)
    require_more_than_chance(_held_out_roc_auc(engine, unseen, rng))
    views = sites["codes"][:, SITE_FLANK - VIEW_FLANK :][:, :VIEW]
    return model, motif_of_best(sites, engine.view_logits(views % N)[0])
