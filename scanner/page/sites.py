"""Finding any range's peaks at once, of one factor or of all, and their motifs."""

import functools
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from scanner.core.bases import Integers, decode
from scanner.core.scores import PEAK, Peaks, probability
from scanner.exports.peak_files import peak_names
from scanner.formats.contigs import Genome
from scanner.motifs.logos import information, stacked_letters
from scanner.view.content import ShownFactor
from scanner.view.profiles import unscanned

# No contig of a view is too long for 32 bits.
_SMALL_PEAK = np.dtype([(name, "<i4" if kind == "<i8" else kind) for name, kind, *_ in PEAK.descr])
_KEPT_WHOLE = 64  # factors; more rows than a screen holds
_ROUNDING = 0.02  # bits; the scan adds up thousandths
_DENSITY_CONTIGS = 50
_DENSITY_BINS = 150  # along the longest contig, roughly: their width is a round number


class Strongest(NamedTuple):
    """Of a factor's peaks in a range."""

    logit: float
    indirect: bool
    of: int


class Outline:
    """Only where a factor's peaks lie and how high they are, in under half the room."""

    def __init__(self, peaks: Peaks, origins: Integers) -> None:
        """`origins` lays the contigs end to end, and closes with their total length."""
        self._origins, widths = origins, peaks["end"] - peaks["start"]
        self._widest = int(widths.max(initial=0))
        starts = origins[peaks["contig"]] + peaks["start"]
        self._starts = starts.astype(np.min_scalar_type(origins[-1]))
        self._widths = widths.astype(np.min_scalar_type(self._widest))
        self._logits, self._indirect = peaks["logit"].copy(), peaks["indirect"].copy()

    def strongest(self, contig: int, start: int, end: int) -> Strongest | None:
        start, end = (int(self._origins[contig]) + it for it in (start, end))
        edges = np.array([max(start - self._widest, 0), end], self._starts.dtype)
        first, last = self._starts.searchsorted(edges).tolist()
        while first < last and self._starts[first] + self._widths[first] <= start:
            first += 1
        if first == last:
            return None
        best = first + self._logits[first:last].argmax()
        return Strongest(float(self._logits[best]), bool(self._indirect[best]), last - first)


class SiteIndex:
    """Outlines one factor after the other in the background, and reads any that is asked for."""

    def __init__(self, factors: Sequence[ShownFactor], lengths: Integers) -> None:
        self._factors, self._reader = factors, ThreadPoolExecutor(1)
        self._origins = np.append(0, lengths.cumsum())
        self.peaks = functools.lru_cache(_KEPT_WHOLE)(self._read)
        self.outlines: list[Future[Outline]] = [
            self._reader.submit(self._outline, number) for number in range(len(factors))
        ]

    def _read(self, number: int) -> Peaks:
        blocks = (block.astype(_SMALL_PEAK) for block in self._factors[number].peak_blocks())
        return np.concatenate([np.empty(0, _SMALL_PEAK), *blocks])

    def _outline(self, number: int) -> Outline:
        return Outline(self._read(number), self._origins)

    def close(self) -> None:
        self._reader.shutdown(cancel_futures=True)


# numpy's own search would copy a whole column first.
def _on_contig(peaks: Peaks, contig: int) -> tuple[int, int]:
    return bisect_left(peaks["contig"], contig), bisect_right(peaks["contig"], contig)


def rows_within(peaks: Peaks, contig: int, start: int, end: int) -> slice:
    """Find the peaks that reach into a range."""
    first, last = _on_contig(peaks, contig)
    first = bisect_right(peaks["end"], start, first, last)
    return slice(first, bisect_left(peaks["start"], end, first, last))


def row_of(peaks: Peaks, contig: int, summit: int) -> int | None:
    first, last = _on_contig(peaks, contig)
    row = bisect_left(peaks["summit"], summit, first, last)
    return row if row < last and peaks[row]["summit"] == summit else None


def strongest(peaks: Peaks, count: int) -> Peaks:
    """Return so many of the best, the best first."""
    logits = peaks["logit"]
    if len(peaks) > count:
        peaks = peaks[logits >= np.partition(logits, -count)[-count]]
    return peaks[np.argsort(-peaks["logit"], kind="stable")[:count]]


