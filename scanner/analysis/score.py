"""Each sequence's best window under each model."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from scanner.analysis.score_windows import Best, best_windows, engine_for
from scanner.bases import encode
from scanner.engines import Engine
from scanner.engines.slots import Slots, fill_slots
from scanner.errors import ScanError
from scanner.files import PathLike, listed, safe_name
from scanner.genome.records import record_pieces
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.model import Model
from scanner.streams import (
    Columns,
    Row,
    checked_output,
    data_frame,
    input_stream,
    table_text,
    thread_count,
    under_each,
    with_progress,
    write_text,
)

if TYPE_CHECKING:
    from pandas import DataFrame

Sequences = PathLike | Mapping[str, str] | Iterable[str]

COLUMNS: Columns = {
    "name": ("str", ""),
    "tf": ("str", ""),
    "score": ("float64", ".6g"),
    "position": ("Int64", "d"),
    "strand": ("string", ""),
    "status": ("str", ""),
}
_PART = 2**18  # windows of a long record in one task, and about the bases in any
_SLOT = 80  # what a record adds to a task, however short


class _Part(NamedTuple):
    name: str
    start: int
    codes: bytes
    is_last: bool


class _Batch(NamedTuple):
    parts: list[_Part]
    slots: Slots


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
    names = [safe_name(each.name) for each in models]
    engines = [engine_for(each, engine) for each in models]
    parts = _parts(_pieces(sequences), overlap=max(each.window for each in engines) - 1)
    batches = with_progress(_batches(parts), lambda it: it.slots.lengths.sum(), "bases", not quiet)
    scorers = [partial(_score, *each) for each in zip(models, engines, strict=True)]
    rows = _rows(under_each(batches, scorers, threads), names)
    return write_text(path, table_text(COLUMNS, rows)) if path else data_frame(COLUMNS, rows)


def _score(model: Model, engine: Engine, batch: _Batch) -> list[Best]:
    return best_windows(model, engine, batch.slots)


def _rows(
    scored: Iterable[tuple[_Batch, list[list[Best]]]], names: list[str]
) -> Iterator[list[Row]]:
    held: list[Best] = []
    for batch, by_model in scored:
        rows: list[Row] = []
        for part, *found in zip(batch.parts, *by_model, strict=True):
            held = list(map(_better, held, found, repeat(part.start))) if part.start else found
            if part.is_last:
                rows += [(part.name, tf, *best[1:]) for tf, best in zip(names, held, strict=True)]
        yield rows


def _better(held: Best, new: Best, start: int) -> Best:
    if new.position is None or new.logit <= held.logit:
        return held
    return new._replace(position=start + new.position)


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
                yield _Part(name, start, codes, is_last=True)
            name, start, codes = opening, 0, b""
        codes += piece
        cuts = range(0, len(codes) - _PART - overlap, _PART)
        for cut in cuts:
            yield _Part(name or "", start + cut, codes[cut : cut + _PART + overlap], is_last=False)
        start, codes = start + len(cuts) * _PART, codes[len(cuts) * _PART :]
    if name is not None:
        yield _Part(name, start, codes, is_last=True)


def _batches(parts: Iterator[_Part]) -> Iterator[_Batch]:
    while True:
        batch, size = [], 0
        while size < _PART and (part := next(parts, None)):
            batch.append(part)
            size += len(part.codes) + _SLOT
        if not batch:
            return
        yield _Batch(batch, fill_slots([part.codes for part in batch]))
