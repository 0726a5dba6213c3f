"""What the page, the session and the hub all show."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scanner.models.cutoff import CutOff
from scanner.models.model import Model
from scanner.store.result import Result
from scanner.store.store import Store

HUB = "hub"  # the subfolder that holds the tracks and peaks, so that it can move on its own
SHOWN_AT_FIRST = 4  # factors; the others are a click away
_COLOURS = ("0,114,178", "213,94,0", "0,158,115", "170,68,153", "178,124,0", "70,70,70")
_MARGIN = 300


class Locus(NamedTuple):
    contig: str
    start: int
    end: int

    @classmethod
    def around(cls, contig: str, base: int, length: int) -> "Locus":
        return cls(contig, max(base - _MARGIN, 0), min(base + _MARGIN + 1, length))

    def __str__(self) -> str:
        return f"{self.contig}:{self.start + 1}-{self.end}"


@dataclass(frozen=True)
class Factor:
    result: Result
    threshold: float
    stem: str  # fit for a file name, a URL and a UCSC track name
    colour: str

    @property
    def name(self) -> str:
        return "".join(letter if letter.isprintable() else " " for letter in self.result.model.name)

    @property
    def track(self) -> str | None:
        """The bigWig, from the view's folder."""
        return f"{HUB}/{self.stem}.bw" if self.result.scan.record.has_track else None

    @property
    def peaks(self) -> str:
        return f"{HUB}/{self.stem}.bb"

    @property
    def summary(self) -> str:
        return f"summaries/{self.stem}.json"


def identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _threshold(store: Store, model: Model, cut_off: CutOff) -> float:
    """Follow the scan for a factor on which no option bears, as --p-value does on no network."""
    is_asked = cut_off.threshold or cut_off.precision or (cut_off.p_value and model.is_matrix)
    scanned = None if is_asked else store.scan_threshold(model.name)
    return cut_off.for_model(model) if scanned is None else scanned


def list_factors(store: Store, results: Sequence[Result], cut_off: CutOff) -> list[Factor]:
    factors: dict[str, Factor] = {}
    for result in results:
        stem = identifier(result.model.name)
        while stem.lower() in factors:
            stem += "_"
        colour = _COLOURS[len(factors) % len(_COLOURS)]
        threshold = _threshold(store, result.model, cut_off)
        factors[stem.lower()] = Factor(result, threshold, stem, colour)
    return list(factors.values())
