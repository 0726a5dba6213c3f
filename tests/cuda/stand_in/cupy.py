"""The part of CuPy that the engines use, over `host`, and stricter than the real one.

A stream does nothing until something waits for it, and an array can be used only on its own gpu.
"""

import threading
from collections import Counter
from dataclasses import dataclass, field
from types import SimpleNamespace

import host
import numpy as np


@dataclass
class Machine:
    """What a test may change, and what it may see."""

    capabilities: tuple = ("90",)
    toolkit: int = 13  # of the compiler
    built_for: int = 13
    busy: tuple = ()  # gpus on which no context opens
    opened: set = field(default_factory=set)  # gpus with a context
    free_bytes: int = 2**30  # also the largest array
    warps_backwards: bool = False
    spoilt: tuple = ()  # kernels that write zeros, once the launches number `sound_launches`
    sound_launches: int = 0
    launches: list = field(default_factory=list)  # of (gpu, kernel)
    bytes_copied: Counter = field(default_factory=Counter)  # "up" and "down"


machine = Machine()


class _Current(threading.local):
    gpu = None
    stream = None


_current = _Current()


class OutOfMemoryError(MemoryError):
    pass


class CompileException(Exception):
    pass


class Device:
    def __init__(self, device=None):
        self.id = (_current.gpu or 0) if device is None else device

    @property
    def mem_info(self):
        return machine.free_bytes, 2**36

    def use(self):
        assert self.id < len(machine.capabilities)
        if self.id in machine.busy:
            raise RuntimeError("cudaErrorDevicesUnavailable: CUDA-capable device(s) is/are busy")
        machine.opened.add(self.id)
        _current.gpu = self.id


class Stream:
    def __init__(self):
        self.gpu, self.queue, self._in_use = _current.gpu, [], threading.Lock()

    def __enter__(self):
        assert self.gpu == _current.gpu and self._in_use.acquire(blocking=False)
        _current.stream = self

    def __exit__(self, *_):
        _current.stream = None
        self._in_use.release()

    def synchronize(self):
        while self.queue:
            *launch, is_spoilt = self.queue.pop(0)
            host.launch(*launch)
            if is_spoilt:
                launch[4][-1][...] = 0  # the last argument is a kernel's output


class ndarray:
    def __init__(self, values, gpu):
        self._values, self._gpu = values, gpu

    def values(self):
        assert self._gpu == _current.gpu == _current.stream.gpu
        return self._values

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        return ndarray(self._values[index], self._gpu)

    def get(self, out=None):
        _current.stream.synchronize()
        values = self.values()
        out = np.empty_like(values) if out is None else out
        assert out.flags.c_contiguous and (out.dtype, out.shape) == (values.dtype, values.shape)
        machine.bytes_copied["down"] += values.nbytes
        out[...] = values
        return out

    def __dlpack_device__(self):
        return self._values.__dlpack_device__()

    def __dlpack__(self, **options):
        _current.stream.synchronize()
        return self.values().__dlpack__(**options)


def empty(shape, dtype):
    if (size := np.prod(shape) * np.dtype(dtype).itemsize) > machine.free_bytes:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes")
    return ndarray(host.allocate(shape, dtype), _current.gpu)


def asarray(a, *, blocking):
    assert blocking and a.flags.c_contiguous
    array = empty(a.shape, a.dtype)
    array.values()[...] = a
    machine.bytes_copied["up"] += a.nbytes
    return array


class RawKernel:
    def __init__(self, code, name, options):
        self._code, self._name, self._gpu = code, name, _current.gpu
        self.max_dynamic_shared_size_bytes = 48 * 1024

    def compile(self):
        self._library = host.build(self._code, machine.capabilities[self._gpu])

    def __call__(self, grid, block, args, *, shared_mem):
        assert self._gpu == _current.gpu and {type(grid), type(block), type(args)} == {tuple}
        assert min(grid) > 0 and shared_mem <= self.max_dynamic_shared_size_bytes <= 64 * 1024
        values = [its.values() if isinstance(its, ndarray) else its for its in args]
        assert not any(isinstance(its, np.ndarray) for its in args)
        is_spoilt = self._name in machine.spoilt and len(machine.launches) >= machine.sound_launches
        machine.launches.append((self._gpu, self._name))
        launch = self._library, self._name, grid, *block, values, shared_mem
        _current.stream.queue.append((*launch, machine.warps_backwards, is_spoilt))


def _device_count():
    if not machine.capabilities:
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return len(machine.capabilities)


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    set_allocator=lambda allocator: None,  # there is no pool to turn off
    compiler=SimpleNamespace(CompileException=CompileException),
    driver=SimpleNamespace(
        ctxGetCurrent=lambda: _current.gpu is not None,
        get_build_version=lambda: machine.built_for * 1000,
    ),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    nvrtc=SimpleNamespace(getVersion=lambda: (machine.toolkit, 0)),
    runtime=SimpleNamespace(
        getDeviceCount=_device_count,
        getDeviceProperties=lambda device: {"name": b"stand-in"},
        deviceGetAttribute=lambda which, device: int(machine.capabilities[device][which - 75]),
    ),
)
