"""`view`: a store in igv.js, the IGV desktop program and the UCSC Genome Browser."""

import importlib.metadata
import json
import logging
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import IO

import jinja2

from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, listed
from scanner.formats.contigs import Genome
from scanner.genome.assemblies import ucsc_assembly
from scanner.models.catalog import Factors
from scanner.models.cutoffs import CutOff
from scanner.store.queries import Store, open_store
from scanner.view import server
from scanner.view.content import (
    SHOWN_AT_FIRST,
    Locus,
    ShownFactor,
    identifier,
    list_factors,
    opening_locus,
    summarise,
)
from scanner.view.folder import data_files, nearby_path, open_folder
from scanner.view.igv_session import SESSION, hosted_session, session_files
from scanner.view.scanned_genome import FlatFasta, scanned_genome
from scanner.view.ucsc_hub import HUB_FILE, hub_files

logger = logging.getLogger(__name__)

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


def render_page(
    store: Store, genome: Genome, factors: Sequence[ShownFactor], locus: Locus, shown: int
) -> str:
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
            "shown": min(shown, SHOWN_AT_FIRST),
            "factors": [{key: getattr(factor, key) for key in keys} for factor in factors],
        },
    )


def view_store(
    store: PathLike,
    *,
    out: PathLike | None = None,
    tf: Factors = None,
    network: str = "auto",
    genome: PathLike | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
    indirect: bool = False,
    email: str | None = None,
    serve: bool = True,
    port: int = 0,
    browser: bool = True,
    force: bool = False,
) -> Path:
    """Write an IGV session and a UCSC hub, serve the page until interrupted, and return the folder.

    The arguments are the options of `tfbs-scan view`, with `serve=False` for `--no-serve`.
    """
    opened = open_store(store)
    results, cut_off = opened.chosen(tf, network), CutOff(threshold, precision, p_value, indirect)
    cut_off.require_use([result.model for result in results])
    factors = list_factors(opened, results, cut_off)
    place = nearby_path(opened).resolve()
    folder = Path(out).expanduser() if out else Path(os.path.relpath(place)).with_suffix(".view")
    if folder.resolve().is_relative_to(place):
        raise ScanError(f"{folder} lies inside the store; choose another --out")
    reference = scanned_genome(opened, factors[0].result.scan, genome)
    assembly = ucsc_assembly(reference.lengths)

    origins = [path for path in (reference.path, opened.path) if isinstance(path, Path)]
    writing = partial(open_folder, folder, force, origins)
    # A network's hundreds of factors would take hours and gigabytes, so each waits to be chosen.
    waiting = [it for it in factors if "output" in it.result.model.card and not listed(tf)]
    waiting = waiting if len(waiting) > SHOWN_AT_FIRST else []
    factors = [factor for factor in factors if factor not in waiting]
    later = {name: it for factor in waiting for name, it in data_files(opened, factor).items()}
    with writing() as files:
        for factor in factors:
            files.update(data_files(opened, factor))
        summaries = [json.loads((folder / factor.summary).read_bytes()) for factor in factors]
        best, locus = opening_locus(summaries or [summarise(waiting[0])], opened.layout)
        factors = factors[best : best + 1] + factors[:best] + factors[best + 1 :]
        files.update(
            session_files(factors, locus, reference, assembly)
            | hub_files(place.stem, factors, locus, reference, assembly, email)
        )
        if not listed(tf) and network == "auto":
            files.drop_others(but=later)
    if waiting:
        logger.warning(
            f"the session and the hub leave out {len(waiting):,} factors; name those that you want "
            "there with --tf. The page prepares each one when you choose it"
        )
    with_genes = f", or with genes {hosted_session(assembly)}" if assembly else ""
    logger.info(f"IGV session: {folder / SESSION}{with_genes}")
    logger.info(f"UCSC hub: {folder / HUB_FILE}")
    if serve:

        def written(name: str) -> server.File:
            with writing() as files:
                files.update({name: later[name]})
            return server.File(folder / name)

        page = render_page(opened, reference, factors + waiting, locus, shown=len(factors) or 1)
        sources = _sources(page, reference, factors, folder)
        sources |= {name: server.Deferred(partial(written, name)) for name in later}
        # Only its owner can read this file. It lies here as a confined browser has its own /tmp.
        with tempfile.NamedTemporaryFile("w", prefix="open-", suffix=".html", dir=folder) as link:
            server.serve(sources, port, partial(_announce, browser, link))
    return folder


def _sources(
    page: str, genome: Genome, factors: Sequence[ShownFactor], folder: Path
) -> dict[str, server.Source | server.Deferred]:
    names = [name for it in factors for name in (it.track, it.peaks, it.summary) if name]
    fasta = FlatFasta(genome)
    texts = {"index.html": page, "sequence.fa.fai": fasta.index(), **assets()}
    return {
        "sequence.fa": fasta,
        **{name: server.Text(text) for name, text in texts.items()},
        **{name: server.File(folder / name) for name in names},
    }


def _announce(browser: bool, link: IO[str], address: str) -> None:
    logger.info("open this address in a browser; Ctrl-C ends the view")
    print(address, flush=True)
    # Without a screen, Python would start a text browser in this terminal.
    has_screen = sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if browser and has_screen:
        # Every user can read a browser's command line, so that names a file which leads on.
        link.write(f'<!DOCTYPE html><meta http-equiv="refresh" content="0;url={address}">')
        link.flush()
        target = Path(link.name).absolute().as_uri()
        threading.Thread(target=webbrowser.open, args=[target], daemon=True).start()