def thinned(peaks: Peaks, step: int) -> Peaks:
    """Keep the best of those whose summits share a column of so many bases."""
    by_strength = peaks[np.argsort(-peaks["logit"], kind="stable")]
    return by_strength[np.unique(by_strength["summit"] // step, return_index=True)[1]]


def rounded_probability(logits: Any) -> Any:
    """Every part of the page gives a peak's probability with these digits."""
    return probability(logits).round(3).tolist()


def described(factor: ShownFactor, peaks: Peaks) -> list[dict[str, Any]]:
    contigs = factor.result.scan.layout.names
    columns = {
        "name": peak_names(factor.result, peaks),
        "contig": [contigs[number] for number in peaks["contig"].tolist()],
        "probability": rounded_probability(peaks["logit"]),
        **{it: peaks[it].tolist() for it in ("start", "end", "summit", "strand", "indirect")},
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class Match(NamedTuple):
    start: int
    end: int
    is_reversed: bool
    is_weak: bool = False  # too weak to place a summit, though enough for an own site


def motif_match(factor: ShownFactor, genome: Genome, peak: dict[str, Any]) -> Match | None:
    """Find the match of the factor's motif on which a summit was set, or else the peak's best."""
    model = factor.result.model
    if factor.result.scan.holds_hits:
        start = peak["summit"] - model.window // 2
        return Match(start, start + model.window, peak["strand"] < 0)
    if not (motif := model.motif):
        return None
    width, centres = len(motif.log_odds), peak["end"] - peak["start"]
    first = peak["start"] - width // 2
    bits = motif.match_bits(genome.read(peak["contig"], first, first + centres + width - 1))
    best, at = bits.max(axis=0) + _ROUNDING, peak["summit"] - peak["start"]
    if best[at] < motif.min_bits:
        at = int(best.argmax())
    if best[at] < motif.weakest_bits(model.own_sites):
        return None
    is_reversed, is_weak = bits[1, at] > bits[0, at], best[at] < motif.min_bits
    return Match(first + at, first + at + width, bool(is_reversed), bool(is_weak))


def site_details(factor: ShownFactor, genome: Genome, peaks: Peaks, row: int) -> dict[str, Any]:
    """Describe a peak with its bases, its motif as it lies on the + strand, and its neighbours."""
    (site,) = described(factor, peaks[row : row + 1])
    match = motif_match(factor, genome, site)
    start, end = site["start"], site["end"]
    if match:  # a close neighbour can cut a peak shorter than its motif
        start, end = min(start, match.start), max(end, match.end)
    model, logo = factor.result.model, None
    if match and (motif := model.kind.motif(model)):
        heights = information(2**motif.log_odds)
        heights = heights[::-1, ::-1] if match.is_reversed else heights
        logo = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {20 * len(heights)} 80" '
            f'preserveAspectRatio="none">{stacked_letters(heights, 0, 80, 20, 40)}</svg>'
        )
    before, after = peaks[max(row - 1, 0) : row], peaks[row + 1 : row + 2]
    return site | {
        "logit": round(float(peaks[row]["logit"]), 2),
        "rank": int((peaks["logit"] > peaks[row]["logit"]).sum()) + 1,
        "of": len(peaks),
        "motif": match and match._asdict(),
        "logo": logo,
        "first_base": start,
        "bases": decode(genome.read(site["contig"], start, end)),
        "previous": next(iter(peak_names(factor.result, before)), None),
        "next": next(iter(peak_names(factor.result, after)), None),
    }


def density(factor: ShownFactor, peaks: Peaks) -> dict[str, Any]:
    """Count the peaks along the longest of the contigs that were scanned."""
    layout = factor.result.scan.layout
    scanned = np.unique(layout.regions[:, 0])
    longest = scanned[np.argsort(-layout.lengths[scanned], kind="stable")[:_DENSITY_CONTIGS]]
    width = int(np.ceil(float(f"{layout.lengths[longest[0]] / _DENSITY_BINS:.2g}")))
    rows = []
    for contig in longest.tolist():
        length = int(layout.lengths[contig])
        summits = peaks["summit"][slice(*_on_contig(peaks, contig))]
        counts = np.bincount(summits // width, minlength=-(-length // width))
        gaps = unscanned(layout, contig, 0, length)
        rows.append(
            {
                "contig": layout.names[contig],
                "length": length,
                "counts": counts.tolist(),
                "unscanned": gaps[np.diff(gaps)[:, 0] >= width // 2].tolist(),
            }
        )
    return {"bin": width, "contigs": len(scanned), "rows": rows}
