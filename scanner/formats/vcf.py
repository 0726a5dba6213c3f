"""A VCF or BCF as a stream of records, which tables of variants are read as too."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from scanner.core.errors import ScanError, quiet_pysam
from scanner.formats.delimited import whole_number

FIXED_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO"]
INFO = FIXED_COLUMNS.index("INFO")
NO_CONTIG = "."  # of a variant that has no position
MAX_LINE_LENGTH = 2**28  # half a million samples fit

_RECORDS_AT_ONCE = 1024
_TEXT_AT_ONCE = 2**21
_LONGEST_SPAN = 10_000  # a number further than this from POS is an ID, and not a BED's end
_META_FIELD = re.compile(r'[<,]\s*(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^,>]*))')
_QUOTED = re.compile(r'(?:^|(?<=\t))"((?:[^"\t]|"")*)"(?=\t|$)')
_COLUMN_NAMES = re.compile(r"(?i)#?\s*chr(om)?\s+pos\s+id\s+ref\s+alt(\s|$)")
_OTHER_COLUMNS = re.compile(r"(?i)#chrom|chr(om)?\W+pos")
_UNNAMED_COLUMNS = re.compile(r"(?i)(?!rs\d)\S++\s++(\S++)\s+(?![acgt-]+\s)(\S+)\s+[a-z]+\s+\S")


class Order(Enum):
    """What a file says about which of a variant's alleles is the genome's."""

    STATED = auto()
    PROVISIONAL = auto()  # it is usually the first
    UNKNOWN = auto()


class Record(NamedTuple):
    number: int  # of its line, or in a BCF or data frame its place, from 1
    chrom: str
    pos: int  # from 1; for an empty REF, of the base after it
    id: str
    ref: str
    alts: list[str]
    fields: Sequence[str] = ()  # of a VCF's line: up to INFO, and then the rest as one
    order: Order = Order.STATED
    effect_allele: str | None = None


class Variants(NamedTuple):
    source: str
    unit: str  # what a record's number counts
    batches: Iterator[list[Record]]
    meta: Sequence[str] = ()  # a VCF's ## lines
    columns: Sequence[str] = ()  # a VCF's, if it names them
    from_plink: bool = False
    has_effect_allele: bool = False
    contig_codes: Mapping[str, str] = {}  # that have a meaning of their own in this format
    may_be_munged: bool = False  # its header is MungeSumstats', whose effect allele is A2, not A1

    @property
    def declared_lengths(self) -> dict[str, int]:
        contigs = (declaration(line, "contig") for line in self.meta)
        return {
            it["ID"]: int(it["length"])
            for it in contigs
            if "ID" in it and re.fullmatch(r"\d{1,18}", it.get("length", ""))
        }


def declaration(line: str, kind: str) -> dict[str, str]:
    """Return the fields of a line such as ##INFO=<…>, in any order, or none for another kind."""
    fields = _META_FIELD.findall(line) if line.startswith(f"##{kind}=<") else []
    return {key: quoted or bare.strip() for key, quoted, bare in fields}


def in_batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size = 0
    for record in records:
        batch.append(record)
        size += sum(map(len, record.fields or (record.id, record.ref, *record.alts)))
        if len(batch) == _RECORDS_AT_ONCE or size >= _TEXT_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def position(text: str) -> int:
    if (number := whole_number(text)) is None:
        raise ValueError(f"{text[:30]!r} is no position; write whole numbers, digits only")
    return number


def allele_order(path: Path) -> Order:
    """PLINK 2 notes that a .pvar's REFs are provisional in another file."""
    return Order.PROVISIONAL if ".pvar" in path.suffixes else Order.STATED


def is_vcf_line(line: str) -> bool | None:
    """Tell a VCF from a table by a line of its head; None leaves it to the lines that follow."""
    text = _tidy(line)
    if text.startswith("##fileformat=VCF"):
        return True
    if _COLUMN_NAMES.match(text):
        return has_fixed_columns(_columns(text))
    if not text or text.startswith("#"):
        return False if _OTHER_COLUMNS.match(text) else None
    if not (match := _UNNAMED_COLUMNS.match(text)) or (pos := whole_number(match[1])) is None:
        return False
    end = whole_number(match[2])
    return end is None or not -1 <= end - pos <= _LONGEST_SPAN


def has_fixed_columns(columns: Sequence[str]) -> bool:
    named = [name.upper() for name in columns[5 : INFO + 1]]
    return named == FIXED_COLUMNS[5:][: len(named)]


