"""The picture of `enrich`: the best families, each with its motif and its fold enrichment."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from scanner.figures.sheet import (
    BLUE,
    GREY,
    INK,
    MARGIN,
    PALE,
    SMALL,
    WIDTH,
    Sheet,
    draw_logo,
    fitted,
    save,
    styled,
)
from scanner.models.model import Motif

SHOWN = 12
_SIGNIFICANT = 0.05
_TOP, _ROW = 0.56, 0.34
_LOGOS, _BARS, _SHARES, _Q = 1.5, 3.6, 6.4, WIDTH - MARGIN  # where the columns lie
_BASE = 0.1  # inches of a logo, if there is room


class Family(NamedTuple):
    name: str
    tf: str
    motif: Motif | None
    fold: float
    q: float
    share: float
    background_share: float


def draw_families(families: Sequence[Family], regions: int, background: int, path: Path) -> None:
    """Take all that were tested, the best first."""
    shown, found = families[:SHOWN], sum(it.q < _SIGNIFICANT for it in families)
    note = (
        "A region counts for a family if it scores like the background's best 5%, with length, GC, "
        "CpG and general activity taken out. The fold is the ratio of the two shares, and q is the "
        f"false discovery rate; a grey bar has q of {_SIGNIFICANT} or more. Each logo is the known "
        "motif of the family's best member, from 0 to 2 bits, and was not learnt from the regions."
    )
    with styled():
        sheet = Sheet(_TOP + _ROW * len(shown) + 0.3, note)
        title = (
            f"{found or 'None'} of {len(families):,} famil{'ies' if families[1:] else 'y'} enriched"
            f" in {regions:,} regions, against {background:,} of the background"
        )
        sheet.text(MARGIN, 0.15, title, size=8, weight="bold")
        for left, heading in (MARGIN, "Family"), (_LOGOS, "Motif"), (_BARS, "Fold enrichment"):
            sheet.text(left, _TOP - 0.11, heading, color=GREY)
        for right, heading in (_SHARES, "Regions / background"), (_Q, "q"):
            sheet.text(right, _TOP - 0.11, heading, color=GREY, ha="right")
        for row, family in enumerate(shown):
            _row(sheet, _TOP + _ROW * row, family)
        _bars(sheet, shown)
        save([sheet.figure], path)


def _row(sheet: Sheet, top: float, family: Family) -> None:
    middle, room = top + _ROW / 2, _LOGOS - 2 * MARGIN
    has_member = family.tf != family.name
    sheet.rule(top)
    name = fitted(family.name, room, weight="bold")
    sheet.text(MARGIN, middle - 0.055 * has_member, name, weight="bold")
    if has_member:
        member = fitted(f"best: {family.tf}", room, SMALL)
        sheet.text(MARGIN, middle + 0.065, member, size=SMALL, color=GREY)
    if family.motif:
        bases = len(family.motif.log_odds)
        width = min(_BASE * bases, _BARS - _LOGOS - 0.15)
        axes = sheet.axes(_LOGOS, top + 0.04, width, _ROW - 0.07, xlim=(0, bases))
        draw_logo(axes, family.motif.probabilities)
    else:
        sheet.text(_LOGOS, middle, "no known motif", size=SMALL, color=GREY)
    sheet.text(_SHARES, middle, f"{family.share:.0%} / {family.background_share:.0%}", ha="right")
    q = "< 1e−250" if family.q < 1e-250 else format(family.q, ".2g" if family.q > 1e-3 else ".0e")
    sheet.text(_Q, middle, q.replace("e-0", "e−").replace("e-", "e−"), ha="right")


def _bars(sheet: Sheet, shown: Sequence[Family]) -> None:
    folds = [it.fold for it in shown]
    limits = {"xlim": (0, 1.18 * max(*folds, 2)), "ylim": (len(shown) - 0.5, -0.5), "yticks": []}
    axes = sheet.axes(_BARS, _TOP, _SHARES - _BARS - 1.15, _ROW * len(shown), **limits)
    colours = [BLUE if it.q < _SIGNIFICANT else PALE for it in shown]
    axes.bar_label(axes.barh(range(len(shown)), folds, 0.45, color=colours), fmt="%.1f", padding=2)
    axes.axvline(1, color=INK, linewidth=0.5, dashes=(3, 2), zorder=0)
