"""The one reader of peaks and regions: text in any layout, bigBed and data frames."""

import logging
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from itertools import count, islice, repeat, takewhile, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.errors import ScanError
from scanner.core.paths import Source, is_frame
from scanner.formats import bbi, bigwig
from scanner.formats.delimited import (
    NUMBER,
    Cells,
    Numbers,
    Row,
    Table,
    frame_table,
    open_table,
    table_of_cells,
    whole_numbers,
)
from scanner.formats.interval_layouts import (
    COMMENT,
    Column,
    IntervalLayout,
    find_layout,
    is_header,
    is_row,
    refuse_other_formats,
    split_ranges,
)

logger = logging.getLogger(__name__)

IntervalRows = NDArray[np.void]
Rows = dict[str, NDArray[np.int64]]  # by contig, n × (start, end, summit)

# Positions count from 0, and the end is excluded.
INTERVAL = np.dtype(
    [
        ("contig", "i4"),  # an index into a list of names
        ("start", "i8"),
        ("end", "i8"),
        ("summit", "i8"),
        ("has_summit", "?"),  # without it the summit is only the midpoint
        ("strength", "f8"),  # NaN if there is none
        ("strand", "i1"),  # 1, -1, or 0 if there is none
        ("name", "O"),  # "" if there is none
        ("line", "i4"),
    ]
)

MAX_INTERVALS = 10_000_000
_BLOCK_CELLS = 2**14
STRANDS = {"+": 1, "-": -1, "1": 1, "-1": -1}
_HOMER_STRANDS = {"+": 1, "-": -1, "0": 1, "1": -1}
_OVERRUNNING = re.compile("HOMER|MACS|narrowPeak")  # they widen peaks past a contig's start
_GFF_NAME = re.compile(r'(?:^|;) ?(?:ID|Name|gene_id)[= ]"?([^";]*)')


def read_intervals(
    source: Source, contigs: Container[str] = (), limit: int = MAX_INTERVALS
) -> tuple[list[str], IntervalRows]:
    """Return the contig names of a file or data frame, and its intervals in its own order.

    `contigs` are the genome's names, which tell a faulty first row from a title.
    """
    with open_intervals(source) as table:
        return table_intervals(table, contigs, limit)


def table_intervals(
    table: Table, contigs: Container[str] = (), limit: int = MAX_INTERVALS, label: int | None = None
) -> tuple[list[str], IntervalRows]:
    """As `read_intervals`. `label` is the column of the names, if not the layout's own."""
    numbers: dict[str, int] = defaultdict(count().__next__)
    parts, strengths, total = [np.empty(0, INTERVAL)], (Numbers(), Numbers()), 0
    for layout, rows in _blocks(table, contigs):
        if (total := total + len(rows)) > limit:
            raise ScanError(
                f"{table.path} is over the limit of {limit:,} intervals; merge them, "
                "or call peaks first if they are reads or signal"
            )
        labelled = layout if label is None else replace(layout, label=label)
        parts.append(_parsed(table, labelled, rows, numbers, strengths))
    found = np.concatenate(parts)
    if overruns := (found["start"] < 0).sum():
        logger.warning(f"{table.path}: clipped {overruns:,} peak(s) at the start of their contig")
        found["start"] = found["start"].clip(0)
    candidates = [column.as_array() for column in strengths]
    known = [values[np.isfinite(values)] for values in candidates]
    best = max((0, 1), key=lambda i: (len(known[i]) and np.ptp(known[i]) > 0, len(known[i]) > 0))
    found["strength"] = candidates[best]
    if (np.diff(found["line"]) < 0).any():
        found = found[found["line"].argsort(kind="stable")]
    return list(numbers), found


