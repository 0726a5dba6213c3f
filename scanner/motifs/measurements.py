"""Reading aligned sites, and tables of sequences with affinities or counts."""

import csv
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

from scanner.bases import Codes, N, encode
from scanner.errors import ScanError
from scanner.genome.records import read_records
from scanner.text import read_text

logger = logging.getLogger(__name__)

MAX_ROWS = 2_000_000
MAX_LENGTH = 200
_MAX_LINE = 2**16
_MAX_PREAMBLE = 50  # lines above the first sequence
_DNA = re.compile(r"[ACGTN]{4,}", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_TITLE = re.compile(r"seq|mer|site|oligo|probe|^,?0(,|$)", re.IGNORECASE)  # pandas numbers columns
_MISSING = ("", "na", "nan", "n/a", "#n/a", "nd", "null")
_ROW_NUMBERS = ("", "id", "index", "rank", "row", "no", "#")


@dataclass(frozen=True)
class Table:
    path: Path
    words: Codes  # rows × length
    lines: list[int]
    header: list[str]  # may be empty
    rows: list[list[str]]

    def title(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ""

    def numeric_columns(self) -> list[int]:
        """List the columns of numbers, but for one that numbers the rows."""
        head = self.rows[:100]
        columns = list(itertools.zip_longest(*head, fillvalue=""))
        numeric = [i for i, cells in enumerate(columns) if any(map(_NUMBER.fullmatch, cells))]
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
        cells = [row[column] if column < len(row) else "" for row in self.rows]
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

    def refuse(self, bad: NDArray[np.bool_], column: int, fault: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            cell = "".join(self.rows[row][column : column + 1])[:30]
            raise ScanError(f"{self.path}, line {self.lines[row]}: {cell!r} {fault}")


def read_table(path: Path) -> Table:
    """Read FASTA, or rows with a sequence each; of the lines above them, the last is the header."""
    with read_text(path) as file:
        lines = (
            (number, line)
            for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1)
            if line.strip(' \t\r\n,;"')
        )
        head = list(itertools.islice(lines, _MAX_PREAMBLE))
        if any("\0" in line for _, line in head):
            raise ScanError(f"{path} is UTF-16, a workbook or binary; save it as UTF-8 CSV or TSV")
        if head and head[0][1].startswith(">"):
            return _read_fasta(path)
        first, separator, column = _first_row(path, head)
        above = [_cells(line.lstrip("#"), separator) for _, line in head[:first]]
        # A row of units leaves the sequences' column empty.
        header = next((row for row in reversed(above) if any(row[column : column + 1])), [])
        header = header or (above[-1] if above else [])
        if any(map(_NUMBER.fullmatch, header)) and not _TITLE.search(",".join(header)):
            first, header = above.index(header), []  # a row of data, with a faulty sequence
        numbers, rows = [], []
        for number, line in itertools.chain(head[first:], lines):
            row = _cells(line, separator)
            if column < len(row) and _DNA.fullmatch(row[column]) and len(line) < _MAX_LINE:
                numbers.append(number)
                rows.append(row)
                _check_size(
                    path, f"line {number}", len(rows), len(row[column]), len(rows[0][column])
                )
            elif row != header and not line.lstrip('"').startswith("#"):
                raise ScanError(
                    f"{path}, line {number}: column {column + 1} should hold a sequence of A, C, G "
                    "and T; correct or remove the line"
                )
    if column and len(header) == len(rows[0]) - 1 > 1:  # R gives its row names no title
        header = ["", *header]
    words = encode("".join(row[column] for row in rows)).reshape(len(rows), -1)
    return Table(path, words, numbers, header, rows)


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line:
        return list(map(str.strip, line.split(separator.strip(" ") or None)))
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return list(map(str.strip, cells))


def _is_mostly_dna(cell: str) -> bool:
    """A first row with a wrong letter must not pass for a header; "data" or "TARGET" must."""
    others = len(re.sub("[ACGTN]", "", cell))
    return bool(_DNA.fullmatch(cell)) or (cell.isalpha() and others <= len(cell) / 4)


def _first_row(path: Path, head: list[tuple[int, str]]) -> tuple[int, str, int]:
    """Return the first line with a sequence, the separator that sets it apart, and its column."""
    for index, (_, line) in enumerate(head):
        for separator in "" if line.lstrip('"').startswith("#") else "\t;, ":
            cells = _cells(line, separator)
            found = [i for i, cell in enumerate(cells) if _is_mostly_dna(cell)]
            # A title or a header may name a motif too, but the next line will not line up with it.
            after = _cells(head[index + 1][1], separator) if index + 1 < len(head) else cells
            if found and _is_mostly_dna("".join(after[found[0] : found[0] + 1])):
                return index, separator, found[0]
    raise ScanError(f"{path} holds no column of DNA sequences; give FASTA, or a table with one")


def _check_size(path: Path, place: str, count: int, length: int, first_length: int) -> None:
    if count > MAX_ROWS:
        raise ScanError(f"{path} is over the limit of {MAX_ROWS:,} sequences; give a random part")
    if length != first_length or length > MAX_LENGTH:
        raise ScanError(
            f"{path}, {place}: the sequence has {length:,} bases, but all must have one length of "
            f"at most {MAX_LENGTH}; `motifs discover` aligns others"
        )


def _read_fasta(path: Path) -> Table:
    words: list[Codes] = []
    for name, codes in read_records(path):
        words.append(codes)
        _check_size(path, f"record {name[:60]}", len(words), len(codes), len(words[0]))
    return Table(path, np.array(words), [], [], [[]])
