"""The engines by name. This lies outside `scanner.engines` so that --help needs no numpy."""

from typing import NamedTuple


class Entry(NamedTuple):
    on_cpu: str  # a subclass of `Engine`, as module:class within `scanner.engines`
    on_card: str | None = None  # the same for a `CardEngine`
    like: str | None = None  # an engine whose models it runs, if their architectures do not name it


# "auto" takes the first that can run a model.
ENGINES = {
    "fused": Entry("cpu.engine:FusedEngine", "cuda.fused:FusedCardEngine"),
    "torchscript": Entry("torchscript:TorchScriptEngine", "cuda.torchscript:TorchScriptCardEngine"),
    "matrix": Entry("matrix:MatrixEngine"),
}
