"""The root of a store: its header, the genome's layout, and a cell type's open sites."""

import re
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from scanner.accessibility.open_sites import ARRAYS, OpenSites
from scanner.core.bases import Integers
from scanner.core.errors import ScanError
from scanner.store.arrays import GROUP, Files, packed_array, small_metadata
from scanner.store.layout import Layout
from scanner.store.records import (
    FORMAT,
    FORMAT_VERSION,
    SCAN_ID,
    Header,
    read_attributes,
    read_record,
    write_attributes,
    write_record,
)
from scanner.store.storage import PARTIAL, Storage

LOCK = ".lock"
HEADER = "zarr.json"

_NAMES, LENGTHS, _FIRST_BINS = (f"contigs/{it}/c.0" for it in ("name", "length", "first_bin"))
_REGIONS = "regions/c.0.0"
_FOLDERS = ("scans", "contigs", "regions", "accessibility")


def _holds_only_scans(storage: Storage) -> bool:
    names = storage.names("scans")
    return bool(names) and all(re.fullmatch(SCAN_ID, name) for name in names if name != HEADER)


def is_vacant(storage: Storage) -> bool:
    """Tell whether a place holds no store, but at most what a killed run or a straggler leaves."""
    names = {name for name in storage.names() if name != LOCK and not name.startswith(PARTIAL)}
    if HEADER not in names:
        return not names or (names == {"scans"} and _holds_only_scans(storage))
    attributes = read_attributes(storage, HEADER)
    return attributes == _being_set_up(attributes.get("format_version"))


def _being_set_up(version: object) -> dict[str, Any]:
    return {"format": FORMAT, "format_version": version, "scans": []}


def _is_store(storage: Storage) -> bool:
    """One that has lost its header is known by its folders."""
    if read_attributes(storage, HEADER).get("format") == FORMAT:
        return True
    has_folders = {"contigs", "regions"} <= set(storage.names()) and _holds_only_scans(storage)
    return has_folders and storage.names("scans") != [HEADER]


def _no_store(storage: Storage) -> ScanError:
    return ScanError(
        f"{storage.location} is not a tfbs-scan store; give another path for the store"
    )


def require_store_or_vacant(storage: Storage) -> None:
    """Refuse all that is not ours, which not even --force may touch."""
    is_file = isinstance(storage.location, Path) and storage.location.is_file()
    if is_file or not (_is_store(storage) or is_vacant(storage)):
        raise _no_store(storage)


