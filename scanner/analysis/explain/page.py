"""The page of an explanation: one file, with no script, that loads nothing."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from scanner.analysis.explain.drawing import Tracks
from scanner.analysis.explain.learnt import MIN_SIMILARITY, Learnt, consensus
from scanner.analysis.explain.mutagenesis import Site
from scanner.models.shapes import SHAPES
from scanner.motifs.jaspar import RELEASE
from scanner.motifs.logo import information, probability_logo
from scanner.motifs.matrix import Matrix
from scanner.version import VERSION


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