def _blocks(table: Table, contigs: Container[str]) -> Iterator[tuple[IntervalLayout, list[Row]]]:
    """Files that were joined may have a layout for each number of columns."""
    refuse_other_formats(table)
    named = {cells[0] for _, cells in table.sample}
    for number, line in table.above:  # a line that begins with a contig is a row, however faulty
        first, *rest = cells = re.split(r"[\s,;:]+", line.replace('"', "").strip())
        is_title = is_header(cells) or rest[:2] in (["1", "2"], ["V1", "V2"])  # pandas' and R's
        if rest and (first in contigs or first in named) and not is_title:
            yield IntervalLayout("BED"), [(number, cells)]
    if not table.sample:
        return
    sample = [*takewhile(is_no_sequence, table.sample)] or table.sample
    main = find_layout(table, [cells for _, cells in sample], contigs)
    rows: Iterator[Row] = table.rows
    if main.name == "GFF":
        rows = takewhile(is_no_sequence, rows)
    elif "SAF" in main.name:
        rows = _exons(rows, main)
    widths = {len(cells) for _, cells in table.sample}
    layouts = {min(widths): main} if len(widths) == 1 else {}
    is_fixed = main.origin or is_header(table.header)
    while block := list(islice(rows, max(_BLOCK_CELLS // max(widths), 1))):
        by_width = defaultdict(list)
        for row in block:
            by_width[0 if is_fixed else min(len(row[1]), 100)].append(row)
        for width, alike in by_width.items():
            if width and width not in layouts:
                layouts[width] = find_layout(table, [cells for _, cells in alike], contigs)
            yield layouts.get(width, main), alike


def is_bedgraph(rows: IntervalRows, is_named_so: bool = False) -> bool:
    """Say whether the names are values of signal. Unlike peaks, a bedGraph's intervals abut."""
    is_number = map(NUMBER.fullmatch, rows["name"])
    if is_named_so:
        return any(is_number)
    abut = 2 * np.isin(rows["start"], rows["end"]).sum() > len(rows)
    return bool(abut) and not np.isfinite(rows["strength"]).any() and all(is_number)


def is_no_sequence(row: Row) -> bool:
    """GFF may end with FASTA."""
    return not row[1][0].startswith(">")


def _exons(rows: Iterable[Row], layout: IntervalLayout) -> Iterator[Row]:
    """featureCounts lists the parts of a gene in one row, with semicolons."""
    columns = [
        it for it in (layout.contig, layout.start, layout.end, layout.strand) if isinstance(it, int)
    ]
    for line, cells in rows:
        if len(cells) <= max(columns) or ";" not in cells[columns[1]]:
            yield line, cells
            continue
        for part in zip_longest(*(cells[it].split(";") for it in columns), fillvalue=""):
            own = dict(zip(columns, part, strict=True))
            yield line, [own.get(index, cell) for index, cell in enumerate(cells[:8])]


def _parsed(
    table: Table,
    layout: IntervalLayout,
    rows: list[Row],
    numbers: dict[str, int],
    strengths: tuple[Numbers, Numbers],
) -> IntervalRows:
    lines, cells = zip(*rows, strict=True)
    columns, blank = list(zip_longest(*cells, fillvalue="")), [""] * len(rows)

    def column(index: Column) -> Sequence[str]:
        return columns[index] if isinstance(index, int) and index < len(columns) else blank

    names, first, last, strands = map(
        column, (layout.contig, layout.start, layout.end, layout.strand)
    )
    if layout.start is None:
        names, first, last, strands = split_ranges(names)
    starts, ends = whole_numbers(first), whole_numbers(last)
    faulty = starts < 0
    if faulty.any() and _OVERRUNNING.search(layout.name):
        before = whole_numbers([it[1:] if it.startswith("-") else "" for it in first])
        starts, faulty = np.where(before < 0, starts, -before), faulty & (before < 0)
    faulty |= (starts - layout.origin > ends) | (ends < 0)
    if faulty.any() or not all(names):
        at = int((faulty | [not name for name in names]).argmax())
        raise table.error(lines[at], fault_of_row(layout, names[at], first[at], last[at]))
    starts = np.where(starts, starts - layout.origin, 0)  # SAF made from BED may start at 0

    found = np.empty(len(rows), INTERVAL)
    summits = np.full(len(rows), -1)
    for index, read in layout.summits:
        summits = read(column(index), starts, layout.origin)
    found["has_summit"] = inside = (starts.clip(0) <= summits) & (summits < ends)
    found["summit"] = np.where(inside, summits, (starts + ends).clip(0) // 2)
    found["start"], found["end"], found["line"] = starts, ends, lines
    found["contig"] = list(map(numbers.__getitem__, names))
    signs = _HOMER_STRANDS if "HOMER" in layout.name else STRANDS
    found["strand"] = list(map(signs.get, strands, repeat(0)))
    is_own_name = layout.start is None and layout.label is None  # a range
    labels = column(layout.contig if is_own_name else layout.label)
    if layout.name == "GFF" and layout.label == 8:
        labels = [match[1] if (match := _GFF_NAME.search(it)) else "" for it in labels]
    found["name"] = labels
    found["name"][found["name"] == "."] = ""
    for values, index in zip_longest(strengths, layout.strengths):
        values.extend(["nan"] * len(rows) if index is None else column(index))
    return found


def fault_of_row(layout: IntervalLayout, contig: str, first: str, last: str) -> str:
    if layout.start is None and not last:
        return f"{first.strip()[:40]!r} is no range; write it like chr20:1001-2000"
    if not (contig and first and last):
        return "expected contig, start and end; correct or remove the line"
    start, end = whole_numbers([first, last])
    if min(start, end) < 0:
        text = first if start < 0 else last
        return f"{text[:30]!r} is no position; write whole numbers, digits only"
    return f"the start {start} lies after the end {end}; swap them"


def open_intervals(source: Source) -> AbstractContextManager[Table]:
    if is_frame(source):
        return nullcontext(frame_table(source))
    path = Path(source)
    if bigwig.is_bigwig(path):
        raise ScanError(f"{path} holds no regions: it is a bigWig of signal; call peaks first")
    if bbi.BIGBED.is_kind_of(path):
        return _bigbed_table(path)
    return open_table(path, is_row, is_header, COMMENT)


@contextmanager
def _bigbed_table(path: Path) -> Iterator[Table]:
    import pybigtools

    with bbi.explained(path, "bigBed"), path.open("rb") as raw, pybigtools.open(raw) as file:
        rows = (
            [contig, str(start), str(end), *_with_whole_name(rest)]
            for contig in file.chroms()
            for start, end, *rest in file.records(contig)
        )
        yield table_of_cells(path, [], rows)


def _with_whole_name(words: Cells) -> Cells:
    """pybigtools splits at spaces too. The name is what comes before a score and a strand."""
    for at in range(1, len(words)):
        if words[at] in ("+", "-", ".") and words[at - 1].isdigit():
            return [" ".join(words[: at - 1]), *words[at - 1 :]]
    return words
