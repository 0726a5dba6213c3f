"""What the page, the session and the hub all show: the factors, and where they open."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from scanner.core.scores import Peaks
from scanner.exports.peak_files import peak_names
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model
from scanner.store.layout import Layout
from scanner.store.queries import Store
from scanner.store.results import Result

HUB = "hub"  # the subfolder that holds the tracks and peaks, so that it can move on its own
SHOWN_AT_FIRST = 4  # factors; the others are a click away
COLOURS = ("0,114,178", "213,94,0", "0,158,115", "170,68,153", "178,124,0", "70,70,70")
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
class ShownFactor:
    result: Result
    threshold: float
    stem: str  # fit for a file name, a URL and a UCSC track name
    colour: str
    indirect: bool = False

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

    def peak_blocks(self) -> Iterator[Peaks]:
        return self.result.peak_blocks(self.threshold, self.indirect)


def identifier(name: str) -> str:
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _threshold(store: Store, model: Model, cut_off: CutOff) -> float:
    """Follow the scan for a factor on which no option bears, as --p-value does on no network."""
    is_asked = (
        cut_off.threshold or cut_off.precision or (cut_off.p_value and model.kind.has_p_values)
    )
    scanned = None if is_asked else store.scan_threshold(model.name)
    return cut_off.for_model(model) if scanned is None else scanned


def list_factors(store: Store, results: Sequence[Result], cut_off: CutOff) -> list[ShownFactor]:
    factors: dict[str, ShownFactor] = {}
    for result in results:
        stem = identifier(result.model.name)
        while stem.lower() in factors:
            stem += "_"
        colour = COLOURS[len(factors) % len(COLOURS)]
        threshold = _threshold(store, result.model, cut_off)
        factors[stem.lower()] = ShownFactor(result, threshold, stem, colour, cut_off.indirect)
    return list(factors.values())


def summarise(factor: ShownFactor) -> dict[str, Any]:
    """Count the peaks, and describe the best."""
    total, tops = 0, []
    for block in filter(len, factor.peak_blocks()):
        total += len(block)
        tops.append(block[[block["logit"].argmax()]])
    if not tops:
        return {"peaks": 0, "best": None}
    top, layout = max(tops, key=lambda it: it["logit"][0]), factor.result.scan.layout
    contig, summit, logit = (top[column].item() for column in ("contig", "summit", "logit"))
    locus = Locus.around(layout.names[contig], summit, int(layout.lengths[contig]))
    (name,) = peak_names(factor.result, top)
    return {"peaks": total, "best": {"locus": locus, "name": name, "logit": logit}}


class Opening(NamedTuple):
    factor: int
    locus: Locus
    peak: str | None  # its name


def opening_of(summaries: list[dict[str, Any]], layout: Layout) -> Opening:
    """Find the best peak of all, or without one the first scanned base."""
    best = {index: its["best"] for index, its in enumerate(summaries) if its["best"]}
    if best:
        index = max(best, key=lambda index: best[index]["logit"])
        return Opening(index, Locus(*best[index]["locus"]), best[index]["name"])
    contig, start, _ = layout.regions[0].tolist()
    return Opening(0, Locus.around(layout.names[contig], start, int(layout.lengths[contig])), None)
