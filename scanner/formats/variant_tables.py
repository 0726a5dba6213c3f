"""Opening variants in any form, and reading a table or data frame of them as a VCF's records."""

import logging
import re
from collections.abc import Container, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from scanner.core.errors import ScanError
from scanner.formats import vcf
from scanner.formats.delimited import Cells, Table, frame_table, read_table
from scanner.formats.text import BinaryFileError, read_text
from scanner.formats.tsv import KEEP_BYTES
from scanner.formats.variant_layouts import (
    BASES,
    LIKE_MUNGED,
    PLACE_IN_ID,
    Columns,
    find_columns,
    is_header,
    is_row,
    split_alleles,
)
from scanner.formats.vcf import NO_CONTIG, Order, Record, Variants

if TYPE_CHECKING:
    from pandas import DataFrame

logger = logging.getLogger(__name__)

_MAX_HEAD = 2**24  # of comments, before anything shows whether the file is a VCF
_COMMENT = r"#(?!N/?A\b|[A-Z/0]+[!?])|(track|browser)\s"  # but not a spreadsheet's #VALUE!
_MISSING = {"", ".", "NA", "N/A", "#N/A", "#NA", "NAN", "<NA>", "NONE", "NULL"}
_LOOKS = {"<": "a web page, perhaps from a failed download", ">": "FASTA", r"[{\[]": "JSON"}
_BINARY_LOOKS = {
    b"\x6c\x1b\x01": "PLINK's binary .bed; give the .bim beside it",
    b"\x6c\x1b": "PLINK's .pgen; give the .pvar beside it",
}


@contextmanager
def open_variants(source: "Path | DataFrame", for_vcf: bool) -> Iterator[Variants]:
    """`for_vcf` says that a VCF is to be written, with every byte and sample of this one."""
    if not isinstance(source, Path):
        yield _variants(frame_table(source))
        return
    with ExitStack() as stack:
        file = stack.enter_context(read_text(source, KEEP_BYTES if for_vcf else "replace"))
        lines = _lines(source, file)
        try:
            is_vcf, head = _read_head(source, lines)
        except BinaryFileError as error:
            for start, look in _BINARY_LOOKS.items():
                if error.start.startswith(start):
                    raise ScanError(f"{source} looks like {look}") from error
            if not error.start.startswith(b"BCF\x02"):
                raise
            variants = stack.enter_context(vcf.open_bcf(source, for_vcf))
        else:
            text = chain(head, lines)
            variants = vcf.read_vcf(source, text, for_vcf) if is_vcf else _read_table(source, text)
        yield variants


def _lines(path: Path, file: TextIO) -> Iterator[str]:
    while line := file.readline(vcf.MAX_LINE_LENGTH):
        if len(line) == vcf.MAX_LINE_LENGTH:
            raise ScanError(f"{path} has a line over the limit of 256 MB; drop its samples")
        yield line


def _read_head(path: Path, lines: Iterator[str]) -> tuple[bool, list[str]]:
    """Read until a line shows whether the file is a VCF."""
    head: list[str] = []
    size = 0
    for line in lines:
        for pattern, look in _LOOKS.items():
            if not head and re.match(pattern, line):
                raise ScanError(f"{path} looks like {look}, not variants; give a VCF or a table")
        head.append(line)
        if (is_vcf := vcf.is_vcf_line(line)) is not None:
            return is_vcf, head
        if (size := size + len(line)) > _MAX_HEAD:
            raise ScanError(f"{path} begins with over 16 MB of comments, the limit; drop them")
    if not any(is_header(line.split()) for line in head):
        raise ScanError(f"{path} is empty or cut short: it has no header and no variant")
    return False, head


def _read_table(path: Path, lines: Iterable[str]) -> Variants:
    unended: set[int] = set()

    def watched() -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if not line.endswith("\n"):
                unended.add(number)
            yield line

    table = read_table(path, watched(), is_row, is_header, _COMMENT)
    return _variants(table, vcf.allele_order(path), unended)


