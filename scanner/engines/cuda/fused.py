"""The sliding form on the tensor cores."""

from scanner.core.errors import ScanError
from scanner.engines.cuda.gpu import GpuArray
from scanner.engines.cuda.gpu_engine import GpuCodes, GpuEngine
from scanner.engines.cuda.lanes import lay_out, record_tables
from scanner.engines.cuda.source import BLOCK_BYTES, MOST_WARPS, SEGMENT, WARP_BYTES, WARP_CHANNELS
from scanner.engines.folding import fold
from scanner.engines.pruning import prune
from scanner.models.model import Model
from scanner.models.networks.dssca import Sizes

_KERNELS = ("score_sequence", "score_shape")
_MOST_FILTERS = MOST_WARPS * WARP_CHANNELS


class FusedGpuEngine(GpuEngine):
    @staticmethod
    def require_runs(model: Model) -> None:
        if max(Sizes.of(model.tensors)) > _MOST_FILTERS:
            raise ScanError(
                f"{model.name} has more than the {_MOST_FILTERS} filters of the fused GPU engine; "
                "--engine torchscript takes any number"
            )

    def _load(self, model: Model) -> None:
        pruned = prune(fold(model.tensors), WARP_CHANNELS)
        branches = zip(
            _KERNELS, (pruned.sequence, pruned.shape), record_tables(), lay_out(pruned), strict=True
        )
        self._branches = [
            (kernel, branch.live // WARP_CHANNELS, self.gpu.upload(table), self.gpu.upload(words))
            for kernel, branch, table, words in branches
            if branch.live
        ]
        self.bias, self.parts = pruned.bias, len(self._branches)

    def _fill_shares(self, codes: GpuCodes, strands: range, shares: GpuArray) -> None:
        grid = -(-codes.windows // SEGMENT), len(strands)
        for part, (kernel, live_warps, table, words) in enumerate(self._branches):
            inputs = codes.array, codes.length, strands.start, table, words, live_warps
            threads, shared = 32 * len(words), BLOCK_BYTES + WARP_BYTES * len(words)
            self.gpu.launch(kernel, grid, threads, *inputs, shares[part], shared=shared)
