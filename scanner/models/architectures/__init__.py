"""The kinds of model. Each module here defines the architecture of its name."""

import importlib
import pkgutil
from typing import TYPE_CHECKING, Protocol, cast

from scanner.models.model import Model

if TYPE_CHECKING:
    from torch import nn

ARCHITECTURES = [module.name for module in pkgutil.iter_modules(__path__)]


class Architecture(Protocol):
    def fault(self, model: Model) -> str | None:
        """Say why a file's tensors and card make no such model."""

    def engines(self, model: Model) -> tuple[str, ...]:
        """Name the engines that can slide it along a genome, the fastest first."""

    def network(self, model: Model) -> "nn.Module":
        """Return it in torch, with its weights, if "torchscript" is among those."""


def architecture_of(model: Model) -> Architecture:
    name = model.card.get("architecture", "dssca")
    return cast(Architecture, importlib.import_module(f"{__name__}.{name}"))
