"""One GPU: its kernels, and the streams on which threads take turns with it."""

import functools
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from scanner.core.errors import ScanError
from scanner.engines.cuda.library import cupy
from scanner.engines.cuda.source import OPTIONS, kernel_source

GpuArray = Any  # a cupy.ndarray

_BLOCK_THREADS = 256
_MOST_SHARED_BYTES = 64 * 1024  # over 48 KB needs asking


class Gpu:
    """Arrays are made and kernels launched inside `stream`."""

    def __init__(self, device: str) -> None:
        self.name = device
        self.exclusive = threading.Lock()  # for work that may take much of the memory
        self.index = int(device.removeprefix("cuda:"))
        self._idle: deque[Any] = deque()
        self._kernels: dict[str, Any] = {}

    @contextmanager
    def stream(self) -> Iterator[None]:
        """Lend this thread a stream, so that its copies overlap the kernels of other threads.

        Streams are reused because CuPy pools freed memory by stream.
        """
        with self._current():
            try:
                stream = self._idle.pop()
            except IndexError:
                stream = cupy.cuda.Stream()
            try:
                with stream:
                    yield
                stream.synchronize()
            except cupy.cuda.memory.OutOfMemoryError as error:
                raise ScanError(
                    f"{self.name} ran out of memory; free some, or lower --workers or --chunk"
                ) from error
            finally:
                self._idle.append(stream)

    @contextmanager
    def _current(self) -> Iterator[None]:
        # Leaving CuPy's own `with` goes back to GPU 0, and so opens it even if it is another's.
        previous = cupy.cuda.Device() if cupy.cuda.driver.ctxGetCurrent() else None
        cupy.cuda.Device(self.index).use()
        try:
            yield
        finally:
            if previous is not None:
                previous.use()

    def __str__(self) -> str:
        return f"{self.name} ({cupy.cuda.runtime.getDeviceProperties(self.index)['name'].decode()})"

    def free_bytes(self) -> int:
        return cupy.cuda.Device(self.index).mem_info[0]

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> GpuArray:
        return cupy.empty(shape, dtype)

    def upload(self, array: NDArray[Any]) -> GpuArray:
        # Kernels ignore strides.
        return cupy.asarray(np.ascontiguousarray(array), blocking=True)

    def launch(
        self, name: str, grid: tuple[int, ...], threads: int, *arguments: Any, shared: int = 0
    ) -> None:
        """Queue a kernel. An int is passed in 64 bits, and a float must be `np.float32`."""
        if name not in self._kernels:
            kernel = cupy.RawKernel(kernel_source(), name, OPTIONS)
            try:
                kernel.compile()
            except cupy.cuda.compiler.CompileException as error:
                # The log ends with a count of the errors, which says nothing.
                causes = [line for line in str(error).splitlines() if "error" in line]
                raise RuntimeError(f"the kernels do not compile: {[*causes, error][0]}") from error
            if shared:
                kernel.max_dynamic_shared_size_bytes = _MOST_SHARED_BYTES
            self._kernels[name] = kernel
        self._kernels[name](grid, (threads,), arguments, shared_mem=shared)

    def for_each(self, name: str, items: int, *arguments: Any) -> None:
        """Queue a kernel that takes one thread an item."""
        if items:
            self.launch(name, (-(-items // _BLOCK_THREADS),), _BLOCK_THREADS, *arguments)


open_gpu = functools.cache(Gpu)
