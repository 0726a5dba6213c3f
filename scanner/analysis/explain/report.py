"""The page of an explanation: one file, with no script, that loads nothing."""

from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from scanner.analysis.explain.channels import Floats
from scanner.analysis.explain.learnt import MIN_SIMILARITY, Learnt, consensus
from scanner.analysis.explain.subjects import Site
from scanner.core.version import VERSION
from scanner.formats.matrix_files import Matrix
from scanner.models.shapes import SHAPES, STEP_ROWS
from scanner.motifs.jaspar import RELEASE
from scanner.motifs.logos import information, probability_logo, stack_limits, stacked_letters

_LEFT, _WIDTH, _GAP = 118, 1100, 12
_COLUMNS = 7, 18  # the narrowest and the widest; a long site scrolls
_CELL = 15
_LOSS, _GAIN = "#2166ac", "#c8372d"
_UNITS = ("kT/e", "°", "Å", "°", "°")


class Tracks:
    def __init__(self, bases: int) -> None:
        self._column = float(np.clip((_WIDTH - _LEFT - 4) / bases, *_COLUMNS))
        self._right = self._x(bases)
        self._width = max(self._right + 4, _WIDTH)
        self._top, self._parts = 6.0, list[str]()

    def svg(self, title: str, marked: tuple[int, int] | None = None) -> str:
        """`marked` is a range of columns to frame."""
        frame = ""
        if marked:
            left, right = map(self._x, marked)
            frame = f'<path class="marked" d="M{left:.1f} 0H{right:.1f}V{self._top}H{left:.1f}Z"/>'
        return (
            f'<svg class="tracks" role="img" aria-label="{escape(title)}" '
            f'style="--screens: {self._width / _WIDTH:.3f}" '
            f'viewBox="0 0 {self._width:.0f} {self._top}">{frame}{"".join(self._parts)}</svg>'
        )

    def _x(self, column: float) -> float:
        return _LEFT + self._column * column

    def _text(self, x: float, y: float, text: str, kind: str) -> None:
        self._parts.append(f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}">{escape(text)}</text>')

    def _rule(self, y: float, kind: str) -> None:
        self._parts.append(f'<path class="{kind}" d="M{_LEFT} {y:.1f}H{self._right:.1f}"/>')

    def _panel(self, name: str, unit: str, low: float, high: float, height: int) -> float:
        """Label the next panel, move below it, and return its pixels for one unit."""
        self._text(0, self._top + height / 2 - 1, name, "name")
        self._text(0, self._top + height / 2 + 12, unit, "unit")
        self._text(_LEFT - 6, self._top + 7, f"{round(high, 2) + 0:.3g}", "tick")
        self._text(_LEFT - 6, self._top + height, f"{round(low, 2) + 0:.3g}", "tick")
        self._parts.append(f'<path class="axis" d="M{_LEFT - 2} {self._top}v{height}"/>')
        self._top += height + _GAP
        return height / (high - low)

    def ruler(self, positions: Sequence[int]) -> None:
        step = 10 if positions[-1] < 1000 else 20
        for column, position in enumerate(positions):
            if position % step == 0:
                x = self._x(column + 0.5)
                self._text(min(x, self._width - 32), self._top + 9, f"{position:,}", "place")
                self._parts.append(f'<path class="axis" d="M{x:.1f} {self._top + 12}v5"/>')
        self._top += 24

    def letters(self, letters: Sequence[str]) -> None:
        self._text(0, self._top + 4, "Sequence", "name")
        for column, letter in enumerate(letters):
            self._text(self._x(column + 0.5), self._top + 4, letter, "base")
        self._top += 9

    def logo(self, name: str, unit: str, heights: Matrix, most: float | None = None) -> None:
        low, high = stack_limits(heights)
        top, high = self._top, most or high
        scale = self._panel(name, unit, low, high, 84)
        self._parts.append(stacked_letters(heights, _LEFT, top + high * scale, self._column, scale))

    def line(
        self,
        name: str,
        unit: str,
        values: Floats,
        level: float | None = None,
        limits: tuple[float, float] | None = None,
        shift: float = 0,
    ) -> None:
        """Draw values, with gaps at NaN, and a dashed line at `level`."""
        known = np.isfinite(values)
        spanned = [*values[known], *([] if level is None else [level])] or [0]
        low, high = limits or (min(spanned) - 0.01, max(spanned) + 0.01)
        top, scale = self._top, self._panel(name, unit, low, high, 40)
        if level is not None:
            self._rule(top + (high - level) * scale, "level")
        # A move goes on to draw nothing, so that a value between two gaps shows as a dot.
        points = "".join(
            f"{'L' if i and known[i - 1] else 'M'}{self._x(i + 0.5 + shift):.1f} "
            f"{top + (high - values[i]) * scale:.1f}h0"
            for i in np.flatnonzero(known).tolist()
        )
        self._parts.append(f'<path class="line" d="{points}"/>')

    def shapes(self, values: Floats, levels: Sequence[float | None] = (None,) * 5) -> None:
        for row, (name, unit, level) in enumerate(zip(SHAPES, _UNITS, levels, strict=True)):
            self.line(name, unit, values[:, row], level, shift=0.5 * (row in STEP_ROWS))

    def heat_map(self, deltas: Floats, letters: Sequence[str], positions: Sequence[int]) -> None:
        """Draw bases × ACGT. Each cell tells its value when pointed at."""
        most = max(float(np.abs(np.nan_to_num(deltas)).max()), 0.01)
        self._text(0, self._top + 14, "Changed to", "name")
        for line, (kind, sign) in enumerate([("gain", "+"), ("loss", "−")]):
            self._text(0, self._top + 32 + 14 * line, f"■ {sign}{most:.2g} logits", kind)
        for row, base in enumerate("ACGT"):
            y = self._top + row * _CELL
            self._text(_LEFT - 6, y + 11, base, "tick")
            for column in np.flatnonzero(np.isfinite(deltas[:, row])).tolist():
                x, delta, own = self._x(column), deltas[column, row], letters[column]
                self._parts.append(
                    f'<circle class="own" cx="{x + self._column / 2:.1f}" cy="{y + 7.5}" r="1.3"/>'
                    if base == own
                    else f'<rect x="{x:.2f}" y="{y}" width="{self._column:.2f}" height="{_CELL}" '
                    f'fill="{_GAIN if delta > 0 else _LOSS}" opacity="{abs(delta) / most:.2f}">'
                    f"<title>{positions[column]:,} {own}→{base}: {delta:+.2f}</title></rect>"
                )
        self._rule(self._top, "axis")
        self._rule(self._top + 4 * _CELL, "axis")
        self._top += 4 * _CELL + _GAP


