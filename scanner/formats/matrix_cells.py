"""From the lines of one matrix to its counts: separators, decimal marks, labels and direction."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Table = NDArray[np.float64]
Row = tuple[int, list[str]]  # a line's number and its cells

BASES = list("ACGT")
PAIRS = [first + second for first in BASES for second in BASES]
LOG_ODDS = (
    "holds log-odds or energies, whose base and background are unknown; give the counts or "
    "frequencies that it was made from, such as a .pcm or .pfm file rather than a .pwm"
)
NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*+(?:[eE][-+]?\d++)?")

_LETTERS = {*"ACGTRYSWKMBDHVNX", *PAIRS}
_SITES_BEHIND_FREQUENCIES = 100  # or the pseudocount would swamp them
_EVEN = 0.03  # how far rounding can part the positions' sums
_SPACED_THOUSANDS = re.compile(r"[1-9]\d{0,2}(?:[\s'\u2019]\d{3})++(?:[.,]\d++)?")
_OTHER_MARK = {".": ",", ",": "."}
_WITH_DECIMAL_MARK = {
    mark: re.compile(
        rf"[-+]?(?=\{mark}?\d)(?:[1-9]\d{{0,2}}(?:\{other}\d{{3}})++|0|[1-9]\d*+)?"
        rf"(?:\{mark}\d*+)?(?:[eE][-+]?\d++)?"
    )
    for mark, other in _OTHER_MARK.items()
}


class UnusableError(Exception):
    """Why a matrix cannot be used, in words that follow its name."""


class CutShortError(UnusableError):
    """A matrix lacks its end."""


@dataclass
class Block:
    """One matrix as a file has it."""

    title: str = ""
    header: list[str] = field(default_factory=list)  # with a column for each base or pair
    rows: list[Row] = field(default_factory=list)
    sites: float = 0  # behind its frequencies, if stated
    width: float | None = None  # if stated
    fault: UnusableError | None = None
    aliases: tuple[str, ...] = ()

    @property
    def is_lettered(self) -> bool:
        return not self.header and bool(self.rows) and is_letter(self.rows[0][1][0])

    def by_position(self) -> bool | None:
        """Tell whether rows are positions, if the shape leaves no doubt."""
        if self.header or not self.rows:
            return None
        height, length = len(self.rows), len(self.rows[0][1]) - self.is_lettered
        return None if (height == 4) == (length == 4) else length == 4


def label(cell: str) -> str:
    return cell.upper().replace("U", "T")


def is_letter(cell: str) -> bool:
    """Tell whether a cell is a base, a pair of bases or a letter of a consensus."""
    return label(cell) in _LETTERS


def split_cells(line: str) -> list[str]:
    """Split a line. A comma parts cells only where nothing else parts its numbers."""
    line = re.sub(r"[][|:=%]", " ", line).replace("−", "-")
    if line.count(";") > 2 or line.count("\t") > 2:
        parts = re.split("[;\t]", line.replace('"', ""))
    elif '"' in line and re.search(r'",|,"', line):
        parts = next(csv.reader([line], skipinitialspace=True))
    elif re.search(r'\d"?[\s;]++"?[-\d.]', line):
        parts = re.split(r'[\s;"]', line)
    else:
        parts = re.split(r'[\s;",]', line)
    cells = []
    for part in map(str.strip, parts):
        grouped = _SPACED_THOUSANDS.fullmatch(part)
        cells += [re.sub(r"[\s'\u2019]", "", part)] if grouped else part.split()
    return [cell.rstrip(",") for cell in cells if cell.strip(",")]


def decimal_mark(blocks: Iterable[Block]) -> str | None:
    """Return the decimal mark that a file's numbers show, unless they show none or both."""
    cells = {cell for block in blocks for _, row in block.rows for cell in row}
    shown = {
        mark
        for mark, other in _OTHER_MARK.items()
        if any(
            _WITH_DECIMAL_MARK[mark].fullmatch(it) and not _WITH_DECIMAL_MARK[other].fullmatch(it)
            for it in cells
        )
    }
    return shown.pop() if len(shown) == 1 else None


def block_counts(
    block: Block, mark: str | None, by_position: bool | None, usual: bool | None
) -> Table:
    """Return positions × bases or pairs, or raise `UnusableError`.

    For a square table, `by_position` is the direction of the file's other matrices, and `usual`
    that of the collection that its name belongs to.
    """
    if block.fault:
        raise block.fault
    if not block.rows:
        raise UnusableError("is empty")
    if block.header:
        table = _numbers(_under_header(block.header, block.rows), mark)
    elif block.is_lettered:
        table = _after_letters(block.rows, mark, by_position)
    else:
        table = _unlabelled(block.rows, mark, by_position, usual)
    if block.width not in (None, len(table)):
        kind = CutShortError if len(table) < (block.width or 0) else UnusableError
        raise kind(f"has {len(table)} positions, though its width is given as {block.width:g}")
    return _as_counts(table, block.sites)


