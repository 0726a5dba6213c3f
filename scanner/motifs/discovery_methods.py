"""The four methods of motif discovery, and finding one motif after another with any of them.

- `greedy`: the alignment of Consensus (Stormo and Hartzell 1989; Hertz and Stormo 1999).
- `em`: MEME's expectation maximisation (Bailey and Elkan 1994, 1995).
- `gibbs`: the site sampler, with phase shifts (Lawrence and others 1993).
- `pattern`: Weeder's exhaustive search with mismatches (Pavesi, Mauri and Pesole 2001).
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers, N
from scanner.core.compiling import kernel
from scanner.motifs.site_alignment import (
    NEGLIGIBLE,
    SHIFTS,
    Floats,
    Scores,
    align,
    best_windows,
    evidence,
    highest,
    in_best_phase,
    log_frequencies,
    log_ratio,
    merit,
    score_windows,
    shifted,
    sweep,
)
from scanner.motifs.site_windows import (
    NO_SITE,
    Arrays,
    Windows,
    base_counts,
    in_runs,
    word_chances,
    word_numbers,
)

_GREEDY_WINDOWS = 60_000  # in the sequences that are aligned
_GREEDY_EFFORT = 60_000_000  # windows scored in the first cycle
_MAX_CYCLES = 40  # by then a matrix finds the other sites by itself
_SAVED = 20


def greedy(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Let every word begin an alignment, to which each cycle adds one site.

    That is the best word of any sequence not yet in it, so the order of sequences does not matter.
    Only the alignments of most information go on to the next cycle.
    """
    windows = windows.sample(_GREEDY_WINDOWS, rng)
    alignments = windows.starts(max(_GREEDY_EFFORT // len(windows.codes), 200), rng)[:, None]
    begun, found = len(alignments), []
    counts = base_counts(windows.words(alignments))
    cycles = min(len(windows), _MAX_CYCLES)
    for size in range(2, cycles + 1):
        sites, scores = best_windows(windows, log_frequencies(windows, counts))
        np.put_along_axis(scores, windows.sequence_of(alignments), -np.inf, 1)
        added = np.take_along_axis(sites, scores.argmax(axis=1)[:, None], 1)
        alignments = np.unique(np.sort(np.hstack([alignments, added])), axis=0)
        counts = base_counts(windows.words(alignments))
        information = (counts * log_frequencies(windows, counts)).sum(axis=(1, 2))
        information += windows.surprise[alignments].sum(axis=1)
        saved = np.argsort(-information, kind="stable")[: max(4 * begun // size**2, _SAVED)]
        alignments, counts = alignments[saved], counts[saved]
        if windows.optional and size in (cycles // 4, cycles // 2):
            found += list(counts[: _SAVED // 4])
    return [*found, *counts[:_SAVED]]


_EM_EFFORT = 120_000_000  # windows scored in the search for starting points
_START = np.log(np.where(np.eye(4), 0.55, 0.15), dtype=np.float32)  # a word's base as a column
_MAX_SHARE = 0.99  # at 1, EM could never move it
_STARTS = 12
_MAX_ROUNDS = 50
_EM_TOLERANCE = 1e-3


@kernel
def _expect(data: Arrays, table: Scores, share: float, work: Scores, counts: Floats) -> float:
    """Add the sites' expected bases to `counts`, and return the log-likelihood ratio."""
    score_windows(data, table, data.bounds[0], data.bounds[-1], work)
    total = 0.0
    for i in range(len(data.log_choices)):
        scores = work[data.bounds[i] : data.bounds[i + 1]]
        top, ratio = scores[highest(scores)], 0.0
        for place in range(len(scores)):
            gap = scores[place] - top
            scores[place] = math.exp(gap) if gap > -NEGLIGIBLE else 0
            ratio += scores[place]
        scale = share * math.exp(top - data.log_choices[i])
        likelihood = 1 - share + scale * ratio
        total += math.log(likelihood)
        for place in range(len(scores)):
            weight = scores[place] * scale / likelihood
            if weight > 1e-5:
                for column in range(data.width):
                    counts[column, data.codes[data.bounds[i] + place + column]] += weight
    return total


def maximise(windows: Windows, counts: Floats, rounds: int) -> tuple[float, Floats]:
    """Return the log-likelihood ratio, and the expected counts, that EM reaches from a matrix."""
    work, ratio = np.empty_like(windows.surprise), -math.inf
    for _ in range(rounds):
        share = min(counts[0].sum() / len(windows), _MAX_SHARE) if windows.optional else 1.0
        table, counts, before = log_frequencies(windows, counts), np.zeros_like(counts), ratio
        ratio = _expect(windows.arrays, table, share, work, counts)
        if abs(ratio - before) < _EM_TOLERANCE * len(windows):
            break
    return ratio, counts


def _starting_points(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Judge each word by the alignment of its best matches, for halving numbers of sites."""
    words = windows.words(windows.starts(max(_EM_EFFORT // len(windows.codes), 200), rng))
    sites, scores = best_windows(windows, _START[words])
    ranks = np.argsort(np.argsort(-scores, kind="stable"))
    sizes = [size for k in range(5) if (size := len(windows) >> k) >= 4 and windows.optional]
    found = []
    for size in sizes or [len(windows)]:
        alignments = np.where(ranks < size, sites, NO_SITE)
        merits = np.array([log_ratio(windows.arrays, row) for row in alignments])
        best = np.unique(-merits.round(3), return_index=True)[1][: _STARTS // (len(sizes) or 1) + 2]
        found += [windows.counts(row) for row in alignments[best]]
    return found


def em(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Run every starting point for a few rounds, and the likeliest to convergence."""
    tried = [maximise(windows, counts, 5) for counts in _starting_points(windows, rng)]
    tried.sort(key=lambda result: -result[0])
    return [maximise(windows, counts, _MAX_ROUNDS)[1] for _, counts in tried[:4]]


_GIBBS_WINDOWS = (
    20_000  # in one chain's sequences; in many more, a chance likeness cannot take hold
)
_CHAINS = 20
_GIBBS_EFFORT = 1_000_000  # windows in all chains; sequences of many kb get fewer chains
_SWEEPS = 10  # between phase shifts
_PATIENCE = 12  # phase shifts without a better alignment
_MAX_SHIFTS = 60
_ODDS = 4.0  # of having a site. Learnt from a random alignment, they would fall to nothing


def _gibbs_chain(windows: Windows, rng: np.random.Generator) -> Floats:
    sites = best = np.full(len(windows), NO_SITE)
    record, waited = -np.inf, 0
    for _ in range(_MAX_SHIFTS):
        sites = sweep(windows, sites, rng.random(_SWEEPS * len(windows)), _ODDS)
        # One site at a time, the sampler could never leave a motif that it holds off centre.
        phases = [sites, *(shifted(windows, sites, shift) for shift in SHIFTS)]
        ratios = np.array([log_ratio(windows.arrays, phase) for phase in phases])
        chosen = np.argmax(ratios + rng.gumbel(size=len(phases)))  # in proportion to e^ratio
        sites, waited = phases[chosen], waited + 1
        if ratios[chosen] > record:
            best, record, waited = sites, ratios[chosen], 0
        if waited == _PATIENCE:
            break
    return windows.counts(best)


def gibbs(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Return the best alignment that each of several chains has visited."""
    chains = np.clip(_GIBBS_EFFORT // len(windows.sample(_GIBBS_WINDOWS, rng).codes), 2, _CHAINS)
    return [_gibbs_chain(windows.sample(_GIBBS_WINDOWS, rng), rng) for _ in range(chains)]


Tally = NDArray[np.uint16]

_PATTERN_LENGTH = 10  # a wider motif is grown from a pattern of this length
_ERROR_RATIO = 0.3
_PATTERN_EFFORT = 150_000_000  # occurrences tallied
_CANDIDATES = 60


def _allowed(prefix: int) -> int:
    """Weeder's saving: no prefix of an occurrence has more than its share of mismatches."""
    return math.ceil(_ERROR_RATIO * prefix)


def mismatch_masks(length: int, most: int) -> tuple[Integers, Integers]:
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


def mismatch_chances(windows: Windows, length: int, most: int) -> list[NDArray[np.float32]]:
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
    masks, sizes = mismatch_masks(length, length // 2 - 2)
    # Mismatches that most sequences would allow by chance tell nothing.
    affordable = min(2 * 4**length * count // total, _PATTERN_EFFORT // total)
    most = int(np.append(sizes, sizes[-1] + 1)[min(max(affordable, 1), len(sizes))]) - 1
    seen = np.zeros((most + 2, 4**length), np.uint16)
    for number, row in enumerate(words, 1):
        _tally(row, masks[sizes <= most], sizes, number, seen)
    found, holding, chance = [], np.zeros(4**length, np.float32), np.zeros(4**length, np.float32)
    for errors, chances in enumerate(mismatch_chances(windows, length, most)):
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
    length = min(windows.width, _PATTERN_LENGTH)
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


# Each proposes count matrices.
METHODS = {"greedy": greedy, "em": em, "gibbs": gibbs, "pattern": pattern}

_SEARCHED_WINDOWS = 250_000  # that a method searches; its motif is then aligned in all sequences
_PHASED = 3


def _best_alignment(windows: Windows, method: str, rng: np.random.Generator) -> Integers:
    part = windows.sample(_SEARCHED_WINDOWS, rng)
    rivals = [align(part, counts) for counts in METHODS[method](part, rng)]
    if not rivals:
        return np.full(len(windows), NO_SITE)
    distinct = {round(merit(part, sites), 3): sites for sites in rivals}
    phased = [in_best_phase(part, distinct[key]) for key in sorted(distinct)[-_PHASED:]]
    return align(windows, part.counts(max(phased, key=partial(merit, part))))


def alignments(
    windows: Windows, method: str, rng: np.random.Generator
) -> Iterator[tuple[Integers, float]]:
    """Yield each motif's sites and evidence, for as long as two sites can be aligned."""
    while np.count_nonzero(windows.choices) > 1:
        alignment = _best_alignment(windows, method, rng)
        sites = alignment[alignment != NO_SITE]
        if len(sites) < 2:
            return
        yield sites, evidence(windows, alignment)
        # A sequence's second site is erased too, or the same motif would be found again.
        table = log_frequencies(windows, windows.counts(sites))
        scores = np.empty_like(windows.surprise)
        score_windows(windows.arrays, table, 0, len(scores), scores)
        likely = np.flatnonzero(scores > np.log(windows.choices.mean()))
        windows = windows.without(np.union1d(sites, likely))
