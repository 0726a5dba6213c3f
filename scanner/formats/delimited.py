"""The one reader of delimited tables as people save them, and of the numbers in their cells.

A caller says what a row of its kind looks like. That finds the separator and the first row, and
what stands above the row is handed back as evidence of the table's layout.
"""

import csv
import math
import re
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.errors import ScanError
from scanner.core.paths import source_name
from scanner.formats.text import read_text

Cells = list[str]
Row = tuple[int, Cells]  # with the number of its line
Test = Callable[[Cells], object]
_Line = tuple[int, str]

MAX_LINE_LENGTH = 2**20
NUMBER = re.compile(r"[-+]?(\d[\d.,]*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)

_SEPARATORS = "\t;, "  # the last stands for any run of spaces and tabs
_MAX_TITLES = 100  # lines above the first row that are no comments
_MAX_COMMENTS = 1000  # that are kept
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 2**20
_BLANK = ' \t\n,;"'
_GROUP_MARK = re.compile("[ '\u00a0\u202f]")
# R writes 1e+06 and pandas 1000000.0, both exactly. A spreadsheet's 1.23E+07 is rounded.
_WHOLE = re.compile(r"\d{1,15}([.,]00?)?|\d([.,]\d{1,9})?e\+?0?\d", re.ASCII)
_GROUPED_WHOLE = re.compile(
    r"[1-9]\d{0,2}(([, '\u00a0\u202f]\d{3}){1,4}|(\.\d{3}){2,4})(?P<zeros>[.,]00?)?", re.ASCII
)
_MAYBE_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass
class Table:
    path: Path
    above: list[_Line]  # the comments, titles and header that precede the first row
    header: Cells  # may be empty; over R's or pandas' row names it has ""
    sample: list[Row]  # the first rows, which `rows` gives too
    rows: Iterator[Row]  # may differ in length, and can be read once
    unit: str = "line"  # what the rows' numbers count
    separator: str = "\t"

    def error(self, line: int, fault: object) -> ScanError:
        return ScanError(f"{self.path}, {self.unit} {line:,}: {fault}")


@contextmanager
def open_table(
    path: Path,
    is_row: Test,
    is_header: Test = lambda cells: False,
    comment: str = "#",
    max_rows: int | None = None,
) -> Iterator[Table]:
    """Open a table whose data begin with the first line that some separator makes `is_row`.

    The header is the last line above that `is_header`, or else the last that has as many cells and
    no number. `comment` is a pattern for the start of a comment. A faulty row is given like any
    other, for the caller to refuse; so are all lines if none of the first hundred is a row.
    """
    with read_text(path) as file:
        lines = iter(lambda: file.readline(MAX_LINE_LENGTH), "")
        yield read_table(path, lines, is_row, is_header, comment, max_rows)


def read_table(
    path: Path,
    text: Iterable[str],
    is_row: Test,
    is_header: Test,
    comment: str = "#",
    max_rows: int | None = None,
) -> Table:
    """As `open_table`, for the lines of a file that is open already: a pipe opens only once."""
    is_comment = re.compile(rf'[ "]*(?:{comment}|```)').match
    lines = _filled_lines(path, text)
    above, first, separator = _find_first_row(lines, is_row, is_header, is_comment)
    width = len(_split(first[0][1], separator)) if first else 0
    header, end = _find_header(above, separator, width, is_header, is_comment)
    data = (it for it in chain(above[end:], first, lines) if not is_comment(it[1]))
    rows = _rows(path, data, separator, header, width, is_row, max_rows)
    sample = list(islice(rows, min(_SAMPLE_ROWS, 10 + _SAMPLE_CELLS // (width + 1))))
    if header and _has_row_names(header, [cells for _, cells in sample]):
        header = ["", *header]
    above = above[:end] + [it for it in above[end:] if is_comment(it[1])]
    return Table(path, above, header, sample, chain(sample, rows), separator=separator)


def table_of_cells(path: Path, header: Cells, cells: Iterable[Cells]) -> Table:
    rows = enumerate(cells, 1)
    sample = list(islice(rows, _SAMPLE_ROWS))
    return Table(path, [], header, sample, chain(sample, rows), "row")


def frame_table(given: Any) -> Table:
    """Read pandas', polars' or pyranges' frame, or a record array, as the text of it would be."""
    import pandas as pd

    if not isinstance(given, pd.DataFrame | np.ndarray):
        given = given.df if hasattr(given, "df") else {it.name: it.to_list() for it in given}
    frame = pd.DataFrame(given)
    header = [str(title) for title in frame.columns]
    # An index may hold the contigs, or ranges as in AnnData.
    has_index = frame.index.dtype.kind not in "iu" or any(frame.index.names)
    if has_index:
        header = [str(title or "") for title in frame.index.names] + header

    def rows() -> Iterator[Cells]:
        size = max(2**18 // (len(header) + 1), 1)
        for part in (frame.iloc[first : first + size] for first in range(0, len(frame), size)):
            index = part.index.to_frame().items() if has_index else ()
            columns = (it.to_numpy(object, na_value="") for _, it in chain(index, part.items()))
            yield from map(list, zip(*(map(str, it) for it in columns), strict=True))

    return table_of_cells(Path(source_name(frame)), header, rows())


def _filled_lines(path: Path, lines: Iterable[str]) -> Iterator[_Line]:
    for number, line in enumerate(lines, 1):
        if len(line) >= MAX_LINE_LENGTH:
            raise ScanError(f"{path}, line {number:,} is over the limit of 1 MB; is it a table?")
        if line[0] not in _BLANK or line.strip(_BLANK):
            yield number, line.rstrip("\n")


def _split(line: str, separator: str) -> Cells:
    if '"' in line:
        line = line.replace("\t", " ").strip() if separator == " " else line
        with suppress(csv.Error):  # a cell past its limit of 128 kB keeps its quotes
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            return list(map(str.strip, cells))
    if separator == " ":
        return line.split()
    cells = line.split(separator)
    return list(map(str.strip, cells)) if " " in line or not line.isascii() else cells


def _find_first_row(
    lines: Iterator[_Line], is_row: Test, is_header: Test, is_comment: Callable[[str], object]
) -> tuple[list[_Line], list[_Line], str]:
    """Return the lines above the first row, that row in a list if it is found, its separator."""
    above: list[_Line] = []
    titles, last = 0, ""
    for number, line in lines:
        if not is_comment(line):
            splits = {separator: _split(line, separator) for separator in _SEPARATORS}
            if not any(is_header(it) or _is_numbering(it) for it in splits.values()):
                for separator, cells in splits.items():
                    if is_row(cells):
                        return above, [(number, line)], separator
            titles, last = titles + 1, line
        elif len(above) > _MAX_COMMENTS and is_comment(above[-1][1]):
            above.pop()  # the last may be the header
        above.append((number, line))
        if titles == _MAX_TITLES:
            break
    return above, [], next((it for it in _SEPARATORS if it in last), "\t")


def _is_numbering(cells: Cells) -> bool:
    """pandas numbers the columns that have no names."""
    titles = cells[1:] if cells[:1] == [""] else cells
    return len(titles) > 2 and all(title == str(index) for index, title in enumerate(titles))


def _find_header(
    above: list[_Line],
    separator: str,
    width: int,
    is_header: Test,
    is_comment: Callable[[str], object],
) -> tuple[Cells, int]:
    """Return the header, and the index in `above` from which lines are faulty rows."""
    known: tuple[Cells, int] | None = None
    header, end = Cells(), len(above) if width else 0
    for index, (_, line) in enumerate(above):
        text = re.sub(r'^( *"?)#+ *', r"\1", line)
        cells = _split(text, separator)
        if named := [it for it in (cells, text.split()) if is_header(it) or _is_numbering(it)]:
            known = named[0], index + 1
            continue
        has_number = any(map(NUMBER.fullmatch, cells))
        filled = sum(map(bool, cells))
        if is_comment(line):
            if filled == width > 1 and separator != " " and not (has_number or header):
                header = cells
        elif has_number and filled >= min(width, 3):
            end = min(end, index)
            break
        elif width and len(cells) >= width - 1 and filled >= min(width - 1, 2):
            header = cells
    return known or (header, end)


def _rows(
    path: Path,
    lines: Iterable[_Line],
    separator: str,
    header: Cells,
    width: int,
    is_row: Test,
    max_rows: int | None,
) -> Iterator[Row]:
    count = 0
    for number, line in lines:
        cells = _split(line, separator)
        if len(cells) != width and separator == "\t" and not is_row(cells):
            words = _split(line, " ")  # a line that was typed in
            cells = words if is_row(words) else cells
        if cells == header:  # joined files repeat it
            continue
        if (count := count + 1) - 1 == max_rows:
            raise ScanError(f"{path} is over the limit of {max_rows:,} rows; give a part of it")
        yield number, cells


def _has_row_names(header: Cells, rows: list[Cells]) -> bool:
    """R gives its row names, which all differ, no title."""
    return (
        all(len(cells) == len(header) + 1 for cells in rows)
        and any(cells[-1] for cells in rows)
        and 2 * len({cells[0] for cells in rows}) >= len(rows)  # but for joined files
    )


def whole_number(text: str) -> int | None:
    """Read a position or count, from 0, in any spelling that is exact and has one meaning."""
    if _WHOLE.fullmatch(text):
        value = float(text.replace(",", "."))
        return int(value) if value.is_integer() else None
    if match := _GROUPED_WHOLE.fullmatch(text):
        return int(re.sub(r"\D", "", text.removesuffix(match["zeros"] or "")))
    return None


def whole_numbers(cells: Sequence[str]) -> NDArray[np.int64]:
    """Read a column as `whole_number` does, with -1 for any other cell."""
    digits = "".join(cells)
    if digits.isascii() and digits.isdigit() and all(cells) and max(map(len, cells)) <= 15:
        return np.fromiter(map(int, cells), np.int64, len(cells))
    return np.array([-1 if it is None else it for it in map(whole_number, cells)], np.int64)


class Numbers:
    """A column of numbers, NaN for other cells, read in parts.

    1,200 is over a thousand unless another cell shows a decimal comma; then 1.200 is.
    """

    def __init__(self, cells: Sequence[str] = ()) -> None:
        self._values = array("d")
        self._doubtful = {",": array("q"), ".": array("q")}
        self._has_decimal_comma = False
        self.extend(cells)

    def extend(self, cells: Sequence[str]) -> None:
        start = len(self._values)
        try:
            self._values.extend(array("d", map(float, cells)))
        except ValueError:
            self._values.extend(map(self._read, cells))
            for index, text in enumerate(cells, start):
                if _MAYBE_GROUPED.fullmatch(text):
                    self._doubtful[text[-4]].append(index)

    def _read(self, text: str) -> float:
        plain = _GROUP_MARK.sub("", text).replace("\u2212", "-")
        if "," in plain and not _MAYBE_GROUPED.fullmatch(plain):
            is_decimal = plain.count(",") == 1 and plain.rfind(".") < plain.find(",")
            self._has_decimal_comma |= is_decimal and bool(NUMBER.fullmatch(plain))
            plain = plain.replace("." if is_decimal else ",", "")
        try:
            return float(plain.replace(",", "."))
        except ValueError:
            return math.nan

    def as_array(self) -> NDArray[np.float64]:
        values = np.array(self._values)
        grouped = np.array(self._doubtful["." if self._has_decimal_comma else ","], np.int64)
        values[grouped] = np.round(values[grouped] * 1000)
        return values
