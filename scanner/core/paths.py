"""Paths as users give them, and files that appear whole or not at all."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from scanner.core.errors import ScanError, UsageError

if TYPE_CHECKING:
    from pandas import DataFrame

PathLike = str | os.PathLike[str]
Source: TypeAlias = Union[PathLike, "DataFrame"]  # of a table

PLOT_ENDINGS = (".png", ".svg", ".pdf")


def is_frame(given: object) -> bool:
    """Tell a data frame or a record array, without importing any library of them."""
    return hasattr(given, "columns") or bool(getattr(getattr(given, "dtype", None), "names", None))


def source_name(source: Source, absolute: bool = False) -> str:
    if is_frame(source):
        return "the data frame"
    return str(Path(source).expanduser().absolute() if absolute else source)


def listed(given: Any) -> list[Any]:
    """Return an argument that may be nothing, one path, name or frame, or several, as a list."""
    if isinstance(given, Iterable) and not isinstance(given, str) and not is_frame(given):
        return list(given)
    return [] if given is None else [given]


def safe_name(name: str) -> str:
    """Make a name fit for a path, a BED column or a spreadsheet cell."""
    return re.sub(r"^[.-]|[^\w.-]", "_", name)


def input_file(path: PathLike, what: str) -> Path:
    file = Path(path).expanduser()
    if file.is_dir():
        raise ScanError(f"{file} is a folder; give the {what} file itself")
    if not file.exists():
        raise ScanError(f"{file}: no such {what} file; check the path")
    return file


def require_writable(path: Path) -> None:
    if not path.parent.is_dir():
        raise ScanError(f"cannot write {path}: the folder {path.parent} does not exist; create it")
    if len(os.fsencode(path.name)) > (limit := os.pathconf(path.parent, "PC_NAME_MAX")):
        raise ScanError(
            f"cannot write {path}: its name is over {limit} bytes; choose a shorter one"
        )
    if not os.access(path.parent, os.W_OK | os.X_OK):
        raise ScanError(f"cannot write {path}: the folder is not writable; choose another")


def require_distinct(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    taken = {
        Path(source).expanduser().resolve(): "an input"
        for source in inputs
        if isinstance(source, str | os.PathLike)
    }
    for path in outputs:
        if use := taken.get(path.resolve()):
            raise ScanError(f"{path} is both an output and {use}; choose another output path")
        taken[path.resolve()] = "another output"


def require_file_name(path: Path) -> None:
    if path.is_dir():
        raise ScanError(f"{path} is a folder; give a file name")
    if path.exists() and not path.is_file():  # --force would put a file in its place
        raise ScanError(f"{path} is a pipe or device; give a file name")


def require_ending(option: str, path: PathLike | None, *endings: str) -> None:
    if path is not None and not str(path).lower().endswith(endings):
        raise UsageError(f"{option} {path} must end in {' or '.join(endings)}")


def new_output(path: PathLike, force: bool, inputs: Iterable[object]) -> Path:
    """Check, before any work, that a file can be written without the loss of another."""
    file = Path(path).expanduser()
    require_writable(file)
    require_distinct([file], inputs)
    require_file_name(file)
    if file.exists() and not force:
        raise ScanError(f"{file} exists; choose another path, or pass --force to replace it")
    return file


def new_plot(
    option: str,
    path: PathLike | None,
    force: bool,
    inputs: Iterable[object],
    beside: Path | None = None,
) -> Path | None:
    """Check a picture's path, if one was given. `beside` is the command's other output."""
    if path is None:
        return None
    require_ending(option, path, *PLOT_ENDINGS)
    file = new_output(path, force, inputs)
    require_distinct([file, beside] if beside else [], ())
    return file


def name_ending(path: Path) -> str:
    """Return as much of a file's name as leaves room for a prefix, whatever its letters."""
    return os.fsencode(path.name)[-100:].decode(errors="ignore")


@contextmanager
def written_whole(path: Path, tag: str | None = None) -> Iterator[Path]:
    """Yield a hidden path that becomes `path` if the block succeeds.

    A run that repeats a killed run's `tag` takes over its leftover.
    """
    partial = path.with_name(f".partial-{tag or os.getpid()}-{name_ending(path)}")
    try:
        partial.unlink(missing_ok=True)
        yield partial
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise ScanError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_together(contents: Iterable[tuple[Path, str | bytes]]) -> None:
    """Put no file in its place until all are written."""
    with ExitStack() as stack:
        for path, content in contents:
            data = content.encode() if isinstance(content, str) else content
            stack.enter_context(written_whole(path)).write_bytes(data)
