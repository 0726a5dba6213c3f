"""The scan, from its inputs to a store and its exports."""

import contextlib
import logging
import time
from functools import cached_property

from msgspec.structs import replace

from scanner.accessibility.cell_types import for_cell_type, notice_shared_fits
from scanner.accessibility.open_site_files import covered_regions, read_open_sites
from scanner.accessibility.open_sites import OpenSites
from scanner.core.errors import first_few
from scanner.core.paths import input_file, listed, source_name
from scanner.engines.base import entry_for, resolve_engine
from scanner.engines.devices import choose_devices
from scanner.exports.targets import check_targets, scan_targets, thresholds_of
from scanner.exports.writing import (
    OUTDATED,
    adopt,
    notice_empty,
    require_replaceable,
    write_targets,
)
from scanner.genome.assemblies import choose_assembly, notice_other_species, skipped_contigs
from scanner.genome.references import GenomeFile
from scanner.genome.regions import select_regions
from scanner.models.catalog import choose
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model, by_kind
from scanner.pipeline.cluster import connect
from scanner.pipeline.options import ScanOptions, with_arguments_of
from scanner.pipeline.planning import plan_scans, require_room
from scanner.pipeline.reuse import Reuse, Work, held_models, review
from scanner.pipeline.runners import LocalRunner, Runner
from scanner.store.damage import migrate, sweep
from scanner.store.layout import Layout
from scanner.store.locking import locked
from scanner.store.queries import Store, open_store
from scanner.store.records import FORMAT, FORMAT_VERSION, AccessibilityFile, Header, Scoring
from scanner.store.root import Root
from scanner.store.storage import Storage

logger = logging.getLogger(__name__)


