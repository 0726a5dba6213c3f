"""The experiments' figures."""

import pandas as pd
from matplotlib.figure import Figure

_MAX_PANELS = 6
_OURS, _THEIRS = "#255c99", "#d62839"
_TITLES = {
    "dssca": "D-SSCA by the paper's recipe",
    "best": "D-SSCA by the best recipe",
    "methods": "Five methods",
    "ablations": "Attention and fusion",
    "filters": "Filters",
    "layers": "Layers",
    "shapes": "One shape at a time",
    "cells": "The cell lines trained on",
    "chromosome": "X or autosome",
}


def comparison(name: str, table: pd.DataFrame, published: pd.DataFrame) -> Figure:
    """Draw a dot for each seed: a panel for each set if they are few, and one for their mean."""
    methods, sets = list(table.method.unique()), list(table.set.unique())
    panels = [(one.replace("__", " "), [one], "roc_auc") for one in sets]
    if len(sets) == 1:
        panels = [("accuracy", sets, "accuracy"), ("ROC-AUC", sets, "roc_auc")]
    else:
        panels = [*panels * (len(sets) <= _MAX_PANELS), (f"mean of {len(sets)}", sets, "roc_auc")]
    size = 1.8 + max(1.7 * len(panels), 4.5), 1.3 + 0.27 * len(methods)
    figure = Figure(figsize=size, layout="constrained")
    legend = {}
    for axes, (title, chosen, metric) in zip(
        figure.subplots(1, len(panels), sharey=True), panels, strict=True
    ):
        means = table[table.set.isin(chosen)].groupby(["method", "seed"])[metric].mean()
        rows = [methods.index(method) for method, _ in means.index]
        legend["a seed"] = axes.scatter(means, rows, 22, _OURS, alpha=0.7, linewidths=0)
        if set(chosen) <= set(published.index) and set(methods) <= set(published.columns):
            theirs = published.loc[chosen, methods].mean()
            legend["published"] = axes.scatter(theirs, range(len(methods)), 90, _THEIRS, "|")
        axes.set_title(title, fontsize=9)
        axes.set_yticks(range(len(methods)), methods)
        axes.set_ylim(len(methods) - 0.5, -0.5)
        axes.margins(x=0.12)
        axes.locator_params("x", nbins=3)
        axes.tick_params(labelsize=8)
        axes.grid(axis="y", color="0.9")
        axes.set_axisbelow(True)
    figure.suptitle(_TITLES[name] + ": test ROC-AUC" * (len(sets) > 1), fontsize=10)
    figure.legend(
        legend.values(), legend, loc="outside upper right", ncols=2, frameon=False, fontsize=8
    )
    return figure


def gates(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    for axes, (branch, rows) in zip(panels, table.groupby("branch"), strict=True):
        axes.axline((0.5, 0.5), slope=1, color="0.8", zorder=0)
        axes.scatter(rows.unbound, rows.bound, 10, _OURS, alpha=0.6, linewidths=0)
        axes.set(title=f"{branch} branch", xlabel="mean gate, unbound")
    panels[0].set_ylabel("mean gate, bound")
    figure.suptitle("CTCF: a dot for each channel and seed", fontsize=10)
    return figure
