"""`score`: each sequence's best window for each factor."""

import logging
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import WINDOW, Codes, encode
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, listed, safe_name
from scanner.core.progress import with_progress
from scanner.core.scores import probability
from scanner.core.threads import score_batches_in_order, thread_count
from scanner.engines.base import (
    Engine,
    Slots,
    engine_for_sequences,
    fill_slots,
)
from scanner.formats.fasta import record_pieces
from scanner.formats.tsv import (
    Columns,
    Row,
    checked_output,
    data_frame,
    input_stream,
    table_text,
    write_text,
)
from scanner.kinds.box_peaks import best_match
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.model import Model, join_factors

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

# `position` is the window's centre, from 0. With no window the logit is minus infinity.
BEST = np.dtype([("logit", "f4"), ("position", "i8"), ("is_forward", "?")])
Best = NDArray[np.void]


def best_windows(model: Model, engine: Engine, slots: Slots) -> Best:
    """Return slots × the model's factors."""
    (codes, starts, _), step = slots, engine.step
    firsts = starts // step
    by_factor = []
    for factor, logits, forward in zip(model.factors, *engine.strand_logits(codes), strict=True):
        logits[np.isnan(logits)] = -np.inf
        tops = np.maximum.reduceat(logits, firsts)
        is_top = logits[firsts[0] :] == tops.repeat(np.diff(firsts, append=len(logits)))
        best = firsts[0] + np.flatnonzero(is_top)
        best = best[best.searchsorted(firsts)]
        centres, is_forward = best * step + step // 2, forward[best]
        if factor.motif:  # a network knows its site about equally well either way round
            scored = np.isfinite(tops)
            is_forward[scored] = _motif_is_forward(
                codes, centres[scored] - engine.window // 2, engine.window, factor.motif.log_odds
            )
        by_factor.append(np.rec.fromarrays([tops, centres - starts, is_forward], BEST))
    return np.stack(by_factor, axis=1)


@kernel
def _motif_is_forward(
    codes: Codes, starts: NDArray[np.intp], window: int, matrix: NDArray[np.float64]
) -> NDArray[np.bool_]:
    is_forward, width = np.empty(len(starts), np.bool_), len(matrix)
    for index, first in enumerate(starts):
        low = first + width // 2
        forward, reverse, _ = best_match(codes, matrix, low, low + window - width)
        is_forward[index] = forward >= reverse
    return is_forward


Sequences = PathLike | Mapping[str, str] | Iterable[str]

COLUMNS: Columns = {
    "name": ("str", ""),
    "tf": ("str", ""),
    "score": ("float64", ".6g"),
    "position": ("Int64", "d"),
    "strand": ("string", ""),
    "status": ("str", ""),
}
_TOO_SHORT, _NO_WINDOW = "too_short", "no_window_without_n"
_PART = 2**18  # windows of a long record in one task, and about the bases in any
_SLOT = 80  # what a record adds to a task, however short
_ROWS_AT_ONCE = 4096  # a task has a million under a library of matrices

_Part = tuple[str, int, bytes, bool]  # a record's name, a start, the codes, and whether they end it


class _Batch(NamedTuple):
    """Whole records, except that the first may have begun earlier and the last may go on."""

    names: list[str]  # of those that end here
    lengths: list[int]
    slots: Callable[[int], Slots]  # for a model's step
    start: int  # of the first slot, in its record


