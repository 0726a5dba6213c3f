"""Deciding which of a store's work a run may keep."""

import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from scanner.core.errors import ScanError, listing
from scanner.core.version import VERSION
from scanner.formats.contigs import Genome
from scanner.models.catalog import NETWORKS
from scanner.models.model import Model
from scanner.pipeline.packing import pack
from scanner.store.arrays import DamagedFileError
from scanner.store.damage import factors_without_header, find_damage
from scanner.store.layout import Layout
from scanner.store.queries import Store
from scanner.store.records import Header
from scanner.store.root import Root, is_vacant
from scanner.store.scans import Scan
from scanner.store.storage import Storage

logger = logging.getLogger(__name__)


class Work(NamedTuple):
    """What a command asks for."""

    header: Header
    genome: Genome
    layout: Layout
    models: Sequence[Model]
    track: bool


@dataclass
class Reuse:
    store: Store | None
    new: list[Model]  # those that need a scan of their own
    starts_afresh: bool = False
    scans: dict[str, Scan] = field(default_factory=dict)  # where the other factors are, or will be
    damage: list[str] = field(default_factory=list)  # the keys of the files that are made again
    damaged_chunks: dict[Scan, list[int]] = field(default_factory=dict)
    other_model: str | None = None  # how a stored model differs from the one of its name

    @property
    def needs_scanning(self) -> bool:
        is_complete = all(scan.is_complete for scan in self.scans.values())
        return bool(self.new or self.damaged_chunks) or not is_complete


def held_models(storage: Storage) -> Callable[[str], Model | None]:
    """Return a look-up of the model that a store last scanned a factor with. Damage gives none."""
    latest: dict[str, Scan] = {}
    with contextlib.suppress(DamagedFileError):
        latest = {} if is_vacant(storage) else Store(Root.open(storage)).latest_scans

    def held(name: str) -> Model | None:
        with contextlib.suppress(DamagedFileError, KeyError):
            return latest[name].models[latest[name].names.index(name)]
        return None

    return held


def review(storage: Storage, work: Work, force: bool) -> Reuse:
    """Compare a store with a command. `force` gives up only what the two cannot share."""
    if is_vacant(storage):
        return Reuse(None, [*work.models])
    try:
        store = Store(Root.open(storage))
        latest = store.latest_scans
    except DamagedFileError as error:
        return _afresh(None, _beyond_repair(error), factors_without_header(storage), work, force)
    if force and {model.name for model in work.models} >= latest.keys():
        return Reuse(store, [*work.models], starts_afresh=True)
    try:
        difference = _other_settings(store, work)
    except DamagedFileError as error:
        return _afresh(store, _beyond_repair(error), latest, work, force)
    if not difference:
        reuse = Reuse(store, [*work.models]) if force else _reusable(store, work)
        renewed = {model.name for model in reuse.new}
        holders = [*latest.items(), *((name, it.scan) for name, it in store.results.items())]
        kept = list(dict.fromkeys(scan for name, scan in holders if name not in renewed))
        difference = _other_bases(store, kept, work)
    if difference:
        return _afresh(store, f"{store.path} was made with {difference}", latest, work, force)
    if reuse.other_model:  # only now is it known that the others can stay
        raise ScanError(
            f"{store.path} was made with {reuse.other_model}; choose another --out or --store, "
            "or pass --force to scan the factors named again, which keeps the store's others"
        )
    return reuse


def _beyond_repair(error: DamagedFileError) -> str:
    return f"{error.finding}, and only a copy of the store can bring it back"


def _afresh(store: Store | None, why: str, held: Iterable[str], work: Work, force: bool) -> Reuse:
    """Nothing of the store can stay. Name the factors that this command would not bring back."""
    others = sorted(set(held) - {model.name for model in work.models})
    lost = listing(others)
    if not force:
        cost = f", and with it the results for {lost}" if others else ""
        raise ScanError(
            f"{why}; choose another --out or --store, or pass --force to discard it{cost}"
        )
    if others:
        logger.warning(f"{why}; discarding it, and with it the results for {lost}")
    return Reuse(store, [*work.models], starts_afresh=True)


