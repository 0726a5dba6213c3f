"""Orders a branch's channels so that the kernel can leave out whole slices of them.

A filter is dead if no sequence at all takes it past its ReLU, and training leaves many so. Its pool
is a constant, and only its gate remains to be computed. A gate is idle where both of its inputs are
at or below zero, so those that often are should lie together.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.engines.folding import POOLS, TAPS, Floats, FoldedBranch

_SAMPLE_WINDOWS = 48


def arrange(branch: FoldedBranch, inputs: Floats) -> tuple[NDArray[np.intp], int]:
    """Return the channels, live ones first, and the number of those.

    `inputs` holds the filters' input for each k-mer. A rough bound shows most dead filters to be
    so, and a sample most live ones. The sample also guides the order.
    """
    pools = _sample_pools(branch, inputs)
    towards_relu = np.where(branch.high > 0, 1, -1)
    filters, bias = branch.conv * towards_relu, branch.conv_bias * towards_relu
    is_live = np.abs(inputs).max(axis=0) @ np.abs(filters).sum(axis=0) + bias > 0
    in_doubt = is_live & ~pools.any(axis=(0, 1))
    is_live[in_doubt] = _greatest(filters[..., in_doubt], inputs) + bias[in_doubt] > 0

    hidden = np.stack([pools.mean(axis=1), pools.max(axis=1)]) @ branch.squeeze
    excited = np.maximum(hidden + branch.squeeze_bias, 0) @ branch.excite + branch.excite_bias
    busy = (excited > 0).any(axis=0).sum(axis=0)
    return np.lexsort([np.where(is_live, -busy, busy), ~is_live]), int(is_live.sum())


def _sample_pools(branch: FoldedBranch, inputs: Floats) -> Floats:
    """Return windows × POOLS × channels for a random sequence, ignoring the windows' edges."""
    k = len(inputs).bit_length() // 2
    bases = np.random.default_rng(0).integers(4, size=2 * _SAMPLE_WINDOWS * POOLS + TAPS + k - 1)
    rows = inputs[sliding_window_view(bases, k) @ 4 ** np.arange(k)[::-1]]
    under_filter = sliding_window_view(rows, TAPS, axis=0)[::2]
    maps = np.tensordot(under_filter, branch.conv, axes=([2, 1], [0, 1])) + branch.conv_bias
    pools = np.maximum(maps[:-1], maps[1:]).clip(branch.low, branch.high)
    return pools.reshape(_SAMPLE_WINDOWS, POOLS, -1)


def _greatest(filters: Floats, inputs: Floats) -> Floats:
    """Return the most that any sequence gives each filter: the best path of overlapping k-mers."""
    overlaps, channels = len(inputs) // 4, filters.shape[-1]
    best = np.zeros((overlaps, channels))
    for tap in filters:
        extended = best.repeat(4, axis=0) + inputs @ tap
        best = extended.reshape(4, overlaps, channels).max(axis=0)
    return best.max(axis=0)
