"""Drawing a locus: a ruler, genes, the user's tracks, and each factor's track and peaks."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path as Outline
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from scanner.core.bases import WINDOW, Integers
from scanner.core.scores import Peaks, probability
from scanner.core.spans import Intervals, merge
from scanner.figures.sheet import (
    BLUE,
    GREEN,
    GREY,
    HIGHLIGHT,
    INK,
    MARGIN,
    ORANGE,
    PALE,
    PURPLE,
    SMALL,
    VERMILION,
    WIDTH,
    Sheet,
    fitted,
    text_width,
)
from scanner.formats.intervals import IntervalRows
from scanner.view.content import Locus
from scanner.view.user_tracks import IntervalTrack, SignalTrack, UserTrack

Floats = NDArray[np.floating]

COLUMNS = 1700  # about one for each pixel of a PNG
_LEFT = 1.3
_ROOM = _LEFT - MARGIN - 0.17  # for a label
_PLOT = WIDTH - _LEFT - 0.12
_RULER, _LANE, _TRACK, _INTERVALS, _MARKS, _GAP = 0.44, 0.135, 0.34, 0.1, 0.13, 0.08
_LANES = 8  # of genes; the rest share one more, without names
_ENDINGS = re.compile(r"(?i)\.(bw|bigwig|bedgraph|bdg|bg|bb|bigbed|bed|\w+peak)(\.gz)?$")
_MARKERS = {1: ">", -1: "<", 0: "D"}
_ASIDE: dict[str, Any] = {"size": SMALL, "color": GREY}
_NO_SCORE: dict[str, Any] = {"facecolor": "#eeeeee", "edgecolor": PALE, "hatch": "//////"}


class Signal(NamedTuple):
    edges: Integers  # of its columns, in bases
    values: Floats  # the highest in each; NaN for none
    unknown: Intervals  # without a score


class FactorRow(NamedTuple):
    name: str
    family: str
    threshold: float
    signal: Signal
    has_track: bool  # or else its signal is 0 where it was scanned
    peaks: Peaks


def draw_locus(
    locus: Locus,
    title: str,
    genes: IntervalTrack | None,
    tracks: Sequence[UserTrack],
    factors: Sequence[FactorRow],
    note: str,
    marked: Locus | None,
) -> Figure:
    rows: list[tuple[float, Callable[[Sheet, float], None]]] = []
    if genes:
        lanes = _gene_lanes(genes.rows(*locus), locus)
        rows.append((_LANE * max(len(lanes), 1), partial(_genes, locus, lanes)))
    for track in tracks:
        if isinstance(track, SignalTrack):
            rows.append((_TRACK, partial(_signal, locus, track)))
        else:
            rows.append((_INTERVALS, partial(_intervals, locus, track)))
    for factor, colour in zip(factors, cycle((BLUE, VERMILION, GREEN, PURPLE, ORANGE))):
        rows.append((_TRACK + _MARKS, partial(_factor, locus, factor, colour)))

    tops = np.cumsum([_RULER + _GAP, *(height + _GAP for height, _ in rows)]).tolist()
    sheet = Sheet(tops[-1] + 0.17, note)
    if marked:
        behind = _axes(sheet, locus, _RULER, tops[-1] - _RULER - _GAP)
        behind.axvspan(marked.start, marked.end, color=HIGHLIGHT, linewidth=1.5)
    _ruler(sheet, locus, title)
    for top, (_, draw) in zip(tops, rows, strict=False):
        draw(sheet, top)
    _legend(sheet, tops[-1], factors)
    return sheet.figure


def _axes(sheet: Sheet, locus: Locus, top: float, height: float, **options: Any) -> Axes:
    """A base, counted from 0, runs from its number to the next."""
    axes = sheet.axes(_LEFT, top, _PLOT, height, xlim=locus[1:], xticks=[], **options)
    axes.spines["bottom"].set_visible(False)
    if "yticks" not in options:
        axes.set_axis_off()
    return axes


def _label(sheet: Sheet, middle: float, name: str, below: str = "", **style: Any) -> None:
    weight = style.get("weight", "normal")
    sheet.text(MARGIN, middle - 0.055 * bool(below), fitted(name, _ROOM, weight=weight), **style)
    if below:
        sheet.text(MARGIN, middle + 0.065, fitted(below, _ROOM, SMALL), **_ASIDE)


def _ruler(sheet: Sheet, locus: Locus, title: str) -> None:
    sheet.text(MARGIN, 0.14, fitted(title, WIDTH - 2.2, 8, weight="bold"), size=8, weight="bold")
    axes, bases = _axes(sheet, locus, _RULER, 0.01, yticks=[]), locus.end - locus.start
    axes.spines["left"].set_visible(False)
    axes.spines["top"].set_visible(True)
    steps = MaxNLocator(7, steps=[1, 2, 5, 10], integer=True).tick_values(locus.start, locus.end)
    ticks = [int(it) for it in steps if locus.start < it <= locus.end - 0.04 * bases]
    axes.xaxis.tick_top()
    axes.set_xticks([it - 0.5 for it in ticks], [f"{it:,}" for it in ticks])

    scale = 10 ** math.floor(math.log10(max(bases / 5, 1)))
    scale *= max(it for it in (1, 2, 5) if it * scale <= max(bases / 5, 1))
    unit, name = next(it for it in ((10**6, "Mb"), (1000, "kb"), (1, "bp")) if scale >= it[0])
    bar = _axes(sheet, locus, 0.09, 0.1, ylim=(-1, 1))
    bar.plot([locus.end - scale, locus.end], [0, 0], color=INK, lw=1.2, solid_capstyle="butt")
    bar.text(locus.end - scale - bases / 150, 0, f"{scale // unit} {name}", ha="right", va="center")


class _PlacedGene(NamedTuple):
    row: np.void
    name: str
    at: float  # where its name begins
    span: tuple[float, float]  # of both


def _gene_lanes(genes: IntervalRows, locus: Locus) -> list[list[_PlacedGene]]:
    """Put each name beside its gene, or on it if that leaves no room, and none over another."""
    if len(genes) > 25 * _LANES:
        return [[_PlacedGene(gene, "", 0, (0, 0)) for gene in genes]]
    inch = (locus.end - locus.start) / _PLOT
    lanes: list[list[_PlacedGene]] = [[] for _ in range(_LANES + 1)]
    for gene in genes[np.argsort(genes["start"] - genes["end"], kind="stable")]:  # longest first
        name = fitted(gene["name"], 1.5, SMALL, style="italic")
        room = (text_width(name, SMALL, style="italic") + 0.04) * inch
        start, end = max(gene["start"], locus.start), min(gene["end"], locus.end)
        at = start - room if start - room >= locus.start else end + 0.04 * inch
        if at + room > locus.end:
            at = (start + end - room) / 2
        low, high = min(at, start) - 0.07 * inch, max(at + room, end) + 0.07 * inch
        is_free = [all(it.span[1] <= low or high <= it.span[0] for it in its) for its in lanes]
        lane = [*is_free[:_LANES], True].index(True)
        lanes[lane].append(_PlacedGene(gene, name * (lane < _LANES), at, (low, high)))
    return list(filter(None, lanes))


def _genes(locus: Locus, lanes: list[list[_PlacedGene]], sheet: Sheet, top: float) -> None:
    count, inch = max(len(lanes), 1), (locus.end - locus.start) / _PLOT
    axes = _axes(sheet, locus, top, _LANE * count, ylim=(count - 0.5, -0.5))
    _label(sheet, top + _LANE / 2, "Genes")
    if not lanes:
        axes.text(locus.start, 0, "none here", va="center", **_ASIDE)
    for lane, genes in enumerate(lanes):
        rows = np.array([it.row for it in genes])
        axes.broken_barh(_bars(rows, locus), (lane - 0.26, 0.52), color="#8a94a3", linewidth=0)
        if not genes[0].name:
            unnamed = f"{len(genes):,} {'more ' * bool(lane)}unnamed"
            sheet.text(_LEFT - 0.05, top + _LANE * (lane + 0.5), unnamed, ha="right", **_ASIDE)
            continue
        for gene, name, at, _ in genes:
            blank = {"facecolor": "white", "linewidth": 0, "pad": 0.6}
            axes.text(at, lane, name, va="center", size=SMALL, style="italic", bbox=blank)
            start, end = max(gene["start"], locus.start), min(gene["end"], locus.end)
            if gene["strand"] and end - start > 0.05 * inch:
                places = np.linspace(start, end, 2 * max(int((end - start) / inch / 0.2), 1) + 1)
                arrows = places[1::2], np.full(len(places) // 2, lane)
                axes.plot(
                    *arrows,
                    ls="",
                    marker=_chevron(gene["strand"]),
                    color="white",
                    ms=3.2,
                    mfc="none",
                    mew=0.6,
                )


def _chevron(strand: int) -> Outline:
    return Outline([(-0.5 * strand, 1), (0.5 * strand, 0), (-0.5 * strand, -1)])


def _bars(rows: NDArray[np.void], locus: Locus) -> list[tuple[float, float]]:
    """Return each start and width, so wide that it shows, with those that touch joined."""
    if not len(rows):
        return []
    least = (locus.end - locus.start) // 600
    spare = np.maximum(least - (rows["end"] - rows["start"]), 0) // 2
    spans = merge(np.column_stack([rows["start"] - spare, rows["end"] + spare]))
    return [(start, end - start) for start, end in spans.tolist()]


def _fill(axes: Axes, edges: Floats | Integers, values: Floats, colour: str) -> None:
    # The outline keeps a peak of one column in sight.
    axes.stairs(values, edges, fill=True, facecolor=colour, edgecolor=colour, linewidth=0.3)


def _empty(axes: Axes, track: UserTrack, locus: Locus) -> None:
    where = "here" if track.covers(locus.contig) else f"on {locus.contig}"
    text = fitted(f"the file has nothing {where}", _PLOT, SMALL)
    axes.text(0.005, 0.5, text, transform=axes.transAxes, va="center", **_ASIDE)


def _file_label(sheet: Sheet, middle: float, track: UserTrack) -> None:
    """A long name takes two lines, since such files often differ only in its middle."""
    name, room = _ENDINGS.sub("", track.name) or track.name, _LEFT - MARGIN - 0.27
    if fitted(name, room) == name:
        _label(sheet, middle, name)
        return
    cuts = [it.end() for it in re.finditer(r"[\s_./-]+", name)] or [len(name) // 2]
    cut = min(cuts, key=lambda it: abs(it - len(name) / 2))
    for line, part in enumerate((name[:cut], name[cut:])):
        sheet.text(MARGIN, middle + 0.09 * (line - 0.5), fitted(part, room, SMALL), size=SMALL)


def _signal(locus: Locus, track: SignalTrack, sheet: Sheet, top: float) -> None:
    values = track.values(*locus, COLUMNS)
    values = np.where(np.isfinite(values), values, np.nan)
    known = np.nan_to_num(values)
    low, high = -_rounded_up(-known.min()), _rounded_up(known.max())
    high = high or float(not low)
    axes = _axes(sheet, locus, top, _TRACK, ylim=(low, high), yticks=[])
    axes.set_yticks([low, high], [f"{it + 0:g}".replace("-", "−") for it in (low, high)])
    axes.axhline(0, color=PALE, linewidth=0.4, zorder=0, clip_on=False)
    _fill(axes, np.linspace(locus.start, locus.end, len(values) + 1), values, GREY)
    _file_label(sheet, top + _TRACK / 2, track)
    if np.isnan(values).all():
        _empty(axes, track, locus)


def _rounded_up(value: float) -> float:
    """To two figures; 0 for what is not above 0."""
    if value <= 0:
        return 0.0
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return math.ceil(value / unit - 1e-4) * unit


def _intervals(locus: Locus, track: IntervalTrack, sheet: Sheet, top: float) -> None:
    axes = _axes(sheet, locus, top, _INTERVALS, ylim=(0, 1))
    if bars := _bars(track.rows(*locus), locus):
        axes.axhline(0.5, color=PALE, linewidth=0.4, zorder=0)
        axes.broken_barh(bars, (0.1, 0.8), color=GREY, linewidth=0)
    else:
        _empty(axes, track, locus)
    _file_label(sheet, top + _INTERVALS / 2, track)


def _factor(locus: Locus, factor: FactorRow, colour: str, sheet: Sheet, top: float) -> None:
    (edges, values, unknown), peaks = factor.signal, factor.peaks
    axes = _axes(sheet, locus, top, _TRACK, ylim=(0, 1), yticks=[0, 1])
    axes.broken_barh([(a, b - a) for a, b in unknown], (0, 1), linewidth=0, **_NO_SCORE)
    _fill(axes, edges, values, colour)
    if not factor.has_track:
        axes.vlines(peaks["summit"] + 0.5, 0, probability(peaks["logit"]), colour, linewidth=0.8)
    axes.axhline(factor.threshold, color=GREY, linewidth=0.4, dashes=(4, 4))
    below = f"{factor.family} family" * (factor.family != factor.name)
    below = below if text_width(below, SMALL) <= _ROOM else factor.family
    below = below if factor.has_track else "peaks only"
    _label(sheet, top + _TRACK / 2, factor.name, below, weight="bold")

    marks = _axes(sheet, locus, top + _TRACK, _MARKS, ylim=(-2.1, 2.3))
    if WINDOW * _PLOT / (locus.end - locus.start) > 0.08:  # a peak is wider than its mark
        marks.hlines(peaks["strand"], peaks["start"], peaks["end"], colour, linewidth=1)
    inside = peaks[(peaks["summit"] >= locus.start) & (peaks["summit"] < locus.end)]
    for indirect, strand in product((True, False), _MARKERS):
        summits = inside["summit"][(inside["strand"] == strand) & (inside["indirect"] == indirect)]
        # Of marks that would lie on each other, one is enough.
        columns = (summits - locus.start) * COLUMNS // (locus.end - locus.start)
        summits = summits[np.unique(columns, return_index=True)[1]]
        if len(summits):
            style = _mark(strand, indirect, colour)
            marks.plot(summits + 0.5, np.full(len(summits), strand), clip_on=False, **style)


def _mark(strand: int, indirect: bool, colour: str) -> dict[str, Any]:
    return {
        "linestyle": "",
        "marker": _MARKERS[strand],
        "markersize": 4 if strand else 3,
        "markeredgewidth": 0.5,
        "color": colour,
        "markerfacecolor": "white" if indirect else colour,
    }


def _legend(sheet: Sheet, top: float, factors: Sequence[FactorRow]) -> None:
    """Explain only what the figure holds."""
    peaks = np.concatenate([it.peaks for it in factors])
    keys: dict[str, Any] = {
        "predicted probability": Patch(color=INK, linewidth=0),
        "cut-off": Line2D([], [], color=GREY, linewidth=0.4, dashes=(4, 4)),
    }
    for strand, name in (1, "peak, + strand"), (-1, "peak, − strand"), (0, "peak, no strand"):
        if (peaks["strand"] == strand).any():
            keys[name] = Line2D([], [], **_mark(strand, False, INK))
    if peaks["indirect"].any():
        keys["hollow: indirect"] = Line2D([], [], **_mark(0, True, INK))
    if any(len(it.signal.unknown) for it in factors):
        keys["not scanned, or a gap"] = Patch(linewidth=0, **_NO_SCORE)
    axes = sheet.axes(MARGIN, top, WIDTH - 2 * MARGIN, 0.12)
    axes.set_axis_off()
    spacing = {"handlelength": 1.4, "handletextpad": 0.4, "columnspacing": 1.2, "borderpad": 0}
    axes.legend(
        keys.values(),
        keys.keys(),
        loc="center left",
        ncols=len(keys),
        frameon=False,
        fontsize=SMALL,
        borderaxespad=0,
        **spacing,
    )
