"""Finding one motif after another with any of the methods."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from scanner.core.bases import Integers
from scanner.motifs.alignment import (
    align,
    evidence,
    in_best_phase,
    log_frequencies,
    merit,
    score_windows,
)
from scanner.motifs.em import em
from scanner.motifs.gibbs import gibbs
from scanner.motifs.greedy import greedy
from scanner.motifs.pattern import pattern
from scanner.motifs.windows import NO_SITE, Windows

# Each proposes count matrices.
METHODS = {"greedy": greedy, "em": em, "gibbs": gibbs, "pattern": pattern}

_WINDOWS = 250_000  # that a method searches; its motif is then aligned in all sequences
_PHASED = 3


def _best_alignment(windows: Windows, method: str, rng: np.random.Generator) -> Integers:
    part = windows.sample(_WINDOWS, rng)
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