class Setup:
    def __init__(self, options: ScanOptions, scans_here: bool) -> None:
        """Refuse bad input, without writing anything."""
        self._options, cut_off = options, options.cut_off
        files, regions, exclude = map(listed, (options.model, options.regions, options.exclude))
        in_cell_type = options.accessibility is not None
        plain, self._in_bulk = choose(options.tf, files, options.network)
        for kind, its in by_kind(plain).items():
            kind.check_scan(its, options.bin, options.strand)
        # The file will say which of a model's two fits applies, but the outputs are checked first.
        models = [
            for_cell_type(it, True) if in_cell_type else it.kind.for_scan(it, cut_off)
            for it in plain
        ]
        cut_off.require_use(models)
        self.engine = resolve_engine(options.engine, *models)
        device = options.device if scans_here else "cpu"
        self.devices = choose_devices(device, self.engine, models, options.workers)
        self._set_targets(models, CutOff() if in_cell_type else cut_off)
        inputs = [options.genome, options.accessibility, options.genes, *regions, *exclude, *files]
        inputs += listed(options.tf)
        check_targets(self.targets, self.location, inputs)

        self.genome_file, genome = GenomeFile.opened(input_file(options.genome, "genome"))
        lengths = genome.lengths
        assembly = choose_assembly(options.assembly, lengths)
        notice_other_species(assembly, (model.card for model in models))
        skipped = skipped_contigs(lengths, None if regions else assembly, options.contigs)
        chosen = select_regions(lengths, regions, exclude, skipped, options.genes)
        scoring = Scoring(int(options.bin), options.bin_stat, options.strand)
        header = Header(FORMAT, FORMAT_VERSION, self.genome_file, assembly, scoring, [], {})
        self._sites: OpenSites | None = None
        if options.accessibility is not None:
            self._sites = sites = read_open_sites(options.accessibility, lengths, options.workers)
            path = source_name(options.accessibility, absolute=True)
            source = AccessibilityFile(path, len(sites.summits), sites.is_ranked)
            header = replace(
                header, options=replace(scoring, accessibility=sites.checksum), accessibility=source
            )
            chosen = covered_regions(sites, chosen, lengths, source_name(options.accessibility))
            self._set_targets([for_cell_type(it, sites.is_ranked) for it in plain], cut_off)
            notice_shared_fits(self.models)
        layout = Layout.of_genome(lengths, chosen, header.options.bin)
        for target in self.targets:
            target.format.check(layout)
        self.work = Work(header, genome, layout, self.models, options.track)

    @cached_property
    def thresholds(self) -> dict[str, float]:
        """The cut-off of each factor's peaks; 0 if the command neither writes nor chooses one."""
        cut_off = self._options.cut_off
        cut_off.notice_imprecise(self._imprecise)
        return thresholds_of(self.targets) or {
            model.name: cut_off.for_model(model) if cut_off.is_chosen else 0
            for model in self.models
            if model.name not in self._imprecise
        }

    def _set_targets(self, models: list[Model], cut_off: CutOff) -> None:
        given, self.models = self._options, models
        self._imprecise = cut_off.too_imprecise(models, self._in_bulk)
        outputs = given.out, given.peaks, given.store, given.track
        self.targets, self.location = scan_targets(
            models, *outputs, cut_off, given.hits, self._imprecise
        )

    def _keep_held_models(self, storage: Storage) -> None:
        """Go on with the store's own model of a factor where the user has not chosen between them.

        That is a factor that came with many others, or one whose shipped model has since changed.
        """
        held, models, replaced = held_models(storage), [], []
        for model in self.models:
            old = held(model.name) or model
            is_other = old.checksum != model.checksum
            earlier = model.card.get("replaces") or []
            if is_other and model.own_sites and not old.own_sites:  # the weights may have stayed
                earlier = [*earlier, model.format1_checksum]
            if is_other and earlier and old.format1_checksum in earlier:
                replaced.append(model.name)
            elif not (is_other and model.name in self._in_bulk and self._options.network == "auto"):
                old = model
            models.append(old)
        if replaced:
            logger.warning(
                f"keeping {first_few(replaced)} as an earlier release's model scanned it; "
                "--force scans with the present one"
            )
        if models != self.models:
            self._set_targets(models, self._options.cut_off)
            self.work = self.work._replace(models=models)

    def review_store(self, storage: Storage) -> Reuse:
        """Decide what this run keeps of the locked store. A refusal changes nothing."""
        if not self._options.force:
            self._keep_held_models(storage)
        reuse = review(storage, self.work, self._options.force)
        _ = self.thresholds  # one that a model cannot give is refused before any work
        if not self._options.force:
            cure = "pass --force to replace it"
            if reuse.scans:
                cure += f" and to scan {first_few(reuse.scans)} again"
            require_replaceable(self.targets, reuse.store, cure)
        return reuse

    def prepare_store(self, storage: Storage, reuse: Reuse) -> Store:
        header, layout, store = self.work.header, self.work.layout, reuse.store
        exports = store.header.exports if store else {}
        if reuse.damage and store and store.header.files is None:
            # Format 1 could export damaged data without a word.
            exports = dict.fromkeys(exports, OUTDATED)
        exports = exports | (adopt(self.targets) if self._options.force else {})
        if store is None or reuse.starts_afresh:
            header = replace(header, exports=exports, thresholds={})
            return Store(Root.create(storage, header, layout, self._sites))
        if reuse.damage:
            more = f", as are {len(reuse.damage) - 1:,} more" * (len(reuse.damage) > 1)
            logger.warning(f"{store.path}/{reuse.damage[0]} is missing or damaged{more}; repairing")
        sweep(store)  # first, in case the disk is full
        store.root.update(
            genome=header.genome,
            accessibility=header.accessibility,
            assembly=header.assembly or store.header.assembly,
            exports=exports,
        )
        if reuse.needs_scanning:
            migrate(store)
        if store.header.files is not None:
            store.root.repair(layout, self._sites)
            for scan in set(reuse.scans.values()):
                scan.repair(reuse.damaged_chunks.get(scan, []))
        return store

    def record_cut_offs(self, store: Store) -> None:
        """Keep the cut-off that this command chose for each of its factors, which `view` shows."""
        earlier = {name: store.scan_threshold(name) for name in store.latest_scans}
        own = self.thresholds if self._options.cut_off.is_chosen else {}
        chosen = earlier | {model.name: own.get(model.name) for model in self.models}
        store.root.update(thresholds={name: it for name, it in chosen.items() if it is not None})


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
        require_room(storage.location, setup.work, reuse, setup.targets)
        store = setup.prepare_store(storage, reuse)
        for each in plan_scans(store, reuse, options.track, options.chunk, runner.workers):
            began = time.perf_counter()
            on_cpu = runner is local and not entry_for(engine, each.models[0]).on_gpu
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
        setup.record_cut_offs(store)
        notice_empty(store, setup.thresholds, options.indirect)
    return open_store(setup.location)
