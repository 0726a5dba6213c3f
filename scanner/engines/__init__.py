"""Engines turn base codes into logits. They know arrays only: no files, no Dask, no zarr.

They are listed here by name, so that `--help` imports none of them.
"""

from typing import NamedTuple


class Entry(NamedTuple):
    on_cpu: str  # a subclass of `Engine`, as module:class within `scanner`
    on_gpu: str | None = None  # the same for a `GpuEngine`
    like: str | None = None  # an engine whose models it runs, if their architectures do not name it


# "auto" takes the first that can run a model.
ENGINES = {
    "fused": Entry("engines.cpu.sliding:FusedEngine", "engines.cuda.fused:FusedGpuEngine"),
    "torchscript": Entry(
        "engines.torchscript:TorchScriptEngine", "engines.cuda.gpu_torchscript:TorchScriptGpuEngine"
    ),
    "matrix": Entry("engines.matrices:MatrixEngine"),
}
