"""NVIDIA's run-time compiler, from its wheel, called as CuPy calls it. It needs no gpu."""

import ctypes
from importlib.metadata import files

_CUPY_OPTIONS = ["-ftz=true", "--device-as-default-execution-space"]


def _library(prefix):
    (file,) = (file for file in files("nvidia-cuda-nvrtc") if file.name.startswith(prefix))
    return ctypes.CDLL(str(file.locate()))


def compile_cubin(source, options, architecture):
    """Return the machine code, or b"" on failure, and the log with the assembler's report."""
    _library("libnvrtc-builtins.so")  # NVRTC opens it by name, which works once it is loaded
    nvrtc, program = _library("libnvrtc.so"), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.encode("ascii"), b"all.cu", 0, None, None
    )
    words = [*options, *_CUPY_OPTIONS, f"-arch=sm_{architecture}", "--ptxas-options=-v"]
    array = (ctypes.c_char_p * len(words))(*(word.encode() for word in words))
    nvrtc.nvrtcCompileProgram(program, len(words), array)

    def fetch(name):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{name}Size")(program, ctypes.byref(size))
        content = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{name}")(program, content)
        return content.raw

    cubin, log = fetch("CUBIN"), fetch("ProgramLog").decode()
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return cubin, log
