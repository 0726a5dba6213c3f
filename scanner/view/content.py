"""What the page, the session and the hub all show: each factor's files and its best peaks."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scanner.core.scores import PEAK, Peaks, probability
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model
from scanner.store.layout import Layout
from scanner.store.queries import Store
from scanner.store.results import Result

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
        colour = _COLOURS[len(factors) % len(_COLOURS)]
        threshold = _threshold(store, result.model, cut_off)
        factors[stem.lower()] = ShownFactor(result, threshold, stem, colour, cut_off.indirect)
    return list(factors.values())


TOP_PEAKS = 100
DENSITY_CONTIGS = 50
_DENSITY_BINS = 150  # along the longest contig, roughly: their width is a round number


def summarise(factor: ShownFactor) -> dict[str, Any]:
    layout = factor.result.scan.layout
    scanned = np.unique(layout.regions[:, 0])
    longest = scanned[np.argsort(-layout.lengths[scanned], kind="stable")[:DENSITY_CONTIGS]]
    width = math.ceil(float(f"{layout.lengths[longest[0]] / _DENSITY_BINS:.2g}"))
    counts = {contig: np.zeros(-(-layout.lengths[contig] // width), int) for contig in longest}
    top, total = np.empty(0, PEAK), 0
    for block in factor.result.peak_blocks(factor.threshold, factor.indirect):
        total += len(block)
        top = np.concatenate([top, block])
        top = top[np.argsort(-top["logit"], kind="stable")[:TOP_PEAKS]]
        for contig, bins in counts.items():
            np.add.at(bins, block["summit"][block["contig"] == contig] // width, 1)
    return {
        "peaks": total,
        "threshold": factor.threshold,
        "top": _describe(top, layout),
        "contigs": len(scanned),
        "bin": width,
        "density": [
            {"contig": layout.names[contig], "counts": bins.tolist()}
            for contig, bins in counts.items()
        ],
    }


def _describe(peaks: Peaks, layout: Layout) -> list[dict[str, Any]]:
    return [
        {
            "locus": Locus.around(layout.names[contig], summit, int(layout.lengths[contig])),
            "summit": summit,
            "strand": ".+-"[strand],
            "probability": float(probability(logit)),
            "logit": logit,
        }
        for contig, _, _, summit, logit, strand, _ in peaks.tolist()
    ]


def opening_locus(summaries: list[dict[str, Any]], layout: Layout) -> tuple[int, Locus]:
    """Return the factor that has the best peak, and where; with no peak, the first scanned base."""
    best = {index: its["top"][0] for index, its in enumerate(summaries) if its["top"]}
    if best:
        index = max(best, key=lambda index: best[index]["logit"])
        return index, Locus(*best[index]["locus"])
    contig, start, _ = layout.regions[0].tolist()
    return 0, Locus.around(layout.names[contig], start, int(layout.lengths[contig]))
