"""Writing a store's results to files, without scanning again."""

import contextlib
import os
from pathlib import Path

from scanner.cores import available_cores
from scanner.errors import ScanError, UsageError
from scanner.exports.ownership import adopt, record, require_replaceable
from scanner.exports.table import Table
from scanner.exports.targets import Target, check_targets, expand, format_of
from scanner.exports.writing import write_targets
from scanner.files import PathLike, listed
from scanner.genome.regions import Selection
from scanner.models.catalog import Factors, factor_names
from scanner.models.cutoff import CutOff
from scanner.store.editing import locked, open_for_editing
from scanner.store.store import Result, Store, open_store


def export(
    store: PathLike,
    out: PathLike,
    *,
    tf: Factors = None,
    threshold: float | None = None,
    precision: float | None = None,
    bin: int | None = None,
    regions: Selection = None,
    workers: int | None = None,
    force: bool = False,
) -> list[Path]:
    """Write tracks, peaks or a table from a store, as `out`'s ending says; return the paths.

    `bin` and `regions` choose the rows of a factor × bin table.
    """
    cut_off, regions = CutOff(threshold, precision), listed(regions)
    opened = open_store(store)
    results, name = chosen_results(opened, tf), os.fspath(out).lower()
    if name.endswith(Table.endings):
        table = Table(opened, results, bin, regions, compressed=name.endswith(".gz"))
        targets = [Target(Path(out).expanduser(), table, results[0].model.name, 0)]
    elif bin is not None or regions:
        raise UsageError(f"--bin and --regions are for tables, which end in .tsv, not for {out}")
    else:
        kind = format_of(out, "--out", other_endings=Table.endings)
        targets = expand(out, kind, [result.model for result in results], cut_off)
    check_targets(targets, opened.path, regions)
    for target in targets:
        target.format.check(opened.layout)
        if not target.format.holds_peaks:
            opened.result(target.factor).require_track()
            if cut_off != CutOff():
                raise UsageError(f"--threshold and --precision are for peaks, not for {out}")

    with contextlib.ExitStack() as stack:
        opened = _held_if_writable(opened, stack)
        if force:
            record(opened, {**adopt(targets), **opened.header["exports"]})
        require_replaceable(targets, opened)
        write_targets(opened, targets, workers or available_cores())
    return [target.path for target in targets]


def _held_if_writable(store: Store, stack: contextlib.ExitStack) -> Store:
    """Lock the store to record its exports. Another user's can be read all the same."""
    if isinstance(store.path, Path) and not os.access(store.path, os.W_OK):
        return store
    try:
        return open_for_editing(stack.enter_context(locked(store.path))) or store
    except ScanError as error:
        if isinstance(error.__cause__, PermissionError):
            return store
        raise


def chosen_results(store: Store, tf: Factors) -> list[Result]:
    """Resolve `--tf` among a store's factors; without it, take them all."""
    names = [name for name in factor_names(tf) if name.lower() != "all"] or store.factors
    return list(dict.fromkeys(map(store.result, names))) or [store.result()]
