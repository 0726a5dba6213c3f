"""A VCF or BCF as a stream of records. Only the first five columns are interpreted."""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from scanner.core.errors import ScanError, quiet_pysam
from scanner.formats.delimited import whole_number
from scanner.formats.text import BinaryFileError, read_text

FIXED_COLUMNS = ["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO"]
MAX_LINE_LENGTH = 2**28  # half a million samples fit

_LINES_AT_ONCE = 1024
_TEXT_AT_ONCE = 2**21
_META_FIELD = re.compile(r'[<,]\s*(\w+)\s*=\s*(?:"((?:[^"\\]|\\.)*+)"|([^,>]*))')
_QUOTED = re.compile(r'(?:^|(?<=\t))"((?:[^"\t]|"")*)"(?=\t|$)')
_COLUMN_NAMES = re.compile(r"(?i)#?\s*chr(om)?\s+pos\s+id\s+ref\s+alt(\s|$)")
_OTHER_COLUMNS = re.compile(r"(?i)#chrom|chr(om)?\W+pos")
_LOOKS = {
    r"\ufffd{0,2}\x00?.\x00.\x00": "UTF-16 text (save it as UTF-8)",
    r"PK\x03\x04": "a zip archive or spreadsheet",
    r".*\x00": "a binary file",
    r"<": "a web page, perhaps from a failed download",
    r">": "FASTA",
}


class Record(NamedTuple):
    line: int
    chrom: str
    pos: int
    id: str
    ref: str
    alts: list[str]
    fields: list[str]  # up to INFO, and then the rest of the line as one


class Vcf(NamedTuple):
    meta: list[str]  # the ## lines
    columns: list[str]  # none if the file does not name them
    batches: Iterator[list[Record]]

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


@contextmanager
def open_vcf(path: Path, with_samples: bool) -> Iterator[Vcf]:
    """`with_samples` says that they are passed on, and so must be those that the header names."""
    with closing(_lines(path)) as source:
        lines = enumerate(source, 1)
        meta: list[str] = []
        columns: list[str] = []
        for number, line in lines:
            text = _tidy(line)
            if text.startswith("##"):
                meta.append(text)
            elif _COLUMN_NAMES.match(text):
                columns = _columns(text)
            elif _OTHER_COLUMNS.match(text):
                raise ScanError(
                    f"{path}, line {number}: the columns must begin with #CHROM, POS, ID, REF and "
                    "ALT, separated by tabs"
                )
            elif text and not text.startswith("#"):
                records = chain([(number, line)], lines)
                yield Vcf(meta, columns, _batches(path, records, columns, with_samples))
                return
        if not columns:
            raise ScanError(f"{path} is empty or cut short: it has no #CHROM line and no variant")
        yield Vcf(meta, columns, iter([]))


def _lines(path: Path) -> Generator[str, None, None]:
    with read_text(path) as file:
        try:
            first = file.readline(2**20)
        except BinaryFileError as error:
            if not error.start.startswith(b"BCF\x02"):
                raise
            yield from _bcf_lines(path)
            return
        for pattern, look in _LOOKS.items():
            if re.match(pattern, first):
                raise ScanError(f"{path} looks like {look}, not variants; give a VCF or BCF file")
        yield first if first.endswith("\n") else first + file.readline(MAX_LINE_LENGTH)
        while line := file.readline(MAX_LINE_LENGTH):
            if len(line) == MAX_LINE_LENGTH:
                raise ScanError(f"{path} has a line over the limit of 256 MB; drop its samples")
            yield line


def _bcf_lines(path: Path) -> Iterator[str]:
    if not path.is_file():
        raise ScanError(f"{path} is BCF, which is read from files only; pipe it as VCF (-Ov)")
    try:
        with quiet_pysam() as pysam, pysam.VariantFile(bytes(path.absolute())) as file:
            yield from str(file.header).splitlines()
            yield from map(str, file)
    except (OSError, ValueError) as error:
        raise ScanError(f"{path} is cut short or damaged ({error}); copy it again") from error


def _tidy(line: str) -> str:
    """Undo what editors and spreadsheets add. Joined files carry a byte-order mark each."""
    text = line.strip().removeprefix("\ufeff")
    return _QUOTED.sub(lambda cell: cell[1].replace('""', '"'), text) if '"' in text else text


def _columns(text: str) -> list[str]:
    return text.split("\t") if "\t" in text else text.split()


def _batches(
    path: Path, lines: Iterable[tuple[int, str]], columns: list[str], with_samples: bool
) -> Iterator[list[Record]]:
    batch: list[Record] = []
    size, fixed = 0, len(FIXED_COLUMNS)
    for number, line in lines:
        text = _tidy(line)
        try:
            if not text or text.startswith("#"):
                named = _columns(text) if with_samples and _COLUMN_NAMES.match(text) else columns
                if named[fixed:] != columns[fixed:]:
                    raise ValueError("a second VCF begins, with other samples; annotate each alone")
                continue
            batch.append(record := _record(number, text))
            if not line.endswith("\n") and len(text.split()) < len(columns):
                raise ValueError("the file ends in the middle of this line; copy it again")
            if with_samples and len(record.fields) > fixed >= len(columns):
                raise ValueError("no #CHROM line names the columns after INFO; write a .tsv")
        except ValueError as error:
            raise ScanError(f"{path}, line {number}: {error}") from error
        size += len(text)
        if len(batch) == _LINES_AT_ONCE or size >= _TEXT_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _record(number: int, text: str) -> Record:
    fields = text.split("\t", len(FIXED_COLUMNS))
    if len(fields) < 5:
        fields = "\t".join(text.split()).split("\t", len(FIXED_COLUMNS))
        if len(fields) < 5:
            raise ValueError("expected a VCF's CHROM, POS, ID, REF and ALT, separated by tabs")
    chrom, pos, name, ref, alt = fields[:5] = [field.strip() or "." for field in fields[:5]]
    if (position := whole_number(pos)) is None:
        raise ValueError(f"{pos[:30]!r} is no position; write whole numbers from 0, digits only")
    fields[1] = str(position)
    return Record(number, chrom, position, name, ref, alt.split(","), fields)
