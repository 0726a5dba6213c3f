"""One scan as a job array: `plan` once, each `part` anywhere and in any order, then `finish`."""

import dataclasses
import itertools
import logging
import math

from scanner.core.errors import ScanError, UsageError, require_between
from scanner.core.paths import PathLike
from scanner.core.threads import MAX_WORKERS, on_threads, thread_count
from scanner.core.version import VERSION
from scanner.engines.base import resolve_engine
from scanner.engines.devices import choose_devices
from scanner.exports.targets import Target, check_targets, thresholds_of
from scanner.exports.writing import claim, notice_empty, write_targets
from scanner.pipeline.options import ScanOptions, with_arguments_of
from scanner.pipeline.planning import Forecast, forecast, plan_scans, require_room
from scanner.pipeline.runners import LocalRunner
from scanner.pipeline.scanning import Setup
from scanner.store.damage import sweep
from scanner.store.locking import locked
from scanner.store.queries import Store, open_store
from scanner.store.records import Plan
from scanner.store.root import Root
from scanner.store.scans import Scan

logger = logging.getLogger(__name__)

MAX_PARTS = 100_000
_MAX_DEFAULT_PARTS = 1000  # SLURM's usual limit for an array
_DEFAULT_PART_SECONDS = 600


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlanOptions(ScanOptions):
    parts: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_between("--parts", self.parts, 1, MAX_PARTS)
        if self.scheduler or self.workers:
            misplaced = "scheduler" if self.scheduler else "workers"
            raise UsageError(f"a plan takes no {misplaced}; each part runs where it is started")


@with_arguments_of(PlanOptions)
def plan(options: PlanOptions) -> Forecast:
    """Set up the store for a scan in `parts`, and return what it should take.

    The options are those of `scan`. By default a part takes one core about ten minutes.
    """
    setup, parts = Setup(options, scans_here=False), options.parts
    with locked(setup.location) as storage:
        reuse = setup.review_store(storage)
        require_room(storage.location, setup.work, reuse, setup.targets)
        store = setup.prepare_store(storage, reuse)
        scans = plan_scans(store, reuse, options.track, options.chunk, parts or 1)
        expected = forecast(setup.work, scans, setup.targets, setup.engine)
        ids, earlier = [each.id for each in scans], store.header.plan
        if parts is None and earlier and set(ids) <= set(earlier.scans):
            parts = earlier.parts  # an array may be under way
        by_time = math.ceil(expected.core_seconds / _DEFAULT_PART_SECONDS)
        parts = int(parts or max(min(by_time, expected.chunks, _MAX_DEFAULT_PARTS), 1))
        genome, outputs = setup.genome_file.with_checksum(), [t.as_record() for t in setup.targets]
        setup.record_cut_offs(store)
        store.root.update(plan=Plan(parts, ids, setup.engine, options.device, genome, outputs))
    return dataclasses.replace(expected, parts=parts)


def _planned(store: Store) -> tuple[Plan, list[Scan]]:
    """Return the store's plan, and its scans that have work left."""
    if (planned := store.header.plan) is None:
        raise ScanError(f"{store.path} has no plan; run tfbs-scan plan first")
    scans = [each for each in store.scans if each.id in planned.scans and not each.is_complete]
    latest = store.latest_scans
    for output in planned.outputs:
        for name in (output.factor, *dict(output.others)):
            if latest[name].id not in planned.scans and not latest[name].finished:
                raise ScanError(
                    f"another command has begun {name} again in {store.path} since the plan; "
                    "run that command to its end, or plan again"
                )
    for each in scans:
        if not each.finished and (made_by := each.record.versions["tfbs-scan"]) != VERSION:
            raise ScanError(
                f"{store.path} was planned by tfbs-scan {made_by}, not {VERSION}; "
                "use that version, or plan again to begin afresh"
            )
    return planned, scans


def _share(scan: Scan, number: int, parts: int) -> list[int]:
    """Deal the chunks in turn, so that no part is all gap."""
    return scan.chunks_to_scan[number - 1 :: parts]


def part(store: PathLike, number: int, *, workers: int | None = None, quiet: bool = False) -> None:
    """Scan one part of a planned store, counted from 1. It resumes, and takes no lock."""
    require_between("--workers", workers, 1, MAX_WORKERS)
    planned, scans = _planned(open_store(store))
    require_between("the part's number", number, 1, planned.parts)
    for each in scans:
        if chunks := _share(each, number, planned.parts):
            devices = choose_devices(planned.device, planned.engine, each.models, workers)
            runner = LocalRunner(planned.engine, devices, workers)
            runner.scan_chunks(each, planned.genome, chunks, quiet)
    logger.info(f"part {number} of {planned.parts} is done")


def _as_ranges(numbers: list[int]) -> str:
    """Write sorted numbers as `sbatch --array` takes them."""
    by_run = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in pairs] for _, pairs in by_run)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _require_all_parts(store: Store, scans: list[Scan], parts: int) -> None:
    missing = {each: set(each.missing_chunks()) for each in scans}
    numbers = [
        number
        for number in range(1, parts + 1)
        if any(missing[each].intersection(_share(each, number, parts)) for each in scans)
    ]
    if numbers:
        raise ScanError(
            f"{store.path} lacks {len(numbers)} of {parts} parts: {_as_ranges(numbers)}\n"
            "Run tfbs-scan part for each of them, and then finish again."
        )


def finish(store: PathLike, *, workers: int | None = None, force: bool = False) -> Store:
    """Complete a planned store and write its files, or name the parts that are missing.

    With `force`, it replaces files that the store did not write.
    """
    workers, location = thread_count(workers), open_store(store).path
    with locked(location) as storage:
        opened = Store(Root.open(storage))
        planned, scans = _planned(opened)
        _require_all_parts(opened, scans, planned.parts)
        targets = [Target.of_record(output) for output in planned.outputs]
        check_targets(targets, location, [])
        claim(targets, opened, force)
        for each in scans:
            engine = resolve_engine(planned.engine, *each.models)
            each.finish(
                on_threads(workers), engine=engine, device="a job array", workers=planned.parts
            )
        sweep(opened)
        write_targets(opened, targets, workers)
        notice_empty(opened, thresholds_of(targets), any(it.indirect for it in targets))
    return open_store(location)
