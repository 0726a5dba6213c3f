"""What the atlas's forms agree on: its geometry, and the names and shapes of its weights.

Each filter is matched on both strands, and only its best match in each cell is kept. No later layer
tells left from right, so a window and its reverse complement have the same logits. No layer pads,
so the views along a genome share all work but the last two layers.

The network scores a view. A window's logit is a weighted mean of those of the view at its middle
and of the views one and two steps to each side. The middle one stands in for any that holds an N.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from scanner.core.errors import ScanError
from scanner.models.model import Model

WIDTH = 24  # of a filter
CELL = 20  # neighbouring matches of which the best is kept
CELLS = 9  # in a view
MIDDLE = 7  # cells whose best match goes straight to the outputs
EDGE = (CELLS - MIDDLE) // 2
VIEW = CELLS * CELL + WIDTH - 1
VIEW_FLANK = VIEW // 2
STEP = 2 * CELL  # between the windows of a scan
SIDE_VIEWS = 2  # on each side of a window's middle view
WINDOW = VIEW + 2 * SIDE_VIEWS * STEP
FLANK = WINDOW // 2
# The weights of the near and the far side views. A factor that one motif decides takes the second.
BROAD_BLEND, NARROW_BLEND = (2 / 9, 1 / 9), (1 / 4, 0)

WORD = 6  # bases at the middle of each match's place, which stand for composition and shape
WORD_OFFSET = (WIDTH - WORD) // 2
MIXES = 2  # layers that mix a cell with its two neighbours
GROUP = 32  # filters, channels and hidden units come in whole groups of so many

# A filter's weights are whole multiples of 1 / UNIT, so that a match is exact in 16 bits.
UNIT = 512
MAX_WEIGHT = (2**15 - 1) // WIDTH / UNIT

Weights = dict[str, NDArray[np.float32]]


def word_rows() -> NDArray[np.int64]:
    """Return the row of `words` for each word as a number in base 4. Both strands share it."""
    digits = np.indices([4] * WORD).reshape(WORD, -1)
    other_strand = np.ravel_multi_index(tuple(3 - digits[::-1]), [4] * WORD)
    return np.unique(np.minimum(np.arange(4**WORD), other_strand), return_inverse=True)[1]


def shapes(filters: int, channels: int, units: int, outputs: int) -> dict[str, tuple[int, ...]]:
    """Return each tensor's shape. ReLU follows every layer but the last."""
    return {
        "filters": (filters, WIDTH, 4),
        "filter_bias": (filters,),
        "words": (int(word_rows().max()) + 1, channels),  # a cell's sum is added to `cell`'s
        "cell": (channels, filters),
        "cell_bias": (channels,),
        # From a cell and the sum of its neighbours. The result is added to the cell.
        "mix": (MIXES, channels, 2 * channels),
        "mix_bias": (MIXES, channels),
        # From the middle's best matches, `cell`'s mean, and the last mix's maximum and mean.
        "hidden": (units, filters + 3 * channels),
        "hidden_bias": (units,),
        "output": (outputs, filters + units),  # from the middle's best matches and `hidden`
        "output_bias": (outputs,),
        "output_blend": (outputs, SIDE_VIEWS),  # a side view's weight; the middle has the rest
    }


def check_weights(weights: Mapping[str, NDArray[np.floating]]) -> None:
    """Refuse what the engines would read out of bounds, or score differently."""
    sizes = [
        np.size(weights.get(f"{it}_bias", ())) for it in ("filter", "cell", "hidden", "output")
    ]
    if {name: tensor.shape for name, tensor in weights.items()} != shapes(*sizes):
        raise ScanError("its tensors are not those of an atlas")
    if not all(sizes) or any(size % GROUP for size in sizes[:3]):
        raise ScanError(f"its filters, channels and units are not in whole groups of {GROUP}")
    if not all(np.isfinite(tensor).all() for tensor in weights.values()):
        raise ScanError("some of its weights are not numbers")
    filters = weights["filters"].astype(float)
    if abs(filters).max() > MAX_WEIGHT or (filters * UNIT % 1).any():
        raise ScanError(f"its filters are not multiples of 1/{UNIT} within ±{MAX_WEIGHT:.2f}")


def with_outputs(
    weights: Mapping[str, NDArray[np.floating]], outputs: Sequence[int] | None = None
) -> Weights:
    """Return checked float32 weights with these outputs, or all, in this order."""
    chosen = slice(None) if outputs is None else list(outputs)
    check_weights(weights)
    return {
        name: np.array(
            tensor[chosen] if name.startswith("output") else tensor, np.float32, order="C"
        )
        for name, tensor in weights.items()
    }


def with_lines(weights: Weights, slopes: Sequence[float], intercepts: Sequence[float]) -> Weights:
    """Fold a line into each output."""
    slope, intercept = np.array([slopes, intercepts], np.float32)
    bias = weights["output_bias"] * slope + intercept
    return weights | {"output": weights["output"] * slope[:, None], "output_bias": bias}


def bare_atlas(weights: Weights) -> Model:
    """Return a model that has every output as a factor, named by its number."""
    factors = [{"name": str(row)} for row in range(len(weights["output"]))]
    return Model(weights, {"name": "atlas", "architecture": "atlas", "factors": factors})
