"""What D-SSCA's channels do inside a window, which the engines keep to themselves."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.core.bases import Codes, reverse_complement
from scanner.engines.folding import BATCH_NORM_EPSILON, TAPS
from scanner.models.model import Model
from scanner.models.networks.dssca import output_weights
from scanner.models.shapes import SHAPES, shape_rows

Floats = NDArray[np.floating]

_STRIDE = 2
_STEPS = 24
_SHUFFLES = 63
_BATCH = 32  # windows whose maps stay in cache


class Channels(NamedTuple):
    """Each is windows × channels."""

    mean: Floats
    highest: Floats
    response: Floats  # the filter's highest, before the ReLU and the batch norm
    start: NDArray[np.intp]  # of the bases that gave it

    @property
    def pools(self) -> Floats:
        return np.stack([self.mean, self.highest])


class Branch:
    def __init__(self, model: Model, name: str) -> None:
        def tensor(layer: str) -> Floats:
            return model.tensors[layer.format(name)]

        self._name = name
        conv, norm, gate = "convolution_{}_1.0.", "convolution_{}_1.2.", "attention_{}.shared_layer"
        filters, self._bias = tensor(conv + "weight"), tensor(conv + "bias")
        self._filters = filters.reshape(len(filters), -1).T
        variance = tensor(norm + "running_var") + BATCH_NORM_EPSILON
        self._scale = tensor(norm + "weight") / np.sqrt(variance)
        self._shift = tensor(norm + "bias") - self._scale * tensor(norm + "running_mean")
        self._squeeze, self._squeeze_bias = tensor(gate + ".0.weight").T, tensor(gate + ".0.bias")
        self._excite, self._excite_bias = tensor(gate + ".2.weight").T, tensor(gate + ".2.bias")
        self._output = output_weights(model.tensors)[int(name == "shape")]

    def rows(self, windows: Codes) -> Floats:
        if self._name == "shape":
            return np.nan_to_num(shape_rows(windows))
        return np.eye(4, dtype=np.float32)[windows]

    def run(self, rows: Floats) -> Channels:
        """Take windows × 101 × rows."""
        parts = [self._batch(rows[i : i + _BATCH]) for i in range(0, len(rows), _BATCH)]
        return Channels(*map(np.concatenate, zip(*parts, strict=True)))

    def _batch(self, rows: Floats) -> Channels:
        patches = sliding_window_view(rows, TAPS, axis=1)[:, ::_STRIDE]
        flat = patches.reshape(-1, len(self._filters)) @ self._filters + self._bias
        responses = flat.reshape(*patches.shape[:2], -1)
        maps = np.maximum(responses, 0) * self._scale + self._shift
        pooled = np.maximum(maps[:, :-1], maps[:, 1:])
        start = _STRIDE * responses.argmax(axis=1)
        return Channels(pooled.mean(axis=1), pooled.max(axis=1), responses.max(axis=1), start)

    def _attend(self, pools: Floats) -> tuple[Floats, Floats, Floats]:
        """Take (mean, highest) × windows × channels; return both layers' output, and the gates."""
        hidden = np.maximum(pools @ self._squeeze + self._squeeze_bias, 0)
        excited = np.maximum(hidden @ self._excite + self._excite_bias, 0)
        return hidden, excited, 1 / (1 + np.exp(-excited.sum(axis=0)))

    def gates(self, channels: Channels) -> Floats:
        return self._attend(channels.pools)[-1]

    def logits(self, channels: Channels) -> Floats:
        """Return this branch's term of each window's logit."""
        return (self.gates(channels) * channels.highest) @ self._output

    def effects(self, origin: Floats, goal: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Split the mean gain from one set of pools to another among the channels.

        These are integrated gradients. A channel's own term would not do: much of its change comes
        from the other channels, which move its gate. Also tell if exciting each raises the logit.
        """
        slopes = np.zeros_like(origin)
        for step in range(_STEPS):
            pools = origin + (step + 0.5) / _STEPS * (goal - origin)
            hidden, excited, gates = self._attend(pools)
            by_gate = self._output * pools[1] * gates * (1 - gates)
            slopes += ((by_gate * (excited > 0)) @ self._excite.T * (hidden > 0)) @ self._squeeze.T
            slopes[1] += self._output * gates
        effects = (slopes * (goal - origin)).sum(axis=0).mean(axis=0, dtype=float) / _STEPS
        return effects, (slopes * abs(goal - origin)).sum(axis=(0, 1)) * self._scale > 0


def shuffled_leads(model: Model, window: Codes) -> tuple[float, float]:
    """Return by how much the sequence and the shape branch put a window over its bases shuffled."""
    rng = np.random.default_rng(0)
    rows = np.vstack([window, rng.permuted(np.tile(window, (_SHUFFLES, 1)), axis=1)])
    both = np.vstack([rows, reverse_complement(rows)])

    def lead(branch: Branch) -> float:
        logits = branch.logits(branch.run(branch.rows(both))).reshape(2, -1).mean(axis=0)
        return float((logits[0] - logits[1:]).mean())

    return lead(Branch(model, "seq")), lead(Branch(model, "shape"))


def shape_effects(branch: Branch, bound: Floats, unbound: Floats) -> Floats:
    """Split the shape branch's lead of bound over unbound windows among `SHAPES`.

    These are Shapley values: each unbound window takes on a bound one's rows, one at a time in an
    order of its own, and each row is credited with the change that it makes.
    """
    turn = np.random.default_rng(0).random((len(bound), len(SHAPES))).argsort(axis=1)
    logits = [
        branch.logits(branch.run(np.where(turn[:, None] < taken, bound, unbound)))
        for taken in range(len(SHAPES) + 1)
    ]
    return np.take_along_axis(np.diff(logits, axis=0).T, turn, axis=1).mean(axis=0, dtype=float)
