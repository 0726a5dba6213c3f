"""The greedy alignment of Consensus (Stormo and Hartzell 1989; Hertz and Stormo 1999)."""

import numpy as np

from scanner.motifs.alignment import Floats, best_windows, log_frequencies
from scanner.motifs.windows import Windows, base_counts

_WINDOWS = 60_000  # in the sequences that are aligned
_EFFORT = 60_000_000  # windows scored in the first cycle
_MAX_CYCLES = 40  # by then a matrix finds the other sites by itself
_SAVED = 20


def greedy(windows: Windows, rng: np.random.Generator) -> list[Floats]:
    """Let every word begin an alignment, to which each cycle adds one site.

    That is the best word of any sequence not yet in it, so the order of sequences does not matter.
    Only the alignments of most information go on to the next cycle.
    """
    windows = windows.sample(_WINDOWS, rng)
    alignments = windows.starts(max(_EFFORT // len(windows.codes), 200), rng)[:, None]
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
