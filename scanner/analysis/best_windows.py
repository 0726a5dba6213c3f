"""`score`: each sequence's best window for each factor."""

import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from scanner.core.bases import Codes, clean_windows, encode
from scanner.core.compiling import kernel
from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, listed, safe_name
from scanner.core.progress import with_progress
from scanner.core.scores import probability
from scanner.core.threads import score_batches_in_order, thread_count
from scanner.engines.base import Engine, Logits, Slots, create_engine, fill_slots
from scanner.engines.whole_sequences import input_length, sequence_logits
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
from scanner.kinds.box_peaks import match_strands
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.model import Model
from scanner.models.networks import is_fused

if TYPE_CHECKING:
    from pandas import DataFrame

_WINDOWS_AT_ONCE = 2**13

# `position` is the window's centre, from 0. With no window the logit is minus infinity.
BEST = np.dtype([("logit", "f4"), ("position", "i8"), ("is_forward", "?")])
Best = NDArray[np.void]


class _WindowByWindow(Engine):
    """A torch network of any length. A short record has too few windows for a scan's batches."""

    def __init__(self, model: Model) -> None:
        import torch

        torch.set_num_threads(1)  # a worker is one core
        self._model, self.window = model, input_length(model)

    def window_logits(self, codes: Codes) -> Logits:
        windows = max(len(codes) - self.window + 1, 0)
        return self.base_logits(codes, "forward")[self.window // 2 :][:windows]

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        logits = np.full(len(codes), np.nan, np.float32)
        clean = np.flatnonzero(clean_windows(codes, self.window))
        for at in range(0, len(clean), _WINDOWS_AT_ONCE):
            starts = clean[at : at + _WINDOWS_AT_ONCE]
            windows = sliding_window_view(codes, self.window)[starts]
            logits[starts + self.window // 2] = sequence_logits(self._model, windows, strand)
        return logits


def engine_for(model: Model, name: str) -> Engine:
    if name != "auto" or model.is_matrix or is_fused(model):
        return create_engine(name, model)
    return _WindowByWindow(model)


def best_windows(model: Model, engine: Engine, slots: Slots) -> Best:
    codes, starts, _ = slots
    forward, reverse = (engine.base_logits(codes, strand) for strand in ("forward", "reverse"))
    logits = np.maximum(forward, reverse) if model.is_matrix else (forward + reverse) / 2
    logits[np.isnan(logits)] = -np.inf
    tops = np.maximum.reduceat(logits, starts)
    is_top = logits[starts[0] :] == tops.repeat(np.diff(starts, append=len(logits)))
    centres = starts[0] + np.flatnonzero(is_top)
    centres = centres[centres.searchsorted(starts)]

    is_forward = forward[centres] >= reverse[centres]
    if model.motif and not model.is_matrix:  # a network knows its site about equally either way
        scored = np.isfinite(tops)
        is_forward[scored] = _motif_is_forward(
            codes, centres[scored] - engine.window // 2, engine.window, model.motif.log_odds
        )
    return np.rec.fromarrays([tops, centres - starts, is_forward], BEST)


@kernel
def _motif_is_forward(
    codes: Codes, starts: NDArray[np.intp], window: int, matrix: NDArray[np.float64]
) -> NDArray[np.bool_]:
    is_forward, width = np.empty(len(starts), np.bool_), len(matrix)
    for index, first in enumerate(starts):
        forward = reverse = -math.inf
        for start in range(first, first + window - width + 1):
            along, against = match_strands(codes, matrix, start + width // 2)
            forward, reverse = max(forward, along), max(reverse, against)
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
    slots: Slots
    start: int  # of the first slot, in its record


def score_sequences(
    sequences: Sequences,
    *,
    tf: Factors = None,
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
    models = choose_models(tf, model)
    engines = [engine_for(each, engine) for each in models]
    windows = {safe_name(each.name): its.window for each, its in zip(models, engines, strict=True)}
    parts = _parts(_pieces(sequences), overlap=max(windows.values()) - 1)
    batches = with_progress(_batches(parts), lambda it: it.slots.lengths.sum(), "bases", not quiet)
    scorers = [partial(_score, *each) for each in zip(models, engines, strict=True)]
    rows = _rows(score_batches_in_order(batches, scorers, threads), windows)
    return write_text(path, table_text(COLUMNS, rows)) if path else data_frame(COLUMNS, rows)


def _score(model: Model, engine: Engine, batch: _Batch) -> Best:
    return best_windows(model, engine, batch.slots)


def _rows(
    scored: Iterable[tuple[_Batch, list[Best]]], windows: Mapping[str, int]
) -> Iterator[list[Row]]:
    held = np.empty(0, BEST)  # the last slot's, by model
    for (names, slots, start), by_model in scored:
        best = np.stack(by_model, axis=1)
        if start:
            best["position"][0] += start
            best[0] = np.where(best[0]["logit"] > held["logit"], best[0], held)
        held, lengths, step = best[-1], slots.lengths.tolist(), _ROWS_AT_ONCE // len(windows) + 1
        for at in range(0, len(names), step):
            part = slice(at, min(at + step, len(names)))
            yield _block(zip(names[part], lengths[part], strict=True), windows, best[part].ravel())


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
        yield _Batch(names, fill_slots(held), start=first[1])
