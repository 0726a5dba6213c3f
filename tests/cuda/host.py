"""The kernels' source, compiled with `host.h` and launched on the host."""

import ctypes
import functools
import hashlib
import mmap
import os
import platform
import re
import subprocess
import threading
from pathlib import Path

import numpy as np

from scanner.core.cache import cache_entry

# An index outside an array in a struct, or a misaligned vector, stops the process.
_FLAGS = ["-std=c++17", "-O2", "-ftree-vectorize", "-shared", "-fPIC", "-fno-strict-aliasing"]
_FLAGS += ["-fsanitize=alignment,bounds", "-fsanitize-undefined-trap-on-error"]
_FLAGS += ["-U_FORTIFY_SOURCE", "-fcf-protection=none", "-fno-semantic-interposition"]
_FLAGS += ["-fno-gnu-unique", "-Wl,-Bsymbolic"]
_FLAGS += ["-march=x86-64-v3"] if platform.machine() == "x86_64" else []
_ONE_AT_A_TIME = threading.Lock()  # the shim's state is global
_LIBC = ctypes.CDLL(None)


class _Launch(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint) for name in ("columns", "rows", "threads", "bytes", "backwards")),
        ("shared", ctypes.c_void_p),
        ("kinds", ctypes.c_char_p),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
    )


def allocate(shape, dtype):
    """Return memory that is all NaN, and ends where the process may neither read nor write."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    end = size + -size % mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, end + mmap.PAGESIZE), np.uint8)
    memory[:] = 255
    assert _LIBC.mprotect(ctypes.c_void_p(memory.ctypes.data + end), mmap.PAGESIZE, 0) == 0
    return memory[end - size : end].view(dtype).reshape(shape)


def kernel_names(source):
    return re.findall(r"__global__ void (?:__launch_bounds__\(.*\)\s+)?(\w+)\(", source)


@functools.cache
def build(source, architecture):
    shim = Path(__file__).with_name("host.h").read_text()
    text, found = re.subn(r'(?s)#line 1 "ptx.cuh".*?(?=#line)', lambda _: shim, source)
    assert found == 1
    text += "".join(f"EXPORT({kernel})\n" for kernel in kernel_names(source))
    command = ["g++", *_FLAGS, f"-D__CUDA_ARCH__={architecture}0", "-x", "c++", "-"]
    key = hashlib.sha256(repr((command, text)).encode()).hexdigest()[:24]
    library = cache_entry("code", key) / "kernels.so"
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        subprocess.run([*command, "-o", partial], input=text, text=True, check=True)
        partial.rename(library)
    return ctypes.CDLL(str(library))


def _argument(value):
    """Pass a value as CuPy does, which knows nothing of the kernel's parameters."""
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return "p", ctypes.c_void_p(value.ctypes.data)
    if isinstance(value, np.float32):
        return "f", ctypes.c_float(value)
    assert type(value) in (int, np.int64), f"no kernel takes a {type(value)}"
    return "i", ctypes.c_longlong(value)


def launch(library, name, grid, threads, arguments, shared_bytes, backwards):
    kinds, values = zip(*map(_argument, arguments), strict=True)
    pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    shared = allocate(shared_bytes, np.uint8)
    sizes = *(*grid, 1)[:2], threads, shared_bytes
    request = _Launch(*sizes, backwards, shared.ctypes.data, "".join(kinds).encode(), pointers)
    run = getattr(library, f"launch_{name}")
    run.restype = ctypes.c_bool
    with _ONE_AT_A_TIME:
        assert run(ctypes.byref(request)), f"{name} does not take {kinds} or {threads} threads"
