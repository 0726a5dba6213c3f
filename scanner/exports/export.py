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
from scanner.store.store import Result, Store, open_store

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
    models = [result.model for result in chosen_results(opened, tf)]
    targets = expand(out, format_of(out, "--out"), models, cut_off)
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


def chosen_results(store: Store, tf: Factors) -> list[Result]:
    """Resolve `--tf` among a store's factors; without it, take them all."""
    names = [name for name in factor_names(tf) if name.lower() != "all"] or store.factors
    return list(dict.fromkeys(map(store.result, names))) or [store.result()]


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
    request = Request(store.result(target.factor), target.threshold, threads)
    recipe = target.format.recipe(request)
    recipes = [recipe + path.name.removeprefix(target.path.name) for path in target.files]
    if [recipe_of(path, store) for path in target.files] == recipes:
        logger.info(f"{target.path} is up to date")
        return
    tag = request.result.scan.record["id"][:8]
    with contextlib.ExitStack() as stack:
        # Entered last, the file takes its place first, and its index follows.
        partials = [stack.enter_context(written_whole(path, tag)) for path in target.files[::-1]]
        partials.reverse()
        target.format.write(request, partials[0])
        for index in partials[1:]:
            target.format.write_index(partials[0], index)
        require_replaceable([target], store)  # hours may have passed since the first look
        _record(store, dict(zip(map(digest, partials), recipes, strict=True)))
        for index in target.files[1:]:
            index.unlink(missing_ok=True)  # it must never lie beside a file that it does not fit
    logger.info(f"wrote {target.path}")