def _require_one_length(rows: list[Row]) -> None:
    first, length = rows[0][0], len(rows[0][1])
    for number, cells in rows:
        if len(cells) != length:
            kind = CutShortError if number == rows[-1][0] and len(cells) < length else UnusableError
            raise kind(f"has {len(cells)} cells in line {number}, but {length} in line {first}")


def is_counting(cells: list[str]) -> bool:
    """Tell whether cells number the positions."""
    if not all(re.fullmatch(r"[-+]?\d{1,9}(\.\d*)?([eE]\+?0*\d)?", cell) for cell in cells):
        return False
    # Positions around a centre may pass over 0.
    numbers = np.array(cells, float)
    if (numbers % 1).any():
        return False
    return bool(((np.diff(numbers) == 1) | (numbers[:-1] == -1) & (numbers[1:] == 1)).all())


def _under_header(header: list[str], rows: list[Row]) -> list[Row]:
    labels = list(map(label, header))
    wanted = PAIRS if len({*PAIRS} & {*labels}) > 2 else BASES
    if odd := [it for it in wanted if labels.count(it) != 1]:
        raise UnusableError(f"needs one column for {odd[0]}, but has {' '.join(header)[:60]}")
    columns = [labels.index(it) for it in wanted]
    if max(columns) == len(header) - 1:  # TRANSFAC's rows may end in their consensus
        rows = [(at, row[:-1] if row[1:] and is_letter(row[-1]) else row) for at, row in rows]
    _require_one_length(rows)
    extra = len(rows[0][1]) - len(header)  # R gives its row names no title
    if extra not in (0, 1):
        raise UnusableError(
            f"has {len(rows[0][1])} cells in line {rows[0][0]}, for {' '.join(header)[:60]}"
        )
    for column in range(min(columns) + extra):
        cells = [row[column] for _, row in rows]
        names = len(set(cells)) in (1, len(cells)) or all(map(is_letter, cells))
        if not (is_counting(cells) if NUMBER.fullmatch(cells[0]) else names):
            raise UnusableError(
                f"does not number its positions in order in column {column + 1}; give each matrix "
                "all its rows, under a >name line of its own"
            )
    return [(number, [row[extra + column] for column in columns]) for number, row in rows]


def _after_letters(rows: list[Row], mark: str | None, by_position: bool | None) -> Table:
    """Read a row for each base or pair, or ENCODE's row for each letter of the consensus."""
    _require_one_length(rows)
    letters, rows = [label(row[0]) for _, row in rows], [(at, row[1:]) for at, row in rows]
    if sorted(letters) in (BASES, PAIRS):
        table = _numbers(rows, mark, by_position=False)
        by_base = table[np.argsort(letters)].T
        if table.shape != (4, 4) or by_position is False:
            return by_base
        is_consensus = [BASES[base] for base in table.argmax(axis=1)] == letters
        fits = is_consensus and _evenest(table, by_base) is table
        return table if by_position or fits else by_base
    if len(rows[0][1]) == 4 and all(len(letter) == 1 for letter in letters):
        table = _numbers(rows, mark)
        if letters != BASES[: len(letters)] and _unevenness(table) < 0.1:
            return table
    kind = CutShortError if letters in (BASES[: len(rows)], PAIRS[: len(rows)]) else UnusableError
    raise kind(f"has rows for {', '.join(letters[:17])}, but needs one each for A, C, G and T")


