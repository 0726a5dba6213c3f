"""Tables with a column of DNA, as people save them: any common separator, a header or none.

`delimited.py` knows a faulty first row by its numbers. These rows may have none, so the header is
told from them here, by the column of sequences.
"""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from scanner.core.errors import ScanError
from scanner.formats.delimited import NUMBER
from scanner.formats.text import read_text

_MAX_LINE = 2**17 - 1  # within what csv takes
_MAX_PREAMBLE = 100  # lines above the first sequence
_LETTERS = re.compile(r"[ACGTURYSWKMBDHVN]+", re.IGNORECASE)
_BASES = re.compile(r"[ACGTN]{5}|^[ACGTN]{4}$", re.IGNORECASE)
_TITLE = re.compile(r"seq|mer|site|oligo|probe|^\d$", re.IGNORECASE)  # pandas numbers columns


@dataclass(frozen=True)
class SequenceTable:
    path: Path
    header: list[str]  # may be empty
    rows: list[list[str]]
    lines: list[int]
    sequences: int  # their column

    def title(self, column: int) -> str:
        return self.header[column] if column < len(self.header) else ""

    def cells(self, column: int) -> list[str]:
        return [row[column] if column < len(row) else "" for row in self.rows]

    def refuse(self, bad: Iterable[object], column: int, fault: str) -> None:
        """Stop at the first row that is flagged."""
        for line, row in itertools.compress(zip(self.lines, self.rows, strict=True), bad):
            cell = "".join(row[column : column + 1])[:30]
            raise ScanError(f"{self.path}, line {line:,}: {cell!r} {fault}")


def read_sequence_table(path: Path, max_rows: int | None = None) -> SequenceTable:
    """Read rows with a sequence each. Of the lines above them, the last is the header."""
    lines = _lines(path)
    head = list(itertools.islice(lines, _MAX_PREAMBLE))
    first, separator, column = _first_row(path, [line for _, line in head])
    width = len(_cells(head[first][1], separator))
    first, header = _header([line for _, line in head[:first]], separator, column, width)

    rows, numbers = [], []
    for number, line in itertools.chain(head[first:], lines):
        # Joined files repeat the header.
        if not _is_comment(line) and (row := _cells(line, separator)) != header:
            rows.append(row)
            numbers.append(number)
            if len(line) == _MAX_LINE:
                raise ScanError(f"{path}, line {number:,} is over the limit of 128 kB; shorten it")
            if max_rows and len(rows) > max_rows:
                raise ScanError(f"{path} is over the limit of {max_rows:,} rows; give a part")
    if column and len(header) == width - 1 > 1:  # R gives its row names no title
        header = ["", *header]
    table = SequenceTable(path, header, rows, numbers, column)
    faulty = (not _LETTERS.fullmatch(cell) for cell in table.cells(column))
    table.refuse(faulty, column, "is no DNA sequence; correct or remove the line")
    return table


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with read_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            if line.strip(' \t\n,;"'):
                yield number, line


def _is_comment(line: str) -> bool:
    return line.lstrip(' "').startswith("#")


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line:
        return list(map(str.strip, line.split(separator.strip(" ") or None)))
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return list(map(str.strip, cells))


def _is_sequence(cell: str) -> bool:
    """A first row with a wrong letter must not pass for a header; "data" or "TARGET" must."""
    if _LETTERS.fullmatch(cell) and _BASES.search(cell):
        return True
    return cell.isalpha() and len(re.sub("[ACGTN]", "", cell)) <= len(cell) / 4


def _header(above: list[str], separator: str, column: int, width: int) -> tuple[int, list[str]]:
    """Return where the rows begin, and their header. A row with a faulty sequence is no header."""
    found, header = 0, list[str]()
    for index, line in enumerate(above):
        cells = _cells(line.lstrip("#"), separator)
        title = "".join(cells[column : column + 1])
        letters = re.sub(r"[\W\d_]", "", title)  # of AC-GT, or 5'-ACGT-3'
        is_faulty = _BASES.search(title) or (len(letters) > 3 and _is_sequence(letters))
        if is_faulty and not _is_comment(line):
            return index, header
        # A comment has its own number of words, and a row of units no title for the sequences.
        if (len(cells) == width or not _is_comment(line)) and (title or not header):
            found, header = index, cells
    is_titled = _TITLE.search("".join(header[column : column + 1]))
    is_row = any(map(NUMBER.fullmatch, header)) and not is_titled
    return (found, []) if is_row else (len(above), header)


def _first_row(path: Path, head: list[str]) -> tuple[int, str, int]:
    """Return the first line with a sequence, the separator that sets it apart, and its column."""
    for index, line in enumerate(head):
        for separator in "" if _is_comment(line) else "\t;, ":
            cells = _cells(line, separator)
            # The longest: a factor's name, such as CTCF, may look like one too.
            if sequence := max(filter(_is_sequence, cells), key=len, default=""):
                column = cells.index(sequence)
                # A title may name a motif, but the lines below will not line up with it.
                below = next((it for it in head[index + 1 :] if not _is_comment(it)), line)
                if any(map(_is_sequence, _cells(below, separator)[column : column + 1])):
                    return index, separator, column
    raise ScanError(f"{path} holds no DNA sequences; give FASTA, or a table with a column of them")
