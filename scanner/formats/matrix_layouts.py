"""How each program lays out its matrices: finding them in a file's text, with their titles."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from xml.etree import ElementTree

from scanner.formats.matrix_cells import (
    BASES,
    LOG_ODDS,
    NUMBER,
    PAIRS,
    Block,
    CutShortError,
    Row,
    UnusableError,
    is_counting,
    is_letter,
    label,
    split_cells,
)

_NO_VALUE = re.compile(r"(?i)nan?|-?inf|-|#.*")
_BASE_IN_TITLE = re.compile(r"(?<![^\W_])[ACGT](?![^\W_])")
_NOT_DNA = "is not of DNA; give matrices of A, C, G and T"
_COMMENT = re.compile(
    r"#(?!N/A|[A-Z/0]++[!?])"
)  # but no spreadsheet's error, which is a lost count


def _lines(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(text.split("\n"), 1)


def _stated(value: str | None) -> float | None:
    try:
        return float(value or "")
    except ValueError:
        return None


def _header(cells: list[str]) -> list[str]:
    """Return a line's cells if they label three bases or more, with freq_A or P(A) as A."""
    letters = [_BASE_IN_TITLE.findall(cell) for cell in cells]
    if len({*map(label, cells)} & {*BASES, *PAIRS}) < 4:
        cells = [it[0] if len(it) == 1 else cell for cell, it in zip(cells, letters, strict=True)]
    is_labelled = len({*map(label, cells)} & {*BASES, *PAIRS}) > 2
    return cells if is_labelled and not any(map(NUMBER.fullmatch, cells)) else []


def _read_meme(text: str) -> Iterator[Block]:
    """Read the minimal format, and the reports of MEME, DREME and STREME."""
    block, is_open = None, False
    for number, line in _lines(text):
        if re.match(r"MOTIF\b", line):
            if block:
                yield block
            # MEME's own report goes on with the motif's width and sites.
            title = re.split(r"\b(?:width|nsites)\s*+=", line[5:])[0]
            block, is_open = Block(title, BASES, fault=CutShortError("has no frequencies")), False
        elif block and line.startswith("log-odds matrix") and block.fault:
            block.fault, is_open = UnusableError(LOG_ODDS), False
        elif line.startswith("letter-probability matrix"):
            if block and block.rows:
                yield block
            block = block if block and not block.rows else Block("", BASES)
            stated = dict(re.findall(r"\b(w|nsites|alength)\s*+=\s*+([\d.eE+-]++)", line))
            block.fault = UnusableError(_NOT_DNA) if stated.get("alength", "4") != "4" else None
            block.sites, block.width = _stated(stated.get("nsites")) or 0, _stated(stated.get("w"))
            is_open = True
        elif block and is_open and (cells := split_cells(line)) and not _COMMENT.match(line):
            if is_open := any(map(NUMBER.fullmatch, cells[:2])) and len(block.rows) != block.width:
                block.rows.append((number, cells))
            elif len(cells) == 4 and all(map(NUMBER.fullmatch, cells)):
                block.fault = UnusableError(f"goes on past its stated width, in line {number}")
    if block:
        yield block


def _read_meme_xml(text: str) -> Iterator[Block]:
    """Read the XML of MEME, which has `value` elements, and of DREME, STREME and Tomtom."""
    if "<!ENTITY" in text:  # MEME declares none, and they can swell without bound
        raise UnusableError("declares XML entities; give the program's text output instead")
    try:
        root = ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise CutShortError(f"is damaged at line {error.position[0]}") from error
    for motif in root.iter("motif"):
        stated = motif.attrib
        positions = [
            {it.get("letter_id", "").removeprefix("letter_"): it.text or "" for it in position}
            for position in motif.iterfind("probabilities/alphabet_matrix/alphabet_array")
        ] or [position.attrib for position in motif.iterfind("pos")]
        identifier = stated.get("name") or stated.get("seq") or stated.get("id", "")
        block = Block(f"{identifier} {stated.get('alt', '')}", BASES)
        block.sites = _stated(stated.get("sites") or stated.get("nsites")) or 0
        block.width = _stated(stated.get("width") or stated.get("length"))
        for number, position in enumerate(positions, 1):
            values = {label(letter): it.strip() for letter, it in position.items() if letter != "i"}
            if sorted(values) != BASES:
                block.fault = UnusableError(_NOT_DNA)
            block.rows.append((number, [values.get(base, "") for base in BASES]))
        yield block


