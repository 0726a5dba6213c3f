"""An experiment's table, as a file, a summary and a figure."""

import re
from pathlib import Path

import figures
import numpy as np
import pandas as pd

from scanner.core.paths import written_whole

METRICS = ["accuracy", "roc_auc", "pr_auc"]


def write_report(name: str, table: pd.DataFrame, protocol: dict, published: Path, out: Path) -> str:
    if name == "gates":
        summary, figure = _gate_summary(table), figures.gates(table)
    else:
        theirs = _published(table, published)
        summary = _summary(name, table, theirs)
        figure = figures.comparison(name, table, theirs)
    settings = ", ".join(f"{key} {value or 'all'}" for key, value in protocol.items())
    text = f"{name} ({settings})\n{summary}\n"
    for ending, write in {
        "tsv": lambda path: table.to_csv(path, sep="\t", index=False, float_format="%.5g"),
        "txt": lambda path: path.write_text(text),
        "png": lambda path: figure.savefig(path, dpi=100),
    }.items():
        with written_whole(out / f"{name}.{ending}") as partial:
            write(partial)
    return text


def _published(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return the published ROC-AUC, sets × methods. A set is a data set's name, or FACTOR__CELL."""
    if not path.exists():
        return pd.DataFrame()
    known, rows = pd.read_csv(path, sep="\t"), {}
    short = (known.tf + known.cell).str.replace(r"[\W_]", "", regex=True).str.upper()
    for name, size in table.groupby("set").test_rows.first().items():
        alike = (short == re.sub(r"[\W_]", "", name).upper()) & (abs(known.n_test - size) <= 1)
        if len(found := known[(known.dataset == name) | alike]) == 1:
            rows[name] = found.filter(like="_ROC_AUC").iloc[0]
    return pd.DataFrame(rows).T.rename(columns=lambda title: title.removesuffix("_ROC_AUC"))


def _summary(name: str, table: pd.DataFrame, published: pd.DataFrame) -> str:
    """Average over sets within a seed; the spread is the standard deviation of those means."""
    by_seed = table.groupby(["method", "seed"], sort=False)[METRICS].mean()
    methods = by_seed.groupby("method", sort=False)
    summary = methods.mean().join(methods.std().add_suffix("_sd"))
    summary = summary[[metric + ending for metric in METRICS for ending in ("", "_sd")]]
    summary["against_first"] = summary.roc_auc - summary.roc_auc.iloc[0]
    variance = (methods.roc_auc.var() / methods.size()).fillna(0)
    error = np.sqrt(variance + variance.iloc[0])
    summary["told_apart"] = (abs(summary.against_first) > 2 * error) & (error > 0)
    if name == "shapes" and (gains := summary.against_first.iloc[1:-1]).sum() > 0:
        summary["share_of_gain"] = gains / gains.sum()
    if len(published) == table.set.nunique() and set(summary.index) <= set(published):
        summary["published_roc_auc"] = published.mean()
    by_set = table.groupby(["set", "method", "seed"], sort=False).roc_auc.mean()
    by_set = by_set.groupby(["set", "method"], sort=False).agg(["mean", "std"])
    by_set = by_set.apply(lambda row: "{:.3f} ± {:.3f}".format(*row), axis=1).unstack(sort=False)
    by_set = by_set.replace(" ± nan", "", regex=True)
    return f"{summary.round(4).to_string(na_rep='')}\n\nROC-AUC by set\n{by_set.to_string()}"


def _gate_summary(table: pd.DataFrame) -> str:
    gaps = abs(table.bound - table.unbound).groupby([table.branch, table.seed])
    summary = gaps.agg(mean_gap="mean", widest_gap="max", over_a_tenth=lambda gap: sum(gap > 0.1))
    return summary.round(4).to_string()
