"""The picture of `variants --best`: the surest alleles, each under the motif that it changes."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scanner.core.bases import Codes, decode, reverse_complement
from scanner.figures.sheet import (
    BLUE,
    GREY,
    HIGHLIGHT,
    INK,
    MARGIN,
    SMALL,
    VERMILION,
    Sheet,
    draw_logo,
    fitted,
    save,
    styled,
)
from scanner.models.model import Motif

SHOWN = 10
_TOP, _ROW = 0.56, 0.7
_BASES, _ARROWS = 2.2, 5.45  # where the columns lie
_BASE = 0.105  # inches, if there is room
_BESIDE = 3  # bases on each side of a motif, and of those that are left out
_GAP, _LEFT_OUT = "–", "…"
_COLOURS = {"lost": BLUE, "gained": VERMILION, "none": GREY}


class ChangedSite(NamedTuple):
    name: str
    place: str
    change: str
    tf: str
    family: str
    call: str
    probabilities: tuple[float, float]  # with REF and with ALT
    alleles: tuple[Codes, Codes]  # each between the same two flanks
    flank: int
    motif: Motif | None


class Column(NamedTuple):
    ref: str
    alt: str
    in_motif: bool


def aligned(site: ChangedSite) -> tuple[list[Column], bool]:
    """Line the alleles up around the motif's best match, and tell if the strand was turned."""
    alleles, flank = site.alleles, site.flank
    holder, start, width, is_turned = 0, 0, 0, False
    if site.motif:  # of the matches that hold a changed base
        width = len(site.motif.log_odds)
        spare = flank - (width - 1)
        bits = [site.motif.match_bits(it[spare : len(it) - spare]) for it in alleles]
        holder = int(bits[1].max() > bits[0].max())
        strand, place = divmod(int(bits[holder].argmax()), bits[holder].shape[1])
        start, is_turned = spare + place, bool(strand)

    longest = max(map(len, alleles))
    texts = [decode(reverse_complement(it)[::-1] if is_turned else it) for it in alleles]
    ref, alt = (
        it[: len(it) - flank].ljust(longest - flank, _GAP) + it[len(it) - flank :] for it in texts
    )
    own = np.flatnonzero(np.array([*(ref, alt)[holder]]) != _GAP)[start : start + width].tolist()
    first, last = (own[0], own[-1]) if own else (flank - 7, longest - flank + 6)
    shown = range(max(first - _BESIDE, 0), min(last + 1 + _BESIDE, longest))
    columns = []
    for in_motif, group in groupby(shown, set(own).__contains__):
        run = [Column(ref[i], alt[i], in_motif) for i in group]
        kept = _BESIDE if own else 12
        if not in_motif and len(run) > 2 * kept + 1:
            run[kept:-kept] = [Column(_LEFT_OUT, _LEFT_OUT, False)]
        columns += run
    return columns[:: -1 if is_turned else 1], is_turned


def draw_changes(sites: Sequence[ChangedSite], called: int, alleles: int, path: Path) -> None:
    """Take the surest first, and how many of all the alleles have a call."""
    note = (
        "Each logo is the factor's known motif, from 0 to 2 bits, over its best match. The changed "
        "bases are shaded. Where the match is on the − strand, that strand is spelt, so its bases "
        "are the complements of those on the left. The arrows run from the site's probability with "
        "REF (○) to that with ALT. These are predictions, and sequence seldom tells the members of "
        "a family apart."
    )
    with styled():
        sheet = Sheet(_TOP + _ROW * len(sites) + 0.28, note if sites else "")
        title = f"A site is lost or gained by {called:,} of {alleles:,} scored allele"
        title += "s" * (alleles != 1) + f"; these are the {SHOWN} surest" * (called > SHOWN)
        sheet.text(MARGIN, 0.15, title, size=8, weight="bold")
        if sites:
            headings = "Variant and factor", "Motif and alleles", "Probability of binding"
            for left, heading in zip((MARGIN, _BASES, _ARROWS), headings, strict=True):
                sheet.text(left, _TOP - 0.11, heading, color=GREY)
            for row, site in enumerate(sites):
                _row(sheet, _TOP + _ROW * row, site)
            _arrows(sheet, sites)
        else:
            sheet.text(MARGIN, _TOP - 0.11, "No allele changes a match of a factor's own motif.")
        save([sheet.figure], path)


def _row(sheet: Sheet, top: float, site: ChangedSite) -> None:
    sheet.rule(top)
    room, verdict = _BASES - MARGIN - 0.35, site.call.replace("none", "too weak to call")
    family = f"{site.family} family" * (site.family != site.tf)
    lines = [
        (site.name or site.place, INK, "bold"),
        (f"{site.place if site.name else ''} {site.change}".strip(), GREY, "normal"),
        (f"{site.tf}: {verdict}", _COLOURS[site.call], "bold"),
        (family, GREY, "normal"),
    ]
    for line, (text, colour, weight) in enumerate(lines):
        style = {"color": colour, "weight": weight}
        sheet.text(MARGIN, top + 0.14 * (line + 1), fitted(text, room, weight=weight), **style)

    columns, is_turned = aligned(site)
    step = min(_BASE, (_ARROWS - _BASES - 0.6) / len(columns))
    width, limits = step * len(columns), {"xlim": (0, len(columns))}
    axes = sheet.axes(_BASES, top + 0.06, width, _ROW - 0.1, ylim=(0, 1), **limits)
    axes.set_axis_off()
    for index, column in enumerate(columns):
        if is_changed := column.ref != column.alt:
            axes.axvspan(index, index + 1, color=HIGHLIGHT, linewidth=0)
        font: dict[str, Any] = {"weight": "bold"} if is_changed else {"color": GREY}
        for height, letter in (0.32, column.ref), (0.11, column.alt):
            size = min(7, 85 * step)
            axes.text(index + 0.5, height, letter, ha="center", va="center", size=size, **font)
    for height, label in (0.32, "REF"), (0.11, "ALT"):
        axes.text(-0.4, height, label, ha="right", va="center", size=SMALL, color=GREY)
    if is_turned:
        axes.text(len(columns) + 0.5, 0.215, "− strand", va="center", size=SMALL, color=GREY)
    if site.motif:
        places = [index for index, column in enumerate(columns) if column.in_motif]
        above = sheet.axes(_BASES, top + 0.07, width, 0.31, **limits)
        draw_logo(above, site.motif.probabilities, places)


def _arrows(sheet: Sheet, sites: Sequence[ChangedSite]) -> None:
    limits = {"xlim": (0, 1), "ylim": (len(sites) - 0.5, -0.5), "xticks": [0, 0.5, 1], "yticks": []}
    axes = sheet.axes(_ARROWS, _TOP, 1.45, _ROW * len(sites), **limits)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#e4e4e4", linewidth=0.4)
    for row, site in enumerate(sites):
        ref, alt = site.probabilities
        style: dict[str, Any] = {"color": _COLOURS[site.call], "clip_on": False}
        axes.plot([ref, alt], [row + 0.1] * 2, linewidth=1.2, **style)
        axes.plot(ref, row + 0.1, "o", markersize=4, markerfacecolor="white", **style)
        axes.plot(alt, row + 0.1, ">" if alt > ref else "<", markersize=4, **style)
        shown = " → ".join(f"{it:.2f}" if it >= 0.005 else "<0.01" for it in (ref, alt))
        blank = {"facecolor": "white", "linewidth": 0, "pad": 1}
        axes.text(0.5, row - 0.15, shown, ha="center", va="center", bbox=blank)