def _read_transfac(text: str) -> Iterator[Block]:
    """Read TRANSFAC, and its looser forms from JASPAR, RSAT, STAMP and SwissRegulon."""
    fields: dict[str, str] = {}
    block, last = Block(), ""
    # Where XX follows the rows as a rule, a file that ends on a row has lost the rest.
    ends_in_xx = re.search(r"(?m)^XX$", text) and not re.search(r"(?m)^\d.*\n//", text)
    for number, line in [*_lines(text), (0, "//")]:
        if not (cells := split_cells(line)) or line.startswith("#"):
            continue
        key = cells[0].upper()
        if not number and ends_in_xx and NUMBER.fullmatch(last):
            block.fault = CutShortError("has neither XX nor // after its last row")
        begins_next = block.rows and (key in ("AC", "P0", "PO") or key in fields.keys() & {"ID"})
        if key.startswith("//") or begins_next or (block.rows and not block.header and key == "XX"):
            if block.header or block.rows or fields.keys() & {"AC", "ID"}:
                names = [fields[it] for it in ("AC", "ID", "NA") if it in fields]
                block.title, block.aliases = " ".join(names) or fields.get("DE", ""), (*names,)
                block.header = block.header or ["P0", *BASES]
                yield block
            block, fields = Block(), {}
        if key in ("P0", "PO"):
            block.header = cells
            block.fault = UnusableError(_NOT_DNA) if len(cells) > 20 else None
        elif NUMBER.fullmatch(key):
            block.rows.append((number, cells))
        elif key in ("AC", "ID", "NA", "DE") and (value := line[2:].strip(" \t,;")):
            fields.setdefault(key, value)
        last = key


# Lines above a table that hold its identifier, and its factor: CIS-BP's, then UniPROBE's.
_IDENTIFIERS = (r"Motif[\s,;]++(\S++)$", r"Gene[\s,;]++(\S++)$")
_FACTORS = (r"TF[ _]Name[\s,;]++(\S++)", r"#?\s*+(?:Gene|Protein):\s*+(\S++)")
_LONE_NAME = r"(?![A-Za-z]++\s|//)([\w.:()/-]++)(?:\s++\S++)?$"
# Before its frequencies, UniPROBE may have a seed, and tables of scores and energies.
_UNIPROBE_SEED = re.compile(r"\d++\s++[ACGT.]{4,}+\s++\S++$")
_UNIPROBE_SCORES = re.compile(r"(?i)Enrichment score matrix|(Energy|Reverse compl).* for enoLOGOS")


def _caption_title(captions: list[str]) -> str:
    def first(patterns: tuple[str, ...]) -> str:
        found = (re.match(pattern, line) for pattern in patterns for line in captions)
        return next((it[1] for it in found if it), "")

    return f"{first(_IDENTIFIERS)} {first(_FACTORS)}".strip() or first((_LONE_NAME,))


def _is_row(cells: list[str], block: Block) -> bool:
    """A damaged row must not pass for a caption, which would cut its matrix in two."""
    numbers = sum(1 for cell in cells if NUMBER.fullmatch(cell))
    if numbers == len(cells) or (numbers and is_letter(cells[0])):
        return True
    if block.rows and NUMBER.fullmatch(cells[0]) and len(cells) <= len(block.rows[-1][1]):
        return True
    if re.match(r"(?i)(total|sum|ent|ic)s?$", cells[0]) and block.rows:
        return False
    numbers += sum(1 for cell in cells if _NO_VALUE.fullmatch(cell))
    is_like_last = bool(block.rows) and len(cells) == len(block.rows[-1][1])
    return numbers >= (len(cells) / 2 if is_like_last else max(len(cells) - 2, 3))


def _is_whole(rows: list[Row], after_gap: bool) -> bool:
    """Tell whether every base has its row. ENCODE's rows of four may spell ACGT and go on."""
    if len(rows) not in (4, 16) or (len(rows[0][1]) == 5 and not after_gap):
        return False
    return sorted(label(cells[0]) for _, cells in rows) in (BASES, PAIRS)


def _tables(text: str) -> Iterator[tuple[Block, list[str], list[int]]]:
    """Yield each table, the captions above it, and the rows that follow an empty line."""
    block, captions, gaps, after_gap = Block(), list[str](), list[int](), False
    for number, line in _lines(text):
        cells = [] if line.startswith(">") else split_cells(line)
        if not line or (_COMMENT.match(line) and not re.match(_FACTORS[1], line)):
            after_gap = True
            continue
        header = [] if any(map(NUMBER.fullmatch, cells[:2])) else _header(cells)
        is_row = bool(cells) and not header and not _UNIPROBE_SEED.match(line)
        is_row = is_row and _is_row(cells, block)
        if is_row and block.is_lettered:
            ends = _is_whole(block.rows, after_gap) and (after_gap or is_letter(cells[0]))
        elif is_row and after_gap and block.rows:
            is_unlike = len(cells) != len(block.rows[-1][1]) or is_counting(cells[1:])
            ends = cells[0].isalpha() and is_unlike
        else:
            ends = not is_row and bool(block.rows or block.header)
        if len(header) > 4 and header == block.header and block.rows and not after_gap:
            continue  # as at the top of a page; the rows' numbers will tell
        if ends or (line.startswith(">") and block.title):
            yield block, captions, gaps
            block, captions, gaps = Block(), [], []
        if line.startswith(">"):
            block.title, captions = line, []
        elif header:
            block.header = header
        elif not is_row:
            captions = [*captions[-9:], line[:200]]
        else:
            if is_letter(cells[0]) and len(block.rows) == 1 and not block.header:
                above = block.rows[0][1]
                if not is_letter(above[0]) and (len(cells) != 5 or is_counting(above[1:])):
                    block.rows.clear()  # the positions' numbers
            if after_gap and block.rows:
                gaps.append(len(block.rows))
            block.rows.append((number, cells))
            if line.count("[") > line.count("]"):
                block.fault = CutShortError(f"lacks the ] that ends line {number}")
        after_gap = False
    yield block, captions, gaps


