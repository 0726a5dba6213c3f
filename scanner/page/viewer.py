"""`view`: a store in its own page, the IGV desktop program and the UCSC Genome Browser."""

import json
import logging
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO

from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, Source, listed
from scanner.genome.assemblies import ucsc_assembly
from scanner.models.catalog import Factors
from scanner.models.cutoffs import CutOff
from scanner.page import server
from scanner.page.answers import Page
from scanner.store.queries import open_store
from scanner.view.content import SHOWN_AT_FIRST, ShownFactor, list_factors, opening_of, summarise
from scanner.view.folder import data_files, nearby_path, open_folder
from scanner.view.igv_session import SESSION, hosted_session, session_files
from scanner.view.scanned_genome import scanned_genome
from scanner.view.ucsc_hub import HUB_FILE, hub_files
from scanner.view.user_tracks import known_genes, read_tracks

logger = logging.getLogger(__name__)


def view_store(
    store: PathLike,
    *,
    out: PathLike | None = None,
    tf: Factors = None,
    network: str = "auto",
    genome: PathLike | None = None,
    genes: Source | None = None,
    tracks: Source | Iterable[Source] | None = None,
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
    cut_off = CutOff(threshold, precision, p_value, indirect)
    results = opened.chosen(tf, network, cut_off)
    factors = list_factors(opened, results, cut_off)
    place = nearby_path(opened).resolve()
    folder = Path(out).expanduser() if out else Path(os.path.relpath(place)).with_suffix(".view")
    if folder.resolve().is_relative_to(place):
        raise ScanError(f"{folder} lies inside the store; choose another --out")
    reference = scanned_genome(opened, factors[0].result.scan, genome)
    assembly = ucsc_assembly(reference.lengths)

    known, own_tracks = (
        known_genes(reference.lengths, genes),
        read_tracks(tracks, reference.lengths),
    )

    # The files of a network's hundreds of factors would take hours and gigabytes.
    unwritten = [it for it in factors if "output" in it.result.model.card and not listed(tf)]
    unwritten = unwritten if len(unwritten) > SHOWN_AT_FIRST else []
    factors = [factor for factor in factors if factor not in unwritten]
    unwritten.sort(key=_clarity, reverse=True)  # the page opens on the first
    origins = [path for path in (reference.path, opened.path) if isinstance(path, Path)]
    with open_folder(folder, force, origins) as files:
        for factor in factors:
            files.update(data_files(opened, factor))
        summaries = [json.loads((folder / factor.summary).read_bytes()) for factor in factors]
        best, locus, peak = opening_of(summaries or [summarise(unwritten[0])], opened.layout)
        factors = factors[best : best + 1] + factors[:best] + factors[best + 1 :]
        files.update(
            session_files(factors, locus, reference, assembly)
            | hub_files(place.stem, factors, locus, reference, assembly, email)
        )
        named_before = [name for factor in unwritten for name in data_files(opened, factor)]
        if not listed(tf) and network == "auto":
            files.drop_others(but=named_before)
    if unwritten:
        logger.warning(
            f"the session and the hub leave out {len(unwritten):,} factors; name those that you "
            "want there with --tf. The page shows them all"
        )
    with_genes = f", or with genes {hosted_session(assembly)}" if assembly else ""
    logger.info(f"IGV session: {folder / SESSION}{with_genes}")
    logger.info(f"UCSC hub: {folder / HUB_FILE}")
    if serve:
        with (
            closing(Page(opened, reference, factors + unwritten, known, own_tracks)) as page,
            # Only its owner can read this. It lies here as a confined browser has its own /tmp.
            tempfile.NamedTemporaryFile("w", prefix="open-", suffix=".html", dir=folder) as link,
        ):
            routes = page.routes(peak or str(locus), min(len(factors) or 1, SHOWN_AT_FIRST))
            server.serve(routes, port, partial(_announce, browser, link))
    return folder


def _clarity(factor: ShownFactor) -> float:
    """Say how well a motif alone finds the factor. The higher, the plainer is a first example."""
    model = factor.result.model
    return model.kind.summary(model).get("matrix_average_precision") or 0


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
