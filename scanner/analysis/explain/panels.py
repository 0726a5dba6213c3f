"""Panels along a sequence, which stretch to any width while their text keeps its size."""

from collections.abc import Sequence
from html import escape

import numpy as np
from markupsafe import Markup

from scanner.analysis.explain.channels import Floats
from scanner.formats.matrix_files import Matrix
from scanner.models.shapes import SHAPES, STEP_ROWS
from scanner.motifs.logos import stack_limits, stacked_letters

SHAPE_NAMES = {
    "EP": "Electrostatic potential",
    "HelT": "Helix twist",
    "MGW": "Minor groove width",
    "ProT": "Propeller twist",
    "Roll": "Roll",
}
_UNITS = ("kT/e", "degrees", "Å", "degrees", "degrees")
_COLUMN = 10  # units of a drawing, before it is stretched
_CELL = 17
_LOSS, _GAIN = "#2166ac", "#c8372d"
_ROUND_STEPS = (5, 10, 20, 25, 50, 100, 200)


def signed(value: float, form: str = "+.2f") -> str:
    return format(value, form).replace("-", "−")


class Panels:
    def __init__(self, positions: Sequence[int], labels: int = 3) -> None:
        """Begin with a ruler that has about so many labels."""
        self._positions, self._count = positions, len(positions)
        self._shades, self._parts = "", list[str]()
        step = next(it for it in _ROUND_STEPS if self._count - 1 <= it * labels)
        marks, room = [], 0.35 * self._count / labels if positions[0] > 1000 else 1
        for column, position in enumerate(positions):
            if position % step == 0:
                x = self._x(column + 0.5)
                marks.append(f'<line class="axis" x1="{x}" x2="{x}" y1="13" y2="18"/>')
                if column + 1 <= self._count - room:  # on the left, it may reach over the scales
                    marks.append(f'<text x="{x}" y="10">{signed(position, ",")}</text>')
        self._parts.append(f'<div class="row ruler"><svg height="18">{"".join(marks)}</svg></div>')

    def html(self, title: str, kind: str) -> Markup:
        return Markup(
            f'<div class="panels {kind}" role="img" aria-label="{escape(title)}" '
            f'style="--bases: {self._count}">{"".join(self._parts)}</div>'
        )

    def _x(self, column: float) -> str:
        return f"{100 * column / self._count:.3f}%"

    def _add(
        self, name: str, unit: str, height: int, drawing: str, scale: str = "", over: str = ""
    ) -> None:
        """`drawing` is stretched, `over` is placed on it in percent, and `scale` stands left."""
        label = f'<div class="label"><b>{escape(name)}</b> {unit}</div>' if name else ""
        self._parts.append(
            f'{label}<div class="row"><svg class="scale" height="{height}">{scale}</svg>'
            f'<svg class="plot" height="{height}">'
            f'<svg viewBox="0 0 {_COLUMN * self._count} {height}" preserveAspectRatio="none">'
            f"{self._shades}{drawing}</svg>{over}</svg></div>"
        )

    def _scale(self, low: float, high: float, height: int) -> str:
        top, foot = (signed(round(it, 1) + 0, ".3g") for it in (high, low))
        return (
            f'<text x="32" y="9">{top}</text><text x="32" y="{height - 1}">{foot}</text>'
            f'<path class="axis" d="M36.5 0v{height}"/>'
        )

    def shade(self, columns: slice, kind: str) -> None:
        """Mark some columns in all panels from here on."""
        left, right = (_COLUMN * it for it in (columns.start, columns.stop))
        self._shades += f'<path class="{kind}" d="M{left} -1H{right}V200H{left}Z"/>'

    def letters(self, letters: Sequence[str]) -> None:
        texts = (f'<text x="{self._x(i + 0.5)}" y="12">{it}</text>' for i, it in enumerate(letters))
        self._add("", "", 16, "", over=f'<g class="bases">{"".join(texts)}</g>')

    def logo(
        self,
        name: str,
        unit: str,
        heights: Matrix,
        limits: tuple[float, float] | None = None,
        height: int = 96,
        first: int = 0,
    ) -> None:
        low, high = limits or stack_limits(heights)
        scale = height / (high - low)
        letters = stacked_letters(heights, _COLUMN * first, high * scale, _COLUMN, scale)
        self._add(name, unit, height, letters, self._scale(low, high, height))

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
        known, height = np.isfinite(values), 42
        spanned = [*values[known], *([] if level is None else [level])] or [0]
        low, high = limits or (min(spanned) - 0.05, max(spanned) + 0.05)

        def y(value: float) -> str:
            return f"{1 + (high - value) / (high - low) * (height - 2):.1f}"

        # A move goes on to draw nothing, so that a value between two gaps shows as a dot.
        points = "".join(
            f"{'L' if i and known[i - 1] else 'M'}{_COLUMN * (i + 0.5 + shift):g} {y(values[i])}h0"
            for i in np.flatnonzero(known).tolist()
        )
        drawing = f'<path class="line" d="{points}"/>'
        if level is not None:
            drawing += f'<path class="level" d="M0 {y(level)}H{_COLUMN * self._count}"/>'
        self._add(name, unit, height, drawing, self._scale(low, high, height))

    def shapes(self, values: Floats, levels: Sequence[float | None] = (None,) * 5) -> None:
        for row, (name, unit, level) in enumerate(zip(SHAPES, _UNITS, levels, strict=True)):
            shift = 0.5 * (row in STEP_ROWS)
            self.line(SHAPE_NAMES[name], f"in {unit}", values[:, row], level, shift=shift)

    def heat_map(self, deltas: Floats, letters: Sequence[str], most: float, figures: bool) -> None:
        """Draw bases × ACGT. Each cell tells its value when pointed at, and may also show it."""
        cells, over, most = [], [], max(most, 0.01)
        for column, row in np.argwhere(np.isfinite(deltas)).tolist():
            delta, own, base = deltas[column, row], letters[column], "ACGT"[row]
            x, y, depth = self._x(column + 0.5), row * _CELL, abs(delta) / most
            if base == own:
                over.append(f'<circle cx="{x}" cy="{y + _CELL / 2}" r="1.4"/>')
                continue
            cells.append(
                f'<rect x="{_COLUMN * column}" y="{y}" width="{_COLUMN}" height="{_CELL}" '
                f'fill="{_GAIN if delta > 0 else _LOSS}" opacity="{depth:.2f}">'
                f"<title>{self._positions[column]:,} {own}→{base}: {signed(delta)}</title></rect>"
            )
            if figures and depth >= 0.2:
                text = signed(delta, "+.0f" if abs(delta) >= 9.95 else "+.1f")
                kind = "figure on-dark" if depth > 0.65 else "figure"
                over.append(f'<text class="{kind}" x="{x}" y="{y + 12}">{text}</text>')
        frame = f'<path class="axis" d="M0 .5H{_COLUMN * self._count}m0 {4 * _CELL - 1}H0"/>'
        rows = (f'<text x="32" y="{i * _CELL + 12}">to {it}</text>' for i, it in enumerate("ACGT"))
        key = (
            f'<span class="loss">■ weakens</span> or <span class="gain">■ strengthens</span>, '
            f"<span>by up to {most:.2g} logits</span>"
        )
        blank = '<path fill="white" d="M0 0H9999V99H0Z"/>'  # a shade would change the colours
        drawing = blank + "".join(cells) + frame
        self._add("Each change", key, 4 * _CELL, drawing, "".join(rows), "".join(over))
