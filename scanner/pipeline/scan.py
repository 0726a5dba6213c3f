"""The scan, from a genome and models to a store and its exports."""

import contextlib
import time

from scanner.engines import resolve_engine
from scanner.exports.writing import notice_empty, write_targets
from scanner.pipeline.cluster import connect
from scanner.pipeline.options import ScanOptions, with_arguments_of
from scanner.pipeline.planning import plan_scans
from scanner.pipeline.runners import LocalRunner, Runner
from scanner.pipeline.setup import Setup
from scanner.store.locking import locked
from scanner.store.store import Store, open_store
from scanner.store.upkeep import sweep


@with_arguments_of(ScanOptions)
def scan(options: ScanOptions) -> Store:
    """Score every window of `genome`, write the track, the peaks and the store, and return that.

    The arguments are the options of `tfbs-scan`, with `track=False` for `--no-track`. Called again,
    it resumes. Bad input raises `ScanError` before anything is written. `scheduler` may also be a
    Dask client. For `--motif`, pass what `load_motifs` returns as `model`.
    """
    setup = Setup(options, scans_here=not options.scheduler)
    engine, genome = setup.engine, setup.genome_file
    local = LocalRunner(engine, setup.devices, options.workers)
    runner: Runner = local
    with locked(setup.location) as storage, contextlib.ExitStack() as stack:
        reuse = setup.review_store(storage)
        if options.scheduler and reuse.needs_scanning:
            genome = genome.with_checksum()
            runner = stack.enter_context(
                connect(options.scheduler, engine, options.device, setup.models, genome, storage)
            )
        store = setup.prepare_store(storage, reuse)
        for each in plan_scans(store, reuse, options.track, options.chunk, runner.workers):
            began = time.perf_counter()
            on_cpu = each.of_matrices and runner is local
            its = LocalRunner(engine, ["cpu"], options.workers) if on_cpu else runner
            done = its.scan_chunks(each, genome, each.chunks_to_scan, options.quiet)
            each.finish(
                runner.map_tasks,
                engine=resolve_engine(engine, *each.models),
                device=its.where,
                workers=its.workers,
                seconds=round(time.perf_counter() - began, 3),
                resumed_at_bp=done,
            )
        sweep(store)
        cluster = None if runner is local else runner.map_tasks
        write_targets(store, setup.targets, local.workers, cluster)
        notice_empty(store, setup.thresholds)
    return open_store(setup.location)
