"""The motifs that a model finds in a sample of sites: their way round, matches and tables."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scanner.analysis.explain.channels import Floats
from scanner.core.bases import Codes, N
from scanner.formats.matrix_files import Matrix, MemeMotif, meme_text
from scanner.models.model import Model
from scanner.models.shapes import SHAPES, shape_rows
from scanner.motifs.jaspar import Jaspar, Match, Targets
from scanner.motifs.logos import information

Integers = NDArray[np.intp]

MIN_BITS = 4.0  # a logo with less says only what the composition is
MIN_SIMILARITY = 0.75  # for a JASPAR matrix to be called a match
_LIKE_OWN = 0.5  # as one half of the factor's own motif is
_MIN_SHARE = 0.01  # of the effect, for any motif but the first to be listed
_MATCHES = 3
_PROFILE_BASES = 60


@dataclass(frozen=True, eq=False)
class MergedMotif:
    members: list[int]  # filters with the greatest effect first, or else sites
    reversed: list[bool]  # each member, as it lies in the motif
    effect: float
    sought: bool  # or else bound windows gain by lacking it
    probabilities: Matrix
    rows: Integers  # of the stretches, whose second half is the first one's reverse complement
    starts: Integers
    weights: Floats

    @property
    def bits(self) -> float:
        return float(information(self.probabilities).sum())

    @property
    def sites(self) -> int:
        """As many sites of equal weight would make the probabilities as certain."""
        return round(self.weights.sum() ** 2 / (self.weights**2).sum())

    def turned(self, stretches: Codes) -> Self:
        count, length = stretches.shape
        return replace(
            self,
            reversed=[not it for it in self.reversed],
            probabilities=self.probabilities[::-1, ::-1],
            rows=(self.rows + count // 2) % count,
            starts=length - len(self.probabilities) - self.starts,
        )


def words_at(stretches: NDArray[Any], rows: Integers, starts: Integers, width: int) -> NDArray[Any]:
    return stretches[rows[:, None], starts[:, None] + np.arange(width)]


def base_shares(words: Codes, weights: Floats | None = None) -> Matrix:
    return np.average(np.eye(4)[words], axis=0, weights=weights)


def needed_bases(words: Codes, importance: Floats) -> Matrix:
    """Return bases as probabilities, in which each stands out by its importance."""
    return 0.25 + (np.eye(N + 1)[words, :N] - 0.25) * (importance / importance.max())[..., None]


def consensus(probabilities: Matrix) -> str:
    """Spell a base in capitals above 60%, in lower case above 40%, and else as n."""
    return "".join(
        "n" if row.max() <= 0.4 else ("ACGT" if row.max() > 0.6 else "acgt")[row.argmax()]
        for row in probabilities
    )


class SampleMotifs:
    members_are = "sites"

    def __init__(
        self,
        model: Model,
        stretches: Codes,
        unbound: Codes,
        merged: Sequence[MergedMotif],
        total: float,
        jaspar: Jaspar,
    ) -> None:
        """`merged` has the best first, and `total` is the effect of which they have shares."""
        self.name, self._stretches, self._unbound = model.name, stretches, unbound
        self._total, self._own, self._jaspar = total, model.kind.motif(model), jaspar
        kept = [*merged[:1], *(it for it in merged[1:] if self.motif_share(it) >= _MIN_SHARE)]
        self.motifs = [it.turned(stretches) if self._is_backwards(it) else it for it in kept]
        self.matches: list[list[Match]] = [
            self._jaspar.nearest(
                it.probabilities, _MATCHES, self.name if it is self.main_motif else None
            )
            if it.bits >= MIN_BITS
            else []
            for it in self.motifs
        ]

    def _is_backwards(self, motif: MergedMotif) -> bool:
        """The factor's own motif reads as at a peak on the + strand, and others as in JASPAR."""
        if self._own:
            similarity, _, reverse = Targets([self._own.probabilities]).align(motif.probabilities)
            if similarity[0] >= _LIKE_OWN:
                return bool(reverse[0])
        return motif.bits >= MIN_BITS and self._jaspar.nearest(motif.probabilities, 1)[0].reverse

    def motif_share(self, motif: MergedMotif) -> float:
        return motif.effect / self._total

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
        rows = [
            (
                *(number, consensus(it.probabilities), "sought" if it.sought else "avoided"),
                *(it.effect, self.motif_share(it), len(it.members), it.bits),
                *(matches[0][:3] if matches else (None, None, np.nan)),
                "; ".join(f"{m.id} {m.name} {m.similarity:.3f}" for m in matches[1:]) or None,
            )
            for number, (it, matches) in enumerate(zip(self.motifs, self.matches, strict=True), 1)
        ]
        names = f"motif consensus role effect share {self.members_are} bits jaspar_id jaspar_name"
        motifs = pd.DataFrame(rows, columns=[*names.split(), "similarity", "other_matches"])
        return {"motifs": motifs, "profile": self.profile()}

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
