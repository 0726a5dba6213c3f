"""What a D-SSCA has learnt: its filters as motifs, from how it treats bound and unbound windows."""

from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scanner.analysis.explain.channels import Branch, Channels, Floats, shape_effects
from scanner.analysis.explain.sample_motifs import (
    Integers,
    MergedMotif,
    SampleMotifs,
    base_shares,
    consensus,
    words_at,
)
from scanner.analysis.explain.site_search import windows_of
from scanner.core.bases import FLANK, Codes, reverse_complement
from scanner.engines.folding import TAPS
from scanner.formats.matrix_files import Matrix
from scanner.models.model import Model
from scanner.models.shapes import SHAPES
from scanner.motifs.jaspar import Alignments, Jaspar, Targets
from scanner.motifs.logos import information

_EXCITED = 0.1  # of the windows
_MIN_SIMILARITY = 0.7
_MIN_IN_STEP = 0.25  # of a filter's places, at one distance from a motif's
_ROUNDS = 3
_MARGIN = 10  # bases by which a motif may grow on each side in a round
_MIN_WIDTH, _MAX_WIDTH = 6, 30
_INFORMATIVE_BITS = 0.2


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
        starts = np.take_along_axis(channels.start, excited, axis=0).T + length // 2 - FLANK
        # Each is strands × channels × places.
        self._rows = np.stack([rows, (rows + count // 2) % count])
        self._starts = np.stack([starts, length - TAPS - starts])
        self.probabilities = [
            base_shares(words_at(stretches, *places, TAPS))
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
        start_in_row = np.full(len(self._stretches), -2 * self._stretches.shape[1])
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
        wide = base_shares(words, weights)
        kept, sought = _informative(wide), bool(self._sought[members[0]])
        starts += kept.start - _MARGIN
        turned, effect = (strand == 1).tolist(), float(effects.sum())
        return MergedMotif(
            members.tolist(), turned, effect, sought, wide[kept], rows, starts, weights
        )


class Learnt(SampleMotifs):
    members_are = "filters"

    def __init__(self, model: Model, bound: Codes, unbound: Codes, jaspar: Jaspar) -> None:
        """Take as many unbound stretches as bound ones."""
        stretches = np.vstack([bound, unbound, *map(reverse_complement, (bound, unbound))])
        # The indices of (bound, unbound) × both strands.
        kinds = np.arange(4 * len(bound)).reshape(2, 2, -1).transpose(1, 0, 2).reshape(2, -1)
        windows, shape = windows_of(stretches), Branch(model, "shape")
        parts, effects, gates, leads = [], [], [], []
        for branch in Branch(model, "seq"), shape:
            parts.append(part := branch.run(branch.rows(windows)))
            goal, origin = (part.pools[:, kind] for kind in kinds)
            effects.append(branch.effects(origin, goal))
            gates.append(branch.gates(part)[kinds].mean(axis=1, dtype=float))
            leads.append(float(branch.logits(part)[kinds].mean(axis=1) @ [1, -1]))
        by_shape = shape_effects(shape, *shape.rows(windows[kinds])).tolist()
        self.inputs = {"sequence": leads[0], **dict(zip(SHAPES, by_shape, strict=True))}
        self.effects, self._sought = map(np.hstack, zip(*effects, strict=True))
        self.gates, self.lead = np.hstack(gates), sum(leads)
        self.shape_lead, self._sequence_filters = leads[1], gates[0].shape[1]

        channels = Channels(*map(np.hstack, zip(*parts, strict=True)))
        self.filters = Filters(stretches, channels, self.effects, self._sought)
        in_favour = float(self.effects.clip(0).sum())
        super().__init__(model, stretches, unbound, self.filters.merged(), in_favour, jaspar)

    def filter_name(self, channel: int) -> str:
        in_shape = channel - self._sequence_filters
        return f"seq_{channel}" if in_shape < 0 else f"shape_{in_shape}"

    @property
    def live_filters(self) -> dict[str, list[int]]:
        """By branch, those that have any effect."""
        live = np.flatnonzero(self.effects)
        in_shape = live >= self._sequence_filters
        return {"sequence": live[~in_shape].tolist(), "shape": live[in_shape].tolist()}

    def share(self, effect: float) -> float:
        return effect / self.lead if self.lead > 0 else np.nan

    def tables(self) -> dict[str, pd.DataFrame]:
        shares = [(name, effect, self.share(effect)) for name, effect in self.inputs.items()]
        inputs = pd.DataFrame(shares, columns=["input", "effect", "share"])
        return super().tables() | {"filters": self._filter_table(), "inputs": inputs}

    def _filter_table(self) -> pd.DataFrame:
        channels = range(len(self.effects))
        motif_of = {c: n for n, motif in enumerate(self.motifs, 1) for c in motif.members}
        turned = {c for it in self.motifs for c in compress(it.members, it.reversed)}
        columns = {
            "filter": list(map(self.filter_name, channels)),
            "consensus": [
                consensus(it[::-1, ::-1] if channel in turned else it)
                for channel, it in enumerate(self.filters.probabilities)
            ],
            "role": np.where(self._sought, "sought", "avoided"),
            "effect": self.effects,
            "motif": pd.array(list(map(motif_of.get, channels)), "Int64"),
            "gate_bound": self.gates[0],
            "gate_unbound": self.gates[1],
        }
        table = pd.DataFrame(columns)
        return table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)
