"""Aligned sites, and the affinities or counts that stand beside them."""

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

from scanner.core.bases import Codes, N, encode
from scanner.core.errors import ScanError
from scanner.formats.fasta import read_records
from scanner.formats.sequence_tables import NUMBER, Table, is_fasta, read_table

logger = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
MAX_LENGTH = 200
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_MISSING = ("", "na", "nan", "n/a", "#n/a", "nd", "null")
_ROW_NUMBERS = ("", "id", "index", "rank", "row", "no", "#")
_UNEVEN = f"all must have one length of at most {MAX_LENGTH}; `motifs discover` aligns others"


@dataclass(frozen=True)
class Measurements(Table):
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
    table = read_table(path, MAX_ROWS)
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
