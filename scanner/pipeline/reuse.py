"""Deciding which of a store's work a run may keep."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from scanner.errors import ScanError
from scanner.genome.genome import Genome
from scanner.models.model import Model
from scanner.pipeline.packing import pack
from scanner.store.layout import Layout
from scanner.store.scans import Scan
from scanner.store.store import Store
from scanner.version import VERSION

logger = logging.getLogger(__name__)


def require_same_work(
    store: Store, genome: Genome, layout: Layout, header: dict[str, Any], models: Sequence[Model]
) -> None:
    """Refuse a store that was made from other inputs, naming what differs."""
    difference = (
        _other_accessibility(store, header)
        or _other_options(store, header["options"])
        or _other_layout(store.layout, layout)
        or _other_models(store, models)
        or _other_bases(store, genome, header["genome"])
    )
    if difference:
        raise ScanError(
            f"{store.path} was made with {difference}; "
            "pass --force to discard it, or choose another --out or --store"
        )


def _other_accessibility(store: Store, header: dict[str, Any]) -> str | None:
    old, new = (it["options"].get("accessibility") for it in (store.header, header))
    if old == new:
        return None
    if old is None:
        return "no --accessibility"
    path = store.header["accessibility"]["path"]
    return f"other open sites, which {path} held then" if new else f"--accessibility {path}"


def _other_options(store: Store, options: dict[str, Any]) -> str | None:
    for name, value in store.header["options"].items():
        if options[name] != value:
            return f"--{name.replace('_', '-')} {value}, not {options[name]}"
    return None


def _other_layout(old: Layout, new: Layout) -> str | None:
    if changed := old.contig_lengths.items() ^ new.contig_lengths.items():
        return f"another genome (they differ in the contig {min(changed)[0]})"
    if not np.array_equal(old.regions, new.regions):
        return "other regions (--regions, --exclude or --contigs)"
    return None


def _other_models(store: Store, models: Sequence[Model]) -> str | None:
    checksums = {model.name: model.checksum for model in models}
    fits = {model.name: model.card.get("cell_type") for model in models}
    floors = {model.name: model.card["floor"] for model in models if model.is_matrix}
    for scan in store.scans:
        for old in scan.record["models"]:
            if checksums.get(old["name"], old["checksum"]) != old["checksum"]:
                return f"another model named {old['name']}"
            if old["name"] in fits and fits[old["name"]] != old.get("cell_type"):
                return f"another cell-type fit of {old['name']}"
            if old["name"] in floors and floors[old["name"]] < old["floor"]:
                return f"a cut-off that kept too few hits of {old['name']} for this one"
            made_by = scan.record["versions"]["tfbs-scan"]
            if old["name"] in checksums and not scan.finished and made_by != VERSION:
                return f"tfbs-scan {made_by}, which alone can finish it"
    return None


def _other_bases(store: Store, genome: Genome, source: dict[str, str]) -> str | None:
    if store.header["genome"] == source:
        return None
    logger.info(f"checking that {genome.path} is the genome that {store.path} was made from")
    for scan in store.scans:
        if region := changed_region(genome, scan):
            return f"another genome (the bases differ in {region})"
    return None


def changed_region(genome: Genome, scan: Scan) -> str | None:
    """Name a chunk that was scored from other bases."""
    for chunk, checksum in scan.checksums().items():
        if pack(genome, scan.layout, scan.bins_of(chunk), scan.of_matrices).checksum != checksum:
            return scan.region_of(chunk)
    return None


def find_scan(store: Store, model: Model, needs_track: bool) -> Scan | None:
    """Return the scan, finished if possible, that has or will have what is asked of `model`."""
    fitting = [
        scan
        for scan in store.scans
        if model.name in scan.names and (scan.record["has_track"] or not needs_track)
    ]
    return max(fitting, key=lambda scan: scan.finished, default=None)
