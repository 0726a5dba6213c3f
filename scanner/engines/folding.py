"""D-SSCA's weights rearranged for the sliding form, in float64, for every fused engine.

Batch norm is folded away. With scale s and shift b, s·relu(z) + b is clip(s·z, low, high) + b,
where the bounds are (0, ∞) for s ≥ 0 and (-∞, 0) otherwise. Clipping commutes with max pooling,
and b moves into the gate's bias and the output.

Shape is one record of `RECORD` numbers per base, looked up by the hexamer from two bases before
it to three after: the five centred rows, then for HelT and Roll the half difference between the
two pentamers that the step averages. A window's first and last convolution differ from the shared
one by a linear function of the records at that edge.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scanner.models.networks.dssca import output_weights
from scanner.models.shapes import BASE_ROWS, STEP_ROWS, pentamer_shapes

Floats = NDArray[np.float64]

TAPS = 16
POOLS = 42
HIDDEN = 8
RECORD = 8
BATCH_NORM_EPSILON = 1e-5

# The record fields that each edge depends on, as offsets from the window's first record.
LEFT_FIELDS = np.array([0, 1, 2, 3, 4] + [RECORD + field for field in (0, 2, 3, 5, 6)])
RIGHT_FIELDS = 98 * RECORD + np.array([5, 6] + [RECORD + field for field in range(5)])


@dataclass(frozen=True)
class FoldedBranch:
    """One branch over C channels. All pools are without the shift."""

    conv: Floats  # TAPS × rows × C
    conv_bias: Floats  # C
    low: Floats  # C
    high: Floats  # C
    squeeze: Floats  # C × HIDDEN
    squeeze_bias: Floats  # HIDDEN
    excite: Floats  # HIDDEN × C
    excite_bias: Floats  # C
    output: Floats  # C; a channel adds gate × output × (maximum + shift) to the logit
    shift: Floats  # C

    @property
    def live(self) -> int:
        """Count the channels that have a filter. `pruning` leaves the others only their gates."""
        return len(self.conv_bias)


@dataclass(frozen=True)
class FoldedEdge:
    """What to add to the shared shape convolution at one end of a window."""

    weights: Floats  # fields × C
    bias: Floats  # C


@dataclass(frozen=True)
class FoldedModel:
    sequence: FoldedBranch
    shape: FoldedBranch
    left: FoldedEdge
    right: FoldedEdge
    bias: float

    def edge_convolutions(self) -> list[tuple[Floats, Floats]]:
        """Return a window's first and last shape convolution whole: TAPS × RECORD × C, and bias."""
        both, last = [], 2 * POOLS * RECORD
        for edge, fields in ((self.left, LEFT_FIELDS), (self.right, RIGHT_FIELDS - last)):
            filters = np.pad(self.shape.conv, [(0, 0), (0, RECORD - 5), (0, 0)])
            filters[np.divmod(fields, RECORD)] += edge.weights
            both.append((filters, self.shape.conv_bias + edge.bias))
        return both


@functools.cache
def row_means() -> Floats:
    """Rounded as the table is, so that centred shapes stay on its grid."""
    return np.mean(pentamer_shapes(), axis=(0, 1)).round(2)


@functools.cache
def hexamer_records() -> Floats:
    """Return the shape record of each hexamer, 4096 × `RECORD`."""
    into, out_of = pentamer_shapes()
    hexamers = np.arange(4**6)
    own = out_of[hexamers >> 2]
    half_difference = (into[hexamers % 4**5] - own)[:, STEP_ROWS] / 2
    records = np.zeros((4**6, RECORD))
    records[:, :5] = own - row_means()
    records[:, STEP_ROWS] += half_difference
    records[:, 5:7] = half_difference
    return records


def fold(tensors: Mapping[str, NDArray[np.floating]]) -> FoldedModel:
    output = output_weights(tensors)
    sequence = _fold_branch(tensors, "seq", output[0], np.zeros(4))
    shape = _fold_branch(tensors, "shape", output[1], row_means())

    # Columns 0 and 99 are zero. So is column 1, but for its steps, which keep the second of their
    # two pentamers; the steps of column 98 keep the first.
    first, second, last_but_one, last = shape.conv[[0, 1, -2, -1]]
    left = FoldedEdge(
        np.concatenate([-first, -second[BASE_ROWS], second[STEP_ROWS]]),
        -row_means() @ first - row_means()[BASE_ROWS] @ second[BASE_ROWS],
    )
    right = FoldedEdge(np.concatenate([-last_but_one[STEP_ROWS], -last]), -row_means() @ last)
    return FoldedModel(sequence, shape, left, right, tensors["output.2.bias"].item())


def _fold_branch(
    tensors: Mapping[str, NDArray[np.floating]],
    name: str,
    output: NDArray[np.floating],
    means: Floats,
) -> FoldedBranch:
    def tensor(key: str) -> Floats:
        return tensors[key].astype(np.float64)

    def hidden(values: Floats) -> Floats:
        return np.pad(values, [(0, HIDDEN - len(values))] + [(0, 0)] * (values.ndim - 1))

    conv, norm = f"convolution_{name}_1.0.", f"convolution_{name}_1.2."
    gate = f"attention_{name}.shared_layer."
    variance = tensor(norm + "running_var") + BATCH_NORM_EPSILON
    scale = tensor(norm + "weight") / np.sqrt(variance)
    shift = tensor(norm + "bias") - scale * tensor(norm + "running_mean")
    filters = scale * tensor(conv + "weight")[:, 0].T
    squeeze = hidden(tensor(gate + "0.weight")).T
    return FoldedBranch(
        conv=filters,
        conv_bias=scale * tensor(conv + "bias") + means @ filters.sum(axis=0),
        low=np.where(scale >= 0, 0.0, -np.inf),
        high=np.where(scale >= 0, np.inf, 0.0),
        squeeze=squeeze,
        squeeze_bias=hidden(tensor(gate + "0.bias")) + shift @ squeeze,
        excite=hidden(tensor(gate + "2.weight").T),
        excite_bias=tensor(gate + "2.bias"),
        output=output.astype(np.float64),
        shift=shift,
    )
