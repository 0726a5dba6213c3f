"""A weight matrix's logits as hits, of which some are peaks, or as a network's would look."""

import math

import numpy as np

from scanner.core.bases import Codes, Integers
from scanner.core.compiling import kernel, routine
from scanner.core.scores import HIT, OUTSCORED, Hits
from scanner.engines.base import Logits
from scanner.engines.matrices import Floats, MatrixEngine

_GROUP = 32  # logits compared at once


@kernel
def _reaching(logits: Logits, floor: np.float32) -> Integers:
    """Return where the logits reach the floor, which few do."""
    centres, count = np.empty(len(logits), np.int64), 0
    for start in range(0, len(logits), _GROUP):
        found = start + _GROUP > len(logits)
        if not found:
            for i in range(_GROUP):
                found |= logits[np.uintp(start + i)] >= floor
        if found:
            for centre in range(start, min(start + _GROUP, len(logits))):
                centres[count] = centre
                count += logits[np.uintp(centre)] >= floor
    return centres[:count]


@routine
def _packed(site: Codes, is_reverse: int, start: int, end: int) -> int:
    number = 0
    for i in range(start, end):
        number |= int(3 - site[len(site) - 1 - i] if is_reverse else site[i]) << 2 * (i - start)
    return number


@kernel
def _list_hits(
    centres: Integers,
    codes: Codes,
    terms: Floats,
    width: int,
    lanes: tuple[int, int],
    floor: np.float32,
    hits: Hits,
) -> int:
    """Score each strand of these sites, and return how many reach the floor."""
    count = 0
    for centre in centres:
        site = codes[centre - width // 2 :][:width]
        for lane in range(*lanes):
            logit = np.float32(0)
            for row in range(len(terms)):
                logit += terms[row, site[row], site[min(row + 1, width - 1)], lane]
            if logit >= floor:
                hit = hits[count]
                hit["summit"], hit["logit"], hit["strand"] = centre, logit, 1 - 2 * lane
                hit["bases"] = _packed(site, lane, 0, min(width, 32))
                hit["more_bases"] = _packed(site, lane, 32, width)
                count += 1

    for i in range(count):
        for j in range(i + 1, count):
            if hits[j]["summit"] - hits[i]["summit"] >= width:
                break
            poorer = hits[j if hits[j]["logit"] <= hits[i]["logit"] else i]
            poorer["strand"] = OUTSCORED if poorer["strand"] > 0 else -OUTSCORED
    return count


def call_hits(
    logits: Logits, codes: Codes, engine: MatrixEngine, strand: str, floor: float
) -> Hits:
    """Return every site and strand that reaches the floor, in order, by its index in `codes`.

    A hit that overlaps a better one, or an equal one before it, is marked as `OUTSCORED`. The
    others are the peaks: they lie apart, and do not depend on the cut-off or the chunks.
    """
    centres = _reaching(logits, np.float32(floor))
    hits = np.zeros(2 * len(centres), HIT)
    lanes = int(strand == "reverse"), 2 - (strand == "forward")
    return hits[
        : _list_hits(centres, codes, engine.terms, engine.window, lanes, np.float32(floor), hits)
    ]


_BOX = 85  # the bases that a site raises in a network's track

_SLAB = 2048


@kernel
def as_boxes(logits: Logits, shift: np.float32) -> Logits:
    """Make a weight matrix's logits like a network's: a base takes the best site near it."""
    boxes = np.empty_like(logits)
    best, spare = np.empty(_SLAB + _BOX, np.float32), np.empty(_SLAB + _BOX, np.float32)
    for start in range(0, len(logits), _SLAB):
        given = logits[max(start - _BOX // 2, 0) : start + _SLAB + _BOX // 2]
        best[:] = -math.inf
        copy = best[max(_BOX // 2 - start, 0) :]
        for i, logit in enumerate(given):
            copy[i] = logit if logit > -math.inf else -math.inf
        width = 1
        while width < _BOX:  # each pass doubles the width that `best` looks ahead
            ahead = best[min(width, _BOX - width) :]
            for i in range(len(ahead)):
                spare[i] = best[i] if best[i] > ahead[i] else ahead[i]
            best, spare, width = spare, best, 2 * width
        own, written = logits[start : start + _SLAB], boxes[start:]
        for i in range(len(own)):
            written[i] = own[i] if math.isnan(own[i]) else best[i] + shift
    return boxes
