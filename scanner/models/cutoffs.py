"""The probability that a peak must reach."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from scanner.core.errors import ScanError, UsageError, first_few
from scanner.core.scores import PEAK_FLOOR
from scanner.models.card import CutOffRow
from scanner.models.model import Model

logger = logging.getLogger(__name__)

FALLBACK_THRESHOLD = 0.5


@dataclass(frozen=True)
class CutOff:
    """`--threshold` or `--precision`, and for matrices first `--p-value`; else each model's own.

    With `indirect`, the peaks that are no own sites count too.
    """

    threshold: float | None = None
    precision: float | None = None
    p_value: float | None = None
    indirect: bool = False

    def __post_init__(self) -> None:
        if self.threshold is not None and self.precision is not None:
            raise UsageError("give --threshold or --precision, not both")
        if self.threshold is not None and not PEAK_FLOOR <= self.threshold <= 1:
            raise UsageError(
                f"--threshold must lie between {PEAK_FLOOR} and 1, not {self.threshold}"
            )
        if self.precision is not None and not 0 < self.precision <= 1:
            raise UsageError(f"--precision must lie between 0 and 1, not {self.precision}")
        if self.p_value is not None and not 0 < self.p_value <= 1:
            raise UsageError(f"--p-value must lie between 0 and 1, not {self.p_value}")

    @property
    def is_chosen(self) -> bool:
        return (self.threshold, self.precision, self.p_value) != (None, None, None)

    def require_use(self, models: Sequence[Model]) -> None:
        """Refuse an option that none of the models would heed."""
        if self.p_value is None:
            return
        if any("cell_type" in model.card for model in models):
            raise UsageError("--p-value is for the sequence alone, not for --accessibility")
        if not any(model.kind.has_p_values for model in models):
            raise UsageError("--p-value is for weight matrices; for a network, use --threshold")
        if (self.threshold or self.precision) and all(model.kind.has_p_values for model in models):
            raise UsageError("give a matrix one cut-off: --p-value or --threshold")

    def too_imprecise(self, models: Sequence[Model], in_bulk: Collection[str]) -> list[str]:
        """Name those of "all" or of a file that cannot give `--precision`, if any model can.

        Among hundreds of factors there is always one, which must not stop the others.
        """
        unable = []
        for model in models if self.precision else ():
            try:
                if model.name in in_bulk and not (self.p_value and model.kind.has_p_values):
                    self.by_card(model)
            except ScanError:
                unable.append(model.name)
        return unable if len(unable) < len(models) else []

    def notice_imprecise(self, names: Collection[str]) -> None:
        if names:
            logger.warning(
                f"leaving out the peaks of {len(names):,} factor(s) that cannot promise a "
                f"precision of {self.precision}: {first_few(names)}"
            )

    def for_model(self, model: Model) -> float:
        return model.kind.threshold(model, self)

    def by_card(self, model: Model) -> float:
        """Return the probability given, or else the one that the model's measurements call for."""
        if self.precision is not None:
            return _threshold_at(self.precision, model, self.indirect)
        if self.threshold is None and model.threshold is None:
            logger.warning(f"{model.name} has no cut-off of its own; using {FALLBACK_THRESHOLD}")
        return self.threshold or model.threshold or FALLBACK_THRESHOLD


def _assured_precision(row: CutOffRow) -> float:
    """Return Wilson's bound one standard error down, lest a lucky row be chosen."""
    share, peaks = row["precision"], row["peaks"]
    spread = math.sqrt(share * (1 - share) * peaks + 0.25)
    return math.floor(100 * (share * peaks + 0.5 - spread) / (peaks + 1)) / 100


def _threshold_at(precision: float, model: Model, indirect: bool) -> float:
    """Return the lowest cut-off in the model's table that is at least this precise."""
    of_all = model.card.get("indirect_cut_offs") if model.own_sites else None
    rows = of_all if indirect and model.own_sites else model.card.get("cut_offs")
    if of_all and not rows:
        raise ScanError(
            f"{model.name} has too few own sites to measure a precision; "
            "use --threshold, or add --indirect"
        )
    if not rows:
        raise ScanError(f"{model.name} holds no measured precision; use --threshold")
    if enough := [row["threshold"] for row in rows if _assured_precision(row) >= precision]:
        return min(enough)
    best = max(rows, key=_assured_precision)
    raise ScanError(
        f"{model.name} cannot promise a precision of {precision}; the best that rests on enough "
        f"peaks is {_assured_precision(best)}, at --threshold {best['threshold']}"
    )
