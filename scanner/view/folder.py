"""The folder of a view, which lists what it wrote so that nothing else in it is replaced.

The list lies here and not in the store, which may be read-only, busy, or made afresh.
"""

import contextlib
import hashlib
import json
import logging
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from scanner.core.errors import ScanError
from scanner.core.paths import require_writable, safe_name, written_whole
from scanner.core.threads import available_cores
from scanner.core.version import VERSION
from scanner.exports.output_format import Request
from scanner.exports.peak_files import BigBed
from scanner.exports.tracks import BigWig
from scanner.exports.writing import digest, recipe_of
from scanner.store.queries import Store
from scanner.view.content import ShownFactor, summarise

logger = logging.getLogger(__name__)

_LIST = ".written.json"
_TRACK, _PEAKS = BigWig(), BigBed()


class Content(NamedTuple):
    recipe: str  # changes whenever the bytes would
    write: Callable[[Path], object]

    @classmethod
    def of_text(cls, text: str) -> "Content":
        content = text.encode()
        return cls(hashlib.sha256(content).hexdigest(), lambda path: path.write_bytes(content))


def _widest_mode(folder: Path, sources: Iterable[Path]) -> int:
    """Return the widest mode for a file in `folder` that admits no one whom a source keeps out."""
    home, mode = folder.stat(), 0o666
    gets_its_group = home.st_mode & stat.S_ISGID or home.st_gid == os.getegid()
    for source in map(Path.resolve, sources):
        # A folder above both guards the copy as it guards the source.
        above = [it for it in source.parents if not folder.resolve().is_relative_to(it)]
        for path, right in [(source, stat.S_IROTH), *((it, stat.S_IXOTH) for it in above)]:
            status = path.stat()
            if not status.st_mode & right:
                mode &= ~stat.S_IRWXO
            is_same_group = gets_its_group and status.st_gid == home.st_gid
            if not status.st_mode & (right << 3 if is_same_group else right):
                mode &= ~stat.S_IRWXG
    return mode


class Folder:
    """Its files are no more readable than the `sources` that they are made from."""

    def __init__(self, path: Path, force: bool, sources: Iterable[Path]) -> None:
        self.path = path
        self._force = force
        self._mode = _widest_mode(path, sources)
        self._wanted: set[str] = set()
        try:
            self._written: dict[str, dict[str, str]] = json.loads((path / _LIST).read_bytes())
        except (FileNotFoundError, ValueError):
            self._written = {}

    def update(self, files: Mapping[str, Content]) -> None:
        """Write the files that are missing or outdated, or refuse before writing any."""
        self._wanted |= files.keys()
        outdated = {name: it for name, it in files.items() if not self._has(name, it.recipe)}
        for name in outdated:
            self._require_replaceable(name)
        for name, content in outdated.items():
            path = self.path / name
            path.parent.mkdir(exist_ok=True)
            with written_whole(path, "view") as partial:
                partial.touch(self._mode)
                content.write(partial)
                path.unlink(missing_ok=True)  # or a crash could leave it under the new recipe
                self._written[name] = {"recipe": content.recipe, "digest": digest(partial)}
                with written_whole(self.path / _LIST, "view") as listing:
                    listing.write_text(json.dumps(self._written, indent=1))
        for name in files:
            mode = stat.S_IMODE((self.path / name).stat().st_mode)
            if mode & ~self._mode & 0o066:  # written while its sources were more open
                (self.path / name).chmod(mode & self._mode)

    def drop_others(self, but: Iterable[str]) -> None:
        """Delete an earlier view's unedited files, such as the sequence of another genome."""
        for name in self._written.keys() - {*self._wanted, *but}:
            path = self.path / name
            is_inside = path.resolve().is_relative_to(self.path.resolve())
            if is_inside and path.is_file() and digest(path) == self._written[name]["digest"]:
                path.unlink()

    def _has(self, name: str, recipe: str) -> bool:
        is_current = self._written.get(name, {}).get("recipe") == recipe
        return is_current and not self._force and (self.path / name).exists()

    def _require_replaceable(self, name: str) -> None:
        path, ours = self.path / name, self._written.get(name, {}).get("digest")
        if path.exists() and not self._force and digest(path) != ours:
            raise ScanError(
                f"{path} is not as `view` wrote it; move it, choose another --out, "
                "or pass --force to replace it"
            )


@contextmanager
def open_folder(path: Path, force: bool, sources: Iterable[Path]) -> Iterator[Folder]:
    """Make the folder if need be, and wait for any other view that is writing to it."""
    if path.exists() and not path.is_dir():
        raise ScanError(f"{path} is a file; give --out a folder")
    try:
        require_writable(path / _LIST if path.exists() else path)
    except ScanError as error:
        raise ScanError(f"{error} (--out places the view's files)") from error
    path.mkdir(exist_ok=True)
    with FileLock(path / ".lock"):
        yield Folder(path, force, sources)


def nearby_path(store: Store) -> Path:
    """Return the store's folder. One at a URL counts as lying in the working folder."""
    return store.path if isinstance(store.path, Path) else Path(store.path.name)


def data_files(store: Store, factor: ShownFactor) -> dict[str, Content]:
    _PEAKS.check(store.layout)
    files, threads = {}, available_cores()
    if factor.track:
        track = Request(factor.result, 0, threads)
        # The first release listed its hard links under the bare recipe.
        recipe = f"{_TRACK.recipe(track)} unshared"
        files[factor.track] = Content(recipe, partial(_track, store, track))
    peaks = Request(factor.result, factor.threshold, threads, indirect=factor.indirect)
    recipe = _PEAKS.recipe(peaks)
    files[factor.peaks] = Content(recipe, partial(_PEAKS.write, peaks))
    files[factor.summary] = Content(f"{recipe} best {VERSION}", partial(_summary, factor))
    return files


def _summary(factor: ShownFactor, path: Path) -> None:
    path.write_text(json.dumps(summarise(factor)))


def _track(store: Store, request: Request, path: Path) -> None:
    """Copy the scan's own bigWig if it lies beside the store, which is quicker than writing it."""
    name = request.result.model.name
    for beside in nearby_path(store).absolute().parent.glob("*.bw"):
        is_likely = beside.stem == nearby_path(store).stem or safe_name(name) in beside.stem
        with contextlib.suppress(OSError):  # another user's file
            if is_likely and recipe_of(beside, store) == _TRACK.recipe(request):
                shutil.copyfile(beside, path)
                return
    logger.info(f"writing the track of {name}")
    _TRACK.write(request, path)
