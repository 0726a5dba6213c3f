"""Peaks from per-base logits.

A site raises every window that holds it, so it shows as a box about 85 bases wide. A summit is
therefore where a box fits best, judged by its height and by its two edges.

The network keeps each filter's maximum over every second base. So overlapping boxes add up only
if their sites lie an odd number of bases apart. Otherwise the higher hides the lower: a pair shows
only its outer edges, and an array is a plateau, in which only the motif can tell the sites.

Nothing here depends on a cut-off, or on bases over `REACH` away, and the fit is in integers: the
peaks are the same however the genome is cut into chunks.
"""

import math

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK, Codes, Integers, N
from scanner.core.compiling import kernel, routine
from scanner.core.scores import FLOOR_LOGIT, PEAK, Peaks
from scanner.engines.base import Logits
from scanner.models.model import Motif

_HALF_BOX = 42
_SLOPE = 2  # bases on each side of an edge that belong to neither level
_LEVEL = 8  # bases that give the level on each side; even, to cancel the ripple of the stride
_FIT_REACH = _HALF_BOX + _SLOPE + _LEVEL
_FOOT = _HALF_BOX + 2 * _SLOPE
_CLOSEST = 15  # two fits this close are one site
_MARGIN = _FIT_REACH + _CLOSEST + 1  # no box is fitted nearer to the ends
_RECENT = 32  # a power of two that holds the fits that close
_SHADOW = 64  # a poorer fit this close to a better one must show edges of its own
_OWN_EDGE = 1.25  # logits
_OUTER_EDGE = 3.0  # logits; so high an edge is enough alone, on the side away from the better fit
_TIE = 64  # fits this alike, as in a tandem repeat, differ by rounding and hide neither
_APART = 20  # the least distance between sites whose boxes have merged
_PLATEAU = 100  # so many bases in a row at or above the floor can hold two sites
_CORE = 36  # a site's box is at full height this far from its centre
_SNAP = 30  # how far a summit moves to a motif
STRAND_BITS = 3.0  # how much better the motif must fit one way round
_UNIT = 1024  # steps a logit
_LOWEST, _HIGHEST = -9.0, 1000.0

# A peak depends on its neighbours' summits, they on the fits beside them, and those on logits.
# A match on a plateau depends on less: on logits within _APART + _PLATEAU.
REACH = 2 * FLANK + 3 * _SNAP + _SHADOW + _CLOSEST + _FIT_REACH
# Bases further than this from any logit that reaches the floor can be cut out with no effect on
# peaks: it covers the fits around a site, and the extent around its summit.
FLOOR_REACH = _HALF_BOX + max(_CLOSEST + _FIT_REACH, _SNAP + FLANK) + 1

NO_MOTIF = Motif(np.zeros((0, 4)), math.inf)


@routine
def _step(sums: Integers, edge: int) -> int:
    """Return the rise at the border before base `edge`. The rim of a gap is no edge."""
    before, after = edge - _SLOPE - _LEVEL, edge + _SLOPE + _LEVEL
    if sums[after, 1] - sums[before, 1] < after - before:
        return 0
    return sums[after, 0] - sums[after - _LEVEL, 0] - sums[before + _LEVEL, 0] + sums[before, 0]


@routine
def _edges(sums: Integers, centre: int) -> tuple[int, int]:
    return _step(sums, centre - _HALF_BOX), -_step(sums, centre + _HALF_BOX + 1)


@routine
def _fit(sums: Integers, centre: int) -> int:
    """Weigh the mean logit in the box with half the height of each edge."""
    start, end = centre - _HALF_BOX, centre + _HALF_BOX + 1
    total, scored = sums[end, 0] - sums[start, 0], sums[end, 1] - sums[start, 1]
    if scored == 0:
        return -(2**62)
    rise, fall = _edges(sums, centre)
    edges = max(rise, 0) + max(fall, 0)  # a stronger neighbour turns an edge round
    has_score = sums[centre + 1, 1] - sums[centre, 1]  # settles ties
    return 2 * _LEVEL * total // scored + edges + has_score


@routine
def _is_best(recent: Integers, centre: int) -> bool:
    """Tell whether a fit is the first of the best among its neighbours."""
    fit, is_best = recent[centre % _RECENT], True
    for distance in range(1, _CLOSEST + 1):
        is_best &= recent[(centre + distance) % _RECENT] <= fit
        is_best &= recent[(centre - distance) % _RECENT] < fit
        if distance % 4 == 0 and not is_best:  # the stride's ripple makes a branch on each a gamble
            break
    return is_best


