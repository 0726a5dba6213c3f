"""Leaving out of a folded model what cannot change a score, for every fused engine.

A filter is dead if no sequence at all takes it past its ReLU, and training can leave many so. Its
pool is a constant, and only its gate remains to be computed. A branch with no live filter is a
constant altogether.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.core.scores import probability
from scanner.engines.folding import (
    POOLS,
    TAPS,
    Floats,
    FoldedBranch,
    FoldedEdge,
    FoldedModel,
    hexamer_records,
)

Order = NDArray[np.intp]  # channels

_SAMPLE_WINDOWS = 48


def prune(model: FoldedModel, multiple: int) -> FoldedModel:
    """Keep the live filters, and the gates that reach the logit, each in a `multiple` of channels.

    Live channels come first, and a branch's convolution ends with the last group that holds one.
    """
    by_sequence, by_shape = arrange_branches(model)
    sequence, of_sequence = _pruned(model.sequence, *by_sequence, multiple)
    shape, of_shape = _pruned(model.shape, *by_shape, multiple)
    left, right = (
        FoldedEdge(*(_taken(its, by_shape[0], shape.live) for its in (edge.weights, edge.bias)))
        for edge in (model.left, model.right)
    )
    return FoldedModel(sequence, shape, left, right, model.bias + of_sequence + of_shape)


def _taken(values: Floats, order: Order, count: int) -> Floats:
    """Return `count` channels in that order, with silent ones if there are too few."""
    kept = values[..., order[:count]]
    return np.pad(kept, [(0, 0)] * (kept.ndim - 1) + [(0, count - kept.shape[-1])])


def _pruned(
    branch: FoldedBranch, order: Order, live: int, multiple: int
) -> tuple[FoldedBranch, float]:
    """Also return what the branch adds to every logit."""
    resting, constant = branch.output * branch.shift, 0.0
    if not live:
        excited = np.maximum(branch.squeeze_bias, 0) @ branch.excite + branch.excite_bias
        constant = float(resting @ probability(2 * np.maximum(excited, 0)))
    gated = live and live + np.count_nonzero(resting[order[live:]])
    filters, gates = (count + -count % multiple for count in (live, int(gated)))
    kept = replace(
        branch,
        **{
            name: _taken(getattr(branch, name), order, filters)
            for name in ("conv", "conv_bias", "low", "high")
        },
        **{
            name: _taken(getattr(branch, name), order, gates)
            for name in ("excite", "excite_bias", "output", "shift")
        },
        squeeze=_taken(branch.squeeze.T, order, filters).T,
    )
    return kept, constant


def arrange_branches(model: FoldedModel) -> tuple[tuple[Order, int], tuple[Order, int]]:
    """Return each branch's channels, live ones first, and the number of those."""
    return (
        _arrange(model.sequence, np.eye(4), []),
        _arrange(model.shape, hexamer_records(), model.edge_convolutions()),
    )


def _arrange(
    branch: FoldedBranch, inputs: Floats, edges: list[tuple[Floats, Floats]]
) -> tuple[Order, int]:
    """`inputs` has a row for each k-mer. A filter may fire at a window's zeroed `edges` alone."""
    pools = _sample_pools(branch, inputs)
    is_live, towards_relu = np.array(pools.any(axis=(0, 1))), np.where(branch.high > 0, 1, -1)
    for filters, bias in [(branch.conv, branch.conv_bias), *edges]:
        unseen = ~is_live
        filters, bias = ((its * towards_relu)[..., unseen] for its in (filters, bias))
        is_live[unseen] = _can_fire(filters, bias, inputs[:, : filters.shape[1]])

    # A gate is idle where both its inputs are at or below zero. Those that often are lie together.
    hidden = np.stack([pools.mean(axis=1), pools.max(axis=1)]) @ branch.squeeze
    excited = np.maximum(hidden + branch.squeeze_bias, 0) @ branch.excite + branch.excite_bias
    busy = (excited > 0).any(axis=0).sum(axis=0)
    is_silent = ~is_live & (branch.output * branch.shift == 0)
    return np.lexsort([np.where(is_live, -busy, busy), is_silent, ~is_live]), int(is_live.sum())


def _sample_pools(branch: FoldedBranch, inputs: Floats) -> Floats:
    """Return windows × POOLS × channels for a random sequence, ignoring the windows' edges."""
    k = len(inputs).bit_length() // 2
    bases = np.random.default_rng(0).integers(4, size=2 * _SAMPLE_WINDOWS * POOLS + TAPS + k - 1)
    rows = inputs[sliding_window_view(bases, k) @ 4 ** np.arange(k)[::-1], : branch.conv.shape[1]]
    under_filter = sliding_window_view(rows, TAPS, axis=0)[::2]
    maps = np.tensordot(under_filter, branch.conv, axes=([2, 1], [0, 1])) + branch.conv_bias
    pools = np.maximum(maps[:-1], maps[1:]).clip(branch.low, branch.high)
    return pools.reshape(_SAMPLE_WINDOWS, POOLS, -1)


def _can_fire(filters: Floats, bias: Floats, inputs: Floats) -> NDArray[np.bool_]:
    fires = np.abs(inputs).max(axis=0) @ np.abs(filters).sum(axis=0) + bias > 0  # settles most
    fires[fires] = _greatest(filters[..., fires], inputs) + bias[fires] > 0
    return fires


def _greatest(filters: Floats, inputs: Floats) -> Floats:
    """Return the most that any sequence gives each filter: the best path of overlapping k-mers."""
    overlaps, channels = len(inputs) // 4, filters.shape[-1]
    best = np.zeros((overlaps, channels))
    for tap in filters:
        extended = best.repeat(4, axis=0) + inputs @ tap
        best = extended.reshape(4, overlaps, channels).max(axis=0)
    return best.max(axis=0)
