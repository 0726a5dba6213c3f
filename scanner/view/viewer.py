"""`view`: a store in igv.js, the IGV desktop program and the UCSC Genome Browser."""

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

from scanner.cores import available_cores
from scanner.errors import ScanError
from scanner.files import PathLike
from scanner.genome.assemblies import ucsc_assembly
from scanner.genome.genome import Genome
from scanner.models.catalog import Factors
from scanner.models.cutoff import CutOff
from scanner.store.store import Store, open_store
from scanner.view import server
from scanner.view.content import Factor, Locus, list_factors
from scanner.view.folder import open_folder
from scanner.view.hub import HUB_FILE, hub_files
from scanner.view.page import assets, render_page
from scanner.view.sequence import FlatFasta, scanned_genome
from scanner.view.session import SESSION, hosted_session, session_files
from scanner.view.summary import opening_locus
from scanner.view.tracks import data_files, nearby_path

logger = logging.getLogger(__name__)


def view_store(
    store: PathLike,
    *,
    out: PathLike | None = None,
    tf: Factors = None,
    genome: PathLike | None = None,
    threshold: float | None = None,
    precision: float | None = None,
    p_value: float | None = None,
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
    results, cut_off = opened.chosen(tf), CutOff(threshold, precision, p_value)
    cut_off.require_use([result.model for result in results])
    factors = list_factors(opened, results, cut_off)
    place = nearby_path(opened).resolve()
    folder = Path(out).expanduser() if out else Path(os.path.relpath(place)).with_suffix(".view")
    if folder.resolve().is_relative_to(place):
        raise ScanError(f"{folder} lies inside the store; choose another --out")
    reference = scanned_genome(opened, factors[0].result.scan, genome)
    assembly = ucsc_assembly(reference.lengths)

    origins = [path for path in (reference.path, opened.path) if isinstance(path, Path)]
    with open_folder(folder, force, origins) as files:
        files.update(data_files(opened, factors, available_cores()))
        summaries = [json.loads((folder / factor.summary).read_bytes()) for factor in factors]
        best, locus = opening_locus(summaries, opened.layout)
        factors.insert(0, factors.pop(best))
        files.update(
            session_files(factors, locus, reference, assembly)
            | hub_files(place.stem, factors, locus, reference, assembly, email)
        )
        if tf is None:
            files.drop_others()
    with_genes = f", or with genes {hosted_session(assembly)}" if assembly else ""
    logger.info(f"IGV session: {folder / SESSION}{with_genes}")
    logger.info(f"UCSC hub: {folder / HUB_FILE}")
    if serve:
        sources = _sources(opened, reference, factors, locus, folder)
        # Only its owner can read this file. It lies here as a confined browser has its own /tmp.
        with tempfile.NamedTemporaryFile("w", prefix="open-", suffix=".html", dir=folder) as link:
            server.serve(sources, port, partial(_announce, browser, link))
    return folder


def _sources(
    store: Store, genome: Genome, factors: Sequence[Factor], locus: Locus, folder: Path
) -> dict[str, server.Source]:
    names = [name for it in factors for name in (it.track, it.peaks, it.summary) if name]
    fasta = FlatFasta(genome)
    page = render_page(store, genome, factors, locus)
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
