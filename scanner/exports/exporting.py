"""Writing a store's results to files without scanning again, and a model as TorchScript."""

import contextlib
import io
import json
import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from scanner.core.errors import ScanError, UsageError, require_extra
from scanner.core.paths import PathLike, Source, listed, new_output, written_whole
from scanner.core.threads import thread_count
from scanner.exports import PEAK_FORMATS, TABLE_ENDINGS, TRACK_FORMATS
from scanner.exports.targets import Target, check_targets, file_targets, hit_targets, thresholds_of
from scanner.exports.writing import claim, notice_empty, write_targets
from scanner.genome.regions import Selection, select_regions
from scanner.models.catalog import Factors, load_model
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model
from scanner.store.locking import locked
from scanner.store.queries import Store, open_store
from scanner.store.root import Root

if TYPE_CHECKING:
    from torch import nn


def export(
    store: PathLike,
    out: PathLike | None = None,
    *,
    hits: PathLike | None = None,
    tf: Factors = None,
    network: str = "auto",
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
    indirect: bool = False,
    bin: int | None = None,
    regions: Selection = None,
    genes: Source | None = None,
    workers: int | None = None,
    force: bool = False,
) -> list[Path]:
    """Write tracks, peaks or a table from a store, as `out`'s ending says; return the paths.

    `regions` limits any of them, and `bin` sets the rows of a factor × bin table. In place of
    `out`, `hits` gets every hit of the weight matrices.
    """
    cut_off, regions = CutOff(threshold, precision, p_value, indirect), listed(regions)
    threads = thread_count(workers)
    if (path := out or hits) is None or (out and hits):
        raise UsageError("say what to write with either --out or --hits")
    opened = open_store(store)
    results, name = opened.chosen(tf, network, cut_off), os.fspath(path).lower()
    models = [result.model for result in results]
    lengths = opened.layout.contig_lengths
    chosen = select_regions(lengths, regions, None, genes=genes) if regions else None
    if out and name.endswith(TABLE_ENDINGS):
        from scanner.exports.tables import BinTable

        table = BinTable(opened, results, bin, chosen, compressed=name.endswith(".gz"))
        targets = [Target(Path(out).expanduser(), table, results[0].model.name, 0)]
    elif bin is not None:
        raise UsageError(f"--bin is for tables, --out X.tsv, not for {path}")
    elif hits:
        targets = hit_targets(hits, models, cut_off)
    else:
        formats = TRACK_FORMATS | PEAK_FORMATS | {"table": TABLE_ENDINGS}
        targets = file_targets("--out", path, formats, models, cut_off)
    if chosen:
        part = opened.layout.within(chosen)
        targets = [replace(target, part=part) for target in targets]
    check_targets(targets, opened.path, [genes, *regions])
    by_name = opened.results
    for target in targets:
        target.format.check(opened.layout)
        if target.is_track:
            by_name[target.factor].require_track()
            if cut_off != CutOff():
                raise UsageError(
                    "--indirect, --threshold, --precision and --p-value are for peaks, "
                    f"not for {out}"
                )

    with contextlib.ExitStack() as stack:
        opened = _held_if_writable(opened, stack)
        claim(targets, opened, force)
        write_targets(opened, targets, threads)
    notice_empty(opened, thresholds_of(targets), indirect)
    return [target.path for target in targets]


def _held_if_writable(store: Store, stack: contextlib.ExitStack) -> Store:
    """Lock the store to record its exports. Another user's can be read all the same."""
    if isinstance(store.path, Path) and not os.access(store.path, os.W_OK):
        return store
    try:
        return Store(Root.open(stack.enter_context(locked(store.path))))
    except ScanError as error:
        if isinstance(error.__cause__, PermissionError):
            return store
        raise


def torch_module(model: PathLike | Model, network: str = "auto") -> "nn.Module":
    """Return a factor's network, from one-hot windows to logits, batch × 1, for attributions."""
    chosen = _one_factor(model, network)
    from scanner.exports.torch_modules import OneHotModule

    return OneHotModule(chosen)


def _one_factor(model: PathLike | Model, network: str) -> Model:
    chosen, *others = (model if isinstance(model, Model) else load_model(model, network)).factors
    if others:
        raise ScanError("this model has many factors; name one of them")
    require_extra("torch", "torch", "a torch module")
    return chosen


def export_torchscript(
    model: PathLike | Model, out: PathLike, *, network: str = "auto", force: bool = False
) -> Path:
    """Write a factor's model, a model file or a `Model` for `torch.jit.load`, with its card."""
    path, chosen = new_output(out, force, [model]), _one_factor(model, network)
    import torch

    from scanner.engines.torchscript import script
    from scanner.exports.torch_modules import Standalone

    archive = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # torch deprecates TorchScript
        card = {"card.json": json.dumps(chosen.card)}
        torch.jit.save(script(Standalone(chosen).eval()), archive, card)
    with written_whole(path) as partial:
        partial.write_bytes(archive.getvalue())
    return path
