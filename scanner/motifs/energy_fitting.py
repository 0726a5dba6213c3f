"""`fit_motif`: from a table of sites, affinities or SELEX counts to an energy matrix's files."""

import itertools
import logging
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N, encode, reverse_complement
from scanner.core.errors import ScanError, UsageError, require_choice
from scanner.core.paths import PathLike, input_file, write_together
from scanner.formats.delimited import NUMBER
from scanner.formats.fasta import is_fasta, read_records
from scanner.formats.matrix_files import PSEUDOCOUNT, Matrix, MemeMotif, meme_text
from scanner.formats.sequence_tables import SequenceTable, read_sequence_table
from scanner.formats.text import readable
from scanner.models.weight_matrix import matrix_model
from scanner.motifs.discovery import output_paths
from scanner.motifs.discovery_methods import alignments
from scanner.motifs.energy_methods import (
    FittedMotif,
    Floats,
    beeml,
    frequencies,
    qp,
    regression,
    site_energies,
)
from scanner.motifs.logos import consensus, logos
from scanner.motifs.site_windows import MAX_WIDTH, MIN_WIDTH, lay_out

logger = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
MAX_LENGTH = 200
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_MISSING = ("", "na", "nan", "n/a", "#n/a", "nd", "null")
_ROW_NUMBERS = ("", "id", "index", "rank", "row", "no", "#")
_UNEVEN = f"all must have one length of at most {MAX_LENGTH}; `motifs discover` aligns others"


@dataclass(frozen=True)
class Measurements(SequenceTable):
    words: Codes  # rows × length

    def numeric_columns(self) -> list[int]:
        """List the columns of numbers, but for one that numbers the rows."""
        head = self.rows[:100]
        columns = list(itertools.zip_longest(*head, fillvalue=""))
        numeric = [i for i, cells in enumerate(columns) if any(map(NUMBER.fullmatch, cells))]
        counting = [tuple(map(str, range(first, first + len(head)))) for first in (0, 1)]
        titled = bool(self.header) and self.title(0).lower() in _ROW_NUMBERS
        return [i for i in numeric if i or not (titled or columns[0] in counting)]

    def column(self, wanted: str | int | None, besides: Collection[int] = ()) -> int:
        """Find a column by its title or its number from 1, or else the only one of numbers."""
        if wanted is None:
            left = [i for i in self.numeric_columns() if i not in besides]
            if len(left) != 1:
                cure = "choose with --column" if left else "add one beside the sequences"
                raise ScanError(f"{self.path}: {self.choices()}; {cure}")
            return left[0]
        titles = [title.lower() for title in self.header]
        if str(wanted).lower() in titles:
            return titles.index(str(wanted).lower())
        if str(wanted).isdecimal() and 0 < int(wanted) <= len(self.rows[0]):
            return int(wanted) - 1
        raise ScanError(f"{self.path} has no column {wanted!r}; {self.choices()}")

    def choices(self) -> str:
        named = [f"{i + 1} {self.title(i)[:30]}".strip() for i in self.numeric_columns()]
        return f"its columns of numbers are {', '.join(named[:20]) or 'none'}"

    def numbers(self, column: int, whole: bool = False) -> NDArray[np.float64]:
        """Return a column, with NaN where nothing was measured."""
        cells = self.cells(column)
        commas = [cell for cell in cells if "," in cell]
        if not all(_THOUSANDS.fullmatch(cell.partition(".")[0]) for cell in commas):
            cells = [cell.replace(",", ".") for cell in cells]
        elif whole or any("." in cell for cell in cells):
            cells = [cell.replace(",", "") for cell in cells]
        dotted = [cell for cell in cells if "." in cell]
        if whole and not commas and all(_THOUSANDS.fullmatch(c.replace(".", ",")) for c in dotted):
            cells = [cell.replace(".", ",") for cell in cells]  # 1.234 reads may be 1234: refused
        values = np.full(len(cells), np.nan)
        for i, cell in enumerate(cells):
            if cell.lower() not in _MISSING:
                try:
                    values[i] = float(cell)
                except ValueError:
                    values[i] = math.inf
        self.refuse(np.isinf(values), column, "is no plain number; write it like 1234.5")
        return values

    def counts(self, column: int) -> NDArray[np.float64]:
        counts = self.numbers(column, whole=True)
        self.refuse(counts < 0, column, "is no count; is this the right column?")
        if not np.nansum(counts):
            raise ScanError(f"{self.path}: column {column + 1} counts nothing; choose another")
        return counts / min(counts[counts > 0].min(), 1)  # of shares, the least stands for one read

    def complete(self, *columns: NDArray[np.float64]) -> list[Any]:
        """Return the words and some columns, without the rows that have an N or lack a number."""
        kept = (self.words < N).all(axis=1) & ~np.isnan(columns).any(axis=0)
        if kept.sum() < 2:
            raise ScanError(
                f"{self.path} has fewer than two sequences without an N or an empty cell"
            )
        if not kept.all():
            logger.warning(f"{self.path}: left out {np.sum(~kept):,} row(s) with an N or no number")
        return [self.words[kept], *(column[kept] for column in columns)]


