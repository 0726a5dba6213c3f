"""The scan, from a genome and models to a store and its exports."""

import logging
import time
from pathlib import Path

from scanner.cores import available_cores
from scanner.engines import resolve_engine
from scanner.engines.devices import choose_devices, describe
from scanner.exports.export import write_targets
from scanner.exports.targets import check_targets, scan_targets
from scanner.files import PathLike, listed
from scanner.genome.assemblies import notice_other_species, recognise, skipped_contigs
from scanner.genome.opening import open_genome
from scanner.genome.regions import Selection, select_regions
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.cutoff import CutOff
from scanner.pipeline import planning
from scanner.pipeline.chunk import Job
from scanner.pipeline.runners import run_chunks
from scanner.progress import progress_bar
from scanner.store.editing import locked
from scanner.store.layout import Layout
from scanner.store.scans import Scan
from scanner.store.store import Store, open_store

logger = logging.getLogger(__name__)

MAX_WORKERS = 4096


def scan(
    genome: PathLike,
    *,
    tf: Factors = None,
    model: ModelFiles = None,
    out: PathLike | None = None,
    peaks: PathLike | None = None,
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
    engine: str = "auto",
    device: str = "auto",
    workers: int | None = None,
    chunk: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Store:
    """Score every window of `genome`, write the track, the peaks and the store, and return that.

    The arguments are the options of `tfbs-scan`, with `track=False` for `--no-track`. Called again,
    it resumes. Bad input raises `ScanError` before anything is written.
    """
    options = planning.scoring_options(bin, bin_stat, strand)
    planning.require_between("--chunk", chunk, planning.MIN_CHUNK, planning.MAX_CHUNK)
    planning.require_between("--workers", workers, 1, MAX_WORKERS)
    cut_off = CutOff(threshold, precision)
    engine = resolve_engine(engine)
    model, regions, exclude = listed(model), listed(regions), listed(exclude)
    models = choose_models(tf, model)
    devices = choose_devices(device, engine, models)
    targets, store_path = scan_targets(models, out, peaks, store, track, cut_off)
    check_targets(targets, store_path, [genome, *regions, *exclude, *model])

    reference = open_genome(genome)
    assembly = assembly or recognise(reference.lengths)
    notice_other_species(assembly, models[0].name, models[0].card.get("assembly"))
    skipped = skipped_contigs(reference.lengths, None if regions else assembly, contigs)
    chosen = select_regions(reference.lengths, regions, exclude, skipped)
    layout = Layout.of_genome(reference.lengths, chosen, options["bin"])
    for target in targets:
        target.format.check(layout)
    workers = workers or max(available_cores(), len(devices))
    devices = devices[:workers]

    with locked(store_path):
        opened = planning.prepare_store(
            store_path, reference, assembly, layout, options, models, targets, force
        )
        for unfinished in planning.plan_scans(opened, models, track, chunk, workers):
            _complete(opened, unfinished, engine, devices, workers, quiet)
        write_targets(opened, targets, workers)
    return open_store(store_path)


def _complete(
    store: Store, scan: Scan, engine: str, devices: list[str], workers: int, quiet: bool
) -> None:
    began, source = time.perf_counter(), store.header["genome"]
    job = Job(
        store=store.path.absolute(),
        scan_number=store.scans.index(scan),
        scan_id=scan.record["id"],
        genome=Path(source["path"]),
        genome_stamp=source["stamp"],
        engine=engine,
    )
    pieces = ((chunk, store.layout.pieces(scan.bins_of(chunk))) for chunk in scan.chunks)
    bases = {chunk: int((its.end - its.start).sum()) for chunk, its in pieces}
    missing, total = scan.missing_chunks(), sum(bases.values())
    done = total - sum(bases[chunk] for chunk in missing)

    label = ", ".join(scan.names) if len(scan.names) <= 3 else f"{len(scan.names)} factors"
    where = describe(devices)
    if done:
        logger.info(
            f"resuming {label}: {len(missing):,} of {len(bases):,} chunks are left for {where}"
        )
    else:
        logger.info(f"scanning {total:,} bp for {label} with {workers} worker(s) on {where}")
    with progress_bar(label, total, done, unit="bp", shown=not quiet) as bar:
        run_chunks(job, missing, workers, devices, lambda chunk: bar.update(bases[chunk]))
    seconds = round(time.perf_counter() - began, 3)
    run = {"engine": engine, "device": where, "workers": workers}
    scan.finish({**run, "seconds": seconds, "resumed_at_bp": done})
