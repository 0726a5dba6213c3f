"""Making and changing a store. One run at a time does so; its workers only write chunks."""

import contextlib
import json
import re
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock, Timeout

from scanner.accessibility.sites import OpenSites
from scanner.files import require_writable
from scanner.models.model import Model
from scanner.results import NO_VALUE, PEAK_FLOOR, TRACK_SCALE
from scanner.store import open_sites
from scanner.store.arrays import write_array, write_layout
from scanner.store.layout import Layout
from scanner.store.lease import LOCK, StoreBusyError, leased
from scanner.store.place import PARTIAL, Location, Place
from scanner.store.scans import Scan, has_hits, now
from scanner.store.shards import array_metadata
from scanner.store.store import FORMAT, FORMAT_VERSION, Store, first_contact, open_root, store_at

_SCAN_ID = re.compile("[0-9a-f]{32}")


def _is_vacant(place: Place) -> bool:
    """Tell whether a place is empty, but for what a killed run or a straggler leaves."""
    names = {name for name in place.names() if name != LOCK and not name.startswith(PARTIAL)}
    scans = place.names("scans") if names == {"scans"} else []
    return not names or (bool(scans) and all(map(_SCAN_ID.fullmatch, scans)))


@contextlib.contextmanager
def locked(location: Location) -> Iterator[Place]:
    """Hold a store, or the place for one. A run that has died holds nothing."""
    place = Place(location, writable=True)
    with contextlib.ExitStack() as stack:
        with first_contact(location):
            if (isinstance(location, Path) and location.is_file()) or not _is_vacant(place):
                open_root(place)  # refuses all that is not ours, even under --force
            lock = _file_locked(place, location) if isinstance(location, Path) else leased(place)
            held = stack.enter_context(lock)
        yield held


@contextlib.contextmanager
def _file_locked(place: Place, path: Path) -> Iterator[Place]:
    if is_new := not path.exists():
        require_writable(path)
        path.mkdir(exist_ok=True)
    require_writable(path / LOCK)
    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout as error:
        raise StoreBusyError(place) from error
    with lock:
        try:
            yield place
        finally:
            (path / LOCK).unlink(missing_ok=True)  # zarr warns of files that it does not know
            if is_new:
                with contextlib.suppress(OSError):
                    path.rmdir()


def open_for_editing(place: Place) -> Store | None:
    """Open the locked store, unless no run has set it up."""
    if _is_vacant(place):
        return None
    store = store_at(place)
    return store if "options" in store.header else None


def create_store(
    place: Place, layout: Layout, header: dict[str, Any], sites: OpenSites | None = None
) -> Store:
    """Set up the locked store, discarding what it held. Each step leaves it known as ours."""
    bare: dict[str, Any] = {"format": FORMAT, "format_version": FORMAT_VERSION, "scans": []}
    if _is_vacant(place):
        group = zarr.create_group(place.backend, attributes=bare)
    else:
        group = open_root(place)
        group.attrs.put(bare)
    for name in ("scans", "contigs", "regions", open_sites.FOLDER):
        place.delete_folder(name)
    write_layout(group, layout)
    if sites:
        open_sites.write_sites(group, sites)
    group.update_attributes({"exports": {}, **header})
    return Store(place, group)


def add_scan(
    store: Store, models: Sequence[Model], chunk_bins: int, track: bool, details: dict[str, Any]
) -> Scan:
    scan = Scan(store.place, uuid.uuid4().hex, store.layout)
    files = [model.to_bytes() for model in models]
    listing = [
        {"name": model.name, "checksum": model.checksum, "bytes": len(file)}
        | ({"floor": model.card["floor"]} if model.is_matrix else {})
        | ({"cell_type": model.card["cell_type"]} if "cell_type" in model.card else {})
        for model, file in zip(models, files, strict=True)
    ]
    record = {
        **details,
        "id": scan.id,
        "models": listing,
        "has_track": track,
        "chunk_bins": chunk_bins,
        "peak_floor": None if has_hits(listing[0]) else PEAK_FLOOR,
        "started": now(),
        "finished": None,
    }
    group = store.group.create_group(scan.key, attributes=record)
    write_array(group, "model_files", np.frombuffer(b"".join(files), np.uint8))
    if track:
        shape = [len(models), int(store.layout.first_bins[-1])]
        array = array_metadata(np.dtype("u2"), shape, [len(models), chunk_bins], [1, chunk_bins])
        array |= {
            "fill_value": NO_VALUE,
            "dimension_names": ["model", "bin"],
            "attributes": {"scale_factor": 1 / TRACK_SCALE, "missing_value": NO_VALUE},
        }
        store.place.write(f"{scan.key}/track/zarr.json", json.dumps(array).encode())
    store.scans.append(scan)
    store.group.update_attributes({"scans": [each.id for each in store.scans]})
    return scan


def sweep(store: Store) -> None:
    """Delete what killed runs and stragglers have left, sparing all that live tasks may need."""
    place, unfinished = store.place, [scan.id for scan in store.scans if not scan.finished]
    for name in place.names("scans"):
        if _SCAN_ID.fullmatch(name) and name not in store.header["scans"]:
            place.delete_folder(f"scans/{name}")
    for scan in store.scans:
        if scan.finished:
            scan.parts.delete()
    for name in place.names():
        if name.startswith(PARTIAL):
            place.delete(name)
    if isinstance(store.path, Path):
        for partial in store.path.rglob(f"{PARTIAL}*"):
            if not set(partial.parts).intersection(unfinished):
                partial.unlink(missing_ok=True)
