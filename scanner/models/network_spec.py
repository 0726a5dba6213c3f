"""What a card says of a network, and the `Architecture` of one that only torch can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from scanner.core.bases import WINDOW
from scanner.core.errors import UsageError, require_choice, require_extra
from scanner.core.paths import listed
from scanner.models.card import Card
from scanner.models.model import Model, Tensors
from scanner.models.networks import ARCHITECTURES, definition

if TYPE_CHECKING:
    from torch import nn

MAX_LENGTH = 2000


class Option(NamedTuple):
    default: Any  # a list if any number of the allowed names may be given
    allowed: Sequence[Any]

    def read(self, value: Any) -> Any:
        """Take a list as users write it: in any case, with commas, or as 'all' or 'none'."""
        if not isinstance(self.default, list):
            return value
        words = {word.strip().lower() for word in ",".join(listed(value)).split(",")}
        known = [name for name in self.allowed if words & {name.lower(), "all"}]
        return known + sorted(words - {"", "none", "all", *map(str.lower, known)})

    def fault(self, name: str, value: Any) -> str | None:
        several = isinstance(self.default, list)
        values = value if isinstance(value, list) else [value]
        if type(value) is type(self.default) and all(one in self.allowed for one in values):
            return None
        if isinstance(self.allowed, range):
            return f"{name} must be from {self.allowed[0]} to {self.allowed[-1]:,}, not {value!r}"
        choices = ", ".join(map(str, self.allowed))
        return f"{name} must be {'among' if several else 'one of'} {choices}, not {value!r}"


@dataclass(frozen=True)
class Design:
    """A network without its weights. `given` are the options that need not have their default."""

    architecture: str
    length: int
    given: Mapping[str, Any]

    @classmethod
    def of(cls, model: Model) -> "Design":
        card = model.card
        return cls(model.architecture, card.get("length", WINDOW), card.get("options", {}))

    @classmethod
    def chosen(cls, architecture: str, length: int, options: Mapping[str, Any]) -> "Design":
        """Resolve `--arch` and its options."""
        require_choice("--arch", architecture, ARCHITECTURES)
        known = definition(architecture).OPTIONS
        given = {name: known[name].read(v) if name in known else v for name, v in options.items()}
        design = cls(architecture, length, given)
        if found := design.fault():
            raise UsageError(found)
        return design

    @property
    def is_published_dssca(self) -> bool:
        return self.as_card() == Design("dssca", WINDOW, {}).as_card()

    @property
    def options(self) -> dict[str, Any]:
        known = definition(self.architecture).OPTIONS
        return {name: self.given.get(name, option.default) for name, option in known.items()}

    def as_card(self) -> Card:
        return {"architecture": self.architecture, "length": self.length, "options": self.options}

    def fault(self) -> str | None:
        module = definition(self.architecture)
        if not isinstance(self.given, Mapping):
            return "its options are no object"
        for name, value in self.given.items():
            if name not in module.OPTIONS:
                return f"{self.architecture} has no option {name!r}"
            if found := module.OPTIONS[name].fault(name, value):
                return found
        return Option(WINDOW, module.LENGTHS).fault(f"{self.architecture}'s length", self.length)

    def build(self) -> "nn.Module":
        require_extra("torch", "torch", f"this form of {self.architecture}")
        return definition(self.architecture).build(self.length, **self.options)


def tensor_fault(tensors: Tensors, shapes: Mapping[str, tuple[int, ...]], kind: str) -> str | None:
    if missing := shapes.keys() - tensors.keys():
        return f"it lacks the tensor {min(missing)}"
    if unknown := tensors.keys() - shapes.keys():
        return f"{kind} has no tensor {min(unknown)!r}"
    for name, shape in shapes.items():
        if tensors[name].shape != shape:
            return f"{name} has shape {tensors[name].shape}, not {shape}"
        if not np.isfinite(tensors[name]).all():
            return f"{name} holds NaN or infinite weights"
        if name.endswith("running_var") and (tensors[name] < 0).any():
            return f"{name} holds a negative variance"
    return None


def weights_of(network: "nn.Module") -> Tensors:
    state = network.state_dict().items()
    return {name: value.cpu().numpy().copy() for name, value in state if value.is_floating_point()}


def with_weights(network: "nn.Module", tensors: Tensors) -> "nn.Module":
    import torch

    network.load_state_dict({name: torch.tensor(value) for name, value in tensors.items()})
    return network.eval()


def fault(model: Model) -> str | None:
    design = Design.of(model)
    if found := design.fault():
        return found
    shapes = {name: tensor.shape for name, tensor in weights_of(design.build()).items()}
    return tensor_fault(model.tensors, shapes, design.architecture)


def engines(model: Model) -> tuple[str, ...]:
    return ("torchscript",) if Design.of(model).length == WINDOW else ()


def network(model: Model) -> "nn.Module":
    return with_weights(Design.of(model).build(), model.tensors)


def trained_strand(model: Model) -> str:
    """The paper's recipe shows a network each sequence as it is written; all others show both."""
    training = model.card.get("training")
    return "forward" if training and training.get("recipe") == "paper" else "both"
