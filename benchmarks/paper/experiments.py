"""The experiments. Each returns a table with a row for each method, set and seed."""

import functools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from peak_sets import CELLS, Split, cell_set, factors_in_all_cells, joined, x_or_autosome
from trials import Method, Trials

from scanner.genome.references import open_genome
from scanner.models.layers import Inputs, build_network
from scanner.models.shapes import SHAPES
from scanner.training.labelled_sequences import read_labelled
from scanner.training.metrics import metrics

DSSCA = {"D-SSCA": Method()}
# Each is compared with its first method.
ON_SETS = {
    "dssca": DSSCA,
    "methods": DSSCA
    | {name: Method(name.lower()) for name in ("DeepBind", "DanQ", "DLBSS", "CRPTS")},
    "ablations": DSSCA
    | {
        "no attention": Method(options={"attention": False}),
        "data-level fusion": Method(options={"fusion": "data"}),
    },
    "filters": {f"{n} filters": Method(options={"filters": n}) for n in (128, 64, 32)},
    "layers": {f"{n} layer{'s' * (n > 1)}": Method(options={"layers": n}) for n in (1, 2, 3)},
    "shapes": {"sequence alone": Method(options={"shapes": []})}
    | {name: Method(options={"shapes": [name]}) for name in SHAPES}
    | {"all five": Method()},
    "best": {"D-SSCA, best": Method(recipe="best")},
}
ON_PEAKS = ("cells", "gates", "chromosome")


@dataclass(frozen=True)
class Experiments:
    trials: Trials
    sets: Path
    peaks: Path
    genome_file: Path
    factors: tuple[str, ...]
    exclude: tuple[str, ...]

    def run(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(
            self._on_sets(ON_SETS[name]) if name in ON_SETS else getattr(self, name)()
        )

    def _compare(self, methods: dict[str, Method], name: str, split: Split):
        for seed in range(self.trials.seeds):
            for label, method in methods.items():
                figures = self.trials.run(method, *split, seed)
                yield {"method": label, "set": name, "test_rows": len(split.test), **figures}

    def _on_sets(self, methods: dict[str, Method]):
        for file in sorted(self.sets.glob("*/train.data*")):
            train, test = map(read_labelled, (file, min(file.parent.glob("test.data*"))))
            yield from self._compare(methods, file.parent.name, Split(self.trials.cut(train), test))

    @functools.cached_property
    def genome(self):
        return open_genome(self.genome_file)

    def _cell_set(self, factor: str, cell: str) -> Split:
        train, test = cell_set(self.peaks, self.genome, factor, cell)
        return Split(self.trials.cut(train), test)

    def cells(self):
        """Test on each cell line after training on itself, on the other three, and on all four."""
        for factor in self.factors or factors_in_all_cells(self.peaks):
            splits = {cell: self._cell_set(factor, cell) for cell in CELLS}
            for cell, (own, test) in splits.items():
                others = joined(splits[other].train for other in CELLS if other != cell)
                sources = {
                    "same cell line": own,
                    # Without this one, the cell line could not be told from the amount of data.
                    "other three, as many rows": replace(self.trials, rows=len(own)).cut(others),
                    "other three": others,
                    "all four": joined(split.train for split in splits.values()),
                }
                for label, train in sources.items():
                    for row in self._compare({label: Method()}, factor, Split(train, test)):
                        yield row | {"cell": cell}

    def gates(self):
        """Take each channel's mean gate over CTCF's bound test sequences, and over the unbound."""
        train, test = self._cell_set("CTCF", CELLS[0])
        inputs = Inputs()(torch.tensor(test.codes))
        for seed in range(self.trials.seeds):
            network = build_network(self.trials.model(Method(), train, seed))
            for branch, rows in zip(("seq", "shape"), inputs, strict=True):
                gate = getattr(network, f"attention_{branch}").shared_layer
                with torch.no_grad():
                    maps = getattr(network, f"convolution_{branch}_1")(rows[:, None])[:, :, 0]
                    pools = torch.max_pool1d(maps, 2, 1)
                    gates = torch.sigmoid(gate(pools.mean(2)) + gate(pools.amax(2))).numpy()
                means = gates[test.bound].mean(0), gates[~test.bound].mean(0)
                for channel, (bound, unbound) in enumerate(zip(*means, strict=True)):
                    place = {"seed": seed, "branch": branch, "channel": channel}
                    yield place | {"bound": bound, "unbound": unbound}

    def chromosome(self):
        """Tell sites on X from those on autosomes."""
        train, test = x_or_autosome(self.peaks, self.genome, self.exclude)
        poor_in_gc = -np.isin(test.codes, (1, 2)).mean(axis=1)
        # Neither logit is ever positive, so both always answer "autosome".
        for label, logits in {"larger class": 0 * poor_in_gc, "GC content": poor_in_gc}.items():
            row = {"method": label, "set": "X", "test_rows": len(test), "seed": 0}
            yield row | metrics(logits, test.bound)
        methods = {f"transformer, k = {k}": Method("transformer", {"k": k}) for k in (3, 5, 8)}
        split = Split(self.trials.cut(train), test)
        yield from self._compare({"CNN": Method("cnn")} | methods, "X", split)
