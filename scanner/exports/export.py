"""Writing a store's results to files."""

import contextlib
import logging
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scanner.cores import available_cores
from scanner.exports.formats import Request
from scanner.exports.ownership import adopt, digest, recipe_of, require_replaceable
from scanner.exports.targets import Target, check_targets, expand, format_of
from scanner.files import PathLike, written_whole
from scanner.models.catalog import Factors, factor_names
from scanner.models.cutoff import CutOff
from scanner.store.editing import locked, open_for_editing
from scanner.store.store import Store, open_store

logger = logging.getLogger(__name__)

_RECORDING = threading.Lock()


def export(
    store: PathLike,
    out: PathLike,
    *,
    tf: Factors = None,
    threshold: float | None = None,
    precision: float | None = None,
    workers: int | None = None,
    force: bool = False,
) -> list[Path]:
    """Write tracks or peaks from a store, in the format that `out` ends in; return the paths."""
    cut_off = CutOff(threshold, precision)
    opened = open_store(store)
    names = [name for name in factor_names(tf) if name.lower() != "all"] or opened.factors
    results = [opened.result(name) for name in names] or [opened.result()]
    models = dict.fromkeys(result.model for result in results)
    targets = expand(out, format_of(out, "--out"), list(models), cut_off)
    check_targets(targets, opened.path, [])
    for target in targets:
        target.format.check(opened.layout)

    with contextlib.ExitStack() as stack:
        if os.access(opened.path, os.W_OK):
            stack.enter_context(locked(opened.path))
            opened = open_for_editing(opened.path) or opened
        if force:
            _record(opened, {**adopt(targets), **opened.header["exports"]})
        require_replaceable(targets, opened)
        write_targets(opened, targets, workers or available_cores())
    return [target.path for target in targets]


def _record(store: Store, exports: dict[str, str]) -> None:
    with _RECORDING:
        store.header["exports"].update(exports)
        if not store.group.read_only:
            store.group.update_attributes({"exports": store.header["exports"]})


def write_targets(store: Store, targets: Sequence[Target], workers: int) -> None:
    """Write the files that are missing or outdated."""
    tracks = sum(not target.format.holds_peaks for target in targets)
    if min(workers, tracks) <= 1:
        for target in targets:
            _write(store, target, workers)
        return
    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(lambda target: _write(store, target, max(workers // tracks, 1)), targets))


def _write(store: Store, target: Target, threads: int) -> None:
    result = store.result(target.factor)
    scan_id = result.scan.record["id"]
    recipe = f"{scan_id} {result.index} {target.format.endings[0]} {target.threshold}"
    if recipe_of(target.path, store) == recipe:
        logger.info(f"{target.path} is up to date")
        return
    with written_whole(target.path, tag=scan_id[:8]) as partial:
        target.format.write(Request(result, target.threshold, threads), partial)
        require_replaceable([target], store)  # hours may have passed since the first look
        _record(store, {digest(partial): recipe})
    logger.info(f"wrote {target.path}")
