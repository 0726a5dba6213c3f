"""A motif as its consensus, or as an SVG logo that needs no font for its letters."""

from collections.abc import Iterator, Mapping
from html import escape

import numpy as np

from scanner.core.bases import Codes, decode
from scanner.formats.matrix_files import Matrix

COLOURS = ("#109648", "#255c99", "#e8a112", "#d62839")  # A, C, G, T
# Each outline fills a square of side 100, with y downwards.
_OUTLINES = (
    "M0 100 39 0H61L100 100H78L70 77H30L22 100ZM36 60H64L50 21Z",
    "M100 29C93 9 76 0 53 0 20 0 0 20 0 50S20 100 53 100C76 100 93 91 100 69L79 64"
    "C75 77 66 83 53 83 33 83 23 71 23 50S33 17 53 17C66 17 75 23 78 34Z",
    "M98 28C92 9 75 0 53 0 20 0 0 20 0 50S20 100 53 100C72 100 88 94 100 86V46H52V63H78V76"
    "C71 80 62 83 53 83 33 83 23 71 23 50S33 17 53 17C65 17 73 22 77 32Z",
    "M0 0H100V17H61V100H39V17H0Z",
)
_AXIS = 34  # pixels left of the first column
_MARGIN = 7


def information(probabilities: Matrix) -> Matrix:
    """Return letter heights in bits, from a width × ACGT matrix of probabilities or counts."""
    shares = probabilities / probabilities.sum(axis=1, keepdims=True)
    return shares * (2 + (shares * np.log2(np.maximum(shares, 1e-12))).sum(axis=1, keepdims=True))


def stacks(heights: Matrix) -> Iterator[tuple[int, int, float, float]]:
    """Yield each letter's column, base, foot and size: the tallest outermost, and signs apart."""
    for column, stack in enumerate(heights):
        above = below = 0.0
        for base in np.argsort(np.abs(stack), kind="stable").tolist():
            size = abs(stack[base])
            if stack[base] > 0:
                foot, above = above, above + size
            else:
                foot = below = below - size
            yield column, base, foot, size


def stacked_letters(heights: Matrix, left: float, zero: float, column: float, unit: float) -> str:
    """Return paths for a larger drawing."""
    return "".join(
        f'<path d="{_OUTLINES[base]}" fill="{COLOURS[base]}" fill-rule="evenodd" '
        f'transform="matrix({0.0094 * column:.4f} 0 0 {size / 100:.4f} '
        f'{left + column * (position + 0.03):.2f} {zero - foot - size:.2f})"/>'
        for position, base, foot, size in stacks(heights * unit)
        if size >= 0.2
    )


def stack_limits(heights: Matrix) -> tuple[float, float]:
    """Return how far the stacks reach below and above zero; never the same number twice."""
    low, high = heights.clip(max=0).sum(axis=1).min(), heights.clip(min=0).sum(axis=1).max()
    return float(low), float(high if high > low else 1)


def logo_svg(
    heights: Matrix,
    *,
    limits: tuple[float, float] | None = None,
    label: str = "",
    title: str = "Sequence logo",
    column: int = 18,
    height: int = 80,
) -> str:
    """Draw a width × ACGT matrix of letter heights. `label` names the axis; sizes are in pixels."""
    low, high = limits or stack_limits(heights)
    unit = (height - 2 * _MARGIN) / (high - low)
    zero, width = _MARGIN + high * unit, _AXIS + column * len(heights)
    ticks = "".join(
        f'<text x="{_AXIS - 6}" y="{zero - value * unit + 3:.1f}" text-anchor="end">'
        f"{value + 0:.2g}</text>"
        for value in (low, high)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="10" fill="#666">'
        f"<title>{escape(title)}</title>{ticks}"
        f'<text transform="translate(12 {height / 2}) rotate(-90)" text-anchor="middle">'
        f"{escape(label)}</text>"
        f'<path d="M{_AXIS - 2} {_MARGIN}V{height - _MARGIN}M{_AXIS - 2} {zero:.1f}H{width}" '
        f'stroke="#999" stroke-width=".6" fill="none"/>'
        f"{stacked_letters(heights, _AXIS, zero, column, unit)}</svg>"
    )


def probability_logo(
    probabilities: Matrix, *, title: str = "Sequence logo", column: int = 18, height: int = 80
) -> str:
    """Draw a width × ACGT matrix of probabilities or counts, from 0 to 2 bits."""
    heights = information(probabilities)
    return logo_svg(heights, limits=(0, 2), label="bits", title=title, column=column, height=height)


_COLUMN, _LOGO, _CAPTION = 24, 110, 24  # pixels


def decode_words(words: Codes) -> list[str]:
    return list(map(decode, words))


def consensus(matrix: Matrix) -> str:
    return decode(matrix.argmax(axis=1))


def logos(matrices: Mapping[str, Matrix]) -> str:
    """Draw count matrices one below another, each under its caption."""
    step = _LOGO + _CAPTION
    width = max(_COLUMN * (max(map(len, matrices.values())) + 2), 240)
    rows = "".join(
        f'<g transform="translate(0 {row * step + _CAPTION})">'
        f'<text x="34" y="-4" font-family="sans-serif" font-size="12">{escape(caption)}</text>'
        f"{probability_logo(counts, title=caption, column=_COLUMN, height=_LOGO)}</g>"
        for row, (caption, counts) in enumerate(matrices.items())
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{step * len(matrices)}">'
        f'<rect width="100%" height="100%" fill="white"/>{rows}</svg>\n'
    )
