"""The files of a view that come from the store: tracks, peaks and their summaries."""

import contextlib
import json
import logging
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from scanner.exports.bigbed import BigBed
from scanner.exports.bigwig import BigWig
from scanner.exports.formats import Request
from scanner.exports.ownership import recipe_of
from scanner.files import safe_name
from scanner.store.store import Store
from scanner.version import VERSION
from scanner.view.content import Factor
from scanner.view.folder import Content
from scanner.view.summary import summarise

logger = logging.getLogger(__name__)

_TRACK, _PEAKS = BigWig(), BigBed()


def nearby_path(store: Store) -> Path:
    """Return the store's folder. One at a URL counts as lying in the working folder."""
    return store.path if isinstance(store.path, Path) else Path(store.path.name)


def data_files(store: Store, factors: Sequence[Factor], threads: int) -> dict[str, Content]:
    _PEAKS.check(store.layout)
    files = {}
    for factor in factors:
        if factor.track:
            track = Request(factor.result, 0, threads)
            # The first release listed its hard links under the bare recipe.
            recipe = f"{_TRACK.recipe(track)} unshared"
            files[factor.track] = Content(recipe, partial(_track, store, track))
        peaks = Request(factor.result, factor.threshold, threads)
        recipe = _PEAKS.recipe(peaks)
        files[factor.peaks] = Content(recipe, partial(_PEAKS.write, peaks))
        files[factor.summary] = Content(f"{recipe} {VERSION}", partial(_summary, factor))
    return files


def _summary(factor: Factor, path: Path) -> None:
    path.write_text(json.dumps(summarise(factor)))


def _track(store: Store, request: Request, path: Path) -> None:
    """Copy the scan's own bigWig if it lies beside the store, which is quicker than writing it."""
    name = request.result.model.name
    for beside in nearby_path(store).absolute().parent.glob("*.bw"):
        is_likely = beside.stem == nearby_path(store).stem or safe_name(name) in beside.stem
        with contextlib.suppress(OSError):  # another user's file
            if is_likely and recipe_of(beside, store) == _TRACK.recipe(request):
                shutil.copyfile(beside, path)
                return
    logger.info(f"writing the track of {name}")
    _TRACK.write(request, path)