def _reusable(store: Store, work: Work) -> Reuse:
    reuse, latest = Reuse(store, [], damage=store.root.files.damaged()), store.latest_scans
    holders = dict.fromkeys(latest[model.name] for model in work.models if model.name in latest)
    damage = {scan: find_damage(scan) for scan in holders}
    for model in work.models:
        scan = latest.get(model.name)
        if scan is None:
            reuse.new.append(model)
        elif model.name in damage[scan].factors:
            with contextlib.suppress(DamagedFileError):  # a repair must not change the network
                old = scan.models[scan.names.index(model.name)]
                reuse.other_model = reuse.other_model or _other_network(old, model)
            reuse.new.append(model)
        elif difference := _other_model(scan.models[scan.names.index(model.name)], model):
            reuse.other_model = reuse.other_model or difference
            reuse.new.append(model)
        elif not _can_reuse(scan, model, work):
            reuse.new.append(model)
        else:
            reuse.scans[model.name] = scan
            if damage[scan].chunks:
                reuse.damaged_chunks[scan] = damage[scan].chunks
    for scan, found in damage.items():
        renewed = any(latest.get(it.name) is scan and it.name in found.factors for it in reuse.new)
        reuse.damage += found.files if renewed or scan in reuse.damaged_chunks else []
    return reuse


def _can_reuse(scan: Scan, model: Model, work: Work) -> bool:
    """Tell whether a scan has, or will have, what is asked of the model of this name."""
    if not scan.finished and (made_by := scan.record.versions["tfbs-scan"]) != VERSION:
        logger.warning(f"tfbs-scan {made_by} left {model.name} unfinished; beginning it afresh")
        return False
    return scan.record.has_track or not work.track


def _other_network(old: Model, new: Model) -> str | None:
    if old.architecture != new.architecture and {old.architecture, new.architecture} <= {*NETWORKS}:
        return f"--network {old.architecture} for {new.name}"
    return None


def _other_model(old: Model, new: Model) -> str | None:
    if network := _other_network(old, new):
        return network
    if old.checksum != new.checksum:
        return f"another model named {new.name}"
    if old.card.get("cell_type") != new.card.get("cell_type"):
        return f"another cell-type fit of {new.name}"
    if new.card.get("floor", 0) < old.card.get("floor", 0):
        return f"a cut-off that kept too few hits of {new.name} for this one"
    return None


def _other_settings(store: Store, work: Work) -> str | None:
    """Name a difference in what all of a store's scans share."""
    old, new = store.header.options, work.header.options
    if old.accessibility != new.accessibility:
        if (source := store.header.accessibility) is None:
            return "no --accessibility"
        if new.accessibility:
            return f"other open sites, which {source.path} held then"
        return f"--accessibility {source.path}"
    if store.header.files is None:  # format 1 cannot repair these, so they must be whole
        store.root.open_sites()
        _ = store.layout
    for name, value in old.as_dict().items():
        if getattr(new, name) != value:
            return f"--{name.replace('_', '-')} {value}, not {getattr(new, name)}"
    if store.header.layout == work.layout.checksum:
        store.root.layout = work.layout  # the stored one may be damaged
    elif store.root.files.damaged():  # which the command that made the store repairs
        return "another genome or other regions"
    if changed := store.layout.contig_lengths.items() ^ work.layout.contig_lengths.items():
        return f"another genome (they differ in the contig {min(changed)[0]})"
    if not np.array_equal(store.layout.regions, work.layout.regions):
        return "other regions (--regions, --exclude or --contigs)"
    return None


def _other_bases(store: Store, scans: Sequence[Scan], work: Work) -> str | None:
    if store.header.genome == work.header.genome or not scans:
        return None
    logger.info(f"checking that {work.genome.path} is the genome that {store.path} was made from")
    for scan in scans:
        try:
            if region := changed_region(work.genome, scan):
                return f"another genome (the bases differ in {region})"
        except DamagedFileError as error:  # its own command could stop at this one's damage
            raise ScanError(
                f"{error.finding}, so the genome cannot be checked; copy the store again, "
                f"or add these factors to the command to repair them: {', '.join(scan.names)}"
            ) from error
    return None


def changed_region(genome: Genome, scan: Scan) -> str | None:
    """Name a chunk that was scored from other bases."""
    for chunk, checksum in scan.bases_checksums().items():
        if pack(genome, scan, chunk).checksum != checksum:
            return scan.region_of(chunk)
    return None
