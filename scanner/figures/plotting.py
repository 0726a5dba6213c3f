"""`plot`: choosing and reading what a figure of a locus shows."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from scanner.core.errors import ScanError, UsageError
from scanner.core.paths import PathLike, Source, listed, new_plot
from scanner.core.scores import Peaks, probability, track_values
from scanner.core.spans import merge
from scanner.figures.locus import COLUMNS, FactorRow, Signal, draw_locus
from scanner.figures.sheet import save, styled
from scanner.formats.contigs import Genome
from scanner.genome.regions import Selection, read_region_set
from scanner.models.catalog import Factors
from scanner.models.cutoffs import CutOff
from scanner.motifs.matrix_loading import identity_of
from scanner.store.layout import Layout
from scanner.store.queries import Store, open_store
from scanner.store.results import Result
from scanner.view.content import Locus, ShownFactor, list_factors
from scanner.view.profiles import gaps_of_n, nearest_scanned, track_profile, unscanned
from scanner.view.scanned_genome import scanned_genome
from scanner.view.user_tracks import IntervalTrack, gene_track, read_tracks

logger = logging.getLogger(__name__)

CHOSEN, MAX_NAMED, MAX_LOCI, MAX_TRACKS = 8, 40, 100, 40
_NARROWEST = 50  # bases; less is a site, which is drawn with its surroundings
_GENE_FLANK = 2000  # or a tenth of the gene, so that its promoter shows


def plot(
    store: PathLike,
    regions: Selection,
    *,
    out: PathLike | None = None,
    tf: Factors = None,
    network: str = "auto",
    tracks: Source | Iterable[Source] | None = None,
    genes: Source | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
    indirect: bool = False,
    force: bool = False,
) -> Figure | Path:
    """Draw a locus with its genes, the user's `tracks`, and each factor's track and peaks.

    Return the matplotlib figure, or write `out` and return its path. A PDF takes several loci,
    a page each.
    """
    regions, tracks = listed(regions), listed(tracks)
    path = new_plot("--out", out, force, [genes, *regions, *tracks, *listed(tf)])
    if len(tracks) > MAX_TRACKS:
        raise UsageError(f"a figure has room for {MAX_TRACKS} --tracks, not {len(tracks)}")
    opened = open_store(store)
    cut_off = CutOff(threshold, precision, p_value, indirect)
    results = opened.chosen(tf, network, cut_off)
    factors, layout = list_factors(opened, results, cut_off), opened.layout
    known_genes = gene_track(layout.contig_lengths, genes)
    loci = _loci(regions, layout, known_genes, genes)
    if len(loci) > (MAX_LOCI if path and path.suffix.lower() == ".pdf" else 1):
        raise UsageError(
            f"--regions holds {len(loci):,} loci; give one, or up to {MAX_LOCI} for a .pdf"
        )
    for _, locus, _ in loci:
        _require_scanned(locus, layout)
    own_tracks = read_tracks(tracks, layout.contig_lengths)
    if known_genes is None:
        logger.warning("this genome's genes are not known; give them with --genes to draw them")
    draws_all = len(factors) <= (MAX_NAMED if listed(tf) else CHOSEN)
    assembly = f" ({opened.header.assembly})" if opened.header.assembly else ""
    genome = _genome_for_gaps(opened, results)

    def figures() -> Iterator[Figure]:
        for name, locus, marked in loci:
            found = [_Found(it, _peaks_in(it, locus)) for it in factors]
            shown, note = (found, "") if draws_all else _strongest(found)
            rows = [_row(it, locus, genome) for it in shown]
            title = f"{name}   {locus.contig}:{locus.start + 1:,}–{locus.end:,}{assembly}".lstrip()
            note = " ".join(filter(None, [note, *_remarks(shown, marked)]))
            yield draw_locus(locus, title, known_genes, own_tracks, rows, note, marked)

    with styled():
        if path is None:
            return next(figures())
        save(figures(), path)
    return path


def _genome_for_gaps(store: Store, results: Sequence[Result]) -> Genome | None:
    """Open the genome if a factor has no track to show where it is N."""
    if not (bare := [it.scan for it in results if not it.scan.record.has_track]):
        return None
    try:
        return scanned_genome(store, bare[0], None)
    except ScanError:
        logger.warning(f"gaps of N are not marked, as {store.header.genome.path} moved or changed")
        return None


def _loci(
    regions: Selection, layout: Layout, known: IntervalTrack | None, genes: Source | None
) -> list[tuple[str, Locus, Locus | None]]:
    """Return each one's name, what to draw of it, and the place to mark if it is a site."""
    given, loci = read_region_set(regions, layout.contig_lengths, genes), []
    if not len(given):
        raise UsageError("--regions holds no locus; give a gene, or chr20:1,000,001-1,020,000")
    for number, start, end, name in given.rows[["contig", "start", "end", "name"]].tolist():
        contig = given.contig_names[number]
        locus, length = Locus(contig, start, end), layout.contig_lengths[contig]
        marked = None
        if known and (start, end, name) in known.rows(*locus)[["start", "end", "name"]].tolist():
            flank = max(_GENE_FLANK, (end - start) // 10)
            locus = Locus(contig, max(start - flank, 0), min(end + flank, length))
        elif end - start < _NARROWEST:
            marked, locus = locus, Locus.around(contig, (start + end) // 2, length)
        is_place = name in (contig, ".") or ":" in name
        loci.append(("" if is_place else name, locus, marked))
    return loci


def _require_scanned(locus: Locus, layout: Layout) -> None:
    number = layout.names.index(locus.contig)
    if unscanned(layout, number, locus.start, locus.end).tolist() == [[locus.start, locus.end]]:
        on, start, end = nearest_scanned(layout, number, locus.start)
        raise ScanError(
            f"no base of {locus} was scanned; scan it first, or choose a locus that was, "
            f"as in {Locus(layout.names[on], start, end)}"
        )


def _peaks_in(factor: ShownFactor, locus: Locus) -> Peaks:
    """Return all that were kept, under the cut-off and indirect ones too."""
    number = factor.result.scan.layout.names.index(locus.contig)
    return factor.result.peaks_within(number, locus.start, locus.end)


class _Found(NamedTuple):
    factor: ShownFactor
    candidates: Peaks

    @property
    def strong(self) -> Peaks:
        return self.candidates[probability(self.candidates["logit"]) >= self.factor.threshold]

    @property
    def peaks(self) -> Peaks:
        strong = self.strong
        return strong if self.factor.indirect else strong[~strong["indirect"]]

    @property
    def rank(self) -> tuple[bool, bool, float]:
        """Cofactors follow the factors, as they score highly at every busy place."""
        peaks, binds_dna = self.peaks, self.factor.result.model.card.get("binds_dna") is not False
        best = (peaks if len(peaks) else self.candidates)["logit"].max(initial=-np.inf)
        return bool(len(peaks)), binds_dna, float(best)


def _strongest(found: Sequence[_Found]) -> tuple[list[_Found], str]:
    """Take one factor of a family, since its members' tracks are nearly the same."""
    by_family: dict[str, _Found] = {}
    for each in sorted(found, key=lambda it: it.rank, reverse=True):
        by_family.setdefault(identity_of(each.factor.result.model).family, each)
    best = list(by_family.values())
    if with_peaks := [it for it in best if len(it.peaks)]:
        shown, count = with_peaks[:CHOSEN], sum(bool(len(it.peaks)) for it in found)
        which = f"the {CHOSEN} strongest families" if with_peaks[CHOSEN:] else "each family"
        note = f"Factors with a peak here: {count:,} of {len(found):,}. Shown: the best of {which}."
    else:
        shown = best[:3]
        note = f"None of {len(found):,} factors has a peak here. Shown are those that come nearest."
    logger.info(f"drawing {', '.join(it.factor.name for it in shown)}; choose others with --tf")
    return shown, note


def _remarks(shown: Sequence[_Found], marked: Locus | None) -> Iterator[str]:
    if marked:
        last = f"–{marked.end:,}" * (marked.end > marked.start + 1)
        yield f"Yellow marks {marked.start + 1:,}{last}."
    if any(len(it.strong) > len(it.peaks) for it in shown):
        yield (
            "Only a factor's own sites are marked. Where its track passes the cut-off with no "
            "mark, the score is not put down to its motif."
        )
    if any("cell_type" in it.factor.result.model.card for it in shown):
        yield "The probabilities take the cell type's open chromatin into account."


def _row(found: _Found, locus: Locus, genome: Genome | None) -> FactorRow:
    factor, result = found.factor, found.factor.result
    signal, has_track = _signal(result, locus, genome), result.scan.record.has_track
    family = identity_of(result.model).family
    return FactorRow(factor.name, family, factor.threshold, signal, has_track, found.peaks)


def _signal(result: Result, locus: Locus, genome: Genome | None) -> Signal:
    layout, (_, start, end) = result.scan.layout, locus
    number = layout.names.index(locus.contig)
    skipped = unscanned(layout, number, start, end)
    if not result.scan.record.has_track:
        if genome:
            skipped = merge(np.vstack([skipped, gaps_of_n(genome, layout, number, start, end)]))
        edges = np.r_[start, skipped.ravel(), end]
        return Signal(edges, np.resize([0, np.nan], len(edges) - 1), skipped)
    profile = track_profile(result, number, start, end, COLUMNS)
    edges = profile.start + profile.step * np.arange(len(profile.heights) + 1)
    unknown = merge(np.vstack([skipped, profile.without_value().clip(start, end)]))
    return Signal(edges, track_values(profile.heights.view(np.uint16)), unknown)
