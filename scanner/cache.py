"""The per-user folder for files that can be made again: compiled code and genome indexes."""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile
import time
from pathlib import Path

_UNUSED_SECONDS = 30 * 24 * 3600


@functools.cache
def _writable(preferred: Path) -> Path:
    try:
        preferred = preferred.expanduser().absolute()
        preferred.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=preferred).close()
    except (OSError, RuntimeError):  # containers and some compute nodes have no writable home
        preferred = Path(tempfile.mkdtemp(prefix="tfbs-scan-"))
        atexit.register(shutil.rmtree, preferred, ignore_errors=True)
    return preferred


def cache_entry(kind: str, key: str) -> Path:
    """Return the folder for `key`. Making one drops those of its kind that lay unused a month."""
    root = os.environ.get("TFBS_SCAN_CACHE") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    entry = _writable(Path(root) / "tfbs-scan") / kind / key
    if not entry.is_dir():
        entry.mkdir(parents=True, exist_ok=True)
        _drop_unused(entry.parent)
    os.utime(entry)
    for compiled in entry.glob("*/*.nb[ci]"):
        with contextlib.suppress(FileNotFoundError):
            if not compiled.stat().st_size:  # left by a crash of the node; numba would fail on it
                compiled.unlink()
    return entry


def _drop_unused(folder: Path) -> None:
    for entry in folder.iterdir():
        try:
            if time.time() - entry.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(entry)
        except OSError:  # another run is dropping it too
            continue
