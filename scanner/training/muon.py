"""Muon (Jordan et al. 2024): momentum, with all directions of the update made equally long.

Shape rows are so alike that Adam moves the filters along a few directions only. torch has Muon
from 2.9 on, and for matrices alone.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_SIZE = 0.2  # of a step, in rates; about Adam's
_QUINTIC = 3.4445, -4.775, 2.0315


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by Newton and Schulz's iteration."""
    if matrix.shape[0] < matrix.shape[1]:  # the same result, from the smaller Gram matrix
        return orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-9)
    first, third, fifth = _QUINTIC
    for _ in range(4):
        gram = matrix.T @ matrix
        matrix = first * matrix + matrix @ (third * gram + fifth * gram @ gram)
    return matrix


class Muon(torch.optim.Optimizer):
    def __init__(self, filters: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        super().__init__(filters, {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weights in group["params"]:
                gradient = weights.grad.flatten(1)
                mean = self.state[weights].setdefault("mean", torch.zeros_like(gradient))
                mean.lerp_(gradient, 1 - _MOMENTUM)
                update = orthogonalised(gradient.lerp(mean, _MOMENTUM)).reshape_as(weights)
                weights.mul_(1 - group["lr"] * group["weight_decay"])
                weights.sub_(update, alpha=group["lr"] * _SIZE * max(gradient.shape) ** 0.5)
