"""The page, and the scripts and styles that it loads."""

import importlib.metadata
import json
from collections.abc import Sequence
from pathlib import Path

import jinja2

from scanner.genome.genome import Genome
from scanner.store.store import Store
from scanner.view.content import SHOWN_AT_FIRST, Factor, Locus, identifier

_DATA = Path(__file__).parent / "data"


def assets() -> dict[str, Path]:
    # igv.js's makers publish it for Python only inside this package. Importing it loads IPython.
    igv = importlib.metadata.distribution("igv-notebook").locate_file("igv_notebook/js/igv.iife.js")
    return {"igv.js": Path(str(igv)), "page.js": _DATA / "page.js", "page.css": _DATA / "page.css"}


def render_page(store: Store, genome: Genome, factors: Sequence[Factor], locus: Locus) -> str:
    template = jinja2.Template((_DATA / "page.html").read_text(encoding="utf-8"), autoescape=True)
    regions = store.layout.regions
    keys = ("name", "colour", "track", "peaks", "summary")
    return template.render(
        title=store.path.name,
        genome=genome.path.name,
        record=store.record,
        record_json=json.dumps(store.record, indent=1, ensure_ascii=False),
        bases=f"{(regions[:, 2] - regions[:, 1]).sum():,}",
        factors=factors,
        settings={
            "genome": identifier(store.header["assembly"] or "genome"),
            "locus": locus,
            "shown": SHOWN_AT_FIRST,
            "factors": [{key: getattr(factor, key) for key in keys} for factor in factors],
        },
    )