def read_measurements(path: Path) -> Measurements:
    if is_fasta(path):
        return Measurements(path, [], [[]], [], 0, _fasta_words(path))
    table = read_sequence_table(path, MAX_ROWS)
    words = table.cells(table.sequences)
    length = min(len(words[0]), MAX_LENGTH)
    fault = f"is not {length} bases long; {_UNEVEN}"
    table.refuse((len(word) != length for word in words), table.sequences, fault)
    return Measurements(**vars(table), words=encode("".join(words)).reshape(len(words), -1))


def _fasta_words(path: Path) -> Codes:
    words: list[Codes] = []
    for name, codes in read_records(path):
        words.append(codes)
        if len(codes) != min(len(words[0]), MAX_LENGTH):
            raise ScanError(f"{path}: {name[:60]} has {len(codes):,} bases, but {_UNEVEN}")
        if len(words) > MAX_ROWS:
            raise ScanError(f"{path} is over the limit of {MAX_ROWS:,} sequences; give a part")
    return np.array(words)


# The options that only some methods take.
METHODS = {
    "logodds": ("column",),
    "regression": ("column", "values", "dinucleotide"),
    "qp": (),
    "beeml": ("column", "input_column", "library", "width"),
}
VALUES = ("affinity", "kd", "log-affinity", "energy")
_COUNTS = r"(?<![a-z])(counts?|reads|occurrences|freq|frequency)(?![a-z])"
_DISSOCIATION = r"(?<![a-z])(k_?[di]|[ie]c_?50|dissociation)(?![a-z])"
_TRANSFORMED = r"energy|(?<![a-z])(ln|log|pk_?[da]|(d|δ|∆|delta.?)+g(?![a-z]))"


def fit_motif(
    data: PathLike,
    *,
    method: str,
    out: PathLike | None = None,
    name: str | None = None,
    column: str | int | None = None,
    values: str | None = None,
    dinucleotide: bool = False,
    input_column: str | int | None = None,
    library: str | None = None,
    width: int | None = None,
    gc: float = 0.5,
    force: bool = False,
) -> FittedMotif:
    """Fit aligned sites ("logodds", "qp"), affinities ("regression") or SELEX counts ("beeml").

    `out` is X.safetensors or X.meme; X.energies.tsv and X.svg are written beside it.
    """
    require_choice("--method", method, METHODS)
    require_choice("--values", values or VALUES[0], VALUES)
    require_choice("--library", library or "random", ("random", "listed"))
    options = {"column": column, "values": values, "dinucleotide": dinucleotide or None}
    options |= {"input_column": input_column, "library": library, "width": width}
    for option, value in options.items():
        if value is not None and option not in METHODS[method]:
            raise UsageError(f"--{option.replace('_', '-')} has no meaning for --method {method}")
    if not 0.05 <= gc <= 0.95:
        raise UsageError(f"--gc must be a share from 0.05 to 0.95, not {gc}")
    endings = (".safetensors",) if dinucleotide else (".safetensors", ".meme")
    paths = output_paths(out, endings, ".energies.tsv", force, [data])

    table = read_measurements(input_file(data, "data"))
    length = table.words.shape[1]
    if width is not None and not MIN_WIDTH <= width <= min(length, MAX_WIDTH):
        raise UsageError(f"--width must be from {MIN_WIDTH} to {min(length, MAX_WIDTH)}")
    if not MIN_WIDTH <= (width or length) <= MAX_WIDTH:
        raise ScanError(
            f"{table.path} has sites of {length} bp, but the limits are {MIN_WIDTH} and {MAX_WIDTH}"
        )
    background = np.array([1 - gc, gc, gc, 1 - gc]) / 2
    if method == "regression":
        motif = _from_affinities(table, column, values, dinucleotide)
    elif method == "beeml":
        motif = _from_selex(table, column, input_column, library, width, background)
    else:
        motif = _from_sites(table, method, column, background)
    if paths:
        shares = frequencies(motif.energies, background)
        if method == "logodds":  # a MEME file's reader adds the pseudocount
            shares = (shares * (motif.sites + PSEUDOCOUNT) - PSEUDOCOUNT * background).clip(0)
        contents = _contents(motif, shares, paths[0], name or readable(paths[0].stem), background)
        write_together(zip(paths, contents, strict=True))
    return motif


