"""The page of an explanation: one file, with no script, that loads nothing."""

from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from markupsafe import Markup

from scanner.analysis.explain.panels import SHAPE_NAMES, Panels, signed
from scanner.analysis.explain.sample_motifs import MIN_SIMILARITY, SampleMotifs, consensus
from scanner.analysis.explain.site_changes import Site
from scanner.core.version import VERSION
from scanner.formats.matrix_files import Matrix
from scanner.models.shapes import SHAPES
from scanner.motifs.jaspar import RELEASE, Match
from scanner.motifs.logos import information, probability_logo, stack_limits

_IMPORTANCE = "Importance", "logits lost if the base is changed"


def render_page(**content: Any) -> str:
    loader = jinja2.FileSystemLoader(Path(__file__).parent / "data")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "percent": lambda share: signed(share, "z.0%").replace("nan%", "–"),
        "signed": signed,
        "commas": "{:,}".format,
    }
    drawers = _logo, _logos_in_line, _close_up, _overview, _every_base, _profile, _greatest_changes
    return environment.get_template("explain.html").render(
        **content,
        **{drawer.__name__.lstrip("_"): drawer for drawer in drawers},
        version=VERSION,
        jaspar=RELEASE,
        min_similarity=MIN_SIMILARITY,
        shape_names=SHAPE_NAMES,
    )


def _logo(
    probabilities: Matrix, reverse: bool = False, column: int = 20, height: int = 78
) -> Markup:
    shown = probabilities[::-1, ::-1] if reverse else probabilities
    title = consensus(shown).strip("n")
    return Markup(probability_logo(shown, title=title, column=column, height=height))


def _logos_in_line(probabilities: Matrix, match: Match) -> list[Markup]:
    """Give a motif and its match one width, so that they shrink alike."""
    placed = (probabilities, max(-match.offset, 0)), (match.probabilities, max(match.offset, 0))
    width = max(indent + len(matrix) for matrix, indent in placed)
    ours, theirs = (
        np.pad(matrix, ((indent, width - indent - len(matrix)), (0, 0)), constant_values=0.25)
        for matrix, indent in placed
    )
    return [_logo(ours), _logo(theirs, height=56)]


def _profile(found: SampleMotifs) -> Markup:
    profile = found.profile()
    panels = Panels(profile["position"].tolist(), labels=6)
    panels.logo(
        "Bases", "in bits", information(profile[list("ACGT")].to_numpy()), (0, 2), height=64
    )
    levels = [profile[f"unbound_{shape}"][0] for shape in SHAPES]
    panels.shapes(profile[list(SHAPES)].to_numpy(), levels)
    return panels.html("Mean shape around the motif", "profile")


def _site_panels(site: Site, part: slice, labels: int = 3) -> Panels:
    panels = Panels(site.positions[part], labels)
    if site.asked:
        asked = site.columns(*site.asked)
        if asked.start > part.start or asked.stop < part.stop:
            panels.shade(slice(asked.start - part.start, asked.stop - part.start), "asked")
    return panels


def _changes(panels: Panels, site: Site, part: slice, figures: bool) -> None:
    """Every picture of a site has the same scales."""
    panels.logo(*_IMPORTANCE, site.heights()[part], stack_limits(site.heights()))
    panels.letters(site.letters[part])
    most = float(abs(np.nan_to_num(site.deltas)).max())
    panels.heat_map(site.deltas[part], site.letters[part], most, figures)


def _close_up(site: Site, factor: str) -> Markup:
    start, end = site.close_up()
    part = site.columns(start, end)
    panels = _site_panels(site, part)

    def motif(name: str, first: int, forward: Matrix, is_backwards: bool) -> None:
        column = site.columns(first, first + len(forward)).start - part.start
        heights = information(forward[::-1, ::-1] if site.is_turned else forward)
        unit = "in bits" + ", on the other strand" * (is_backwards != site.is_turned)
        panels.logo(f"Motif of {name}", unit, heights, (0, 2), height=44, first=column)

    if (match := site.match) and match.start < end and match.end > start:
        motif(factor, match.start, match.probabilities, match.strand < 0)
    if site.likeness:
        first, known = site.likeness
        motif(known.name, first, known.probabilities, known.reverse)
    _changes(panels, site, part, figures=True)
    return panels.html(f"The bases that matter most in {site.name}", "close")


def _score(panels: Panels, site: Site, threshold: float) -> None:
    unit = "as in a scan; dashed is the cut-off"
    panels.line("Score", unit, site.probability, threshold, limits=(0, 1))


def _overview(site: Site, threshold: float) -> Markup:
    panels = _site_panels(site, slice(0, len(site.codes)))
    panels.shade(site.columns(*site.close_up()), "framed")
    _score(panels, site, threshold)
    panels.logo("Importance", "in logits", site.heights(), height=56)
    return panels.html(f"The score and the importance along {site.name}", "whole")


def _every_base(site: Site, threshold: float) -> Markup:
    whole = slice(0, len(site.codes))
    panels = _site_panels(site, whole, labels=-(-len(site.codes) // 20))
    _score(panels, site, threshold)
    _changes(panels, site, whole, figures=False)
    panels.shapes(site.shapes)
    return panels.html(f"Every single-base change in {site.name}", "wide")


class Change(NamedTuple):
    position: int
    forward: str  # such as C→A
    reverse: str
    delta: float


def _greatest_changes(site: Site) -> dict[str, Change]:
    """Of the close-up, since elsewhere a change may be to another site."""
    part, changes = site.columns(*site.close_up()), {}
    deltas = np.nan_to_num(site.deltas[part])
    for word, index in ("loss", deltas.argmin()), ("gain", deltas.argmax()):
        column, base = divmod(int(index), 4)
        if abs(delta := deltas[column, base]) >= 0.005:
            own, position = site.codes[part][column], site.positions[part][column]
            strands = (f"{it[own]}→{it[base]}" for it in ("ACGT", "TGCA"))
            changes[word] = Change(position, next(strands), next(strands), delta)
    return changes
