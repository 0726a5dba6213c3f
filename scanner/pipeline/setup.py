"""A scan's arguments, checked, and the store that they call for."""

from types import SimpleNamespace

from scanner.engines import resolve_engine
from scanner.engines.devices import DEVICE_CHOICES, choose_devices
from scanner.errors import require_choice
from scanner.exports.ownership import adopt, require_replaceable
from scanner.exports.targets import check_targets, scan_targets
from scanner.files import input_file, listed
from scanner.genome.assemblies import choose_assembly, notice_other_species, skipped_contigs
from scanner.genome.opening import file_stamp, open_genome
from scanner.genome.regions import select_regions
from scanner.models.catalog import choose_models
from scanner.models.cutoff import CutOff
from scanner.pipeline import planning
from scanner.pipeline.job import GenomeFile
from scanner.pipeline.reuse import find_scan, require_same_work
from scanner.store.editing import create_store, open_for_editing, sweep
from scanner.store.layout import Layout
from scanner.store.place import Place
from scanner.store.store import Store


class Setup:
    def __init__(self, given: SimpleNamespace, scans_here: bool) -> None:
        """Take the arguments of `scan`, and refuse bad ones without writing anything."""
        options = planning.scoring_options(given.bin, given.bin_stat, given.strand)
        planning.require_between("--chunk", given.chunk, planning.MIN_CHUNK, planning.MAX_CHUNK)
        planning.require_between("--workers", given.workers, 1, planning.MAX_WORKERS)
        require_choice("--device", given.device, DEVICE_CHOICES)
        cut_off = CutOff(given.threshold, given.precision, given.p_value)
        self._track, self._force = given.track, given.force
        files, regions, exclude = listed(given.model), listed(given.regions), listed(given.exclude)
        self.models = models = [cut_off.with_floor(it) for it in choose_models(given.tf, files)]
        cut_off.require_use(models)
        self.engine = resolve_engine(given.engine, *models)
        self.devices = choose_devices(given.device if scans_here else "cpu", self.engine, models)
        self.targets, self.location = scan_targets(
            models, given.out, given.peaks, given.store, given.track, cut_off, given.hits
        )
        check_targets(self.targets, self.location, [given.genome, *regions, *exclude, *files])

        path = input_file(given.genome, "genome")
        # Stamped before it is read, so that a change in between is noticed.
        self.genome_file = GenomeFile(str(path.absolute()), file_stamp(path))
        self.genome = open_genome(path)
        lengths = self.genome.lengths
        assembly = choose_assembly(given.assembly, lengths)
        for trained_on, name in {m.card.get("assembly"): m.name for m in reversed(models)}.items():
            notice_other_species(assembly, name, trained_on)
        skipped = skipped_contigs(lengths, None if regions else assembly, given.contigs)
        chosen = select_regions(lengths, regions, exclude, skipped)
        self.layout = Layout.of_genome(lengths, chosen, options["bin"])
        for target in self.targets:
            target.format.check(self.layout)
        source = {"path": self.genome_file.path, "stamp": self.genome_file.stamp}
        self._header = {"genome": source, "assembly": assembly, "options": options}

    def reusable_store(self, place: Place) -> Store | None:
        """Return the locked store if this run goes on with it. A refusal changes nothing."""
        if self._force:
            return None
        store = open_for_editing(place)
        require_replaceable(self.targets, store)
        if store is not None:
            require_same_work(store, self.genome, self.layout, self._header, self.models)
        return store

    def needs_scanning(self, store: Store | None) -> bool:
        found = (store and find_scan(store, model, self._track) for model in self.models)
        return not all(scan and scan.finished for scan in found)

    def prepare_store(self, place: Place, kept: Store | None) -> Store:
        if kept is None:
            exports = adopt(self.targets) if self._force else {}
            return create_store(place, self.layout, {**self._header, "exports": exports})
        sweep(kept)  # first, in case the disk is full
        assembly = self._header["assembly"] or kept.header.get("assembly")
        kept.group.update_attributes({**self._header, "assembly": assembly})
        return kept