def _from_sites(
    table: Measurements, method: str, column: str | int | None, background: Matrix
) -> FittedMotif:
    if column is None and (numeric := table.numeric_columns()):
        counting = [i + 1 for i in numeric if re.search(_COUNTS, table.title(i).lower())]
        if len(counting) > 1:
            cure = "choose with --column" if method == "logodds" else "keep one that counts sites"
            raise ScanError(f"{table.path}: {table.choices()}; {cure}")
        if counting:
            (column,) = counting
        else:
            logger.warning(f"{table.path}: each row counts as one site, whatever its numbers")
    weights = np.ones(len(table.words)) if column is None else table.counts(table.column(column))
    words, weights = table.complete(weights)
    if method == "qp":
        return qp(words[weights > 0], background)
    return FittedMotif(site_energies(words, weights, background), round(weights.sum()))


def _from_affinities(
    table: Measurements, wanted: str | int | None, values: str | None, dinucleotide: bool
) -> FittedMotif:
    column = table.column(wanted)
    # Spaces may have cut a title apart.
    title = (
        table.title(column) if len(table.header) == len(table.rows[0]) else " ".join(table.header)
    )
    if values is None:
        # Neither the base of a logarithm nor the unit of an energy can be guessed.
        if re.search(_TRANSFORMED, title.lower()):
            raise ScanError(
                f"{table.path}: is {title[:30]!r} a natural logarithm of affinity, or an energy in "
                "kT? Say which with --values"
            )
        values = "kd" if re.search(_DISSOCIATION, title.lower()) else "affinity"
        logger.info(f"taking {'lower' if values == 'kd' else 'higher'} values as tighter binding")
    numbers = table.numbers(column)
    if values in ("affinity", "kd"):
        fault = "has no logarithm; leave the cell empty, or see --values"
        table.refuse(numbers <= 0, column, fault)
        numbers = np.log(numbers)
    words, numbers = table.complete(-numbers if values in ("kd", "energy") else numbers)
    if not np.ptp(numbers):
        raise ScanError(f"{table.path}: all values are equal, so they say nothing of any base")
    return regression(words, numbers, dinucleotide)


def _contents(
    motif: FittedMotif, shares: Matrix, out: Path, name: str, background: Matrix
) -> tuple[str | bytes, str, str]:
    if out.suffix.lower() == ".meme":
        entry = MemeMotif(name, shares, motif.sites, alternate_name=consensus(shares))
        matrix: str | bytes = meme_text([entry], list(background))
    else:
        matrix = matrix_model(name, -motif.energies, mu=motif.mu, background=background).to_bytes()
    titles = "ACGT" if motif.energies.shape[1] == 4 else [a + b for a in "ACGT" for b in "ACGT"]
    rows = [["position", *titles]] + [
        [str(position), *(f"{energy:.4f}" for energy in row)]
        for position, row in enumerate(motif.energies, 1)
    ]
    return matrix, "".join("\t".join(row) + "\n" for row in rows), logos({name: shares})


_INPUT = re.compile(r"input|librar|initial|control|background|prior|(r|round|cycle)[ _]?0(?!\d)")
_KNOWN = 1000  # a library this many times deeper than the selection is as good as known
_RANDOM_READS = 100_000
_ALIGNED_READS = 3000


def _selex_columns(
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


def _from_selex(
    table: Measurements,
    column: str | int | None,
    input_column: str | int | None,
    kind: str | None,
    width: int | None,
    background: Matrix,
) -> FittedMotif:
    """Without a `width` the rows are aligned sites; with one, any window of either strand binds."""
    selected, library = _selex_columns(table, column, input_column)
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