def _variants(table: Table, stated: Order = Order.STATED, unended: Container[int] = ()) -> Variants:
    """`stated` is the order of a layout that calls an allele REF."""
    source, header, sample = str(table.path), table.header, table.sample
    try:
        columns = find_columns(header, [cells for _, cells in sample])
    except ValueError as error:
        raise ScanError(f"{source} {error}") from error
    layout, effect = columns.layout, columns.effect
    order = stated if layout.order is Order.STATED else layout.order
    named = f"; its effect allele is {(header or layout.titles.split())[effect or 0][:30]}"
    logger.info(f"reading {source} as {layout.name}{'' if effect is None else named}")
    width = min((len(cells) for number, cells in sample if number not in unended), default=0)

    def records() -> Iterator[Record]:
        for number, cells in table.rows:
            try:
                if number in unended and len(cells) < width:
                    raise ValueError("the file ends in the middle of this line; copy it again")
                yield _record(number, cells, columns, order)
            except ValueError as error:
                raise table.error(number, error) from error
            except IndexError as error:
                raise table.error(number, f"too few columns for {layout.name}; add them") from error

    return Variants(
        source,
        table.unit,
        vcf.in_batches(records()),
        has_effect_allele=effect is not None,
        contig_codes=layout.contig_codes,
        may_be_munged=layout is LIKE_MUNGED,
    )


def _record(number: int, cells: Cells, at: Columns, order: Order) -> Record:
    def optional(index: int | None) -> str:
        return cells[index] if index is not None and index < len(cells) else ""

    in_id = None if at.place is None else PLACE_IN_ID.fullmatch(optional(at.place))
    alleles_in_id = (in_id["ref"].upper(), in_id["alt"].upper()) if in_id and in_id["ref"] else None
    if at.ref is None or at.alt is None:
        ref, alt = alleles_in_id or (".", ".")
    else:
        ref, alt = map(_allele, split_alleles(cells[at.ref], cells[at.alt], at.ref == at.alt))
        if order is Order.UNKNOWN and alleles_in_id in ((ref, alt), (alt, ref)):
            (ref, alt), order = alleles_in_id, Order.PROVISIONAL
    if optional(at.strand) in ("-", "-1"):
        raise ValueError("strands are never flipped; give these alleles on the plus strand")

    if at.chrom is None or at.start is None:
        chrom, pos = (in_id["chrom"], int(in_id["pos"])) if in_id else (NO_CONTIG, 0)
    elif cells[at.chrom].upper() in _MISSING or _is_unplaced(cells[at.start], at.origin):
        chrom, pos = NO_CONTIG, 0
    else:
        chrom, pos = cells[at.chrom], vcf.position(cells[at.start]) + 1 - at.origin
        if chrom.endswith(".0") and len(chrom) <= 4:  # pandas holds numbers with gaps as floats
            chrom = chrom.removesuffix(".0")
        if at.end is not None:
            pos, ref, alt = _spanned(pos, vcf.position(cells[at.end]), at.origin, ref, alt)
    name = optional(at.id)
    effect = None if at.effect is None else _allele(cells[at.effect]).partition("/")[0]
    return Record(
        number,
        chrom,
        pos,
        "." if name.upper() in _MISSING else name,
        ref,
        alt.split(","),
        order=order,
        effect_allele=None if effect == "." else effect,
    )


def _allele(cell: str) -> str:
    allele = cell.upper()
    return "." if allele in _MISSING or allele == "0" else allele  # PLINK's, for one never seen


def _is_unplaced(cell: str, origin: int) -> bool:
    """PLINK gives an unplaced variant the position 0, and one to leave out a negative one."""
    return cell.upper() in _MISSING or (origin == 1 and (cell == "0" or cell.startswith("-")))


def _spanned(first: int, last: int, origin: int, ref: str, alt: str) -> tuple[int, str, str]:
    """Check the span of a single base, and read the "-" of an insertion or deletion as no bases."""
    if alt == "-" and BASES.fullmatch(ref) and last - first + 1 == len(ref):
        return first, ref, ""
    # ANNOVAR names the base before an insertion, MAF and VEP both its neighbours, and BED no base.
    if ref == "-" and BASES.fullmatch(alt) and last - first in ((-1, 0, 1) if origin else (-1,)):
        return min(first, last) + 1, "", alt
    if first != last and len(ref) == len(alt) == 1 and BASES.fullmatch(ref + alt):
        raise ValueError(
            f"its start and end do not span one base, if they count from {origin} as those above "
            "do; give every row the same origin"
        )
    return first, ref, alt
