"""What BEEML needs of a table of SELEX reads: their counts, their library, and a first guess."""

import logging
import re

import numpy as np

from scanner.core.bases import Codes, reverse_complement
from scanner.core.errors import ScanError, UsageError
from scanner.formats.matrix_files import Matrix
from scanner.motifs.beeml import Floats, beeml
from scanner.motifs.energies import FittedMotif, site_energies
from scanner.motifs.measurements import Measurements
from scanner.motifs.search import alignments
from scanner.motifs.windows import lay_out

logger = logging.getLogger(__name__)

_INPUT = re.compile(r"input|librar|initial|control|background|prior|(r|round|cycle)[ _]?0(?!\d)")
_KNOWN = 1000  # a library this many times deeper than the selection is as good as known
_RANDOM_READS = 100_000
_ALIGNED_READS = 3000


def _columns(
    table: Measurements, wanted: str | int | None, wanted_input: str | int | None
) -> tuple[Floats, Floats | None]:
    numeric = table.numeric_columns()
    inputs = [i for i in numeric if _INPUT.search(table.title(i).lower())]
    if wanted_input is not None:
        inputs = [table.column(wanted_input)]
    elif len(inputs) != 1 or len(numeric) == 1:
        inputs = []
    if not numeric and wanted is None and not inputs:
        return np.ones(len(table.words)), None  # a row is a read
    column = table.column(wanted, besides=inputs)
    if inputs == [column]:
        raise UsageError(f"column {column + 1} cannot count both the selection and its input")
    return table.counts(column), table.counts(inputs[0]) if inputs else None


def _first_guess(
    words: Codes, selected: Floats, library: Floats | None, width: int, background: Matrix
) -> Matrix:
    """Find the motif in a sample of the selected reads."""
    rng = np.random.default_rng(0)
    weights = selected if library is None else selected / (library + np.median(library) + 1)
    count = min(_ALIGNED_READS, int(np.count_nonzero(weights)) // 2 + 1)
    chosen = rng.choice(len(words), count, replace=False, p=weights / weights.sum())
    windows = lay_out(list(words[chosen]), width, optional=True, both_strands=True)
    sites, _ = next(alignments(windows, "em", rng))
    return site_energies(windows.words(sites), np.full(len(sites), 50 / len(sites)), background)


def from_counts(
    table: Measurements,
    column: str | int | None,
    input_column: str | int | None,
    kind: str | None,
    width: int | None,
    background: Matrix,
) -> FittedMotif:
    """Without a `width` the rows are aligned sites; with one, any window of either strand binds."""
    selected, library = _columns(table, column, input_column)
    if library is not None and kind:
        raise UsageError(f"--library has no meaning, since {table.path} counts the library's reads")
    words, *columns = table.complete(selected, *([] if library is None else [library]))
    distinct, row = np.unique(words.view(f"V{words.shape[1]}").ravel(), return_inverse=True)
    words = distinct.view(np.uint8).reshape(len(distinct), -1)
    sums = [np.bincount(row, counts).astype(float) for counts in columns]
    selected, library = sums[0], None if library is None else sums[1]
    if np.count_nonzero(selected) < 2:
        raise ScanError(f"{table.path}: fewer than two different sequences have any reads")

    if library is None:
        # Reads from a random library leave many sequences unlisted, and so many seen just once.
        kind = kind or (
            "random" if selected.min() == np.partition(selected, 1)[1] == 1 else "listed"
        )
        logger.warning(
            f"{table.path} has no input counts; taking the library as "
            + ("random sequence" if kind == "random" else "equal amounts of the sequences listed")
            + " (see --library)"
        )
        if kind == "listed":
            library = np.full(len(words), _KNOWN * selected.mean())
    if width is None:
        start = site_energies(words, selected, background)
        if library is not None:
            start -= site_energies(words, library, background)
        return beeml(words[:, None].copy(), selected, library, start, background)

    start = _first_guess(words, selected, library, width, background)
    if library is None:  # overlapping windows have no closed sum, so a sample stands for it
        shape = (max(_RANDOM_READS, len(words)), words.shape[1])
        drawn = np.random.default_rng(0).choice(np.arange(4, dtype=np.uint8), shape, p=background)
        library = np.r_[np.zeros(len(words)), np.full(len(drawn), selected.sum() / len(drawn))]
        words, selected = np.vstack([words, drawn]), np.pad(selected, (0, len(drawn)))
    strands = np.stack([words, reverse_complement(words)], axis=1)
    return beeml(strands, selected, library, start, background)
