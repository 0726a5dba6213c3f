"""CuPy, imported so that its cache of compiled kernels lies beside the others."""

import os

from scanner.cache import cache_entry

# Its import makes a folder in the home directory, which compute nodes may not let it write.
os.environ.setdefault("CUPY_CACHE_DIR", str(cache_entry("code", "cupy")))

import cupy

__all__ = ["cupy"]
