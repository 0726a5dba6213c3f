"""A weight matrix, whose scores have exact p-values, and of which a scan keeps every hit."""

import logging
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from scanner.core.errors import ScanError, UsageError
from scanner.core.scores import PEAK_FLOOR, Peaks, probability
from scanner.engines import ENGINES, Entry
from scanner.engines.base import Logits
from scanner.kinds import network_kind
from scanner.models.card import MAX_MOTIF_WIDTH
from scanner.models.cutoffs import CutOff
from scanner.models.kind import FactorLogits, Kind
from scanner.models.model import Model, Motif
from scanner.models.weight_matrix import (
    DEFAULT_P_VALUE,
    FLOOR_P_VALUE,
    HALF_BOUND_P_VALUE,
    STEPS,
    WeightMatrix,
    matrix_fault,
)

if TYPE_CHECKING:
    from scanner.engines.matrices import MatrixEngine

logger = logging.getLogger(__name__)

_MAX_LOGIT = 25  # beyond it, float64 probabilities cannot tell neighbouring scores apart


class MatrixKind(Kind):
    factors_per_scan = 256  # more would need smaller chunks, which are slower to export
    scan_overhead = 4
    bytes_per_value = 0.1
    has_p_values = is_baseline = True
    shared_cell_type_fit = "matrix"

    def fault(self, model: Model) -> str | None:
        return matrix_fault(model)

    def window(self, model: Model) -> int:
        return WeightMatrix.of(model).width

    def margin(self, model: Model) -> int:
        return network_kind.KIND.margin(model)  # in a cell type it has a network's peaks

    def engines(self, model: Model) -> Mapping[str, Entry]:
        return {"matrix": ENGINES["matrix"]}

    def choose_engine(self, model: Model, name: str) -> str:
        return "matrix"  # --engine may be meant for the networks beside it

    def call_peaks(self, scored: FactorLogits) -> Peaks:
        from scanner.kinds.matrix_hits import call_hits

        model, engine, codes, logits, strand = scored
        if not self.keeps_hits(model):
            return network_kind.KIND.call_peaks(scored)
        return call_hits(logits, codes, cast("MatrixEngine", engine), strand, model.card["floor"])

    def sequence_length(self, model: Model) -> None:
        return None

    def keeps_hits(self, model: Model) -> bool:
        return "cell_type" not in model.card

    def for_scan(self, model: Model, cut_off: CutOff) -> Model:
        """Note the logit down to which the scan keeps hits."""
        floor = WeightMatrix.of(model).logit_or_best(FLOOR_P_VALUE)
        return model.with_card(floor=min(floor, _lowest_logit(model, cut_off)))

    def threshold(self, model: Model, cut_off: CutOff) -> float:
        logit, matrix = _lowest_logit(model, cut_off), WeightMatrix.of(model)
        if logit < (floor := model.card.get("floor", logit)):
            raise ScanError(
                f"the scan kept the hits of {model.name} down to a p-value of "
                f"{matrix.p_values([floor]).item():.3g}; scan again with this cut-off and --force"
            )
        if abs(logit) > _MAX_LOGIT + 1:
            raise UsageError(
                f"the cut-off of {model.name} lies at a logit of {logit:.0f}, where occupancy "
                "cannot tell sites apart; choose a --mu that brings it nearer to 0"
            )
        if logit > matrix.best_logit and self.keeps_hits(model):
            logger.warning(f"no site of {model.name} can reach the cut-off")
        return probability(logit - 0.5 / STEPS).item()

    def motif(self, model: Model) -> Motif | None:
        matrix = WeightMatrix.of(model)
        if matrix.has_pairs or matrix.width > MAX_MOTIF_WIDTH:
            return None
        min_bits = matrix.bits(matrix.logit_or_best(FLOOR_P_VALUE))
        return Motif(matrix.steps / STEPS / math.log(2), min_bits)

    def for_cell_type(self, model: Model) -> Model:
        """It has peaks then, at any cut-off, and its own sites place their summits."""
        motif = self.motif(model)
        return model.with_card(floor=math.log(PEAK_FLOOR) - 1, motif=motif and motif.as_card())

    def as_network_logits(self, model: Model, logits: Logits) -> Logits:
        from scanner.kinds.matrix_hits import as_boxes

        return as_boxes(logits, np.float32(-_half_bound_logit(model)))

    def summary(self, model: Model) -> dict[str, Any]:
        """Its information, best score and cut-off are in bits."""
        matrix = WeightMatrix.of(model)
        cut_off = matrix.logit_or_best(DEFAULT_P_VALUE)
        return {
            "name": model.name,
            "width": matrix.width,
            "consensus": matrix.consensus,
            "information": model.card.get("information"),
            "best_score": round(matrix.bits(matrix.best_logit), 3),
            "cut_off": round(matrix.bits(cut_off), 3),
            "p_value": float(f"{matrix.p_values([cut_off]).item():.4g}"),
            "mu": round(matrix.mu, 3),
        }

    def details(self, model: Model) -> dict[str, str]:
        return {name: str(it) for name, it in self.summary(model).items() if it is not None}


def _lowest_logit(model: Model, cut_off: CutOff) -> float:
    """Return the lowest logit that passes, in whole steps."""
    matrix = WeightMatrix.of(model)
    if cut_off.p_value is not None:
        return min(matrix.logit_at(cut_off.p_value), matrix.best_logit + 1 / STEPS)
    if not cut_off.is_chosen and model.threshold is None:
        return matrix.logit_or_best(DEFAULT_P_VALUE)
    threshold = cut_off.by_card(model)
    odds = threshold / (1 - threshold) if threshold < 1 else math.exp(_MAX_LOGIT)
    return math.ceil(math.log(odds) * STEPS) / STEPS


@lru_cache(maxsize=10_000)
def _half_bound_logit(model: Model) -> float:
    """Measure from a fixed p-value, whatever μ the user chose."""
    return WeightMatrix.of(model).logit_or_best(HALF_BOUND_P_VALUE)


KIND = MatrixKind()
