"""CuPy, imported with its own CUDA's compiler, and its cache of kernels beside the others."""

import ctypes
import importlib.metadata
import os

from scanner.core.cache import cache_entry

# Its import makes a folder in the home directory, which compute nodes may not let it write.
os.environ.setdefault("CUPY_CACHE_DIR", str(cache_entry("code", "cupy")))

import cupy

__all__ = ["cuda_version", "cupy"]


def cuda_version() -> int:
    """Return the major version of the CUDA that CuPy was built for."""
    return cupy.cuda.driver.get_build_version() // 1000


# Unless a compiler is loaded already, CuPy takes CUDA 13's, which `cuda` or torch may have left.
if cuda_version() == 12:
    for _package in importlib.metadata.distributions(name="nvidia-cuda-nvrtc-cu12"):
        for _file in _package.files or ():
            if _file.name == "libnvrtc.so.12":
                ctypes.CDLL(str(_file.locate()))
