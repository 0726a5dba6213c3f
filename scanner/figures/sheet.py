"""A figure that is laid out in inches from its top left, in one style, and saving it."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.path import Path as Outline
from matplotlib.text import Text
from matplotlib.textpath import TextPath, text_to_path
from matplotlib.transforms import Affine2D

from scanner.core.paths import written_whole
from scanner.formats.matrix_files import Matrix
from scanner.motifs.logos import COLOURS, information, stacks

logger = logging.getLogger(__name__)

WIDTH = 180 / 25.4  # two columns of a journal
MARGIN = 0.08
# Okabe and Ito's, which people with any common colour blindness tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"
INK, GREY, PALE = "#1a1a1a", "#5f5f5f", "#b8b8b8"
HIGHLIGHT = "#ffeb99"
SIZE, SMALL = 7, 6  # points

_STYLE: dict[Any, Any] = {
    "font.size": SIZE,
    "font.sans-serif": ["Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "text.parse_math": False,
    "axes.linewidth": 0.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.facecolor": "none",
    "hatch.linewidth": 0.4,
    "lines.linewidth": 0.6,
    **{f"{it}tick.labelsize": SMALL for it in "xy"},
    **{f"{it}tick.major.{name}": 2 for it in "xy" for name in ("size", "pad")},
    **{f"{it}tick.major.width": 0.5 for it in "xy"},
    # Text stays text, which a drawing program can edit, and the same figure is the same bytes.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "tfbs-scan",
    "savefig.dpi": 300,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw and save within this, so that the user's own settings of matplotlib play no part."""
    defaults = {**matplotlib.rcParamsDefault}
    del defaults["backend"]
    with matplotlib.rc_context(defaults | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # it shows as a box
        yield


def save(figures: Iterable[Figure], path: Path) -> None:
    """Write a page of a PDF for each, or else the only one."""
    form = path.name.rpartition(".")[2].lower()
    with written_whole(path) as partial, partial.open("wb") as file:
        if form == "pdf":
            with PdfPages(file, metadata={"CreationDate": None}) as pages:
                for figure in figures:
                    pages.savefig(figure)
        else:
            (figure,) = figures
            figure.savefig(file, format=form, metadata={"Date": None})
    logger.info(f"wrote {path}")


def text_width(text: str, size: float = SIZE, **font: Any) -> float:
    properties = FontProperties(size=size, **font)
    return text_to_path.get_text_width_height_descent(text, properties, ismath=False)[0] / 72


def fitted(text: str, inches: float, size: float = SIZE, **font: Any) -> str:
    """Make a user's text printable, and cut out its middle until it fits."""
    whole = shown = "".join(letter if letter.isprintable() else " " for letter in text)
    kept = min(len(whole), 300) // 2
    while len(shown) > 300 or (kept > 1 and text_width(shown, size, **font) > inches):
        kept -= 1
        shown = f"{whole[:kept]}…{whole[-kept:]}"
    return shown


def wrapped(text: str, inches: float, size: float = SMALL) -> list[str]:
    lines = [""]
    for word in text.split(" "):
        if lines[-1] and text_width(f"{lines[-1]} {word}", size) > inches:
            lines.append("")
        lines[-1] = f"{lines[-1]} {word}".lstrip()
    return lines


class Sheet:
    def __init__(self, height: float, note: str = "") -> None:
        """A `note` is put below `height`."""
        lines = wrapped(note, WIDTH - 2 * MARGIN) if note else []
        self._height = height + 0.11 * len(lines) + MARGIN
        self.figure = Figure(figsize=(WIDTH, self._height))
        for number, line in enumerate(lines):
            self.text(MARGIN, height + 0.11 * (number + 0.5), line, size=SMALL, color=GREY)

    def axes(self, left: float, top: float, width: float, height: float, **options: Any) -> Axes:
        foot = 1 - (top + height) / self._height
        box = left / WIDTH, foot, width / WIDTH, height / self._height
        return self.figure.add_axes(box, **options)

    def text(self, left: float, middle: float, text: str, **style: Any) -> Text:
        return self.figure.text(left / WIDTH, 1 - middle / self._height, text, va="center", **style)

    def rule(self, top: float) -> None:
        ends = [MARGIN / WIDTH, 1 - MARGIN / WIDTH], [1 - top / self._height] * 2
        self.figure.add_artist(Line2D(*ends, color=PALE, linewidth=0.4))


@cache
def _letter(base: int) -> Outline:
    """Return an outline that fills the unit square."""
    font = FontProperties(family="DejaVu Sans", weight="bold")
    outline = TextPath((0, 0), "ACGT"[base], size=100, prop=font)
    box = outline.get_extents()
    onto = Affine2D().translate(-box.x0, -box.y0).scale(1 / box.width, 1 / box.height)
    return outline.transformed(onto)


def draw_logo(axes: Axes, probabilities: Matrix, columns: Iterable[int] | None = None) -> None:
    """Draw from 0 to 2 bits, with each position at its entry in `columns`, or else from 0."""
    places = list(range(len(probabilities)) if columns is None else columns)
    letters = [it for it in stacks(information(probabilities)) if it[3] >= 0.01]
    outlines = [
        _letter(base).transformed(Affine2D().scale(0.92, size).translate(places[at] + 0.04, foot))
        for at, base, foot, size in letters
    ]
    colours = [COLOURS[base] for _, base, _, _ in letters]
    axes.add_collection(PathCollection(outlines, facecolors=colours, linewidths=0), autolim=False)
    axes.set(ylim=(0, 2), yticks=[], xticks=[])
    axes.spines[:].set_visible(False)
