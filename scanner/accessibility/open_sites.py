"""Open sites: what every accessibility file, of peaks or of signal, is reduced to."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers
from scanner.core.spans import merge
from scanner.genome.regions import contigs_of, places

OpenPeaks = NDArray[np.void]

# `contig` is a row of a list of names. Without `has_summit` the summit is only the midpoint.
OPEN_PEAK = np.dtype(
    [
        *((name, "<i8") for name in ("contig", "start", "end", "summit")),
        ("signal", "<f8"),
        ("has_summit", "?"),
    ]
)

MEGABASE = 1_000_000
SITES_PER_MEGABASE = 64  # as in the DNase sets behind the fits
SITE_FLANK = 75  # those sets' peaks are 150 bp wide
STRENGTHS = 12
UNRANKED = 3  # the strength of the median site
ARRAYS = "summits", "strengths", "blurs", "edges"
_MAX_BLUR = 100


def _joined(peaks: OpenPeaks) -> OpenPeaks:
    """Join overlapping peaks that name no summit, since their midpoints would be arbitrary."""
    peaks = peaks[places(peaks["contig"], peaks["start"]).argsort()]
    reach = np.maximum.accumulate(places(peaks["contig"], peaks["end"]))
    first = np.flatnonzero(places(peaks["contig"], peaks["start"]) >= np.r_[0, reach][:-1])
    joined = peaks[first]
    for column in ("end", "signal"):
        joined[column] = np.maximum.reduceat(peaks[column], first)
    joined["summit"] = (joined["start"] + joined["end"]) // 2
    return joined


def distinct(peaks: OpenPeaks) -> OpenPeaks:
    """Return one peak for each site, in order, however the file repeated or ordered them."""
    peaks = np.concatenate([peaks[peaks["has_summit"]], _joined(peaks[~peaks["has_summit"]])])
    summits = places(peaks["contig"], peaks["summit"])
    order = np.lexsort((peaks["end"], peaks["start"], summits))
    peaks, summits = peaks[order], summits[order]
    # Replicates put one site's summit a few bases apart. Each close run keeps its local maxima.
    close = (np.diff(summits) < SITE_FLANK) & peaks["has_summit"][1:] & peaks["has_summit"][:-1]
    rises = np.diff(peaks["signal"]) > 0
    return peaks[~(np.r_[close & rises, False] | np.r_[False, close & ~rises])[: len(peaks)]]


def megabases(peaks: OpenPeaks) -> float:
    """Count the megabases that hold a peak: a file may cover only a part of the genome.

    A contig's last one counts up to its last peak, since a scaffold may be far shorter.
    """
    last = np.full(peaks["contig"].max(initial=-1) + 1, MEGABASE - 1)
    last[peaks["contig"]] = 0
    np.maximum.at(last, peaks["contig"], peaks["summit"])
    begun = len(np.unique(places(peaks["contig"], peaks["summit"] // MEGABASE)))
    return max(begun - float((MEGABASE - 1 - last % MEGABASE).sum()) / MEGABASE, 1)


def strengths(peaks: OpenPeaks) -> Integers | None:
    """Grade peaks by their rank for each megabase that the file covers; None if all are equal.

    A deeper experiment adds weak peaks. That would move a quantile, but it leaves ranks alone.
    """
    _, level, counts = np.unique(-peaks["signal"], return_inverse=True, return_counts=True)
    if len(counts) < 2:
        return None
    share = (counts.cumsum() - counts / 2)[level] / (SITES_PER_MEGABASE * megabases(peaks))
    return np.clip(1 - 2 * np.log2(share), 0, STRENGTHS - 1).astype(np.int64)


@dataclass(frozen=True, eq=False)
class OpenSites:
    """On the axis of `places`, with the genome's contigs numbered in byte order."""

    summits: Integers  # sorted
    strengths: Integers  # from 0 to STRENGTHS - 1
    blurs: Integers  # how far the true summit is likely to be
    edges: Integers  # the start and end of each open stretch, in order
    is_ranked: bool

    @classmethod
    def of(cls, peaks: OpenPeaks, grades: Integers | None) -> Self:
        start, end, summits = (
            places(peaks["contig"], peaks[it]) for it in ("start", "end", "summit")
        )
        blurs = ((end - start) // 2 - SITE_FLANK) // 2 * ~peaks["has_summit"]
        order = summits.argsort(kind="stable")
        return cls(
            summits[order],
            np.full(len(peaks), UNRANKED) if grades is None else grades[order],
            blurs[order].clip(0, _MAX_BLUR),
            merge(np.column_stack([start, np.maximum(end, start + 1)])).ravel(),
            grades is not None,
        )

    @cached_property
    def checksum(self) -> str:
        content = b"".join(getattr(self, name).astype("<i8").tobytes() for name in ARRAYS)
        return hashlib.sha256(bytes([self.is_ranked]) + content).hexdigest()

    @property
    def contigs(self) -> list[int]:
        return np.unique(contigs_of(self.summits)).tolist()
