"""One site: what every single-base change does to it, and where its peak and its motif are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from scanner.analysis.explain.channels import Floats, shuffled_leads
from scanner.analysis.explain.sample_motifs import MIN_SIMILARITY, needed_bases
from scanner.analysis.explain.site_search import Search
from scanner.core.bases import FLANK, WINDOW, Codes, N, decode, reverse_complement
from scanner.core.scores import Peaks, probability
from scanner.engines.base import Engine, fill_slots
from scanner.formats.matrix_files import Matrix
from scanner.kinds.box_peaks import STRAND_BITS
from scanner.models.model import Model
from scanner.models.networks import is_fused
from scanner.models.shapes import SHAPES, STEP_ROWS, shape_rows
from scanner.motifs.jaspar import Jaspar, Match

_CLOSE_UP = 31  # bases, whose letters can be read on a phone
_NEAR = 20
_MOTIF_MATTERS = 1 / 3  # of the most important place, for the close-up to stay on the motif


def allele_logits(engine: Engine, codes: Codes, margin: int) -> Floats:
    """Return the bases within the margins × ACGT, as `variants` scores them; NaN where it cannot.

    That pools the windows that cover a base, of which one is centred on it.
    """
    flank = engine.window - 1
    around = sliding_window_view(codes[margin - flank : len(codes) - margin + flank], 2 * flank + 1)
    rows = around[:, None].repeat(4, axis=1)
    rows[around[:, flank] < N, :, flank] = np.arange(4)
    slots = fill_slots(list(map(bytes, rows.reshape(-1, 2 * flank + 1))), engine.step)
    logits = engine.logits(slots.codes)[0]
    counts = np.add.reduceat(np.isfinite(logits), slots.starts // engine.step)
    alleles = np.full(len(counts), np.nan)
    if counts.any():
        starts = (np.cumsum(counts) - counts)[counts > 0]
        alleles[counts > 0] = engine.pooled(logits[np.isfinite(logits)], starts)
    return alleles.reshape(-1, 4)


class SitePeak(NamedTuple):
    summit: int  # in the contig
    probability: float
    strand: int
    is_indirect: bool


class MotifMatch(NamedTuple):
    start: int  # in the contig
    end: int
    bits: float
    strand: int  # 0 if it reads alike both ways
    probabilities: Matrix  # as it lies on the forward strand


class Likeness(NamedTuple):
    """A known motif that the bases that matter look like."""

    start: int  # in the contig
    known: Match


@dataclass(frozen=True)
class Site:
    contig: str
    start: int
    codes: Codes
    probability: Floats  # of the window at each base
    deltas: Floats  # bases × ACGT, in logits
    shapes: Floats  # bases × SHAPES
    asked: tuple[int, int] | None  # the range that the user named, if the site was widened
    peak: SitePeak | None
    match: MotifMatch | None
    leads: tuple[float, float] | None  # of a D-SSCA's sequence and shape, over its bases shuffled
    likeness: Likeness | None = None  # sought only where the factor's own motif is not what matters
    is_turned: bool = False  # the arrays run along the reverse strand

    @classmethod
    def of(
        cls,
        search: Search,
        contig: str,
        start: int,
        with_margins: Codes,
        around: tuple[int, int] | None = None,
        is_asked: bool = False,
    ) -> Self:
        """Its peak is the best that is in the range `around`, or else near it, or else anywhere."""
        model, margin = search.model, search.margin
        own, origin = slice(margin, -margin), start - margin
        codes, alleles = with_margins[own], allele_logits(search.engine, with_margins, margin)
        deltas = alleles - alleles[np.arange(len(codes)), codes % N, None]
        logits, peaks = search.score(with_margins, origin)
        peaks["summit"] += origin
        whole = start, start + len(codes)
        low, high = around or whole
        near = max(low - _NEAR, start), min(high + _NEAR, whole[1])
        peak = _best_peak(peaks, (low, high)) or _best_peak(peaks, near) or _best_peak(peaks, whole)
        asked = around if is_asked and around != whole else None
        match = _match(model, with_margins, origin, whole, peak)
        leads = None
        if is_fused(model) and peak:
            window = with_margins[peak.summit - origin - FLANK :][:WINDOW]
            leads = shuffled_leads(model, window) if window.max() < N else None
        scores, shapes = probability(logits[own]), shape_rows(with_margins)[own]
        return cls(contig, start, codes, scores, deltas, shapes, asked, peak, match, leads)

    @property
    def end(self) -> int:
        return self.start + len(self.codes)

    @property
    def name(self) -> str:
        return f"{self.contig}:{self.start + 1:,}-{self.end:,}"

    @property
    def is_scored(self) -> bool:
        return bool(np.isfinite(self.deltas).any())

    @property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.probability).any())

    @property
    def letters(self) -> list[str]:
        return list(decode(self.codes))

    @property
    def positions(self) -> range:
        """Counted from 1."""
        return range(self.start + 1, self.end + 1)[:: -1 if self.is_turned else 1]

    def columns(self, start: int, end: int) -> slice:
        """Return where a range of the contig lies in the arrays, or would lie."""
        if self.is_turned:
            return slice(self.end - end, self.end - start)
        return slice(start - self.start, end - self.start)

    def turned(self) -> Self:
        shapes = self.shapes[::-1].copy()
        shapes[:, STEP_ROWS] = np.r_[shapes[1:, STEP_ROWS], [[np.nan] * len(STEP_ROWS)]]
        return replace(
            self,
            codes=reverse_complement(self.codes),
            probability=self.probability[::-1],
            deltas=self.deltas[::-1, ::-1],
            shapes=shapes,
            is_turned=not self.is_turned,
        )

    @cached_property
    def importance(self) -> Floats:
        """The mean loss from changing each base."""
        return np.nan_to_num(-self.deltas.sum(axis=1) / 3)

    def heights(self) -> Matrix:
        return np.eye(N + 1)[self.codes, :N] * self.importance[:, None]

    def close_up(self) -> tuple[int, int]:
        """Return the range that matters: around the motif, unless other bases count far more."""
        width, weight = _CLOSE_UP, abs(self.importance)[:: -1 if self.is_turned else 1]
        near = np.convolve(np.pad(weight, width // 2), np.hanning(width), "valid")
        centre = int(near.argmax()) if near.any() else len(near) // 2
        if self.match:
            middle = (self.match.start + self.match.end) // 2 - self.start
            if near[middle] >= _MOTIF_MATTERS * near.max():
                centre, width = middle, max(width, self.match.end - self.match.start + 2)
        first = self.start + max(min(centre - width // 2, len(near) - width), 0)
        return first, min(first + width, self.end)

    def with_likeness(self, jaspar: Jaspar) -> Self:
        start, end = self.close_up()
        if self.match and start <= self.match.start and self.match.end <= end:
            return self
        part = self.columns(start, end)
        if not (needed := self.importance[part].clip(0)).any():
            return self
        (known,) = jaspar.nearest(needed_bases(self.codes[part], needed), 1)
        if known.similarity < MIN_SIMILARITY:
            return self
        return replace(self, likeness=Likeness(start + known.offset, known))

    def table(self, number: int) -> pd.DataFrame:
        columns = {
            "site": number,
            "chrom": self.contig,
            "pos": self.positions,
            "ref": self.letters,
            "probability": self.probability,
        }
        columns |= {f"delta_{base}": its for base, its in zip("ACGT", self.deltas.T, strict=True)}
        return pd.DataFrame(columns | dict(zip(SHAPES, self.shapes.T, strict=True)))


def _best_peak(peaks: Peaks, within: tuple[int, int]) -> SitePeak | None:
    inside = peaks[(peaks["summit"] >= within[0]) & (peaks["summit"] < within[1])]
    if not len(inside):
        return None
    best = inside[np.lexsort((inside["logit"], ~inside["indirect"]))[-1]]
    summit, logit, strand, is_indirect = best[["summit", "logit", "strand", "indirect"]].tolist()
    return SitePeak(summit, float(probability(logit)), strand, is_indirect)


def _match(
    model: Model, codes: Codes, origin: int, within: tuple[int, int], peak: SitePeak | None
) -> MotifMatch | None:
    """Return the match on the peak's summit, or else the best that is centred within a range."""
    if (motif := model.kind.motif(model)) is None:
        return None
    width, first = len(motif.log_odds), within[0]
    bits = motif.match_bits(codes)[:, first - origin - width // 2 :][:, : within[1] - first]
    best = bits.max(axis=0)
    is_on_summit = peak is not None and best[peak.summit - first] >= motif.min_bits
    if peak and is_on_summit:
        place = peak.summit - first
    elif peak and model.own_sites and not peak.is_indirect:  # a weaker match in it makes it so
        low = max(peak.summit - first - FLANK + width // 2, 0)
        place = low + int(best[low : peak.summit - first + FLANK + 1 - width // 2].argmax())
    else:
        place = int(best.argmax())
    if best[place] < motif.weakest_bits(model.own_sites):
        return None
    forward, reverse = bits[:, place].tolist()
    strand = int(np.sign(forward - reverse)) * (abs(forward - reverse) >= STRAND_BITS)
    if peak and is_on_summit:
        strand = peak.strand
    matrix = motif.probabilities[::-1, ::-1] if reverse > forward else motif.probabilities
    start = first + place - width // 2
    return MotifMatch(start, start + width, float(best[place]), strand, matrix)
