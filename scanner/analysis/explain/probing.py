"""The motifs of a network whose filters cannot be read one by one, from changing its sites.

Each base of each site is changed in turn. The short stretches whose changes cost most are cut out,
and those that need the same bases are lined up and merged. Only the engine's scores are used.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from scanner.analysis.explain.channels import Floats
from scanner.analysis.explain.sample_motifs import (
    MergedMotif,
    SampleMotifs,
    base_shares,
    needed_bases,
    words_at,
)
from scanner.analysis.explain.site_search import Found, Search, centred_logits, windows_of
from scanner.core.bases import Codes, reverse_complement
from scanner.core.progress import with_progress
from scanner.core.threads import map_ahead
from scanner.motifs.jaspar import Jaspar, Targets

_CHANGED = 71  # bases in the middle of each site
_WIDTH = 25  # of a stretch that is cut out
_CORE = 11  # bases over which importance is summed to find one
_PER_SITE = 3
_WEAKEST = 0.25  # of a site's best stretch
_MIN_SIMILARITY = 0.6
_MIN_MEMBERS = 5
_PRIOR_SITES = 1  # of no preference, or a few sites would seem to agree on their flanks
_ROUNDS = 3
_KEPT_COLUMNS = 0.1  # of a motif's most important


def _importance(search: Search, stretch: Codes) -> Floats:
    """Return the mean loss from changing each base; 0 for a gain, and outside the middle."""
    window = windows_of(stretch[None], search.span)[0]
    places = np.arange(_CHANGED).repeat(3) + (len(window) - _CHANGED) // 2
    rows = np.tile(window, (len(places) + 1, 1))
    rows[np.arange(len(places)), places] ^= np.tile(np.arange(1, 4, dtype=np.uint8), _CHANGED)
    logits = centred_logits(search.engine, rows).astype(float)
    losses = logits[-1] - logits[:-1].reshape(-1, 3).mean(axis=1)
    return np.pad(losses.clip(0), (len(stretch) - _CHANGED) // 2)


class _Piece(NamedTuple):
    row: int
    start: int
    importance: Floats  # without that of the bases that a better piece has taken


def _pieces(importance: Floats) -> Iterator[_Piece]:
    for row, left in enumerate(importance.copy()):
        least = _WEAKEST * np.convolve(left, np.ones(_CORE)).max()
        for _ in range(_PER_SITE):
            sums = np.convolve(left, np.ones(_CORE), "same")
            if sums.max() <= least:
                break
            start = int(sums.argmax()) - _WIDTH // 2
            yield _Piece(row, start, left[start : start + _WIDTH].copy())
            left[start : start + _WIDTH] = 0


def _merged(stretches: Codes, importance: Floats) -> Iterator[MergedMotif]:
    """Let the piece that is like most others gather them, and so on. Take both strands' rows."""
    (count, length), pieces = stretches.shape, list(_pieces(importance[: len(importance) // 2]))
    if not pieces:
        return
    patterns = [needed_bases(stretches[row, start:][:_WIDTH], its) for row, start, its in pieces]
    targets, effects = Targets(patterns), np.array([it.importance.sum() for it in pieces])
    alike = np.array([targets.align(it).similarity >= _MIN_SIMILARITY for it in patterns])
    own_rows, own_starts = np.array([piece[:2] for piece in pieces]).T
    left = np.ones(len(pieces), bool)
    while left.any():
        seed = int(np.where(left, alike @ (effects * left), -1).argmax())
        pattern = patterns[seed]
        for _ in range(_ROUNDS):
            similarity, offset, reverse = targets.align(pattern)
            taken = left & (similarity >= _MIN_SIMILARITY)
            taken[seed] = True
            rows = (own_rows + reverse * (count // 2))[taken]
            starts = (np.where(reverse, length - _WIDTH - own_starts, own_starts) - offset)[taken]
            words = words_at(stretches, rows, starts, _WIDTH)
            needed = words_at(importance, rows, starts, _WIDTH)
            pattern = needed_bases(words, needed).mean(axis=0)
        left &= ~taken
        if len(sites := np.unique(own_rows[taken])) >= _MIN_MEMBERS:
            columns = needed.mean(axis=0)
            first, last = np.flatnonzero(columns >= _KEPT_COLUMNS * columns.max())[[0, -1]]
            counts = len(words) * base_shares(words[:, first : last + 1]) + _PRIOR_SITES / 4
            yield MergedMotif(
                sites.tolist(),
                [],
                float(effects[taken].sum() / (count // 2)),
                True,
                counts / (len(words) + _PRIOR_SITES),
                rows,
                starts + first,
                np.ones(len(rows)),
            )


def probed_motifs(search: Search, found: Found, jaspar: Jaspar) -> SampleMotifs:
    """A motif's effect is the importance of its bases, summed and averaged over all the sites."""
    each = map_ahead(partial(_importance, search), found.bound, search.workers)
    importance = np.array([*with_progress(each, lambda _: 1, "sites", shown=not search.quiet)])
    stretches = np.vstack([found.bound, reverse_complement(found.bound)])
    merged = _merged(stretches, np.vstack([importance, importance[:, ::-1]]))
    best_first = sorted(merged, key=lambda motif: -motif.effect)
    total = float(importance.sum(axis=1).mean())
    return SampleMotifs(search.model, stretches, found.unbound, best_first, total, jaspar)
