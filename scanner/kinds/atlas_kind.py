"""The atlas: one network for hundreds of factors, which scores a window every 40 bp."""

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING

from scanner.core.errors import ScanError, UsageError, first_few
from scanner.core.scores import DEFAULT_BIN, FLOOR_LOGIT, Peaks
from scanner.engines import Entry
from scanner.models.atlas_layout import FLANK, STEP, VIEW, check_weights, with_lines
from scanner.models.kind import FactorLogits, Kind
from scanner.models.model import Model

if TYPE_CHECKING:
    from torch import nn

logger = logging.getLogger(__name__)

_ON_GPU = "engines.atlas_torchscript:GpuAtlas"
_ENGINES = {
    "fused": Entry("engines.atlas:CpuAtlas", _ON_GPU),
    "torchscript": Entry("engines.atlas_torchscript:TorchScriptAtlas", _ON_GPU),
}


class AtlasKind(Kind):
    step = STEP
    scan_overhead = 1.6
    bytes_per_value = 0.18
    peaks_per_base = 0.00016

    def fault(self, model: Model) -> str | None:
        try:
            check_weights(model.tensors)
        except ScanError as fault:
            return str(fault)
        if max(model.outputs) >= len(model.tensors["output"]):
            return "one of its factors has no output"
        return None

    def window(self, model: Model) -> int:
        return VIEW

    def margin(self, model: Model) -> int:
        from scanner.kinds.motif_peaks import REACH

        return REACH + FLANK + STEP

    def engines(self, model: Model) -> Mapping[str, Entry]:
        return _ENGINES

    def check_scan(self, models: list[Model], bin: int, strand: str) -> None:
        names = first_few([model.name for model in models])
        if strand != "both":
            raise UsageError(
                f"the atlas, which scores {names}, reads both strands alike; "
                "leave out --strand, or give --network dssca"
            )
        if bin < DEFAULT_BIN:
            logger.warning(
                f"the atlas scores {names} every {STEP} bp, so the track has steps that wide; "
                "--network dssca scores every base"
            )

    def call_peaks(self, scored: FactorLogits) -> Peaks:
        from scanner.kinds.motif_peaks import call_motif_peaks

        motif = scored.model.motif
        return call_motif_peaks(scored.logits, STEP, scored.codes, motif, FLOOR_LOGIT)

    def rescaled(self, model: Model, slope: float, intercept: float) -> Model:
        return Model(with_lines(model.tensors, [slope], [intercept]), model.card)

    def torch_module(self, model: Model) -> "nn.Module":
        from scanner.models.atlas_network import BlendedViews

        return BlendedViews(model)


KIND = AtlasKind()