@routine
def _stands_out(sums: Integers, centre: int, better: int) -> bool:
    """Tell whether a box shows edges that its better neighbour does not explain."""
    rise, fall = _edges(sums, centre)
    outer = fall if centre > better else rise
    return min(rise, fall) >= _OWN_EDGE * _UNIT * _LEVEL or (
        abs(centre - better) >= _APART and outer >= _OUTER_EDGE * _UNIT * _LEVEL
    )


@kernel
def _sites(logits: Logits) -> tuple[Integers, Integers]:
    """Return each box with a base at or above the floor: centre, fit, and 0 if overshadowed.

    Also return running sums of the logits and of the scored bases, filled around those boxes.
    """
    sums = np.empty((len(logits) + 1, 2), np.int64)
    recent = np.empty(_RECENT, np.int64)  # a ring of fits
    boxes = np.empty((len(logits) // _CLOSEST + 1, 3), np.int64)
    centre, summed, fitted, total, scored, count = _MARGIN, 0, 0, 0, 0, 0
    for base in range(len(logits)):
        if not logits[base] >= FLOOR_LOGIT:
            continue
        centre = max(centre, base - _HALF_BOX)
        summed, fitted = max(summed, centre - _MARGIN), max(fitted, centre - _CLOSEST)
        while centre <= base + _HALF_BOX and centre < len(logits) - _MARGIN:
            while summed <= centre + _MARGIN:
                sums[summed, 0], sums[summed, 1] = total, scored
                if not math.isnan(logits[summed]):
                    total += int(min(max(logits[summed], _LOWEST), _HIGHEST) * _UNIT)
                    scored += 1
                summed += 1
            while fitted <= centre + _CLOSEST:
                recent[fitted % _RECENT] = _fit(sums, fitted)
                fitted += 1
            if _is_best(recent, centre):
                boxes[count, 0], boxes[count, 1] = centre, recent[centre % _RECENT]
                boxes[count, 2], count = 1, count + 1
            centre += 1

    for i in range(count):
        for j in range(i + 1, count):
            if boxes[j, 0] - boxes[i, 0] > _SHADOW:
                break
            poorer, better = (j, i) if boxes[j, 1] <= boxes[i, 1] else (i, j)
            # Beside a gap, boxes tie because they hold the same few logits.
            start, end = boxes[i, 0] - _HALF_BOX, boxes[j, 0] + _HALF_BOX + 1
            is_whole = sums[end, 1] - sums[start, 1] == end - start
            is_tie = is_whole and boxes[better, 1] - boxes[poorer, 1] <= _TIE
            if not (is_tie or _stands_out(sums, boxes[poorer, 0], boxes[better, 0])):
                boxes[poorer, 2] = 0
    return boxes[:count], sums


@routine
def match_strands(codes: Codes, matrix: NDArray[np.float64], centre: int) -> tuple[float, float]:
    """Return a motif's score on each strand. Turned round, it covers the same bases."""
    width, forward, reverse = len(matrix), 0.0, 0.0
    for column in range(width):
        code = codes[np.uintp(centre - width // 2 + column)]  # unsigned indexes need no test
        if code >= N:
            return -math.inf, -math.inf
        forward += matrix[np.uintp(column), code]
        reverse += matrix[np.uintp(width - 1 - column), np.uintp(3 - code)]
    return forward, reverse


@routine
def best_match(
    codes: Codes, matrix: NDArray[np.float64], low: int, high: int
) -> tuple[float, float, int]:
    """Return each strand's best bits among centres from `low` to `high`, and the best centre."""
    summit, forward, reverse = low, -math.inf, -math.inf
    for centre in range(low, high + 1 if len(matrix) else low):
        along, against = match_strands(codes, matrix, centre)
        if max(along, against) > max(forward, reverse):
            summit = centre
        forward, reverse = max(forward, along), max(reverse, against)
    return forward, reverse, summit


@routine
def strand_of(forward: float, reverse: float) -> int:
    """Return 1 or -1 for the strand whose bits are clearly higher, or else 0."""
    return (1 if forward > reverse else -1) if abs(forward - reverse) >= STRAND_BITS else 0


@kernel
def _snap(boxes: Integers, codes: Codes, matrix: NDArray[np.float64], min_bits: float) -> Integers:
    """Move each box onto the best match that is nearer to it than to another box.

    Return the summit, fit and strand of each.
    """
    sites = np.empty((len(boxes), 3), np.int64)
    for i in range(len(boxes)):
        centre = boxes[i, 0]
        low, high = centre - _SNAP, centre + _SNAP
        if i > 0:
            low = max(low, (boxes[i - 1, 0] + centre) // 2 + 1)
        if i + 1 < len(boxes):
            high = min(high, (boxes[i + 1, 0] + centre) // 2 - 1)
        forward, reverse, summit = best_match(codes, matrix, low, high)
        bits, strand = max(forward, reverse), strand_of(forward, reverse)
        sites[i, 0], sites[i, 2] = (summit, strand) if bits >= min_bits else (centre, 0)
        sites[i, 1] = boxes[i, 1]
    return sites


@kernel
def _plateau_sites(
    logits: Logits, sums: Integers, codes: Codes, matrix: NDArray[np.float64], min_bits: float
) -> Integers:
    """Return the summit, fit and strand of each match whose whole box lies on a plateau."""
    sites = np.empty((len(logits) // _APART + 1, 3), np.int64)
    count, end = 0, 0
    for probe in range(0, len(logits) if len(matrix) else 0, _PLATEAU):
        if probe < end or not logits[probe] >= FLOOR_LOGIT:
            continue
        start, end = probe, probe
        while start > 0 and logits[start - 1] >= FLOOR_LOGIT:
            start -= 1
        while end < len(logits) and logits[end] >= FLOOR_LOGIT:
            end += 1
        if end - start < _PLATEAU:
            continue
        for centre in range(max(start + _CORE, _MARGIN), min(end - _CORE, len(logits) - _MARGIN)):
            if max(match_strands(codes, matrix, centre)) < min_bits:
                continue
            low, high = centre - _APART + 1, centre + _APART - 1
            forward, reverse, best = best_match(codes, matrix, low, high)
            if best == centre:
                sites[count, 0], sites[count, 1] = centre, _fit(sums, centre)
                sites[count, 2], count = strand_of(forward, reverse), count + 1
    return sites[:count]


def _joined(fitted: Integers, matched: Integers) -> Integers:
    """Return the sites in order. A match stands for the boxes that were fitted beside it."""
    first = matched[:, 0].searchsorted(fitted[:, 0] - _APART, "right")
    last = matched[:, 0].searchsorted(fitted[:, 0] + _APART, "left")
    sites = np.concatenate([fitted[first == last], matched])
    return sites[sites[:, 0].argsort(kind="stable")]


@routine
def _highest(logits: Logits, start: int, end: int) -> float:
    best = -math.inf
    for base in range(start, end):
        if logits[base] > best:
            best = logits[base]
    return best


@routine
def extent(peaks: Peaks, i: int, codes: Codes) -> tuple[int, int]:
    """Return a summit's start and end. A peak ends early at a gap, or halfway to the next."""
    summit = peaks[i]["summit"]
    low, high = max(summit - FLANK, 0), min(summit + FLANK + 1, len(codes))
    if i > 0:
        low = max(low, (peaks[i - 1]["summit"] + summit) // 2 + 1)
    if i + 1 < len(peaks):
        high = min(high, (summit + peaks[i + 1]["summit"]) // 2 + 1)
    start, end = summit, summit + 1
    while start > low and codes[start - 1] < N:
        start -= 1
    while end < high and codes[end] < N:
        end += 1
    return start, end


@kernel
def _measure(logits: Logits, codes: Codes, fits: Integers, peaks: Peaks) -> None:
    """Give each summit its extent, and the highest logit there outside a better neighbour's box."""
    for i in range(len(peaks)):
        start, end = extent(peaks, i, codes)
        own_low, own_high = start, end
        if i > 0 and fits[i - 1] >= fits[i]:
            own_low = peaks[i - 1]["summit"] + _FOOT + 1
        if i + 1 < len(peaks) and fits[i + 1] > fits[i]:
            own_high = peaks[i + 1]["summit"] - _FOOT
        best = _highest(logits, max(start, own_low), min(end, own_high))
        if best == -math.inf:  # neighbours' boxes cover all of it
            best = _highest(logits, start, end)
        peaks[i]["start"], peaks[i]["end"], peaks[i]["logit"] = start, end, best


def call_peaks(logits: Logits, codes: Codes, motif: Motif | None) -> Peaks:
    """Return the peaks that reach the floor, in order and apart, by their index in `codes`."""
    motif = motif or NO_MOTIF
    boxes, sums = _sites(logits)
    sites = _joined(
        _snap(boxes[boxes[:, 2] == 1], codes, motif.log_odds, motif.min_bits),
        _plateau_sites(logits, sums, codes, motif.log_odds, motif.min_bits),
    )
    peaks = np.zeros(len(sites), PEAK)
    peaks["summit"], peaks["strand"] = sites[:, 0], sites[:, 2]
    _measure(logits, codes, sites[:, 1].copy(), peaks)
    return peaks[(peaks["logit"] >= FLOOR_LOGIT) & (codes[peaks["summit"]] < N)]
