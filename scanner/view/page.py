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


def assets() -> dict[str, str]:
    own = {name: (_DATA / name).read_text(encoding="utf-8") for name in ("page.js", "page.css")}
    return {"igv.js": _igv_js(), **own}


def _igv_js() -> str:
    # Its makers publish it for Python only inside this package, which is slow to import.
    path = importlib.metadata.distribution("igv-notebook").locate_file(
        "igv_notebook/js/igv.iife.js"
    )
    # igv.js 3.1 gives up on a track whose list of contigs is over 1 MB, as a draft genome's is.
    return Path(str(path)).read_text(encoding="utf-8").replace("for(;i<1e6;)try", "for(;i<1e9;)try")


def render_page(store: Store, genome: Genome, factors: Sequence[Factor], locus: Locus) -> str:
    template = jinja2.Template((_DATA / "page.html").read_text(encoding="utf-8"), autoescape=True)
    keys = ("name", "colour", "track", "peaks", "summary")
    return template.render(
        title=store.path.name,
        genome=genome.path.name,
        record=store.record,
        record_json=json.dumps(store.record, indent=1, ensure_ascii=False),
        bases=f"{store.layout.total_bases:,}",
        factors=factors,
        settings={
            "genome": identifier(store.header.assembly or "genome"),
            "locus": locus,
            "shown": SHOWN_AT_FIRST,
            "factors": [{key: getattr(factor, key) for key in keys} for factor in factors],
        },
    )
