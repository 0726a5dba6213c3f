"""The one reader of BED and narrowPeak files."""

import logging
import re
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.errors import ScanError
from scanner.formats.text import read_text

logger = logging.getLogger(__name__)

Rows = dict[str, NDArray[np.int64]]  # by contig, n × (start, end, summit)

MAX_LINE_LENGTH = 2**20
_NO_DATA = re.compile(r"#|(track|browser)(\s+\D|$)")
# R writes 1e+06 and pandas 1000000.0, both exactly. A spreadsheet's 1.23E+07 is rounded.
_WHOLE_NUMBER = re.compile(r"\d{1,15}(\.00?)?|\d(\.\d{1,9})?e\+?0?\d", re.ASCII)


def bed_lines(
    path: Path, contigs: Container[str] = ()
) -> Iterator[tuple[int, list[str], tuple[int, int, int]]]:
    """Yield the number, the fields, and the start, end and summit of each line of data."""
    header_allowed = True
    with read_text(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_LENGTH), ""), 1):
            try:
                fields = split_fields(line)
                if not fields:
                    continue
                if not (header_allowed and fields[0] not in contigs and is_header_line(fields)):
                    yield number, fields, parse_interval(fields)
                header_allowed = False
            except ValueError as error:
                raise ScanError(f"{path}, line {number}: {error}") from error


def split_fields(line: str) -> list[str]:
    if len(line) >= MAX_LINE_LENGTH:
        raise ValueError("the line is over the limit of 1 MB; is this a BED file?")
    if "\0" in line:
        raise ValueError("this is UTF-16 or a binary file; save it as tab-separated UTF-8 text")
    line = line.strip().removeprefix("\ufeff")  # joined files carry a mark each
    if _NO_DATA.match(line.lstrip('"')):
        return []
    fields = line.split("\t")
    if len(fields) < 3 or " " in fields[0].strip():
        fields = line.split()
    return [field.strip().strip('"') for field in fields]


def is_header_line(fields: list[str]) -> bool:
    return len(fields) >= 3 and all(re.match(r"[^\W\d]", field) for field in fields[1:3])


def parse_position(text: str) -> int:
    if not (_WHOLE_NUMBER.fullmatch(text) and float(text).is_integer()):
        raise ValueError(f"{text[:30]!r} is no position; write whole numbers from 0, digits only")
    return int(float(text))


def _is_bed12(fields: list[str]) -> bool:
    """Its tenth column counts the blocks listed after it, the first of which starts at 0."""
    lists = [field.rstrip(",").split(",") for field in fields[10:12]]
    return [str(len(items)) for items in lists] == 2 * [fields[9]] and lists[1][0] == "0"


def parse_interval(fields: list[str]) -> tuple[int, int, int]:
    if len(fields) < 3:
        raise ValueError("expected contig, start and end, separated by tabs or spaces")
    start, end = parse_position(fields[1]), parse_position(fields[2])
    if start > end:
        raise ValueError(f"the start {start} lies after the end {end}; swap them")
    has_summit = len(fields) >= 10 and _WHOLE_NUMBER.fullmatch(fields[9]) and not _is_bed12(fields)
    offset = parse_position(fields[9]) if has_summit else end - start
    return start, end, start + offset if offset < end - start else (start + end) // 2