def score_sequences(
    sequences: Sequences,
    *,
    tf: Factors = None,
    network: str = "auto",
    model: ModelFiles = None,
    out: PathLike | None = None,
    engine: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | Path":
    """Find the best window of each record of a FASTA file, or of sequences given as strings.

    Return a data frame, or write a table to `out` and return its path. "-" is standard input or
    output.
    """
    if isinstance(sequences, str) and re.fullmatch("(?i)[ACGTN]{20,}", sequences):
        sequences = [sequences]
    if isinstance(sequences, str | os.PathLike):
        sequences = input_stream(sequences, "FASTA")
    threads, path = thread_count(workers), checked_output(out, force, [sequences, *listed(model)])
    models = choose_models(tf, model, network)
    windows = {safe_name(each.name): each.window for each in models}
    parts = _parts(_pieces(sequences), max(each.window + each.step - 2 for each in models))
    batches = with_progress(_batches(parts), lambda it: sum(it.lengths), "bases", not quiet)
    scorers = [partial(_score, it, engine_for_sequences(engine, it)) for it in join_factors(models)]
    rows = _rows(score_batches_in_order(batches, scorers, threads), windows)
    return write_text(path, table_text(COLUMNS, rows)) if path else data_frame(COLUMNS, rows)


def _score(model: Model, engine: Engine, batch: _Batch) -> Best:
    return best_windows(model, engine, batch.slots(engine.step))


def _rows(
    scored: Iterable[tuple[_Batch, list[Best]]], windows: Mapping[str, int]
) -> Iterator[list[Row]]:
    held = np.empty(0, BEST)  # the last slot's, by model
    widest, too_short = max(windows.values()), 0
    for (names, lengths, _, start), by_model in scored:
        too_short += sum(WINDOW <= length < widest for length in lengths[: len(names)])
        best = np.hstack(by_model)
        if start:
            best["position"][0] += start
            best[0] = np.where(best[0]["logit"] > held["logit"], best[0], held)
        held, step = best[-1], _ROWS_AT_ONCE // len(windows) + 1
        for at in range(0, len(names), step):
            part = slice(at, min(at + step, len(names)))
            yield _block(zip(names[part], lengths[part], strict=True), windows, best[part].ravel())
    if too_short:
        logger.warning(
            f"{too_short:,} sequences are shorter than the {widest} bp that some of the models "
            f"read; give them more flank, or use --network dssca, which reads {WINDOW}"
        )


def _block(records: Iterable[tuple[str, int]], windows: Mapping[str, int], best: Best) -> list[Row]:
    scores = probability(best["logit"]).tolist()
    cells = zip(product(records, windows), best.tolist(), scores, strict=True)
    return [
        (name, tf, score, position, "+" if is_forward else "-", "ok")
        if logit > -math.inf
        else (name, tf, None, None, None, _TOO_SHORT if length < windows[tf] else _NO_WINDOW)
        for ((name, length), tf), (logit, position, is_forward), score in cells
    ]


def _pieces(sequences: Sequences) -> Iterator[tuple[str | None, bytes]]:
    if isinstance(sequences, str | os.PathLike):
        yield from record_pieces(sequences)
        return
    for name, bases in sequences.items() if hasattr(sequences, "items") else enumerate(sequences):
        if not isinstance(bases, str) or re.search("[^A-Za-z.*-]", bases):
            raise ScanError(f"sequence {name} must be a string of letters, with no spaces")
        yield str(name), encode(bases).tobytes()


def _parts(pieces: Iterable[tuple[str | None, bytes]], overlap: int) -> Iterator[_Part]:
    """Cut long records at fixed places, so that each window is whole in some part."""
    name, start, codes = None, 0, b""
    for opening, piece in pieces:
        if opening is not None:
            if name is not None:
                yield name, start, codes, True
            name, start, codes = opening, 0, b""
        codes += piece
        if len(codes) > _PART + overlap:
            cuts = range(0, len(codes) - _PART - overlap, _PART)
            for cut in cuts:
                yield name or "", start + cut, codes[cut : cut + _PART + overlap], False
            start, codes = start + len(cuts) * _PART, codes[len(cuts) * _PART :]
    if name is not None:
        yield name, start, codes, True


def _batches(parts: Iterator[_Part]) -> Iterator[_Batch]:
    for first in parts:
        names, held, size = [], [], 0
        for name, _, codes, is_last in chain([first], parts):
            held.append(codes)
            if is_last:
                names.append(name)
            if (size := size + len(codes) + _SLOT) >= _PART:  # as after any part but a last
                break
        yield _Batch(names, [*map(len, held)], cache(partial(fill_slots, held)), start=first[1])
