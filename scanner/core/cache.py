"""The user's private folder for what can be made again, such as compiled code and genomes."""

import atexit
import contextlib
import functools
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from scanner.core.paths import written_whole

PRIVATE_FILE = 0o600
_PRIVATE_FOLDER = 0o700
_OPEN_TO_OTHERS, _WRITABLE_BY_OTHERS = 0o077, 0o022
_KINDS = ("code", "genomes", "peaks", "effects")
_KEY = re.compile(r"[0-9a-f]{24}|cupy")
_UNUSED_SECONDS = 30 * 24 * 3600


def cache_entry(kind: str, key: str) -> Path:
    """Return the folder for `key`. Making one drops those of its kind that lay unused a month."""
    parent = os.environ.get("TFBS_SCAN_CACHE") or os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    entry = _private_cache(parent) / kind / key
    if not entry.is_dir():
        for folder in (entry.parent.parent, entry.parent, entry):
            folder.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        _drop_unused(entry.parent)
    os.utime(entry)
    for compiled in entry.glob("*/*.nb[ci]"):
        with contextlib.suppress(FileNotFoundError):
            if not compiled.stat().st_size:  # left by a crash of the node; numba would fail on it
                compiled.unlink()
    return entry


@contextlib.contextmanager
def written_privately(path: Path) -> Iterator[Path]:
    with written_whole(path) as partial:
        partial.touch(PRIVATE_FILE)
        yield partial


@functools.cache
def _private_cache(parent: str) -> Path:
    """Users who share a parent get a cache each, since numba runs the code that it finds there."""
    for name in ("tfbs-scan", f"tfbs-scan-{os.geteuid()}"):
        # Containers and some compute nodes have no writable home.
        with contextlib.suppress(OSError, RuntimeError):
            if _claim(cache := Path(parent, name).expanduser().absolute()):
                return cache
    cache = Path(tempfile.mkdtemp(prefix="tfbs-scan-"))
    atexit.register(shutil.rmtree, cache, ignore_errors=True)
    return cache


def _claim(cache: Path) -> bool:
    """Make the folder, or close an open one, and tell whether it is now the user's alone."""
    cache.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
    if {cache.lstat().st_uid, cache.stat().st_uid} != {os.geteuid()}:
        return False
    if cache.stat().st_mode & _OPEN_TO_OTHERS:
        entries = [entry for kind in _KINDS for entry in _entries(cache / kind)]
        for entry in entries:
            _close(entry)
        # The user may have a project of this name there, whose modes are not ours to change.
        kinds = list(cache.glob("[!.]*"))
        if not all(it.name in _KINDS and it.lstat().st_uid == os.geteuid() for it in kinds):
            return False
        if not all(_KEY.fullmatch(it.name) for it in cache.glob("*/[!.]*")):
            return False
        for folder in (*kinds, cache):
            folder.chmod(_PRIVATE_FOLDER)
    # Some file systems accept a mode and ignore it.
    return not cache.stat().st_mode & _OPEN_TO_OTHERS and os.access(cache, os.W_OK | os.X_OK)


def _close(path: Path) -> None:
    """Make all of an entry private, and drop whatever someone else could have written."""
    with contextlib.suppress(FileNotFoundError):  # another run is closing it too
        status = path.lstat()
        is_folder, is_own = stat.S_ISDIR(status.st_mode), status.st_uid == os.geteuid()
        if is_folder and is_own:
            path.chmod(_PRIVATE_FOLDER)
            for inner in path.iterdir():
                _close(inner)
        elif is_folder:
            shutil.rmtree(path)
        elif is_own and stat.S_ISREG(status.st_mode) and not status.st_mode & _WRITABLE_BY_OTHERS:
            path.chmod(PRIVATE_FILE)
        else:
            path.unlink()


def _entries(folder: Path) -> list[Path]:
    is_own = folder.is_dir() and folder.lstat().st_uid == os.geteuid()
    return [entry for entry in folder.iterdir() if _KEY.fullmatch(entry.name)] if is_own else []


def _drop_unused(folder: Path) -> None:
    for entry in _entries(folder):
        with contextlib.suppress(OSError):  # another run is dropping it too
            if time.time() - entry.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(entry)
