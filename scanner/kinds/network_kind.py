"""A network for one factor, such as D-SSCA, which scores the window around every base."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from scanner.core.bases import WINDOW
from scanner.core.errors import ScanError
from scanner.core.scores import Peaks
from scanner.engines import ENGINES, Entry
from scanner.engines.base import CONTEXT, Engine
from scanner.models.kind import FactorLogits, Kind
from scanner.models.model import Model
from scanner.models.network_spec import Design
from scanner.models.networks import architecture_of, is_fused

if TYPE_CHECKING:
    from torch import nn


class NetworkKind(Kind):
    """numba and torch are imported by the methods that need them, since `models` needs neither."""

    skips_hidden_windows = True

    def fault(self, model: Model) -> str | None:
        if model.card.keys() & {"factors", "output"}:
            return f"{model.architecture} has one factor"
        return architecture_of(model).fault(model)

    def window(self, model: Model) -> int:
        return Design.of(model).length

    def margin(self, model: Model) -> int:
        from scanner.kinds.box_peaks import REACH

        return REACH + CONTEXT

    def engines(self, model: Model) -> Mapping[str, Entry]:
        if not (named := architecture_of(model).engines(model)):
            raise ScanError(
                f"{model.name} was not trained on {WINDOW} bp, so it cannot slide along a genome; "
                "use it with `tfbs-scan score` and no --engine"
            )
        return {name: entry for name, entry in ENGINES.items() if (entry.like or name) in named}

    def call_peaks(self, scored: FactorLogits) -> Peaks:
        from scanner.kinds.box_peaks import call_peaks

        return call_peaks(scored.logits, scored.codes, scored.model.motif)

    def engine_for_sequences(self, model: Model) -> Engine | None:
        if is_fused(model):
            return None
        from scanner.engines.torchscript import WindowByWindow

        return WindowByWindow(model)

    def rescaled(self, model: Model, slope: float, intercept: float) -> Model:
        from scanner.models.layers import rescaled

        return rescaled(model, slope, intercept)

    def torch_module(self, model: Model) -> "nn.Module":
        from scanner.models.layers import BothStrands

        return BothStrands(model)


KIND = NetworkKind()
