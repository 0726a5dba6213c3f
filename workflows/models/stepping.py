"""A sparse `DsscaLearner`'s steps without autograd, which would take as long as the kernels do."""

import numpy as np
import torch

from scanner.core.bases import Codes
from scanner.engines.folding import HIDDEN
from scanner.training import attention, convolution
from scanner.training.learners import MOMENTUM, SPREAD, Branch, DsscaLearner, covariance
from scanner.training.optimise import Muon

_WEIGHT_DECAY = 0.02
_DECAYS = 0.9, 0.99  # of Adam's means


class _Adam:
    """Moves arrays that are views of one, so that a step is a few calls."""

    def __init__(self, *arrays: np.ndarray) -> None:
        sizes = [it.size for it in arrays]
        self._flat, self._steps = np.zeros((5, sum(sizes)), np.float32), 0
        self._flat[0] = np.concatenate(arrays, axis=None)
        self.weights, self.slopes, self.decays = (
            [part.reshape(it.shape) for part, it in zip(parts, arrays, strict=True)]
            for parts in (np.split(row, np.cumsum(sizes[:-1])) for row in self._flat[:3])
        )

    def step(self, rate: float) -> None:
        weights, slopes, decays, mean, square = self._flat
        self._steps += 1
        first, second = (1 - it**self._steps for it in _DECAYS)
        mean += (1 - _DECAYS[0]) * (slopes - mean)
        square += (1 - _DECAYS[1]) * (slopes * slopes - square)
        weights -= rate * (mean / (np.sqrt(square * (first**2 / second)) + 1e-8) + decays * weights)
        slopes[:] = 0


class _BranchSteps:
    def __init__(self, branch: Branch, output: torch.Tensor, batch: int) -> None:
        self.branch, self.output, self.is_shape = branch, output, branch.name == "shape"
        table = convolution.in_whole_tiles(branch.table(output).numpy())
        own = branch.filters.numpy(), branch.bias.numpy(), table, branch.squeeze_bias.numpy()
        self.adam, self.covariance = _Adam(*own), covariance(branch.name).numpy()
        self.adam.decays[2][attention.OUTPUT :] = _WEIGHT_DECAY
        self.filters = torch.from_numpy(self.adam.weights[0])
        self.muon = Muon([self.filters], 0, 0) if self.is_shape else None
        self.moments, self.running = np.zeros((2, 2, table.shape[1]), np.float32)
        self.mask, self.of_tops = (
            np.ones((1, table.shape[1]), "f4"),
            np.empty((batch, table.shape[1]), "f4"),
        )
        self.hidden = np.empty((batch, 2, HIDDEN), np.float32)

    def forward(self, codes: Codes) -> np.ndarray:
        filters, bias, table, squeeze_bias = self.adam.weights
        if not self.is_shape:
            filters -= filters @ np.full((4, 4), 0.25, np.float32)
        flat = filters.reshape(len(filters), -1)
        flat *= SPREAD / np.sqrt((flat @ self.covariance * flat).sum(1, keepdims=True))
        self.inputs = self.branch.inputs_on_cpu(codes)
        *_, self.found = convolution.match(self.inputs, filters, bias, np.ones_like(bias), False)
        attention.measure(self.found[0], self.moments)
        self.running += MOMENTUM * (self.moments - self.running)
        self.saved = (
            *self.found[:2],
            attention.norms_of(self.moments),
            table,
            self.mask,
            self.hidden,
        )
        logits = np.empty(len(codes), np.float32)
        attention.attend(*self.saved, squeeze_bias, logits)
        return logits

    def step(self, slopes: np.ndarray, rate: float) -> None:
        of_filters, of_bias, of_table, of_squeeze_bias = self.adam.slopes
        attention.add_gradients(*self.saved, slopes, self.of_tops, of_table, of_squeeze_bias)
        convolution.add_top_gradient(self.inputs, self.found, self.of_tops, of_filters, of_bias)
        if self.muon:
            self.filters.grad, self.muon.param_groups[0]["lr"] = torch.tensor(of_filters), rate
            self.muon.step()
            of_filters[:] = 0
        else:
            of_filters -= of_bias[:, None, None] / 4
        self.adam.step(rate)
        np.abs(gain := self.adam.weights[2][attention.GAIN], out=gain)

    def finish(self) -> None:
        own, (filters, bias, table, squeeze_bias) = self.branch, self.adam.weights
        rows, moments = table[:, : len(bias)], self.running[:, : len(bias)]
        targets = own.gain, own.shift, own.excite_bias, self.output, own.squeeze, own.excite
        for target, value in zip(
            (*targets, own.filters, own.bias, own.squeeze_bias, own.moments),
            (*rows[:4], *np.split(rows[4:], 2), filters, bias, squeeze_bias, moments),
            strict=True,
        ):
            target.copy_(torch.from_numpy(value))


class Steps:
    def __init__(self, learner: DsscaLearner, batch: int) -> None:
        self._learner = learner.requires_grad_(False)
        outputs = learner.output.weight[0].split(list(learner.counts.values()))
        self._branches = [
            _BranchSteps(*pair, batch) for pair in zip(learner.branches, outputs, strict=True)
        ]
        self._bias = _Adam(learner.output.bias.numpy())

    def take(self, codes: Codes, targets: np.ndarray, weights: np.ndarray, rate: float) -> None:
        """Lower the weighted cross-entropy."""
        logits = sum(it.forward(codes) for it in self._branches) + self._bias.weights[0]
        slopes = ((1 + np.tanh(logits / 2)) / 2 - targets) * weights / len(codes)
        for branch in self._branches:
            branch.step(slopes, rate)
        self._bias.slopes[0][:] = slopes.sum()
        self._bias.step(rate)

    def finish(self) -> None:
        """Give the learner its weights."""
        for branch in self._branches:
            branch.finish()
        self._learner.output.bias.copy_(torch.from_numpy(self._bias.weights[0]))
