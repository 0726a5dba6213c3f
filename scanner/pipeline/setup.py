"""A scan's arguments, checked, and the store that they call for."""

from types import SimpleNamespace
from typing import Any

from scanner.accessibility.fits import for_cell_type, notice_shared_fits
from scanner.accessibility.reading import covered_regions, read_open_sites
from scanner.accessibility.sites import OpenSites
from scanner.cores import MAX_WORKERS
from scanner.engines import resolve_engine
from scanner.engines.devices import DEVICE_CHOICES, choose_devices
from scanner.errors import UsageError, require_between, require_choice
from scanner.exports.ownership import adopt, require_replaceable
from scanner.exports.targets import check_targets, scan_targets
from scanner.files import input_file, listed
from scanner.genome.assemblies import choose_assembly, notice_other_species, skipped_contigs
from scanner.genome.regions import select_regions
from scanner.models.catalog import choose_models
from scanner.models.cutoff import CutOff
from scanner.models.model import Model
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
        require_between("--chunk", given.chunk, planning.MIN_CHUNK, planning.MAX_CHUNK)
        require_between("--workers", given.workers, 1, MAX_WORKERS)
        require_choice("--device", given.device, DEVICE_CHOICES)
        cut_off = CutOff(given.threshold, given.precision, given.p_value)
        self._track, self._force = given.track, given.force
        files, regions, exclude = listed(given.model), listed(given.regions), listed(given.exclude)
        in_cell_type = given.accessibility is not None
        if in_cell_type and (given.hits or given.p_value):
            raise UsageError("--hits and --p-value describe the sequence; drop --accessibility")
        plain = choose_models(given.tf, files)
        # The file will say which of a model's two fits applies, but the outputs are checked first.
        models = [
            for_cell_type(it, True) if in_cell_type else cut_off.with_floor(it) for it in plain
        ]
        cut_off.require_use(models)
        self.engine = resolve_engine(given.engine, *models)
        device = given.device if scans_here else "cpu"
        self.devices = choose_devices(device, self.engine, models, given.workers)
        self._aim(given, models, CutOff() if in_cell_type else cut_off)
        inputs = [given.genome, given.accessibility, *regions, *exclude, *files]
        check_targets(self.targets, self.location, inputs)

        self.genome_file, self.genome = GenomeFile.opened(input_file(given.genome, "genome"))
        lengths = self.genome.lengths
        assembly = choose_assembly(given.assembly, lengths)
        notice_other_species(assembly, (model.card for model in models))
        skipped = skipped_contigs(lengths, None if regions else assembly, given.contigs)
        chosen = select_regions(lengths, regions, exclude, skipped)
        source = {"path": self.genome_file.path, "stamp": self.genome_file.stamp}
        self._header: dict[str, Any] = {"genome": source, "assembly": assembly, "options": options}
        self._sites: OpenSites | None = None
        if in_cell_type:
            sites = self._read_sites(given)
            chosen = covered_regions(sites, chosen, lengths, given.accessibility)
            self._aim(given, [for_cell_type(it, sites.is_ranked) for it in plain], cut_off)
            notice_shared_fits(self.models)
        self.layout = Layout.of_genome(lengths, chosen, options["bin"])
        for target in self.targets:
            target.format.check(self.layout)

    def _aim(self, given: SimpleNamespace, models: list[Model], cut_off: CutOff) -> None:
        self.models = models
        self.targets, self.location = scan_targets(
            models, given.out, given.peaks, given.store, given.track, cut_off, given.hits
        )

    def _read_sites(self, given: SimpleNamespace) -> OpenSites:
        path = input_file(given.accessibility, "accessibility")
        self._sites = sites = read_open_sites(path, self.genome.lengths, given.workers)
        self._header["options"]["accessibility"] = sites.checksum
        self._header["accessibility"] = {
            "path": str(path.absolute()),
            "sites": len(sites.summits),
            "ranked": sites.is_ranked,
        }
        return sites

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
            return create_store(
                place, self.layout, {**self._header, "exports": exports}, self._sites
            )
        sweep(kept)  # first, in case the disk is full
        assembly = self._header["assembly"] or kept.header.get("assembly")
        kept.group.update_attributes({**self._header, "assembly": assembly})
        return kept
