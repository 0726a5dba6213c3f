"""Weeder's exhaustive search for patterns with mismatches (Pavesi, Mauri and Pesole 2001)."""

import math

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers, N
from scanner.core.compiling import kernel
from scanner.motifs.alignment import Floats, log_ratio, shifted
from scanner.motifs.background import in_runs, word_chances, word_numbers
from scanner.motifs.windows import NO_SITE, Windows

Tally = NDArray[np.uint16]

MAX_LENGTH = 10  # a wider motif is grown from a pattern of this length
_ERROR_RATIO = 0.3
_EFFORT = 150_000_000  # occurrences tallied
_CANDIDATES = 60


def _allowed(prefix: int) -> int:
    """Weeder's saving: no prefix of an occurrence has more than its share of mismatches."""
    return math.ceil(_ERROR_RATIO * prefix)


def _changes(length: int, most: int) -> tuple[Integers, Integers]:
    """List every allowed set of mismatches, fewest first: a mask for word numbers, and its size."""
    masks, sizes = np.zeros(1, np.int64), np.zeros(1, np.int64)
    for prefix in range(1, length + 1):
        masks = (4 * masks[:, None] + np.arange(4)).ravel()
        sizes = (sizes[:, None] + np.arange(4).clip(max=1)).ravel()
        kept = sizes <= min(_allowed(prefix), most)
        masks, sizes = masks[kept], sizes[kept]
    order = np.argsort(sizes, kind="stable")
    return masks[order], sizes[order]


@kernel
def _tally(words: Integers, masks: Integers, sizes: Integers, number: int, seen: Tally) -> None:
    """Count a sequence at each pattern's best occurrence; the last row holds who came last."""
    last = seen[-1]
    for m in range(len(masks)):
        row = seen[sizes[m]]
        for word in words:
            if last[word ^ masks[m]] != number:
                last[word ^ masks[m]] = number
                row[word ^ masks[m]] += 1


def _chances(windows: Windows, length: int, most: int) -> list[NDArray[np.float32]]:
    """Return how often a word of the background has 0, 1, … mismatches with each pattern."""
    rows, other = [word_chances(windows.chain, length)], 1 - np.eye(4, dtype=np.float32)
    for prefix in range(1, length + 1):  # each step moves the leading base to the end
        same = [row.reshape(4, -1).T for row in rows]
        rows = [same[0].ravel()]
        for size in range(1, min(_allowed(prefix), most, len(same)) + 1):
            changed = same[size - 1] @ other
            rows.append((changed + same[size] if size < len(same) else changed).ravel())
    return rows


def _best_patterns(
    windows: Windows, words: list[Integers], length: int
) -> list[tuple[float, int, int]]:
    """Rank by how many more sequences than expected hold them: significance, pattern, errors."""
    count, total = len(words), sum(map(len, words))
    masks, sizes = _changes(length, length // 2 - 2)
    # Mismatches that most sequences would allow by chance tell nothing.
    affordable = min(2 * 4**length * count // total, _EFFORT // total)
    most = int(np.append(sizes, sizes[-1] + 1)[min(max(affordable, 1), len(sizes))]) - 1
    seen = np.zeros((most + 2, 4**length), np.uint16)
    for number, row in enumerate(words, 1):
        _tally(row, masks[sizes <= most], sizes, number, seen)
    found, holding, chance = [], np.zeros(4**length, np.float32), np.zeros(4**length, np.float32)
    for errors, chances in enumerate(_chances(windows, length, most)):
        holding, chance = holding + seen[errors], chance + chances
        patterns = np.flatnonzero(holding > np.maximum(chance * total / 2, 1))
        share, rate = holding[patterns] / (count + 0.01), chance[patterns] * (total / count)
        expected = -np.expm1(-rate)
        entropy = share * np.log(share / expected) + (1 - share) * (np.log1p(-share) + rate)
        entropy[share < expected] = 0
        best = np.argpartition(-entropy, min(_CANDIDATES, len(entropy)) - 1)[:_CANDIDATES]
        found += [(entropy[i], patterns[i], errors) for i in best]
    return sorted(found, reverse=True)[:_CANDIDATES]


def pattern(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Align the occurrences of the most significant patterns, with their most telling flanks."""
    length = min(windows.width, MAX_LENGTH)
    places = np.flatnonzero(in_runs(windows.codes < N, length) & windows.searched)
    numbers = word_numbers(windows.codes, length)[places].astype(np.int64)
    words = np.split(numbers, places.searchsorted(windows.bounds[1:-1]))
    found = []
    for _, number, errors in _best_patterns(windows, words, length):
        differences = numbers ^ number
        mismatches = np.bitwise_count((differences | differences >> 1) & (4**length // 3))
        sites = np.full(len(windows), NO_SITE)
        for size in range(errors, -1, -1):
            hits = places[mismatches == size]
            sites[windows.sequence_of(hits)] = hits
        widened = [shifted(windows, sites, -shift) for shift in range(windows.width - length + 1)]
        found.append(windows.counts(max(widened, key=lambda s: log_ratio(windows.arrays, s))))
    return found
