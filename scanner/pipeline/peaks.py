"""Peaks from per-base logits.

A site raises every window that holds it, so it shows as a box about 85 bases wide, and the boxes
of neighbouring sites add up. A summit is therefore where a box fits best, judged by its height
and by its two edges. Nothing here depends on a cut-off, or on bases over `REACH` away, and the
fit is in integers: the peaks are the same however the genome is cut into chunks.
"""

import math

import numpy as np
from numpy.typing import NDArray

from scanner.bases import FLANK, Codes, N
from scanner.compiled import kernel, routine
from scanner.engines import Logits
from scanner.models.model import Motif
from scanner.results import PEAK, PEAK_FLOOR, Peaks

Integers = NDArray[np.int64]

FLOOR_LOGIT = math.log(PEAK_FLOOR / (1 - PEAK_FLOOR))

_HALF_BOX = 42
_SLOPE = 2  # bases on each side of an edge that belong to neither level
_LEVEL = 8  # bases that give the level on each side; even, to cancel the ripple of the stride
_FIT_REACH = _HALF_BOX + _SLOPE + _LEVEL
_CLOSEST = 15  # two fits this close are one site
_SHADOW = 64  # a poorer fit this close to a better one must show edges of its own
_OWN_EDGE = 1.25  # logits
_SNAP = 30  # how far a summit moves to a motif
_STRAND_BITS = 3.0  # how much better the motif must fit one way round
_UNIT = 256  # steps a logit
_LOWEST, _HIGHEST = -9.0, 1000.0

# A peak depends on its neighbours' summits, they on the fits beside them, and those on logits.
REACH = 2 * FLANK + 3 * _SNAP + _SHADOW + _CLOSEST + _FIT_REACH
# Logits further than this from any that reaches the floor have no bearing on peaks.
FLOOR_REACH = _HALF_BOX + _CLOSEST + _FIT_REACH

_NO_MOTIF = Motif(np.zeros((0, 4)), math.inf)


@routine
def _step(sums: Integers, logits: Logits, edge: int) -> int:
    """Return the rise at the border before base `edge`. The rim of a gap is no edge."""
    before, after = edge - _SLOPE - _LEVEL, edge + _SLOPE + _LEVEL
    if math.isnan(logits[before] + logits[after - 1]):
        return 0
    return (sums[after] - sums[after - _LEVEL]) - (sums[before + _LEVEL] - sums[before])


@routine
def _edges(sums: Integers, logits: Logits, centre: int) -> tuple[int, int]:
    return _step(sums, logits, centre - _HALF_BOX), -_step(sums, logits, centre + _HALF_BOX + 1)


@routine
def _fit(sums: Integers, logits: Logits, centre: int) -> int:
    rise, fall = _edges(sums, logits, centre)
    box = sums[centre + _HALF_BOX + 1] - sums[centre - _HALF_BOX]
    # The mean of the box and half the height of each edge. The base itself settles ties.
    return box + 5 * (rise + fall) + (sums[centre + 1] - sums[centre]) // 64


@kernel
def _sites(logits: Logits) -> Integers:
    """Return the centres of the boxes that hold a base at or above the floor."""
    sums = np.zeros(len(logits) + 1, np.int64)
    for base, logit in enumerate(logits):
        level = min(logit, _HIGHEST) if logit > _LOWEST else _LOWEST
        sums[base + 1] = sums[base] + int(level * _UNIT)

    centres, fits = [], []
    margin = _FIT_REACH + _CLOSEST + 1
    centre = margin
    for base in range(len(logits)):
        if not logits[base] >= FLOOR_LOGIT:
            continue
        centre = max(centre, base - _HALF_BOX)
        while centre <= base + _HALF_BOX and centre < len(logits) - margin:
            fit = _fit(sums, logits, centre)
            for distance in range(1, _CLOSEST + 1):
                if _fit(sums, logits, centre + distance) > fit:
                    break
                if _fit(sums, logits, centre - distance) >= fit:
                    break
            else:
                centres.append(centre)
                fits.append(fit)
            centre += 1

    kept = np.ones(len(centres), np.bool_)
    for i in range(len(centres)):
        for j in range(i + 1, len(centres)):
            if centres[j] - centres[i] > _SHADOW:
                break
            poorer = j if fits[j] <= fits[i] else i
            if min(_edges(sums, logits, centres[poorer])) < _OWN_EDGE * _UNIT * _LEVEL:
                kept[poorer] = False
    return np.array(centres)[kept]


@routine
def _match(codes: Codes, matrix: NDArray[np.float64], centre: int) -> tuple[float, float]:
    """Return a motif's score on each strand. Turned round, it covers the same bases."""
    width, forward, reverse = len(matrix), 0.0, 0.0
    for column in range(width):
        code = codes[centre - width // 2 + column]
        if code >= N:
            return -math.inf, -math.inf
        forward += matrix[column, code]
        reverse += matrix[width - 1 - column, 3 - code]
    return forward, reverse


@kernel
def _snap(
    sites: Integers, codes: Codes, matrix: NDArray[np.float64], min_bits: float, peaks: Peaks
) -> None:
    """Put each summit on the best match of the motif that is nearer to it than to another site."""
    for i, site in enumerate(sites):
        low = max(site - _SNAP, (sites[i - 1] + site) // 2 + 1 if i else 0)
        high = min(
            site + _SNAP, (sites[i + 1] + site) // 2 - 1 if i + 1 < len(sites) else len(codes)
        )
        best, summit, forward, reverse = -math.inf, site, -math.inf, -math.inf
        for centre in range(low, high + 1 if len(matrix) else low):
            along, against = _match(codes, matrix, centre)
            forward, reverse = max(forward, along), max(reverse, against)
            if max(along, against) > best:
                best, summit = max(along, against), centre
        peaks[i]["summit"] = summit if best >= min_bits else site
        if best >= min_bits and abs(forward - reverse) >= _STRAND_BITS:
            peaks[i]["strand"] = 1 if forward > reverse else -1


@kernel
def _measure(logits: Logits, codes: Codes, peaks: Peaks) -> None:
    """Give each summit its extent, and the highest logit there that no neighbour accounts for."""
    for i in range(len(peaks)):
        summit = peaks[i]["summit"]
        before = peaks[i - 1]["summit"] if i else -REACH
        after = peaks[i + 1]["summit"] if i + 1 < len(peaks) else len(codes) + REACH
        start, end = summit, summit + 1
        while start > max(summit - FLANK, (before + summit) // 2 + 1, 0) and codes[start - 1] < N:
            start -= 1
        while (
            end < min(summit + FLANK + 1, (after + summit) // 2 + 1, len(codes)) and codes[end] < N
        ):
            end += 1
        foot = _HALF_BOX + 2 * _SLOPE
        best = -math.inf
        for base in range(start, end):
            if (before + foot < base < after - foot or abs(base - summit) <= 1) and logits[
                base
            ] > best:
                best = logits[base]
        peaks[i]["start"], peaks[i]["end"], peaks[i]["logit"] = start, end, best


def call_peaks(logits: Logits, codes: Codes, motif: Motif | None) -> Peaks:
    """Return the peaks that reach the floor, in order and apart, by their index in `codes`."""
    sites = _sites(logits)
    peaks = np.zeros(len(sites), PEAK)
    motif = motif or _NO_MOTIF
    _snap(sites, codes, motif.log_odds, motif.min_bits, peaks)
    _measure(logits, codes, peaks)
    return peaks[(peaks["logit"] >= FLOOR_LOGIT) & (codes[peaks["summit"]] < N)]
