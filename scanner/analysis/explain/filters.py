"""Filters as motifs: the bases that excite each, pooled over the filters that are alike."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from scanner.analysis.explain.channels import Channels, Floats
from scanner.analysis.explain.search import HALF
from scanner.bases import FLANK, Codes
from scanner.engines.folding import TAPS
from scanner.motifs.logo import information
from scanner.motifs.matrix import Matrix
from scanner.motifs.similarity import Alignments, Targets

Integers = NDArray[np.intp]

_EXCITED = 0.1  # of the windows
_MIN_SIMILARITY = 0.7
_MIN_IN_STEP = 0.25  # of a filter's places, at one distance from a motif's
_ROUNDS = 3
_MARGIN = 10  # bases by which a motif may grow on each side in a round
_MIN_WIDTH, _MAX_WIDTH = 6, 30
_INFORMATIVE_BITS = 0.2


@dataclass(frozen=True, eq=False)
class MergedMotif:
    channels: list[int]  # the greatest effect first
    effect: float
    sought: bool  # or else bound windows gain by lacking it
    probabilities: Matrix
    rows: Integers  # of the stretches: one for each site
    starts: Integers
    weights: Floats

    @property
    def bits(self) -> float:
        return float(information(self.probabilities).sum())

    @property
    def sites(self) -> int:
        """As many sites of equal weight would make the probabilities as certain."""
        return round(self.weights.sum() ** 2 / (self.weights**2).sum())


def words_at(stretches: Codes, rows: Integers, starts: Integers, width: int) -> Codes:
    return stretches[rows[:, None], starts[:, None] + np.arange(width)]


def _probabilities(words: Codes, weights: Floats | None = None) -> Matrix:
    return np.average(np.eye(4)[words], axis=0, weights=weights)


def _informative(probabilities: Matrix) -> slice:
    """Return the columns whose information most exceeds a level, so that a stray one is dropped."""
    bits = information(probabilities).sum(axis=1)
    sums = np.r_[0, np.cumsum(bits - _INFORMATIVE_BITS)]
    spans = [
        (i, j) for j in range(len(sums)) for i in range(j) if _MIN_WIDTH <= j - i <= _MAX_WIDTH
    ]
    return slice(*max(spans, key=lambda span: sums[span[1]] - sums[span[0]]))


class Filters:
    def __init__(
        self, stretches: Codes, channels: Channels, effects: Floats, sought: NDArray[np.bool_]
    ) -> None:
        """The second half of `stretches` is the reverse complement of the first."""
        self._effects, self._sought, self._stretches = effects, sought, stretches
        count, length = stretches.shape
        order = np.argsort(-channels.response, axis=0, kind="stable")
        excited = order[: int(_EXCITED * count)]
        rows = excited.T
        starts = np.take_along_axis(channels.start, excited, axis=0).T + HALF - FLANK
        # Each is strands × channels × places.
        self._rows = np.stack([rows, (rows + count // 2) % count])
        self._starts = np.stack([starts, length - TAPS - starts])
        self.probabilities = [
            _probabilities(words_at(stretches, *places, TAPS))
            for places in zip(rows, starts, strict=True)
        ]

    def merged(self) -> list[MergedMotif]:
        """Let the strongest filter that is left gather those like it, and so on; best first."""
        targets, motifs = Targets(self.probabilities), []
        left = np.argsort(-self._effects, kind="stable")
        left = left[self._effects[left] > 0]
        while len(left):
            motif = self._pool(left[:1], np.zeros(1, int), np.zeros(1, int), TAPS)
            for _ in range(_ROUNDS):
                by_logo = Alignments._make(its[left] for its in targets.align(motif.probabilities))
                by_place = self._in_step(motif, left)
                in_step = by_place.similarity >= _MIN_IN_STEP
                alike = in_step | (by_logo.similarity >= _MIN_SIMILARITY)
                alike &= self._sought[left] == motif.sought
                alike[0] = True
                offset, reverse = np.where(in_step, by_place[1:], by_logo[1:])[:, alike]
                motif = self._pool(left[alike], offset, reverse, len(motif.probabilities))
                if alike.sum() == 1:
                    break
            motifs.append(motif)
            left = left[~alike]
        return sorted(motifs, key=lambda motif: -motif.effect)

    def _in_step(self, motif: MergedMotif, channels: Integers) -> Alignments:
        """Find the offset at which most of each filter's places lie from the motif's.

        This joins filters that read different parts of a site, whose logos have little in common.
        """
        start_in_row = np.full(len(self._stretches), -4 * HALF)
        start_in_row[motif.rows] = motif.starts
        distances = self._starts[:, channels] - start_in_row[self._rows[:, channels]] + TAPS
        reach = TAPS + len(motif.probabilities) + 1
        strand, channel, _ = near = np.nonzero((distances >= 0) & (distances < reach))
        cells = (2 * channel + strand) * reach + distances[near]
        counts = np.bincount(cells, minlength=2 * reach * len(channels)).reshape(len(channels), -1)
        strand, place = np.divmod(counts.argmax(axis=1), reach)
        return Alignments(counts.max(axis=1) / self._rows.shape[2], place - TAPS, strand == 1)

    def _pool(
        self, members: Integers, offset: Integers, strand: Integers, width: int
    ) -> MergedMotif:
        """Let the members vote, each with its effect, for the place of the motif in each row."""
        length, effects = self._stretches.shape[1], self._effects[members]
        rows, starts = self._rows[strand, members], self._starts[strand, members] - offset[:, None]
        places, place = np.unique(rows * length + starts, return_inverse=True)
        votes = np.bincount(place.ravel(), np.repeat(effects, rows.shape[1]))
        order = np.argsort(-votes, kind="stable")
        won = order[np.unique(places[order] // length, return_index=True)[1]]
        (rows, starts), weights = np.divmod(places[won], length), votes[won] ** 2.0
        words = words_at(self._stretches, rows, starts - _MARGIN, width + 2 * _MARGIN)
        wide = _probabilities(words, weights)
        kept, sought = _informative(wide), bool(self._sought[members[0]])
        starts += kept.start - _MARGIN
        return MergedMotif(
            members.tolist(), float(effects.sum()), sought, wide[kept], rows, starts, weights
        )