def read_vcf(path: Path, text: Iterable[str], with_samples: bool) -> Variants:
    """`with_samples` says that they are passed on, and so must be those that the header names."""
    lines: Iterator[tuple[int, str]] = enumerate(text, 1)
    meta: list[str] = []
    columns: list[str] = []
    for number, line in lines:
        tidy = _tidy(line)
        if tidy.startswith("##"):
            meta.append(tidy)
        elif _COLUMN_NAMES.match(tidy):
            columns = _columns(tidy)
        elif _OTHER_COLUMNS.match(tidy):
            raise ScanError(
                f"{path}, line {number}: a VCF's columns must begin with #CHROM, POS, ID, REF and "
                "ALT, separated by tabs; without its ##fileformat line it is read as a table"
            )
        elif tidy and not tidy.startswith("#"):
            lines = chain([(number, line)], lines)
            break
    else:
        if not columns:
            raise ScanError(f"{path} is cut short: it has no #CHROM line and no variant")
    records = _vcf_records(path, lines, columns, with_samples, _may_be_provisional(meta))
    return _variants(path, "line", records, meta, columns)


@contextmanager
def open_bcf(path: Path, with_samples: bool) -> Iterator[Variants]:
    if not path.is_file():
        raise ScanError(f"{path} is BCF, which is read from files only; pipe it as VCF (-Ov)")
    with quiet_pysam() as pysam:
        handler = pysam.set_encoding_error_handler("surrogateescape" if with_samples else "replace")
        try:
            with _damage_named(path):
                file = pysam.VariantFile(bytes(path.absolute()), drop_samples=not with_samples)
            with file:
                *meta, names = str(file.header).rstrip("\n").split("\n")
                has_flag = "PR" in file.header.info and _may_be_provisional(meta)
                records = _bcf_records(path, file, with_samples, has_flag)
                yield _variants(path, "record", records, meta, names.split("\t"))
        finally:
            pysam.set_encoding_error_handler(handler)


@contextmanager
def _damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise ScanError(f"{path} is cut short or damaged ({error}); copy it again") from error


def _bcf_records(path: Path, file: Any, with_fields: bool, has_flag: bool) -> Iterator[Record]:
    with _damage_named(path):
        for number, it in enumerate(file, 1):
            fields = str(it).rstrip("\n").split("\t", INFO + 1) if with_fields else ()
            order = Order.PROVISIONAL if has_flag and "PR" in it.info else Order.STATED
            alts = list(it.alts or ".")
            yield Record(number, it.chrom, it.pos, it.id or ".", it.ref, alts, fields, order)


def _may_be_provisional(meta: list[str]) -> bool:
    """PLINK flags a REF that need not be the genome's with PR, unless PR means something else."""
    declared = (declaration(line, "INFO") for line in meta)
    return all(
        "provisional" in it.get("Description", "").lower()
        for it in declared
        if it.get("ID") == "PR"
    )


def _variants(
    path: Path, unit: str, records: Iterator[Record], meta: list[str], columns: list[str]
) -> Variants:
    first = list(islice(records, 1))
    from_plink = any(it.order is Order.PROVISIONAL for it in first) or any(
        line.upper().startswith("##SOURCE=PLINK") for line in meta
    )
    return Variants(str(path), unit, in_batches(chain(first, records)), meta, columns, from_plink)


def _tidy(line: str) -> str:
    """Undo what editors and spreadsheets add."""
    text = line.strip()
    return _QUOTED.sub(lambda cell: cell[1].replace('""', '"'), text) if '"' in text else text


def _columns(text: str) -> list[str]:
    return text.split("\t") if "\t" in text else text.split()


def _vcf_records(
    path: Path,
    lines: Iterable[tuple[int, str]],
    columns: list[str],
    with_samples: bool,
    has_flag: bool,
) -> Iterator[Record]:
    fixed, order = len(FIXED_COLUMNS), allele_order(path)
    for number, line in lines:
        text = _tidy(line)
        try:
            if not text or text.startswith("#"):
                named = _columns(text) if with_samples and _COLUMN_NAMES.match(text) else columns
                if named[fixed:] != columns[fixed:]:
                    raise ValueError("a second VCF begins, with other samples; annotate each alone")
                continue
            fields = _fields(text)
            pos = position(fields[1])
            if not line.endswith("\n") and len(text.split()) < len(columns):
                raise ValueError("the file ends in the middle of this line; copy it again")
            if with_samples and len(fields) > fixed >= len(columns):
                raise ValueError("no #CHROM line names the columns after INFO; write a .tsv")
        except ValueError as error:
            raise ScanError(f"{path}, line {number}: {error}") from error
        fields[1] = str(pos)
        chrom, _, name, ref, alt = fields[:5]
        flagged = has_flag and len(fields) > INFO and ";PR;" in f";{fields[INFO]};"
        its_order = Order.PROVISIONAL if flagged else order
        yield Record(number, chrom, pos, name, ref, alt.split(","), fields, its_order)


def _fields(text: str) -> list[str]:
    fields = text.split("\t", INFO + 1)
    if len(fields) < 5:
        fields = "\t".join(text.split()).split("\t", INFO + 1)
        if len(fields) < 5:
            raise ValueError("expected a VCF's CHROM, POS, ID, REF and ALT, separated by tabs")
    fields[:5] = [field.strip() or "." for field in fields[:5]]
    return fields
