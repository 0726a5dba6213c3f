"""The one training loop, and the Muon optimiser."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from scanner.core.errors import ScanError, require_choice
from scanner.core.progress import progress_bar
from scanner.engines.devices import DEVICE_CHOICES, working_devices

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
    """Momentum, with all directions of the update made equally long (Jordan et al. 2024).

    Shape rows are so alike that Adam moves the filters along a few directions only. torch has Muon
    from 2.9 on, and for matrices alone.
    """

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


_WEIGHT_DECAY = 0.05
_WARM_UP = 0.1


def choose_device(device: str) -> torch.device:
    """Turn `--device` into the first GPU on which torch can learn, or else the CPU."""
    require_choice("--device", device, DEVICE_CHOICES)
    if device == "cuda" and not torch.cuda.is_available():
        raise ScanError("--device cuda needs a GPU and a CUDA build of torch; use --device cpu")
    if device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return torch.device(working_devices(device, lambda: gpus, _try_gpu, most=1)[0])


def _try_gpu(gpu: str) -> None:
    """Take a step through cuDNN and cuBLAS, which load only when they are first used."""
    try:
        values = torch.ones(2, 2, 2, device=gpu, requires_grad=True)
        (nn.functional.conv1d(values, values).mT @ values).sum().backward()
        values.sum().item()
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        raise ScanError(f"{gpu} could not start: {cause}") from error


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Make torch repeatable inside the block, and leave the caller's state as it was."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the matrices are too small to share, and sums keep their order
    try:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def optimise(
    network: nn.Module,
    next_loss: Callable[[], Tensor],
    steps: int,
    rate: float,
    label: str | None,
    *,
    plain: bool = False,
    filters: Sequence[Tensor] = (),
    after_step: Callable[[int], None] | None = None,
) -> None:
    """Run AdamW through one cycle of its rate: briefly up, then down to nothing.

    `plain` is Adam at a constant rate. `filters` are moved by Muon instead. `after_step` is told
    how many steps are done.
    """
    own = [item for item in network.named_parameters() if not any(item[1] is it for it in filters)]
    offsets = [p for name, p in own if name.endswith(("bias", "shift"))]
    weights = [p for name, p in own if not name.endswith(("bias", "shift"))]
    groups: list[dict[str, Any]] = [
        {"params": weights, "weight_decay": 0 if plain else _WEIGHT_DECAY},
        {"params": offsets, "weight_decay": 0},
    ]
    optimisers: list[torch.optim.Optimizer] = [torch.optim.AdamW(groups, rate, fused=True)]
    if filters:
        optimisers.append(Muon(filters, rate, _WEIGHT_DECAY))
    network.train()
    with progress_bar(label or "", steps, unit=" steps", shown=label is not None) as bar:
        for step in range(steps):
            share = min((step + 1) / _WARM_UP, (steps - step) / (1 - _WARM_UP))
            for optimiser in optimisers:
                optimiser.zero_grad()
                for group in [] if plain else optimiser.param_groups:
                    group["lr"] = rate * share / steps
            next_loss().backward()
            for optimiser in optimisers:
                optimiser.step()
            bar.update(1)
            if after_step:
                after_step(step + 1)
