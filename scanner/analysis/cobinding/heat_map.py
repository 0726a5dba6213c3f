"""The picture of co-binding: factors against factors, with like ones side by side."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.cluster import hierarchy

_CELL_INCHES = 0.15


def clustered_heat_map(names: Sequence[str], correlation: NDArray[np.float64], form: str) -> bytes:
    """Return a file of the form png, svg or pdf."""
    count = len(names)
    distances = (1 - correlation[np.triu_indices(count, 1)]).clip(0)
    tree = hierarchy.linkage(distances, "average", optimal_ordering=True)
    branches = hierarchy.dendrogram(tree, no_plot=True)
    order = branches["leaves"]
    shown = np.where(np.eye(count), np.nan, correlation)[order][:, order]
    most = max(np.nanmax(abs(shown)), 0.05)

    side = min(max(_CELL_INCHES * count, 4), 40)
    figure = Figure(figsize=(side + 1.9, side + 1.7), layout="constrained")
    above, axes = figure.subplots(2, height_ratios=[0.8, side])
    for across, up in zip(branches["icoord"], branches["dcoord"], strict=True):
        above.plot(np.divide(across, 10), up, color="0.35", linewidth=0.8)
    above.set(xlim=(0, count), ylim=(0, 1.05 * max(distances.max(), 0.01)))
    above.set_axis_off()
    axes.set(facecolor="0.75", ylim=(count, 0))
    cells = axes.pcolormesh(shown, cmap="RdBu_r", vmin=-most, vmax=most)
    labels = [names[i][:30] for i in order]
    style = {"fontsize": min(9, 52 * side / count), "parse_math": False}
    axes.set_xticks(np.arange(count) + 0.5, labels, rotation=90, **style)
    axes.set_yticks(np.arange(count) + 0.5, labels, **style)
    axes.tick_params(length=0)
    label = "correlation of predicted sites, given GC and neighbourhood"
    figure.colorbar(cells, ax=axes, label=label, shrink=min(4 / side, 1), fraction=0.3 / side)
    figure.savefig(file := io.BytesIO(), format=form, dpi=130)
    return file.getvalue()
