"""A factor's best peaks, and the density of its peaks along the contigs."""

import math
from typing import Any

import numpy as np

from scanner.results import PEAK, Peaks, probability
from scanner.store.layout import Layout
from scanner.view.content import Factor, Locus

TOP_PEAKS = 100
DENSITY_CONTIGS = 50
_DENSITY_BINS = 150  # along the longest contig, roughly: their width is a round number


def summarise(factor: Factor) -> dict[str, Any]:
    layout = factor.result.scan.layout
    scanned = np.unique(layout.regions[:, 0])
    longest = scanned[np.argsort(-layout.lengths[scanned], kind="stable")[:DENSITY_CONTIGS]]
    width = math.ceil(float(f"{layout.lengths[longest[0]] / _DENSITY_BINS:.2g}"))
    counts = {contig: np.zeros(-(-layout.lengths[contig] // width), int) for contig in longest}
    top, total = np.empty(0, PEAK), 0
    for block in factor.result.peak_blocks(factor.threshold):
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
        for contig, _, _, summit, logit, strand in peaks.tolist()
    ]


def opening_locus(summaries: list[dict[str, Any]], layout: Layout) -> tuple[int, Locus]:
    """Return the factor that has the best peak, and where; with no peak, the first scanned base."""
    best = {index: its["top"][0] for index, its in enumerate(summaries) if its["top"]}
    if best:
        index = max(best, key=lambda index: best[index]["logit"])
        return index, Locus(*best[index]["locus"])
    contig, start, _ = layout.regions[0].tolist()
    return 0, Locus.around(layout.names[contig], start, int(layout.lengths[contig]))
