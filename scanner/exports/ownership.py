"""Telling a store's own exports from other files. It knows them by content, so they may move."""

import hashlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from scanner.errors import ScanError
from scanner.exports.targets import Target, files_of
from scanner.store.store import Store

OUTDATED = "to be replaced"  # the recipe of a file that may be replaced, and is not up to date


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path) -> str:
    """Mark a file for as long as it is only renamed, which spares reading gigabytes."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ino}"


def record(store: Store, recipes: dict[str, str]) -> None:
    """Note what the files with these digests or stamps were made from."""
    store.root.update(exports=store.header.exports | recipes)


def recipe_of(path: Path, store: Store | None) -> str | None:
    """Say what the store made this file from, or None if it did not make it."""
    if store is None or not path.is_file():
        return None
    recipes = store.header.exports
    return recipes.get(stamp(path)) or recipes.get(_identity(path)) or recipes.get(digest(path))


def require_replaceable(
    targets: Iterable[Target], store: Store | None, cure: str = "pass --force to replace it"
) -> None:
    for path in files_of(targets):
        if path.exists() and recipe_of(path, store) is None:
            raise ScanError(
                f"{path} exists, and this scan's store did not write it; "
                f"move it, choose another path, or {cure}"
            )


def adopt(targets: Iterable[Target]) -> dict[str, str]:
    """List the files that --force gives up. Each stays until its replacement is complete."""
    return {_identity(path): OUTDATED for path in files_of(targets) if path.is_file()}


def claim(targets: Sequence[Target], store: Store, force: bool) -> None:
    """Make sure that the store may write these files."""
    if force:
        store.root.update(exports=adopt(targets) | store.header.exports)
    require_replaceable(targets, store)


def _identity(path: Path) -> str:
    """Mark this very file. No copy of it, restored from a backup or elsewhere, has its ctime."""
    return f"{stamp(path)}-{path.stat().st_ctime_ns}"
