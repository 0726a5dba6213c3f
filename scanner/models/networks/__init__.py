"""The networks for one factor. Each module here defines the architecture of its name.

It has `build(length, **options)`, which makes its network, the `LENGTHS` that it takes, and its
`OPTIONS`. Unless it also is an `Architecture`, `models/network_spec.py` acts for it.
`docs/networks.md` says what is asked of the network.
"""

import importlib
import pkgutil
from types import ModuleType
from typing import TYPE_CHECKING, Protocol, cast

from scanner.core.errors import require_extra
from scanner.models.model import Model

if TYPE_CHECKING:
    from torch import nn

ARCHITECTURES = [module.name for module in pkgutil.iter_modules(__path__)]


class Architecture(Protocol):
    def fault(self, model: Model) -> str | None:
        """Say why a file's tensors and card make no such model."""

    def engines(self, model: Model) -> tuple[str, ...]:
        """Name the kinds of engine that can slide it along a genome."""

    def network(self, model: Model) -> "nn.Module":
        """Return it in torch, with its weights, if "torchscript" is among those."""


def architecture_of(model: Model) -> Architecture:
    module = definition(model.architecture)
    if not hasattr(module, "fault"):
        module = importlib.import_module("scanner.models.network_spec")
    return cast(Architecture, module)


def is_fused(model: Model) -> bool:
    """Tell whether it is the plain D-SSCA of 101 bp, which needs no torch."""
    return model.architecture == "dssca" and "fused" in architecture_of(model).engines(model)


def definition(name: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError:
        require_extra("torch", "torch", f"the architecture {name}")
        raise
