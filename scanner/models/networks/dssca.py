"""D-SSCA, as a model file holds it.

Any form with one layer in two branches is saved as the plain network that computes the same.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.models import network_spec
from scanner.models.model import Model
from scanner.models.network_spec import MAX_LENGTH, Option, tensor_fault
from scanner.models.shapes import SHAPES

if TYPE_CHECKING:
    from torch import nn

MAX_FILTERS = 1024
MAX_HIDDEN = 8
LENGTHS = range(30, MAX_LENGTH + 1)
OPTIONS = {
    "filters": Option(128, range(1, MAX_FILTERS + 1)),
    "layers": Option(1, range(1, 5)),
    "attention": Option(True, (True, False)),
    "fusion": Option("features", ("features", "data")),
    "shapes": Option(list(SHAPES), SHAPES),
}


class Sizes(NamedTuple):
    """Each branch's filters, and the units of a gate. The defaults are the published ones."""

    sequence: int = 128
    shape: int = 128
    hidden: int = MAX_HIDDEN

    @classmethod
    def of(cls, tensors: Mapping[str, NDArray[np.floating]]) -> "Sizes":
        """A bare checkpoint tells them by its tensors alone."""
        layers = "convolution_seq_1.0", "convolution_shape_1.0", "attention_seq.shared_layer.0"
        return cls(*(np.size(tensors.get(f"{layer}.bias", 0)) for layer in layers))


def build(length: int, **options: Any) -> "nn.Module":
    from scanner.models.layers import ConfigurableDSSCA

    return ConfigurableDSSCA(**options)


def is_plain(options: dict[str, Any]) -> bool:
    return options["layers"] == 1 and options["fusion"] == "features"


def tensor_sizes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    """Return the shape of each tensor, under the names of the authors' checkpoints."""
    shapes: dict[str, tuple[int, ...]] = {
        "output.2.weight": (1, sizes.sequence + sizes.shape),
        "output.2.bias": (1,),
    }
    hidden = sizes.hidden
    for branch, rows, filters in (("seq", 4, sizes.sequence), ("shape", 5, sizes.shape)):
        conv, gate = f"convolution_{branch}_1", f"attention_{branch}.shared_layer"
        shapes[f"{conv}.0.weight"] = (filters, 1, rows, 16)
        for vector in ("0.bias", "2.weight", "2.bias", "2.running_mean", "2.running_var"):
            shapes[f"{conv}.{vector}"] = (filters,)
        shapes |= {f"{gate}.0.weight": (hidden, filters), f"{gate}.0.bias": (hidden,)}
        shapes |= {f"{gate}.2.weight": (filters, hidden), f"{gate}.2.bias": (filters,)}
    return shapes


def fault(model: Model) -> str | None:
    if not (found := network_spec.Design.of(model).fault()) and not _is_plain(model):
        return network_spec.fault(model)
    sizes = Sizes.of(model.tensors)
    if not (min(sizes) > 0 and max(sizes) <= MAX_FILTERS and sizes.hidden <= MAX_HIDDEN):
        return f"the limits are {MAX_FILTERS} filters and {MAX_HIDDEN} gate units a branch"
    return found or tensor_fault(model.tensors, tensor_sizes(sizes), "D-SSCA")


def engines(model: Model) -> tuple[str, ...]:
    literal = network_spec.engines(model)
    return ("fused", *literal) if literal and _is_plain(model) else literal


def network(model: Model) -> "nn.Module":
    from scanner.models.layers import DSSCA

    if not _is_plain(model):
        return network_spec.network(model)
    return network_spec.with_weights(DSSCA(Sizes.of(model.tensors)), model.tensors)


def _is_plain(model: Model) -> bool:
    return is_plain(network_spec.Design.of(model).options)


def output_weights(tensors: Mapping[str, NDArray[np.floating]]) -> list[NDArray[np.floating]]:
    """Return the last layer's weights for the sequence branch and for the shape branch."""
    return np.split(tensors["output.2.weight"][0], [Sizes.of(tensors).sequence])
