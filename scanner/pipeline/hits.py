"""A weight matrix's hits in a chunk, and which of them are peaks."""

import numpy as np

from scanner.bases import Codes
from scanner.compiled import kernel
from scanner.engines import Logits
from scanner.engines.matrix import Floats, MatrixEngine
from scanner.results import PEAK, Peaks
from scanner.store.layout import Integers
from scanner.store.scans import OUTSCORED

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


@kernel
def _list_hits(
    centres: Integers,
    codes: Codes,
    terms: Floats,
    width: int,
    lanes: tuple[int, int],
    floor: np.float32,
    hits: Peaks,
) -> int:
    """Score each strand of these sites, and return how many reach the floor."""
    count = 0
    for centre in centres:
        start = centre - width // 2
        for lane in range(*lanes):
            logit = np.float32(0)
            for row in range(len(terms)):
                after = codes[start + min(row + 1, width - 1)]
                logit += terms[row, codes[start + row], after, lane]
            if logit >= floor:
                hit = hits[count]
                hit["start"], hit["end"], hit["summit"] = start, start + width, centre
                hit["logit"], hit["strand"] = logit, 1 - 2 * lane
                count += 1

    for i in range(count):
        for j in range(i + 1, count):
            if hits[j]["start"] >= hits[i]["end"]:
                break
            poorer = hits[j if hits[j]["logit"] <= hits[i]["logit"] else i]
            poorer["strand"] = OUTSCORED if poorer["strand"] > 0 else -OUTSCORED
    return count


def call_hits(
    logits: Logits, codes: Codes, engine: MatrixEngine, strand: str, floor: float
) -> Peaks:
    """Return every site and strand that reaches the floor, in order, by its index in `codes`.

    A hit that overlaps a better one, or an equal one before it, is marked as `OUTSCORED`. The
    others are the peaks: they lie apart, and do not depend on the cut-off or the chunks.
    """
    centres = _reaching(logits, np.float32(floor))
    hits = np.zeros(2 * len(centres), PEAK)
    lanes = int(strand == "reverse"), 2 - (strand == "forward")
    return hits[
        : _list_hits(centres, codes, engine.terms, engine.window, lanes, np.float32(floor), hits)
    ]