class Root:
    def __init__(self, storage: Storage, header: Header) -> None:
        self.storage, self.header = storage, header

    @classmethod
    def open(cls, storage: Storage) -> Self:
        if not _is_store(storage):
            raise _no_store(storage)
        if is_vacant(storage):
            raise ScanError(f"{storage.location} is unfinished; run the same scan again")
        version = read_attributes(storage, HEADER).get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ScanError(
                f"{storage.location}/{HEADER} gives store format {version}, "
                f"newer than {FORMAT_VERSION}; upgrade tfbs-scan"
            )
        return cls(storage, read_record(storage, HEADER, Header))

    @classmethod
    def create(
        cls, storage: Storage, header: Header, layout: Layout, sites: OpenSites | None
    ) -> Self:
        """Set up the locked store, discarding what it held. Each step leaves it known as ours."""
        write_attributes(storage, HEADER, _being_set_up(FORMAT_VERSION))
        for name in set(_FOLDERS).intersection(storage.names()):
            storage.delete(name)
        root = cls(storage, header)
        root.write_arrays(layout, sites)
        return root

    @property
    def files(self) -> Files:
        return Files(self.storage, "", self.header.files)

    def update(self, **changes: Any) -> None:
        """Change the header: in memory alone if the store is only being read."""
        if (header := replace(self.header, **changes)) != self.header and self.storage.writable:
            write_record(self.storage, HEADER, header)
        self.header = header

    def write_arrays(self, layout: Layout, sites: OpenSites | None, **changes: Any) -> None:
        """Write all that lies beside the scans, and then the header, in the present format."""
        arrays = _arrays(layout, sites)
        self._restore_metadata(layout, sites)
        files = self.files.write({name: packed_array(values) for name, values in arrays.items()})
        self.update(format_version=FORMAT_VERSION, layout=layout.checksum, files=files, **changes)
        self.layout = layout

    def repair(self, layout: Layout, sites: OpenSites | None) -> None:
        """Make damaged files again, from what the header's checksums show that they held."""
        if self.files.damaged():
            self.write_arrays(layout, sites)
        else:
            self._restore_metadata(layout, sites)

    def _restore_metadata(self, layout: Layout, sites: OpenSites | None) -> None:
        """Write what only zarr reads, where it is not as it should be."""
        groups = ["scans", "contigs", *["accessibility"] * bool(sites)]
        metadata = {f"{name}/{HEADER}": GROUP for name in groups}
        for name, values in _arrays(layout, sites).items():
            data_type = "string" if values.dtype == object else values.dtype.name
            folder = name.rpartition("/")[0]
            metadata[f"{folder}/{HEADER}"] = small_metadata(data_type, *values.shape)
        self.files.restore(metadata)

    @cached_property
    def layout(self) -> Layout:
        files = self.files
        names = files.array(_NAMES, object, is_sound=_are_in_byte_order).tolist()
        lengths = files.array(LENGTHS, "<i8", is_sound=lambda it: it.min() >= 0 < it.max())
        regions = files.array(_REGIONS, "<i8", is_sound=_are_sorted_regions).reshape(-1, 3)
        layout = Layout(names, lengths, regions, self.header.options.bin)
        if self.header.files is None:
            self._cross_check(layout)
        return layout

    def _cross_check(self, layout: Layout) -> None:
        """In format 1, only each other can show that the arrays are damaged."""
        files, (contig, _, end) = self.files, layout.regions.T
        if len(layout.names) != len(layout.lengths):
            raise files.damage(_NAMES, LENGTHS)
        if contig.max() >= len(layout.names) or (end > layout.lengths[contig]).any():
            raise files.damage(_REGIONS, LENGTHS)
        if (files.array(_FIRST_BINS, "<i8", len(layout.names)) != layout.first_bins[:-1]).any():
            raise files.damage(LENGTHS, _FIRST_BINS, HEADER)

    def open_sites(self) -> OpenSites | None:
        """Return the cell type's, which the store keeps so that no worker needs the user's file."""
        if (source := self.header.accessibility) is None:
            return None
        keys = {name: f"accessibility/{name}/c.0" for name in ARRAYS}
        arrays = {
            name: self.files.array(key, "<i8", None if name == "edges" else source.sites)
            for name, key in keys.items()
        }
        sites = OpenSites(**arrays, is_ranked=source.ranked)
        if sites.checksum != self.header.options.accessibility:
            raise self.files.damage(*keys.values())
        return sites


def _arrays(layout: Layout, sites: OpenSites | None) -> dict[str, Any]:
    numbers = {LENGTHS: layout.lengths, _FIRST_BINS: layout.first_bins[:-1]}
    numbers[_REGIONS] = layout.regions
    if sites:
        numbers |= {f"accessibility/{name}/c.0": getattr(sites, name) for name in ARRAYS}
    arrays = {name: values.astype("<i8") for name, values in numbers.items()}
    return {_NAMES: np.array(layout.names, object), **arrays}


def _are_in_byte_order(names: Any) -> bool:
    ordered = sorted(set(names), key=str.encode)
    return ordered == names.tolist() and all(name.isprintable() for name in names) and all(names)


def _are_sorted_regions(flat: Integers) -> bool:
    contig, start, end = flat.reshape(-1, 3).T
    follows = (np.diff(contig) > 0) | ((np.diff(contig) == 0) & (start[1:] >= end[:-1]))
    return bool(flat.min() >= 0 and (start < end).all() and follows.all())
