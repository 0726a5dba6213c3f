"""One scan as a job array: `plan` once, each `part` anywhere and in any order, then `finish`."""

import dataclasses
import inspect
import itertools
import logging
import math
from types import SimpleNamespace
from typing import Any

from scanner.cores import MAX_WORKERS, thread_count
from scanner.engines import resolve_engine
from scanner.engines.devices import choose_devices
from scanner.errors import ScanError, UsageError, require_between
from scanner.exports.ownership import require_replaceable
from scanner.exports.targets import Target, check_targets
from scanner.exports.writing import write_targets
from scanner.files import PathLike
from scanner.pipeline.forecast import Forecast, forecast
from scanner.pipeline.job import GenomeFile
from scanner.pipeline.planning import plan_scans
from scanner.pipeline.runners import LocalRunner
from scanner.pipeline.scan import scan
from scanner.pipeline.setup import Setup
from scanner.store.editing import locked, sweep
from scanner.store.scans import Scan
from scanner.store.store import Store, open_store, store_at
from scanner.tasks import on_threads
from scanner.version import VERSION

logger = logging.getLogger(__name__)

MAX_PARTS = 100_000
_MAX_DEFAULT_PARTS = 1000  # SLURM's usual limit for an array
_DEFAULT_PART_SECONDS = 600


def plan(genome: PathLike, *, parts: int | None = None, **options: Any) -> Forecast:
    """Set up the store for a scan in `parts`, and return what it should take.

    The options are those of `scan`. By default a part takes one core about ten minutes.
    """
    if misplaced := options.keys() & {"scheduler", "workers"}:
        raise UsageError(f"a plan takes no {misplaced.pop()}; each part runs where it is started")
    require_between("--parts", parts, 1, MAX_PARTS)
    arguments = inspect.signature(scan).bind(genome, **options)
    arguments.apply_defaults()
    given = SimpleNamespace(**arguments.arguments)
    setup = Setup(given, scans_here=False)
    with locked(setup.location) as place:
        store = setup.prepare_store(place, setup.reusable_store(place))
        scans = plan_scans(store, setup.models, given.track, given.chunk, parts or 1)
        expected = forecast(store.layout, scans, setup.targets, setup.engine, given.strand)
        ids, earlier = [each.id for each in scans], store.header.get("plan")
        if parts is None and earlier and set(ids) <= set(earlier["scans"]):
            parts = earlier["parts"]  # an array may be under way
        by_time = math.ceil(expected.core_seconds / _DEFAULT_PART_SECONDS)
        parts = int(parts or max(min(by_time, expected.chunks, _MAX_DEFAULT_PARTS), 1))
        record = {
            "parts": parts,
            "scans": ids,
            "engine": setup.engine,
            "device": given.device,
            "genome": dataclasses.asdict(setup.genome_file.with_checksum()),
            "outputs": [target.as_record() for target in setup.targets],
        }
        store.group.update_attributes({"plan": record})
    return dataclasses.replace(expected, parts=parts)


def _planned(store: Store) -> tuple[dict[str, Any], list[Scan]]:
    """Return the store's plan, and its scans that are unfinished."""
    if (record := store.header.get("plan")) is None:
        raise ScanError(f"{store.path} has no plan; run tfbs-scan plan first")
    scans = [each for each in store.scans if each.id in record["scans"] and not each.finished]
    for each in scans:
        if (made_by := each.record["versions"]["tfbs-scan"]) != VERSION:
            raise ScanError(
                f"{store.path} was planned by tfbs-scan {made_by}, not {VERSION}; use that version"
            )
    return record, scans


def _share(scan: Scan, number: int, parts: int) -> list[int]:
    """Deal the chunks in turn, so that no part is all gap."""
    return scan.chunks[number - 1 :: parts]


def part(store: PathLike, number: int, *, workers: int | None = None, quiet: bool = False) -> None:
    """Scan one part of a planned store, counted from 1. It resumes, and takes no lock."""
    require_between("--workers", workers, 1, MAX_WORKERS)
    record, scans = _planned(open_store(store))
    require_between("the part's number", number, 1, record["parts"])
    for each in scans:
        if chunks := _share(each, number, record["parts"]):
            devices = choose_devices(record["device"], record["engine"], each.models, workers)
            runner = LocalRunner(record["engine"], devices, workers)
            runner.scan_chunks(each, GenomeFile(**record["genome"]), chunks, quiet)
    logger.info(f"part {number} of {record['parts']} is done")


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


def finish(store: PathLike, *, workers: int | None = None) -> Store:
    """Complete a planned store and write its files, or name the parts that are missing."""
    workers, location = thread_count(workers), open_store(store).path
    with locked(location) as place:
        opened = store_at(place)
        record, scans = _planned(opened)
        _require_all_parts(opened, scans, record["parts"])
        targets = [Target.of_record(output) for output in record["outputs"]]
        check_targets(targets, location, [])
        require_replaceable(targets, opened)
        for each in scans:
            engine = resolve_engine(record["engine"], *each.models)
            run = {"engine": engine, "device": "a job array", "workers": record["parts"]}
            each.finish(run, on_threads(workers))
        sweep(opened)
        write_targets(opened, targets, workers)
    return open_store(location)
