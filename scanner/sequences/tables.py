"""Tables of sequences and labels: `>id SEQUENCE label` lines, TSV and CSV."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from scanner.errors import ScanError
from scanner.text import read_text

Row = tuple[str, str, bool | None]  # a name, a sequence, and whether it is bound

_LABELS = {
    **dict.fromkeys(("true", "yes", "bound", "positive", "pos"), True),
    **dict.fromkeys(("false", "no", "unbound", "negative", "neg"), False),
}
_NUMBER = re.compile(r"([+-]?1|0)(?:[.,]0*)?(?:[eE][+-]?0+)?")
_LABEL_HEADING = re.compile(r"labels?|class|target|y|(is.?)?bound", re.IGNORECASE)
_LETTERS = re.compile(r"[ACGTURYSWKMBDHVN]+", re.IGNORECASE)
_BASES = re.compile(r"[ACGTN]{5}", re.IGNORECASE)
_MAX_LINES_ABOVE = 100


def label_of(field: str) -> bool | None:
    if number := _NUMBER.fullmatch(field):
        return int(number[1]) == 1
    return _LABELS.get(field.lower())


def is_fasta(path: Path) -> bool:
    """Tell it from a table, each of whose lines may start with '>' too."""
    with read_text(path) as file:
        lines = (line.strip() for line in iter(lambda: file.readline(2**16), ""))
        start = list(itertools.islice(filter(None, lines), _MAX_LINES_ABOVE))
    return any(
        first.startswith(">") and _LETTERS.fullmatch(second)
        for first, second in itertools.pairwise(start)
    )


def read_table(path: Path) -> list[Row]:
    """Find the columns by their content, or the labels by their heading. One column has none."""
    with read_text(path) as file:
        lines = [(number, line.strip("\ufeff \n")) for number, line in enumerate(file, 1)]
    lines = [(number, line) for number, line in lines if line.strip('\t,; "')]
    start, delimiter, column = _first_sequence(path, lines[:_MAX_LINES_ABOVE])
    rows = list(_split(path, (row for row in lines[start:] if row[1][0] != "#"), delimiter))
    above = list(_split(path, lines[:start], delimiter))
    heading = above[-1][1] if above else []
    rows = [row for row in rows if row[1] != heading]  # joined files repeat it
    labels = _label_column(path, heading, [fields for _, fields in rows], column)
    # A line above that has a label is a row whose sequence is at fault.
    rows[:0] = [row for row in above if label_of(_field(row[1], labels)) is not None]

    table = []
    for number, fields in rows:
        sequence, label = _field(fields, column), _field(fields, labels)
        if not _LETTERS.fullmatch(sequence):
            raise ScanError(f"{path}, line {number:,}: {sequence[:30]!r} is no DNA sequence")
        if label_of(label) is None and (labels is not None or any(fields[1:])):
            raise ScanError(
                f"{path}, line {number:,}: {label[:30]!r} is no label; use 1 for bound, 0 for not"
            )
        table.append((fields[0], sequence, label_of(label)))
    return table


def _first_sequence(path: Path, lines: list[tuple[int, str]]) -> tuple[int, str, int]:
    """Return which of the lines has it, the delimiter that sets it apart, and its column."""
    for start, (number, line) in enumerate(lines):
        if "\0" in line:
            raise ScanError(f"{path} is UTF-16 or a workbook; save it as UTF-8 text, such as CSV")
        for delimiter in "" if line.startswith("#") else "\t;, ":
            _, fields = next(_split(path, [(number, line)], delimiter))
            if found := [i for i, field in enumerate(fields) if _is_sequence(field)]:
                return start, delimiter, max(found, key=lambda i: len(fields[i]))
    raise ScanError(f"{path} holds no DNA sequences; give FASTA, or a table with their labels")


def _is_sequence(field: str) -> bool:
    return bool(_LETTERS.fullmatch(field) and _BASES.search(field))


def _field(fields: list[str], column: int | None) -> str:
    return fields[column] if column is not None and column < len(fields) else ""


def _split(
    path: Path, lines: Iterable[tuple[int, str]], delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    for number, line in lines:
        try:
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise ScanError(f"{path}, line {number:,} is no row of a table ({error})") from error
        yield number, [field.strip() for field in fields]


def _label_column(path: Path, heading: list[str], rows: list[list[str]], bases: int) -> int | None:
    others = [i for i, field in enumerate(rows[0]) if field and i != bases]
    named = [i for i, title in enumerate(heading) if _LABEL_HEADING.fullmatch(title)]
    fitting = [i for i in others if all(label_of(_field(row, i)) is not None for row in rows)]
    if len(candidates := named or fitting) > 1:
        raise ScanError(
            f"{path}: columns {candidates[0] + 1} and {candidates[1] + 1} could each be the label; "
            "head one of them, and only one, 'label'"
        )
    return (candidates or others or [None])[-1]  # type: ignore[list-item]
