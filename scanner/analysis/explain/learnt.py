"""What a D-SSCA has learnt: its filters as motifs, from how it treats bound and unbound windows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scanner.analysis.explain.channels import Branch, Channels, Floats, shape_effects
from scanner.analysis.explain.site_search import HALF, windows_of
from scanner.core.bases import FLANK, Codes, reverse_complement
from scanner.engines.folding import TAPS
from scanner.formats.matrix_files import Matrix, MemeMotif, meme_text
from scanner.models.model import Model
from scanner.models.shapes import SHAPES, shape_rows
from scanner.motifs.jaspar import Alignments, Jaspar, Match, Targets
from scanner.motifs.logos import information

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


MIN_BITS = 4.0  # a logo with less says only what the composition is
MIN_SIMILARITY = 0.75  # for a JASPAR matrix to be called a match
_MIN_SHARE = 0.01  # of the effect, for any motif but the first to be listed
_MATCHES = 3
_PROFILE_BASES = 60


def consensus(probabilities: Matrix) -> str:
    """Spell a base in capitals above 60%, in lower case above 40%, and else as n."""
    return "".join(
        "n" if row.max() <= 0.4 else ("ACGT" if row.max() > 0.6 else "acgt")[row.argmax()]
        for row in probabilities
    )


class Learnt:
    def __init__(self, model: Model, bound: Codes, unbound: Codes, taxon: str) -> None:
        """Take as many unbound stretches as bound ones."""
        self.name, self._unbound = model.name, unbound
        self._stretches = np.vstack([bound, unbound, *map(reverse_complement, (bound, unbound))])
        # The indices of (bound, unbound) × both strands.
        kinds = np.arange(4 * len(bound)).reshape(2, 2, -1).transpose(1, 0, 2).reshape(2, -1)
        windows, shape = windows_of(self._stretches), Branch(model, "shape")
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
        self._sequence_filters = gates[0].shape[1]

        channels = Channels(*map(np.hstack, zip(*parts, strict=True)))
        self.filters = Filters(self._stretches, channels, self.effects, self._sought)
        merged = self.filters.merged()
        self.motifs = merged[:1] + [it for it in merged[1:] if self.motif_share(it) >= _MIN_SHARE]
        jaspar = Jaspar(taxon)
        self.matches: list[list[Match]] = [
            jaspar.nearest(it.probabilities, _MATCHES, self.name if it is self.main_motif else None)
            if it.bits >= MIN_BITS
            else []
            for it in self.motifs
        ]

    def filter_name(self, channel: int) -> str:
        in_shape = channel - self._sequence_filters
        return f"seq_{channel}" if in_shape < 0 else f"shape_{in_shape}"

    def share(self, effect: float) -> float:
        return effect / self.lead if self.lead > 0 else np.nan

    def motif_share(self, motif: MergedMotif) -> float:
        """Of all the effects that are in favour of bound windows."""
        return motif.effect / self.effects.clip(0).sum()

    @property
    def main_motif(self) -> MergedMotif | None:
        """The strongest one that bound windows hold, and by which they can be lined up."""
        return next((it for it in self.motifs if it.sought and it.bits >= MIN_BITS), None)

    def profile(self) -> pd.DataFrame:
        """Return the mean bases and shapes around the main motif; position 1 is its first."""
        if (motif := self.main_motif) is None:
            return pd.DataFrame(columns=["position", *"ACGT", *SHAPES])
        before = (_PROFILE_BASES - len(motif.probabilities)) // 2
        edge = 3  # bases at each end, which lack a pentamer for their shape
        words = words_at(
            self._stretches, motif.rows, motif.starts - before - edge, _PROFILE_BASES + 2 * edge
        )
        values = np.concatenate([np.eye(4)[words], shape_rows(words)], axis=2)[:, edge:-edge]
        table = pd.DataFrame(np.average(values, 0, motif.weights), columns=[*"ACGT", *SHAPES])
        table.insert(0, "position", np.arange(_PROFILE_BASES) + 1 - before)
        usual = shape_rows(self._unbound)[:, edge:-edge].mean(axis=(0, 1), dtype=float)
        return table.assign(**{f"unbound_{s}": its for s, its in zip(SHAPES, usual, strict=True)})

    def tables(self) -> dict[str, pd.DataFrame]:
        shares = [(name, effect, self.share(effect)) for name, effect in self.inputs.items()]
        return {
            "motifs": self._motif_table(),
            "filters": self._filter_table(),
            "inputs": pd.DataFrame(shares, columns=["input", "effect", "share"]),
            "profile": self.profile(),
        }

    def _motif_table(self) -> pd.DataFrame:
        rows = [
            (
                *(number, consensus(it.probabilities), "sought" if it.sought else "avoided"),
                *(it.effect, self.motif_share(it), len(it.channels), it.bits),
                *(matches[0][:3] if matches else (None, None, np.nan)),
                "; ".join(f"{m.id} {m.name} {m.similarity:.3f}" for m in matches[1:]) or None,
            )
            for number, (it, matches) in enumerate(zip(self.motifs, self.matches, strict=True), 1)
        ]
        names = "motif consensus role effect share filters bits jaspar_id jaspar_name similarity"
        return pd.DataFrame(rows, columns=[*names.split(), "other_matches"])

    def _filter_table(self) -> pd.DataFrame:
        channels = range(len(self.effects))
        motif_of = {c: n for n, motif in enumerate(self.motifs, 1) for c in motif.channels}
        columns = {
            "filter": list(map(self.filter_name, channels)),
            "consensus": list(map(consensus, self.filters.probabilities)),
            "role": np.where(self._sought, "sought", "avoided"),
            "effect": self.effects,
            "motif": pd.array(list(map(motif_of.get, channels)), "Int64"),
            "gate_bound": self.gates[0],
            "gate_unbound": self.gates[1],
        }
        table = pd.DataFrame(columns)
        return table.sort_values("effect", ascending=False, kind="stable", ignore_index=True)

    def meme(self) -> str:
        """Return the motifs that have a logo, each with its JASPAR match as its second name."""
        motifs = []
        for number, (it, matches) in enumerate(zip(self.motifs, self.matches, strict=True), 1):
            if matches:
                name = f"{self.name}_{number}" + "_avoided" * (not it.sought)
                best = matches[0]
                like = f"{best.id}_{best.name}" * (best.similarity >= MIN_SIMILARITY)
                motifs.append(MemeMotif(name, it.probabilities, it.sites, alternate_name=like))
        return meme_text(motifs)