def render_page(**content: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "data")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = lambda share: f"{share:z.0%}".replace("nan%", "–")
    drawers = {"logo": _logo, "draw_site": _site, "draw_profile": _profile, "facts": _facts}
    return environment.get_template("explain.html").render(
        **content, **drawers, version=VERSION, jaspar=RELEASE, min_similarity=MIN_SIMILARITY
    )


def _logo(probabilities: Matrix, indent: int = 0, column: int = 20, height: int = 78) -> Markup:
    """`indent` is in columns, to line one logo up with another."""
    padded = np.pad(probabilities, ((max(indent, 0), 0), (0, 0)), constant_values=0.25)
    title = consensus(probabilities)
    return Markup(probability_logo(padded, title=title, column=column, height=height))


def _profile(learnt: Learnt) -> Markup:
    profile = learnt.profile()
    tracks = Tracks(len(profile))
    tracks.ruler(profile["position"].tolist())
    tracks.logo("Sequence", "bits", information(profile[list("ACGT")].to_numpy()), most=2)
    levels = [profile[f"unbound_{shape}"][0] for shape in SHAPES]
    tracks.shapes(profile[list(SHAPES)].to_numpy(), levels)
    return Markup(tracks.svg("Mean shape around the motif"))


def _site(site: Site, threshold: float) -> Markup:
    positions = range(site.start + 1, site.start + 1 + len(site.codes))
    tracks = Tracks(len(positions))
    tracks.ruler(positions)
    tracks.line("Score", "probability", site.probability, threshold, limits=(0, 1))
    tracks.logo("Importance", "logits", site.heights())
    tracks.letters(site.letters)
    tracks.heat_map(site.deltas, site.letters, positions)
    tracks.shapes(site.shapes)
    marked = site.asked and (site.asked[0] - site.start, site.asked[1] - site.start)
    return Markup(tracks.svg(f"Every single-base change in {site.name}", marked))


def _facts(site: Site, threshold: float) -> str:
    if np.isnan(site.deltas).all():
        return "No window here has a score: all hold an N, or leave the contig."
    changes = []
    for word, index in (("loss", np.nanargmin(site.deltas)), ("gain", np.nanargmax(site.deltas))):
        column, base = divmod(int(index), 4)
        if delta := site.deltas[column, base]:
            change = f"{site.letters[column]}→{'ACGT'[base]} at {site.start + column + 1:,}"
            changes.append(f"Greatest {word}: {change}, {delta:+.2f} logits.")
    if np.isfinite(site.probability).any():
        best = np.nanmax(site.probability)
        side = "under" if best < threshold else "over"
        changes.insert(0, f"Highest score {best:.3g}, {side} the cut-off.")
    return " ".join(changes)
