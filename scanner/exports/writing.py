"""Writing a locked store's files in parallel, each of which appears whole or not at all.

A task writes a hidden draft of its own, so one that runs twice or outlives its run does no harm.
Only the holder of the lock records a draft and puts it in place.
"""

import contextlib
import dataclasses
import hashlib
import logging
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from scanner.core.errors import ScanError, first_few
from scanner.core.paths import name_ending
from scanner.core.scores import probability
from scanner.core.threads import TaskMap, on_threads
from scanner.exports.output_format import Request
from scanner.exports.targets import Target, files_of
from scanner.store.queries import Store
from scanner.store.results import Result

logger = logging.getLogger(__name__)

_DRAFT = re.compile(r"\.partial-export-[0-9a-f]{8}-(.*)", re.DOTALL)
_MAX_RECORDINGS = 16  # each rewrites the record of all files


class _Task(NamedTuple):
    number: int
    target: Target
    request: Request
    beacon: Path | None  # a file that a worker sees only if it shares the output's folder


class _Drafts(NamedTuple):
    number: int
    digests: dict[Path, str]  # of the file and then its index; none if the beacon was not seen


def write_targets(
    store: Store, targets: Sequence[Target], workers: int, cluster: TaskMap | None = None
) -> None:
    """Write the files that are missing or outdated; on `cluster` if tracks outnumber `workers`."""
    outdated, results = {}, store.results
    for number, target in enumerate(targets):
        if [recipe_of(path, store) for path in target.files] == _recipes(results, target):
            logger.info(f"{target.path} is up to date")
        else:
            outdated[number] = target

    def tracks() -> int:
        return sum(target.is_track for target in outdated.values())

    def write(map_tasks: TaskMap, threads: int, with_beacons: bool) -> None:
        tasks = []
        for number, target in outdated.items():
            with _explained(target):
                beacon = _new_draft(target.path.absolute()) if with_beacons else None
            request = _request(results, target, threads)
            absolute = dataclasses.replace(target, path=target.path.absolute())
            tasks.append(_Task(number, absolute, request, beacon))
        written = (drafts for drafts in map_tasks(_write_drafts, tasks) if drafts.digests)
        while batch := list(islice(written, len(tasks) // _MAX_RECORDINGS + 1)):
            _put_in_place(store, results, [(outdated.pop(it.number), it.digests) for it in batch])

    _delete_drafts(targets)
    try:
        if cluster and tracks() > workers:
            write(cluster, 1, with_beacons=True)
        write(on_threads(workers), max(workers // max(tracks(), 1), 1), with_beacons=False)
    finally:
        _delete_drafts(targets)


def notice_empty(store: Store, thresholds: Mapping[str, float], indirect: bool) -> None:
    """Say why factors have no peak at these cut-offs, lest empty files be taken for a fault."""
    results, unscored, without = store.results, [], []
    for name, threshold in thresholds.items():
        scan = results[name].scan
        if scan.record.has_track and not any(scan.filled_bins.values()):
            unscored.append(name)
        elif not any(map(len, results[name].peak_blocks(threshold, indirect))):
            without.append(name)
    if unscored:
        logger.warning(
            f"no base has a score for {first_few(unscored)}: each window selected holds an N "
            "or leaves its contig; check the genome, --regions and --exclude"
        )
    if len(without) == 1:
        (name,) = without
        best = [rows["logit"].max() for rows in results[name].peak_blocks(0, indirect) if len(rows)]
        nearest = f"; the best candidate reaches {probability(max(best)):.3g}" if best else ""
        cut_off = f" at the cut-off of {thresholds[name]:.3g}" if best else ""
        has_others = any(map(len, results[name].rows(thresholds[name])))
        others = "; --indirect adds peaks that are not its own sites" * has_others
        logger.warning(f"{name} has no peak{cut_off}{nearest}{others}")
    elif without:
        where = "" if any(thresholds.values()) else " at any cut-off"
        logger.warning(f"{len(without):,} factors have no peak{where}: {first_few(without)}")


def _request(results: dict[str, Result], target: Target, threads: int) -> Request:
    others = tuple(
        Request(results[name], it, threads, (), target.part) for name, it in target.others
    )
    result = results[target.factor]
    return Request(result, target.threshold, threads, others, target.part, target.indirect)


def _recipes(results: dict[str, Result], target: Target) -> list[str]:
    recipe = target.format.recipe(_request(results, target, 1))
    return [recipe + path.name.removeprefix(target.path.name) for path in target.files]


@contextlib.contextmanager
def _explained(target: Target) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        is_another = error.filename and name_ending(target.path) not in str(error.filename)
        other = f"{error.filename}: " if is_another else ""  # such as one of the store's
        raise ScanError(
            f"cannot write {target.path}: {other}{error.strerror or error}\n"
            "The store keeps the scan, and the same command writes the files that are missing."
        ) from error


def _new_draft(path: Path) -> Path:
    draft = path.with_name(f".partial-export-{uuid.uuid4().hex[:8]}-{name_ending(path)}")
    draft.touch()
    return draft


def _delete_drafts(targets: Sequence[Target]) -> None:
    ours = {(path.parent, name_ending(path)) for path in files_of(targets)}
    for folder in {folder for folder, _ in ours}:
        for path in folder.glob(".partial-export-*"):
            if (match := _DRAFT.fullmatch(path.name)) and (folder, match[1]) in ours:
                path.unlink(missing_ok=True)


def _write_drafts(task: _Task) -> _Drafts:
    if task.beacon and not os.path.lexists(task.beacon):
        return _Drafts(task.number, {})
    with _explained(task.target):
        drafts = [_new_draft(path) for path in task.target.files]
        task.target.format.write(task.request, drafts[0])
        for index in drafts[1:]:
            index.unlink()  # pysam replaces none
            task.target.format.write_index(drafts[0], index)
        for draft in drafts:
            with draft.open("rb") as file:
                os.fsync(file.fileno())
        return _Drafts(task.number, {draft: digest(draft) for draft in drafts})


def _put_in_place(
    store: Store, results: dict[str, Result], batch: list[tuple[Target, dict[Path, str]]]
) -> None:
    marks: dict[str, str] = {}
    with _explained(batch[0][0]):
        for target, digests in batch:
            recipes = 2 * _recipes(results, target)
            marks.update(zip([*digests.values(), *map(stamp, digests)], recipes, strict=True))
        # Hours may have passed since the first look.
        cure = "replace it with tfbs-scan export --force"
        require_replaceable([target for target, _ in batch], store, cure)
        record(store, marks)
    for target, digests in batch:
        with _explained(target):
            for index in target.files[1:]:  # never to lie beside a file that it does not fit
                index.unlink(missing_ok=True)
            for draft, path in zip(digests, target.files, strict=True):
                draft.replace(path)
        logger.info(f"wrote {target.path}")


OUTDATED = "to be replaced"  # the recipe of a file that may be replaced, and is not up to date


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> str:
    """Mark a file for as long as it is only renamed, which spares reading gigabytes."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ino}"


def record(store: Store, recipes: dict[str, str]) -> None:
    """Note what the files with these digests or stamps were made from."""
    store.root.update(exports=store.header.exports | recipes)


def recipe_of(path: Path, store: Store | None) -> str | None:
    """Say what the store made this file from, or None if it did not make it."""
    if store is None or not path.is_file():
        return None
    recipes = store.header.exports
    return recipes.get(stamp(path)) or recipes.get(_identity(path)) or recipes.get(digest(path))


def require_replaceable(
    targets: Iterable[Target], store: Store | None, cure: str = "pass --force to replace it"
) -> None:
    for path in files_of(targets):
        if path.exists() and recipe_of(path, store) is None:
            raise ScanError(
                f"{path} exists, and this scan's store did not write it; "
                f"move it, choose another path, or {cure}"
            )


def adopt(targets: Iterable[Target]) -> dict[str, str]:
    """List the files that --force gives up. Each stays until its replacement is complete."""
    return {_identity(path): OUTDATED for path in files_of(targets) if path.is_file()}


def claim(targets: Sequence[Target], store: Store, force: bool) -> None:
    """Make sure that the store may write these files."""
    if force:
        store.root.update(exports=adopt(targets) | store.header.exports)
    require_replaceable(targets, store)


def _identity(path: Path) -> str:
    """Mark this very file. No copy of it, restored from a backup or elsewhere, has its ctime."""
    return f"{stamp(path)}-{path.stat().st_ctime_ns}"
