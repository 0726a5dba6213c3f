"""numba compilation, with a cache that is safe to share between machines and versions."""

import ast
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import codegen, config

import scanner
from scanner.core.bases import Codes
from scanner.core.cache import cache_entry

Function = TypeVar("Function", bound=Callable[..., Any])

CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_PACKAGE = Path(scanner.__file__).parent
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def _imported(node: ast.AST, folder: Path) -> Iterator[Path]:
    """Yield the stem of each module of this package that may give a module in `folder` a global."""
    if isinstance(node, ast.ImportFrom) and node.level:
        stem = [folder, *folder.parents][node.level - 1].joinpath(*(node.module or "").split("."))
        yield from (stem, *(stem / alias.name for alias in node.names))
    elif isinstance(node, ast.Import | ast.ImportFrom):
        names = [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            names = [str(node.module), *(f"{node.module}.{name}" for name in names)]
        for first, *rest in (name.split(".") for name in names):
            if first == scanner.__name__:
                yield _PACKAGE.joinpath(*rest)
    elif isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from _imported(child, folder)


@functools.cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    source = path.read_bytes()
    return source, list(_imported(ast.parse(source), path.parent))


def _sources(path: Path, seen: dict[Path, bytes]) -> dict[Path, bytes]:
    """Collect a module's source, and that of every module of this package that it draws on."""
    if path not in seen and path.is_file():
        seen[path], stems = _read(path)
        for stem in stems:
            _sources(stem / "__init__.py", seen)
            _sources(stem.with_suffix(".py"), seen)
    return seen


@functools.cache
def _cache_folder(source: str) -> str:
    # numba notices edits to a function's own file but not to what it calls, and two kinds of CPU
    # that write one index at once can swap their code. A folder per source and CPU rules out both.
    digest = hashlib.sha256(f"{numba.__version__} {sys.version} {CPU_FEATURES}".encode())
    digest.update(b"".join(_sources(Path(source), {}).values()))
    return str(cache_entry("code", digest.hexdigest()[:24]))


@contextmanager
def numba_cache(source: str = __file__) -> Iterator[None]:
    """Keep the compiled form of functions defined inside this block in the user's cache."""
    users_folder, config.CACHE_DIR = config.CACHE_DIR, _cache_folder(source)
    try:
        yield
    finally:
        config.CACHE_DIR = users_folder


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and that runs without the GIL."""
    with numba_cache(function.__code__.co_filename):
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def read_only(codes: Codes) -> Codes:
    """Give a kernel one type: numba compiles again for each mix of read-only and contiguous."""
    view = codes.ravel().view()
    view.flags.writeable = False
    return view


def routine(function: Function) -> Function:
    """Compile a function that allocates nothing, to be inlined into the kernels that call it."""
    options = {"forceinline": True, "_nrt": False, "no_cpython_wrapper": True, **_OPTIONS}
    return cast(Function, numba.njit(no_cfunc_wrapper=True, **options)(function))
