"""What a D-SSCA has learnt, from how it treats bound and unbound windows."""

import numpy as np
import pandas as pd

from scanner.analysis.explain.channels import Branch, Channels, shape_effects
from scanner.analysis.explain.filters import Filters, MergedMotif, words_at
from scanner.analysis.explain.search import windows_of
from scanner.analysis.shape_values import shape_rows
from scanner.bases import Codes, reverse_complement
from scanner.models.model import Model
from scanner.models.shapes import SHAPES
from scanner.motifs.jaspar import Jaspar, Match
from scanner.motifs.matrix import Matrix
from scanner.motifs.meme import MemeMotif, meme_text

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
        self.per_branch = len(self.effects) // 2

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
        branch, number = divmod(channel, self.per_branch)
        return f"{('seq', 'shape')[branch]}_{number}"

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
