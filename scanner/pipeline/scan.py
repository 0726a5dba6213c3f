"""The scan, from a genome and models to a store and its exports."""

import contextlib
import time
from types import SimpleNamespace

from scanner.engines import resolve_engine
from scanner.exports.writing import write_targets
from scanner.files import PathLike
from scanner.genome.regions import Selection
from scanner.models.catalog import Factors, ModelFiles
from scanner.pipeline.cluster import Scheduler, connect
from scanner.pipeline.planning import plan_scans
from scanner.pipeline.runners import LocalRunner, Runner
from scanner.pipeline.setup import Setup
from scanner.store.editing import locked, sweep
from scanner.store.store import Store, open_store


def scan(
    genome: PathLike,
    *,
    tf: Factors = None,
    model: ModelFiles = None,
    accessibility: PathLike | None = None,
    out: PathLike | None = None,
    peaks: PathLike | None = None,
    hits: PathLike | None = None,
    store: PathLike | None = None,
    bin: int = 10,
    bin_stat: str = "mean",
    regions: Selection = None,
    exclude: Selection = None,
    contigs: str = "primary",
    assembly: str | None = None,
    track: bool = True,
    strand: str = "both",
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
    engine: str = "auto",
    device: str = "auto",
    workers: int | None = None,
    scheduler: "Scheduler | None" = None,
    chunk: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Store:
    """Score every window of `genome`, write the track, the peaks and the store, and return that.

    The arguments are the options of `tfbs-scan`, with `track=False` for `--no-track`. Called again,
    it resumes. Bad input raises `ScanError` before anything is written. `scheduler` may also be a
    Dask client. For `--motif`, pass what `load_motifs` returns as `model`.
    """
    setup = Setup(SimpleNamespace(**locals()), scans_here=not scheduler)
    engine, models, source = setup.engine, setup.models, setup.genome_file
    local = LocalRunner(engine, setup.devices, workers)
    runner: Runner = local

    with locked(setup.location) as place, contextlib.ExitStack() as stack:
        kept = setup.reusable_store(place)
        if scheduler and setup.needs_scanning(kept):
            source = source.with_checksum()
            runner = stack.enter_context(connect(scheduler, engine, device, models, source, place))
        opened = setup.prepare_store(place, kept)
        for each in plan_scans(opened, models, track, chunk, runner.workers):
            began = time.perf_counter()
            on_cpu = each.of_matrices and runner is local
            its = LocalRunner(engine, ["cpu"], workers) if on_cpu else runner
            done = its.scan_chunks(each, source, each.chunks, quiet)
            used = resolve_engine(engine, *each.models)
            run = {"engine": used, "device": its.where, "workers": its.workers}
            run |= {"seconds": round(time.perf_counter() - began, 3), "resumed_at_bp": done}
            each.finish(run, runner.map_tasks)
        sweep(opened)
        cluster = None if runner is local else runner.map_tasks
        write_targets(opened, setup.targets, local.workers, cluster)
    return open_store(setup.location)
