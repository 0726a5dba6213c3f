"""Making and changing a store. One run at a time does so; its workers only write chunks."""

import contextlib
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock, Timeout

from scanner.errors import ScanError
from scanner.files import require_writable
from scanner.models.model import Model
from scanner.store.arrays import write_array
from scanner.store.layout import Layout
from scanner.store.scans import Scan
from scanner.store.store import FORMAT, FORMAT_VERSION, Store, checked_store, open_group

_LOCK = ".lock"


def _is_vacant(path: Path) -> bool:
    """Tell whether a folder is empty, but for what a run killed in its first moment leaves."""
    return all(entry.name == _LOCK or entry.match("zarr.*.partial") for entry in path.iterdir())


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a store, or the place for one. The system frees the lock of a run that dies."""
    is_new = not path.exists()
    if is_new:
        require_writable(path)
        path.mkdir(exist_ok=True)
    elif not (path.is_dir() and _is_vacant(path)):
        open_group(path, "r")  # refuses all that is not ours, even under --force
    try:
        lock = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise ScanError(
            f"another run is using {path}; wait for it, or use another --store"
        ) from error
    with lock:
        try:
            yield
        finally:
            (path / _LOCK).unlink(missing_ok=True)  # zarr warns of files that it does not know
            if is_new:
                with contextlib.suppress(OSError):
                    path.rmdir()


def open_for_editing(path: Path) -> Store | None:
    """Open the locked store, unless no run has set it up."""
    if _is_vacant(path):
        return None
    store = checked_store(path, open_group(path, "r+"))
    return store if "options" in store.header else None


def create_store(path: Path, layout: Layout, header: dict[str, Any]) -> Store:
    """Set up the locked store, discarding what it held. Each step leaves it known as ours."""
    bare: dict[str, Any] = {"format": FORMAT, "format_version": FORMAT_VERSION, "scan_count": 0}
    if _is_vacant(path):
        group = zarr.open_group(path, mode="a", attributes=bare)
    else:
        group = open_group(path, "r+")
        group.attrs.put(bare)
        for name in ("scans", "contigs", "regions"):
            if (path / name).exists():
                shutil.rmtree(path / name)
    write_array(group, "contigs/name", np.array(layout.names, np.dtypes.StringDType()))
    write_array(group, "contigs/length", layout.lengths)
    write_array(group, "contigs/first_bin", layout.first_bins[:-1])
    write_array(group, "regions", layout.regions)
    group.update_attributes({"exports": {}, **header})
    return Store(path, group)


def add_scan(
    store: Store, models: Sequence[Model], chunk_bins: int, track: bool, details: dict[str, Any]
) -> Scan:
    group = store.group.create_group(f"scans/{len(store.scans)}", overwrite=True)
    store.scans.append(Scan.create(group, store.layout, models, chunk_bins, track, details))
    store.group.update_attributes({"scan_count": len(store.scans)})
    return store.scans[-1]
