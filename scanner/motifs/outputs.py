"""The three files that discovering and fitting write: a matrix, a table and a logo."""

from collections.abc import Mapping
from html import escape
from pathlib import Path

from scanner.core.bases import Codes, decode
from scanner.core.paths import PathLike, new_output, require_ending
from scanner.formats.matrix_files import Matrix
from scanner.motifs.logo import probability_logo

_COLUMN, _LOGO, _CAPTION = 24, 110, 24  # pixels


def letters(words: Codes) -> list[str]:
    return list(map(decode, words))


def consensus(matrix: Matrix) -> str:
    return decode(matrix.argmax(axis=1))


def output_paths(
    out: PathLike | None, endings: tuple[str, ...], table: str, force: bool, inputs: list[object]
) -> list[Path]:
    if out is None:
        return []
    require_ending("--out", out, *endings)
    paths = (out, Path(out).with_suffix(table), Path(out).with_suffix(".svg"))
    return [new_output(path, force, inputs) for path in paths]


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