def _unlabelled(
    rows: list[Row], mark: str | None, by_position: bool | None, usual: bool | None
) -> Table:
    if rows[1:] and is_counting(rows[0][1]) and len(rows[0][1]) == len(rows[1][1]) - 1:
        rows = rows[1:]  # the columns' numbers, above rows that begin with their own
        if is_counting([row[0] for _, row in rows]):
            rows = [(number, row[1:]) for number, row in rows]
    _require_one_length(rows)
    firsts = [row[0] for _, row in rows]
    if len(rows[0][1]) == 5 and len(rows) != 4 and is_counting(firsts):
        return _numbers([(number, row[1:]) for number, row in rows], mark)
    if len(rows[0][1]) == 4 and len(rows) > 5 and firsts[0] in "01" and is_counting(firsts):
        raise UnusableError("has three numbers beside each position's own, but needs four")
    table = _numbers(rows, mark, by_position=len(rows) != 4)
    # Numbers of rows or columns that could be counts are known by the sums that they spoil.
    if table.shape == (4, 5) and is_counting(firsts):
        return table[:, 1:] if _unevenness(table[:, 1:]) < _EVEN < _unevenness(table.T) else table.T
    if len(table) > 4 and rows[0][1][0] in "01" and is_counting(rows[0][1]):
        spoils = _unevenness(table[1:]) < _EVEN < _unevenness(table)
        table = table[1:] if (spoils if table.shape[1] == 4 else len(table) == 5) else table
    if table.shape != (4, 4):
        if 4 in table.shape:
            return table if table.shape[1] == 4 else table.T
        if 16 in table.shape and len(table) > 3:
            raise UnusableError(
                "has 16 rows or columns without labels; if it counts pairs of bases, label them "
                "AA, AC, … TT"
            )
        kind = CutShortError if len(table) < 4 else UnusableError
        raise kind(f"has {len(table)} rows of {table.shape[1]} numbers, not four rows or columns")
    if by_position is None and (even := _evenest(table, table.T)) is not None:
        return even
    direction = usual if by_position is None else by_position
    if direction is None and (table != table.T).any():
        raise UnusableError(
            "is a square table, whose rows could be bases or positions; label its rows or its "
            "columns A, C, G and T"
        )
    return table if direction else table.T


def _unevenness(table: Table) -> float:
    """Every position counts the same sites, so the right reading has about equal sums."""
    sums = table.sum(axis=1)
    return float(np.ptp(sums) / (abs(sums).max() or 1))


def _evenest(one: Table, other: Table) -> Table | None:
    best, worst = sorted((one, other), key=_unevenness)
    clear = _unevenness(best) < 0.1 and _unevenness(worst) > max(4 * _unevenness(best), 0.005)
    return best if clear else None


def _numbers(rows: list[Row], mark: str | None, by_position: bool = True) -> Table:
    """Read the cells with the file's decimal mark, or else with the one that fits them."""
    readings, faults = {}, []
    for each in [mark] if mark else _OTHER_MARK:
        fits, other = _WITH_DECIMAL_MARK[each].fullmatch, _OTHER_MARK[each]
        if fault := next(((at, it) for at, row in rows for it in row if not fits(it)), None):
            faults.append(fault)
            continue
        plain = [[it.replace(other, "").replace(each, ".") for it in row] for _, row in rows]
        readings[each] = np.array(plain, float).clip(-1e30, 1e30)
    if not readings:
        number, cell = max(faults)
        raise UnusableError(f"has {cell[:20]!r} in line {number}; write each number like 1234.5")
    if len(readings) == 1 or (readings["."] == readings[","]).all():
        return readings.popitem()[1]
    point, comma = (it if by_position else it.T for it in readings.values())
    if (even := _evenest(point, comma)) is not None:
        return readings["." if even is point else ","]
    cells = [cell for _, row in rows for cell in row if cell != "0"]
    marked = [cell for cell in cells if not cell.isdecimal()]
    is_mixed, has_commas = len(marked) < len(cells), "," in marked[0]
    if has_commas and not is_mixed:  # the readings differ only in scale
        if np.allclose(comma.sum(axis=1), 1):
            return readings[","]
    elif has_commas or not is_mixed or _unevenness(point) < 0.1:
        return readings["."]
    elif _unevenness(comma) < _unevenness(point):
        return readings[","]
    raise UnusableError(
        f"has {marked[0][:20]}, whose mark could be for decimals or thousands; write each number "
        "like 1234.5"
    )


def _as_counts(table: Table, sites: float) -> Table:
    sums, is_whole = table.sum(axis=1), (table == table.round()).all()
    if (table < 0).any():
        raise UnusableError(LOG_ODDS)
    if not 0 < table.max() < 1e15:
        raise UnusableError("has no counts above 0" if not table.any() else "has absurd counts")
    if sums.max() < 1.1 or (table.max() <= 1 and not is_whole):
        if (short := (sums > 0) & (sums < 0.8)).any():
            raise UnusableError(
                f"has frequencies that add up to {sums[short][0]:.2g} at position "
                f"{short.argmax() + 1}, not to 1"
            )
        # Converters write 1 for a number of sites that they do not know.
        return table * (sites if 1 < sites < 1e15 else _SITES_BEHIND_FREQUENCIES)
    # Energies count from each position's best base, and have no equal sums.
    from_zero = not is_whole and not table.min(axis=1).any() and table.max() < 50
    if from_zero and _unevenness(table[sums > 0]) > 0.1:
        raise UnusableError(LOG_ODDS)
    return table
