"""Peaks from logits that lie tens of bases apart, placed to the base by the factor's motif.

A site raises the few steps around it. Each such hill has one summit: on the best match of the motif
nearby, or else on the hill's top. Any other match on a hill is a site too, with a logit that falls
by how much worse it is than the best match beside it, since the hill is mostly that one's doing.

Nothing here depends on a cut-off, or on steps over `REACH` bases away.
"""

import math

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes
from scanner.core.compiling import kernel, routine
from scanner.core.scores import PEAK, Peaks
from scanner.engines.base import Logits
from scanner.kinds.box_peaks import NO_MOTIF, extent, match_strands, strand_of
from scanner.models.model import Motif

REACH = 440

_SNAP = 60  # how far from a hill's top its motif may lie
_APART = 20  # the least distance between two sites
_NEIGHBOURHOOD = 110  # a match this close can raise the same steps
_LOGITS_PER_BIT = 0.35

_SITE = np.dtype([("summit", "i8"), ("bits", "f8"), ("logit", "f4"), ("strand", "i1")])
Sites = NDArray[np.void]


@routine
def _logit_at(logits: Logits, index: int) -> float:
    is_known = 0 <= index < len(logits) and not math.isnan(logits[index])
    return logits[index] if is_known else -math.inf


@kernel
def _matches(
    logits: Logits,
    step: int,
    floor: float,
    codes: Codes,
    matrix: NDArray[np.float64],
    min_bits: float,
    sites: Sites,
) -> int:
    """List the matches in or beside a step that reaches the floor, and count them."""
    count = 0
    for index in range(1, len(logits) - 1 if len(matrix) else 0):
        if not (logits[index - 1] >= floor or logits[index] >= floor or logits[index + 1] >= floor):
            continue
        for centre in range(index * step, (index + 1) * step):
            along, against = match_strands(codes, matrix, centre)
            if max(along, against) >= min_bits:
                site, nearest = sites[count], (centre - step // 2) // step
                site["summit"], site["bits"] = centre, max(along, against)
                site["logit"] = max(_logit_at(logits, nearest), _logit_at(logits, nearest + 1))
                site["strand"] = strand_of(along, against)
                count += 1
    return count


@routine
def _best_within(sites: Sites, first: int, centre: int, reach: int) -> int:
    """Return the first of the best matches near a place, or -1. None before `first` is near."""
    best = -1
    for i in range(first, len(sites)):
        if sites[i]["summit"] > centre + reach:
            break
        if sites[i]["summit"] >= centre - reach and (
            best < 0 or sites[i]["bits"] > sites[best]["bits"]
        ):
            best = i
    return best


@kernel
def _weigh(matches: Sites) -> NDArray[np.bool_]:
    """Lower each match's logit for its better neighbours, and tell which overlap no better one."""
    stands, first = np.empty(len(matches), np.bool_), 0
    for i, match in enumerate(matches):
        while matches[first]["summit"] < match["summit"] - _NEIGHBOURHOOD:
            first += 1
        stands[i] = _best_within(matches, first, match["summit"], _APART - 1) == i
        best = matches[_best_within(matches, first, match["summit"], _NEIGHBOURHOOD)]
        match["logit"] -= _LOGITS_PER_BIT * (best["bits"] - match["bits"])
    return stands


@kernel
def _share_out_hills(logits: Logits, step: int, floor: float, matches: Sites, tops: Sites) -> int:
    """Give each hill's height to its best match. List those that have none, and count them."""
    count = first = 0
    for index in range(len(logits)):
        height = logits[index]
        if not height >= floor:
            continue
        before, after = _logit_at(logits, index - 1), _logit_at(logits, index + 1)
        if before >= height or after > height:
            continue
        top = index * step + step // 2
        if min(before, after) > -math.inf:  # the vertex of a parabola through the three
            top += round(step * (after - before) / (2 * (2 * height - before - after)))
        while first < len(matches) and matches[first]["summit"] < top - _SNAP:
            first += 1
        best = _best_within(matches, first, int(top), _SNAP)
        if best >= 0:
            matches[best]["logit"] = max(matches[best]["logit"], height)
        else:
            tops[count]["summit"], tops[count]["logit"] = top, height
            count += 1
    return count


@kernel
def _extend(peaks: Peaks, codes: Codes) -> None:
    for i in range(len(peaks)):
        peaks[i]["start"], peaks[i]["end"] = extent(peaks, i, codes)


def call_motif_peaks(
    logits: Logits, step: int, codes: Codes, motif: Motif | None, floor: float
) -> Peaks:
    """Return the peaks whose logit reaches `floor`, in order and apart, by index in `codes`."""
    motif, high = motif or NO_MOTIF, int(np.count_nonzero(logits >= floor))
    matches, tops = np.empty(min(3 * high, len(logits)) * step, _SITE), np.zeros(high, _SITE)
    matches = matches[
        : _matches(logits, step, floor, codes, motif.log_odds, motif.min_bits, matches)
    ]
    matches = matches[_weigh(matches)]
    tops = tops[: _share_out_hills(logits, step, floor, matches, tops)]
    sites = np.concatenate([matches[matches["logit"] >= floor], tops])
    sites = sites[sites["summit"].argsort(kind="stable")]
    peaks = np.zeros(len(sites), PEAK)
    for column in ("summit", "logit", "strand"):
        peaks[column] = sites[column]
    _extend(peaks, codes)
    return peaks
