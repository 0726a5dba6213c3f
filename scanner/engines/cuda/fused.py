"""The sliding form on the tensor cores."""

from scanner.core.errors import ScanError
from scanner.engines.cuda.gpu import GpuArray
from scanner.engines.cuda.gpu_engine import GpuCodes, GpuEngine
from scanner.engines.cuda.lanes import lay_out, record_tables
from scanner.engines.cuda.source import CHANNELS, FUSED_THREADS, SEGMENT, SHARED_BYTES
from scanner.engines.folding import fold
from scanner.models.model import Model
from scanner.models.networks.dssca import Sizes

_KERNELS = ("score_sequence", "score_shape")


class FusedGpuEngine(GpuEngine):
    PARTS = len(_KERNELS)

    @staticmethod
    def require_runs(model: Model) -> None:
        if max(Sizes.of(model.tensors)) > CHANNELS:
            raise ScanError(
                f"{model.name} has more than the {CHANNELS} filters of the fused GPU engine; "
                "--engine torchscript takes any number"
            )

    def _load(self, model: Model) -> None:
        folded = fold(model.tensors, channel_multiple=CHANNELS)
        self.bias = folded.bias
        self._tables = [self.gpu.upload(table) for table in record_tables()]
        self._weights = [self.gpu.upload(words) for words in lay_out(folded)]

    def _fill_shares(self, codes: GpuCodes, strands: range, shares: GpuArray) -> None:
        grid = -(-codes.windows // SEGMENT), len(strands)
        for part, kernel in enumerate(_KERNELS):
            inputs = codes.array, codes.length, strands.start
            branch = self._tables[part], self._weights[part], shares[part]
            self.gpu.launch(kernel, grid, FUSED_THREADS, *inputs, *branch, shared=SHARED_BYTES)
