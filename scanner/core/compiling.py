"""numba compilation that does no work twice, with a cache that machines and versions can share."""

import ast
import functools
import hashlib
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, codegen, compiler, config, registry, types
from numba.core.runtime import rtsys

import scanner
from scanner.core.bases import Codes
from scanner.core.cache import cache_entry

Function = TypeVar("Function", bound=Callable[..., Any])

CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
_PACKAGE = Path(scanner.__file__).parent
_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_AFTER_IMPORTS = re.compile(rb"\n\n\n(?:def |class |@)")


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
    imports = _AFTER_IMPORTS.split(source, maxsplit=1)[0]  # to parse all would slow every start
    return source, list(_imported(ast.parse(imports), path.parent))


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


class _Cache(caching.FunctionCache):
    """Keeps a function's machine code in the user's cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        users_folder = config.CACHE_DIR
        config.CACHE_DIR = _cache_folder(function.__code__.co_filename)
        try:
            super().__init__(function)
        finally:
            config.CACHE_DIR = users_folder

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all that it can compile, which takes a third of a short run.
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _PartLibrary(codegen.JITCodeLibrary):
    """Leaves optimising and machine code to the kernel, which would do both again."""

    def _optimize_functions(self, module: Any) -> None:
        # Reference counts must be pruned early, or they keep loops from being vectorised.
        if any(function.name == "NRT_decref" for function in module.functions):
            super()._optimize_functions(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _PartLibrary(state.targetctx.codegen(), function.__qualname__)
        result = super().compile_extra(function)
        key = object().__dir__  # callers find a function by its entry point, which must be built in
        state.targetctx.insert_user_function(key, result.fndesc, [result.library])
        return result._replace(entry_point=key)


class _Part(registry.CPUDispatcher):
    """A function as compiled code calls it."""

    def __init__(self, function: Callable[..., Any], **options: bool) -> None:
        options |= _OPTIONS | {"no_cpython_wrapper": True}
        super().__init__(function, {}, options, _PartCompiler)

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile once for all integers, and not again for each constant that a caller gives."""
        plain = (types.unliteral(it) if isinstance(it, types.IntegerLiteral) else it for it in args)
        return super().get_call_template(tuple(plain), kws)


class _Kernel(registry.CPUDispatcher):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function, {}, _OPTIONS)
        self._cache, self._part = _Cache(function), _Part(function)

    @property
    def _numba_type_(self) -> Any:
        return self._part._numba_type_

    def __reduce__(self) -> str:
        """Pickle it by name, like any function."""
        return str(self.__qualname__)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and that runs without the GIL."""
    return cast(Function, _Kernel(function))


def routine(function: Function) -> Function:
    """Compile a function that allocates nothing, to be inlined into the kernels that call it."""
    return cast(Function, _Part(function, forceinline=True, _nrt=False))


def read_only(codes: Codes) -> Codes:
    """Give a kernel one type: numba compiles again for each mix of read-only and contiguous."""
    view = codes.ravel().view()
    view.flags.writeable = False
    return view