def _read_tables(text: str) -> Iterator[Block]:
    """Read tables of numbers, each under a `>name` line, a caption or nothing."""
    for block, captions, gaps in _tables(text):
        if not (block.title or block.header or block.rows):
            continue
        if captions and _UNIPROBE_SCORES.match(captions[-1]):
            continue
        block.title = block.title or _caption_title(captions)
        pieces = [end - start for start, end in itertools.pairwise([0, *gaps, len(block.rows)])]
        if gaps and min(pieces) > 3 and not (block.title or block.header or block.is_lettered):
            block.fault = UnusableError(
                f"has a gap before line {block.rows[gaps[0]][0]}, so it could be one matrix or "
                "several; put a >name line above each"
            )
        yield block


class MatrixLayout(NamedTuple):
    name: str
    signs: tuple[str, ...]  # each begins some line of such a file
    read: Callable[[str], Iterator[Block]] | None = None
    cure: str = "give a file of weight matrices, such as JASPAR's or MEME's"  # if it is not read


# The first layout whose signs are all there is the file's.
LAYOUTS = (
    MatrixLayout(
        "MEME's XML", (r"\A\s*+<", r".*?<(MEME|STREME|dreme|tomtom)[\s>]"), _read_meme_xml
    ),
    MatrixLayout(
        "a web page",
        (r"\A\s*+<", r"(?i:.*?<(!doctype html|html))"),
        cure="give the matrices' own file, such as the meme.txt or meme.xml beside a MEME report",
    ),
    MatrixLayout("XML, but not MEME's", (r"\A\s*+<",), cure="export the matrices in MEME's format"),
    MatrixLayout("JSON", (r'\A[\s\[]*+\{\s*+"',), cure="download the matrices in JASPAR's format"),
    MatrixLayout("MAST's or FIMO's results", (r"MAST version|#?motif_id\tmotif_alt_id",)),
    MatrixLayout("a MEME file", (r"MEME version|letter-probability matrix",), _read_meme),
    MatrixLayout(
        "TRANSFAC", (r"(?i:P[O0][\s,;]++[ACGT]\b)", r"//|XX$|(AC|ID|NA|DE)\s"), _read_transfac
    ),
    MatrixLayout("TRANSFAC", (r"DE\s", r"XX$"), _read_transfac),
    MatrixLayout("a VCF file", (r"##fileformat=VCF",), cure="give it to `tfbs-scan variants`"),
    MatrixLayout("regions or peaks", (r"chr\w++\t\d++\t\d++",), cure="give those to --regions"),
    MatrixLayout(
        "sequences",
        (r"\A\s*+(>.*\n)?(?i:[ACGTUN]{5,}+\n(>.*\n[ACGTUN]{5,}+$|[ACGTUN]{5,}+$|\s*+\Z))",),
        cure="make a matrix of them with `tfbs-scan motifs fit` or `motifs discover`",
    ),
    MatrixLayout(
        "universalmotif's YAML", (r"# universalmotif version",), cure="save it with write_meme()"
    ),
    MatrixLayout("a table", (r'(?i:"?[ACGTU]{1,2}[ \t,;|:=\["]++[-.]?\d)',), _read_tables),
    MatrixLayout(
        "a table", (r'(?i:.{0,40}?\b[ACGTU]{1,2}([ \t,;|"]++[ACGTU]{1,2}\b){3})',), _read_tables
    ),
    MatrixLayout("a table", (r'["\[]*+[-+]?[.,]?\d[\d.eE+%-]*+[ \t,;|"]++[-+.]?\d',), _read_tables),
)


def layout_of(text: str) -> MatrixLayout | None:
    """`text` has no spaces, and none of a spreadsheet's empty cells, around its lines."""
    fitting = (
        it for it in LAYOUTS if all(re.search(f"(?m)^(?:{sign})", text) for sign in it.signs)
    )
    return next(fitting, None)
