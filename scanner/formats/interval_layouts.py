"""The layouts in which tools write peaks and regions, and the evidence by which each is known."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from scanner.core.bases import Integers
from scanner.core.errors import ScanError, first_few
from scanner.formats.delimited import NUMBER, Cells, Table, whole_number, whole_numbers

logger = logging.getLogger(__name__)

Column = int | str | None  # its index, or the titles that it may have, the best first
ReadSummits = Callable[[Sequence[str], Integers, int], Integers]  # cells, starts from 0, origin

COMMENT = r"#|(track|browser)(\s+\D|$)|@(HD|SQ|RG|PG|CO)\s"
# chr1:100-200 or chr1-100-200, perhaps with a strand, but no date
RANGE = re.compile(
    r"(?!\d{4}-\d\d-\d\d$)([^\s,;]+)[:-] ?(\d[\d,]{0,18}) ?[-–] ?(\d[\d,]{0,18})(?::([-+*.]))?"
)

_ROWS_JUDGED = 200
_NO_VALUE = {"+", "-", ".", "*", "?", "", "NA", "nan"}
_CONTIG = (
    "chrom chr chromosome seqnames seqname seqid contig chrname chromname chromosomename "
    "chromosomescaffoldname genoname scaffold peakchr peakchrom space"
)
_START = "chromstart start peakstart regionstart txstart genostart genestart startposition startpos"
_END = "chromend end peakend regionend txend genoend geneend endposition endpos stop"
_NAME = "name peakid geneid id peakname intervalid repname genestableid"
_STRENGTHS = "signalvalue foldenrichment enrichment signal meansignal peakheight logit", "score"
_UNIT = re.compile(r"(?<=.)(bp|(hg|mm|dm|grc[hm])\d\d?|[01]based)+$")  # as in "Start (hg19)"
_UNNAMED = re.compile(r"(unnamed|col|column|[vx])?\d*")
_ROW_NAMES = "", "unnamed0", "index", "x"
_LIKE_SUMMITS = (5, "region"), (6, "thickstart"), (9, "peak|summit|point|offset")


def _offset(cells: Sequence[str], starts: Integers, origin: int) -> Integers:
    return starts + whole_numbers(cells)


def _offset_from_one(cells: Sequence[str], starts: Integers, origin: int) -> Integers:
    return starts + whole_numbers(cells) - 1


def _position(cells: Sequence[str], starts: Integers, origin: int) -> Integers:
    return whole_numbers(cells) - origin


def _position_from_one(cells: Sequence[str], starts: Integers, origin: int) -> Integers:
    return whole_numbers(cells) - 1


def _middle_of_range(cells: Sequence[str], starts: Integers, origin: int) -> Integers:
    _, first, last, _ = split_ranges(cells)
    return (whole_numbers(first) + whole_numbers(last)) // 2


def split_ranges(cells: Sequence[str]) -> list[Sequence[str]]:
    """Return the contigs, starts, ends and strands. A cell that is no range stands as a start."""
    parts = (it.groups("") if (it := RANGE.fullmatch(c)) else ("?", c + " ", "", "") for c in cells)
    return list(zip(*parts, strict=True))


def _has_thick_part(rows: list[Cells]) -> bool:
    start, end, first, last = (_column(rows, index) for index in (1, 2, 6, 7))
    return bool(((start <= first) & (first <= last) & (last <= end)).all())


def _has_thick_base(rows: list[Cells]) -> bool:
    return _has_thick_part(rows) and bool((_column(rows, 7) - _column(rows, 6) == 1).all())


def _has_statistics(rows: list[Cells]) -> bool:
    """Tell a signal, p and q from three counts of reads, or the columns of a second interval."""
    counts = [tuple(cells[7:9]) for cells in rows if all(map(str.isdigit, cells[6:9]))]
    return 2 * len(counts) <= len(rows) or len(set(counts)) == 1


def _has_summits(rows: list[Cells]) -> bool:
    """Summits lie in their peaks, far from the edges and to either side. Counts do not."""
    given = [cells for cells in rows if not cells[9].startswith("-1")]
    offsets, widths = _column(given, 9), (_column(given, 2) - _column(given, 1)).clip(1)
    lean = abs(np.sign(offsets - widths // 2)[abs(offsets - widths // 2) > 1].sum())
    is_even = lean <= len(given) / 2 + 3 * len(given) ** 0.5
    is_too_little = len(given) < 20 or median(widths) < 4
    is_central = is_too_little or (is_even and 0.15 < median(offsets / widths) < 0.85)
    outside = int(((offsets < 0) | (offsets > widths)).sum())
    is_contig = len(given) > 1 and all(cells[9] == cells[0] for cells in given)
    return _has_statistics(rows) and is_central and outside <= len(given) / 20 and not is_contig


def _has_name_first(rows: list[Cells]) -> bool:
    """A contig that is a number is a chromosome's, and then BED would have a start there."""
    contigs, starts, ends = (_column(rows, index) for index in (1, 2, 3))
    has_strands = {cells[4] for cells in rows} <= set("+-.01")
    return bool(has_strands and ((contigs != 0) & (contigs < 100) & (starts <= ends)).all())


def _has_widths_from_one(rows: list[Cells]) -> bool:
    return bool((_column(rows, 3) == _column(rows, 2) - _column(rows, 1) + 1).all())


def _has_widths_and_offsets(rows: list[Cells]) -> bool:
    return _has_widths_from_one(rows) and bool((_column(rows, 4) <= _column(rows, 3)).all())


def _repeats_contig(rows: list[Cells]) -> bool:
    return any(cells[3] == cells[0] for cells in rows)


def _column(rows: list[Cells], index: int) -> Integers:
    return whole_numbers(["".join(cells[index : index + 1]) for cells in rows])


@dataclass(frozen=True)
class IntervalLayout:
    """The evidence for a layout, all of which must hold, and how it is read.

    `types` is a pattern for the start of most rows, with a letter for each cell: w for a whole
    number, n for another number, s for a strand or a missing value, r for a range, t for text.
    """

    name: str
    titles: str = ""  # that the header must have, in lower case and with letters and digits only
    types: str = ""
    mark: str = ""  # a pattern for the file's name, its titles, or a line above the rows
    check: Callable[[list[Cells]], bool] | None = None

    origin: int = 0  # the number of a contig's first base
    contig: Column = 0
    start: Column = 1  # None: `contig` holds ranges
    end: Column = 2
    label: Column = None
    strand: Column = None
    strengths: tuple[Column, ...] = ()  # the first of two at most that varies counts
    summits: tuple[tuple[Column, ReadSummits], ...] = ()  # the first that lies in the peaks counts


_TABLE = IntervalLayout(
    "a table",
    contig=_CONTIG,
    start=_START,
    end=_END,
    label=_NAME,
    strand="strand",
    strengths=_STRENGTHS,
    summits=(
        ("abssummit", _position_from_one),
        ("summit peaksummit summitpos summitposition", _position),
        ("peak relsummit summitoffset offset pointsource summit peaksummit", _offset),
    ),
)
_FROM_ONE = replace(_TABLE, origin=1)
_HOMER = replace(_FROM_ONE, name="HOMER", strengths=("normalizedtagcount peakscore stat", "score"))
_BED6 = IntervalLayout("BED", types=".ww..s", label=3, strand=5, strengths=(4,))
_BROAD = replace(_BED6, name="broadPeak", types=".ww..s[wn][wns]{2}", strengths=(6, 4))
_NARROW = replace(_BROAD, name="narrowPeak", types=_BROAD.types + "[wn]", summits=((9, _offset),))
_NAME_FIRST = IntervalLayout(
    "SAF or HOMER", origin=1, label=0, contig=1, start=2, end=3, strand=4, strengths=(5,)
)
_BY_WIDTH = IntervalLayout("a table without its header", check=_has_widths_from_one, origin=1)
_MACS = replace(_BY_WIDTH, name="MACS 2 or 3", strengths=(7,))
_RANGES = IntervalLayout("ranges", origin=1, start=None, end=None, strengths=_STRENGTHS)

# For a header that names a contig, a start and an end. The first layout that fits is taken.
TITLED = (
    replace(
        _FROM_ONE,
        name="MACS 1.4",
        titles="length summit tags foldenrichment",
        summits=(("summit", _offset_from_one),),
    ),
    replace(_FROM_ONE, name="MACS 2 or 3", titles="pileup foldenrichment"),
    replace(_FROM_ONE, name="MACS 2 or 3", titles="abssummit"),
    replace(_HOMER, titles="strand normalizedtagcount"),
    replace(_HOMER, titles="strand peakscore focusratioregionsize"),
    replace(_HOMER, titles="strand stat parentfiles"),
    replace(_HOMER, mark=r"(?m)^# ?HOMER|\(cmd ?=|peakid chr start end strand"),
    replace(_FROM_ONE, name="SAF or featureCounts", mark="geneid chr start end strand"),
    replace(_FROM_ONE, name="DiffBind", titles="conc fold", strengths=("conc",)),
    replace(_FROM_ONE, name="GRanges", titles="seqnames"),
    replace(_FROM_ONE, name="GFF", titles="seqid source type"),
    replace(_FROM_ONE, name="GFF", titles="seqname source feature"),
    replace(_FROM_ONE, name="BioMart", titles="chromosomescaffoldname"),
    replace(_FROM_ONE, name="BioMart", titles="chromosomename startposition"),
    replace(_FROM_ONE, mark=r"(?i)start\W{0,3}1.based"),
    replace(_TABLE, name="bioframe's narrowPeak", titles="relsummit", strengths=("fc", "score")),
    _TABLE,
)

# For any other table, after its row names.
UNTITLED = (
    IntervalLayout(
        "GFF",
        types="..[^w]ww.s[sw]",
        origin=1,
        start=3,
        end=4,
        label=8,
        strand=6,
        strengths=(5,),
    ),
    IntervalLayout("interval list", types=".wws", mark=r"(?m)^@SQ\s", origin=1, label=4, strand=3),
    replace(_NAME_FIRST, types="t.ww[sw]", check=_has_name_first),
    replace(_NAME_FIRST, types="..ww[sw]", mark=r"(?m)^# ?HOMER|\.saf(\.gz)?$"),
    # R appends digits to a row name that recurs, so Seurat repeats the range as it was.
    replace(_RANGES, types=".{7}r", mark="pvaladj cluster gene", contig="gene"),
    replace(_RANGES, types="r"),
    replace(
        _MACS,
        name="MACS 1.4",
        types=".wwwww[wn]{2,3}$",
        check=_has_widths_and_offsets,
        summits=((4, _offset_from_one),),
    ),
    replace(_MACS, types=".wwww[wn]{4}", summits=((4, _position),)),
    replace(_MACS, types=".www[wn]{4}t", strengths=(6,), label=8),
    replace(_BY_WIDTH, name="GRanges", types=".wwws", strand=4),
    IntervalLayout(
        "SEACR", types=".ww[wn][wn]r", strengths=(4, 3), summits=((5, _middle_of_range),)
    ),
    replace(_BED6, name="gappedPeak", types=".ww..s[ws]{2}.w..[wn]{3}", strengths=(12, 4)),
    replace(_NARROW, mark=r"(?im)type=narrowPeak|\.(narrow|region)Peak(\.(b?gz|bz2|xz|bb))?$"),
    replace(_BROAD, mark=r"(?i)[=.]broadPeak\b"),
    replace(_BED6, types=".ww..sww", check=_has_thick_base, summits=((6, _position),)),
    replace(_BED6, types=".ww..sww", check=_has_thick_part),
    replace(_NARROW, check=_has_summits),
    replace(_BROAD, check=_has_statistics),
    replace(_BED6, types=".ww..s[wn]$", strengths=(4, 6)),
    _BED6,
    IntervalLayout("two BED3 from bedtools", types=".ww.[wn]{2}", check=_repeats_contig),
    IntervalLayout("BED", types=".ww([^wn][wn]|[wn][wn]$)", label=3, strengths=(4,)),
    IntervalLayout("BED", types=".ww([^wn]|.$)", label=3),
    IntervalLayout("BED", types=".ww"),
)

_OTHER_FORMATS = {
    r"##fileformat=VCF|#CHROM\sPOS\s": "VCF; give it to the variants command, or convert it to BED",
    r"(fixed|variable)Step\s": "a wiggle track; call peaks first",
    r"\A>": "FASTA; give the coordinates of the sequences, as BED",
    r"\S+\s\d+\s\S+\s\d+\s\d+\s(\d+[MIDNSHP=X])+\s": "SAM; call peaks from the reads first",
    r"@\S+.*\n[ACGTN]+$": "FASTQ; align the reads and call peaks first",
    r"\s*<(!DOCTYPE|html|\?xml)": "a web page; download the file itself",
}


def _type(cell: str) -> str:
    if cell in _NO_VALUE:
        return "s"
    if whole_number(cell) is not None:
        return "w"
    if NUMBER.fullmatch(cell) or cell.lower() == "inf":
        return "n"
    return "r" if RANGE.fullmatch(cell) else "t"


def _types(cells: Cells) -> str:
    return "".join(map(_type, cells[:16]))


def _titles(header: Cells) -> Cells:
    """R turns other signs into points, and HOMER adds its command in brackets."""
    header = ["unnamed" if it == "#NAME?" else it for it in header]  # Excel's, for -log10(pvalue)
    titles = [re.sub(r"\W|_", "", re.split(r"\W\Wcmd\b", title.lower())[0]) for title in header]
    bare = [_UNIT.sub("", title[:100]) for title in titles]
    uses = Counter(bare)  # a table may give two assemblies
    titles = [it if uses[it] == 1 else title for it, title in zip(bare, titles, strict=True)]
    is_narrow = "signalvalue" in titles or "peak" in titles[9:11]
    return ["name" if title == "peak" and not is_narrow else title for title in titles]


def _find(column: Column, titles: Cells) -> int | None:
    if not isinstance(column, str):
        return column
    return next((titles.index(title) for title in column.split() if title in titles), None)


def column_titled(table: Table, titles: str) -> int | None:
    return _find(titles, _titles(table.header))


def is_header(cells: Cells) -> bool:
    titles = _titles(cells)
    return all(_find(column, titles) is not None for column in (_CONTIG, _START, _END))


def is_row(cells: Cells) -> bool:
    """featureCounts lists all the exons of a gene in one cell."""
    return bool(re.match(".{1,3}ww|.*r", _types([cell.split(";")[0] for cell in cells[:16]])))


def refuse_other_formats(table: Table) -> None:
    lines = [line for _, line in table.above] + ["\t".join(it) for _, it in table.sample[:3]]
    for pattern, look in _OTHER_FORMATS.items():
        if re.search(f"(?im)^(?:{pattern})", "\n".join(line[:500] for line in lines)):
            raise ScanError(f"{table.path} holds no regions: it looks like {look}")


def find_layout(table: Table, rows: list[Cells], contigs: Container[str]) -> IntervalLayout:
    """Return the layout of some rows of a table, with an index or None for each column."""
    rows, titles = rows[:_ROWS_JUDGED], _titles(table.header)
    marks = "\n".join([table.path.name, " ".join(titles), *(it[:500] for _, it in table.above)])
    if titles[:1] == [""] and not rows[0][0].isdigit() and rows[0][0] in contigs:
        titles = titles[1:]  # there are no row names: the header lacks its last title
    titled = _titled(titles, rows, marks) if is_header(table.header) else None
    if titled and _has_positions(titled, rows) and not _may_continue_as_bed(titled, titles):
        return _with_bed_columns(table, titled, titles, rows) if "v5" in titles else titled
    if not titles and _may_be_numbered(rows):
        raise ScanError(
            f"{table.path}: the first column may hold contigs or row numbers; "
            "add a header that names the columns chrom, start and end"
        )
    has_row_names = bool(titles) and titles[0] in _ROW_NAMES and not RANGE.fullmatch(rows[0][0])
    for skipped in (1, 0) if has_row_names else (0, 1):
        if layout := _untitled(table, [cells[skipped:] for cells in rows], marks, contigs):
            return _resolved(layout, titles, skipped)
    if (column := _types(rows[0]).find("r")) >= 0:
        return _resolved(replace(_RANGES, contig=column), titles, 0)
    named = table.header or (rows[0] if set(_types(rows[0])) <= {"t", "s"} else [])
    if named and not titled and named[0] not in contigs and rows[0] is table.sample[0][1]:
        raise ScanError(
            f"{table.path} holds no regions: it begins with {first_few([*filter(None, named)])}; "
            "give BED, or a table whose header names chrom, start and end"
        )
    return titled or IntervalLayout("BED")  # which refuses the first faulty row


def _may_continue_as_bed(layout: IntervalLayout, titles: Cells) -> bool:
    """After BED's first three, columns may have no real titles, or a summit of another title."""
    first = int(titles[0] in _ROW_NAMES)
    if (layout.origin, layout.contig, layout.start, layout.end) != (0, first, first + 1, first + 2):
        return False
    rest = titles[first + 3 :]
    has_summit = any(re.search(like, "".join(rest[at - 3 : at - 2])) for at, like in _LIKE_SUMMITS)
    return not layout.summits and (has_summit or all(map(_UNNAMED.fullmatch, rest)))


def _with_bed_columns(
    table: Table, layout: IntervalLayout, titles: Cells, rows: list[Cells]
) -> IntervalLayout:
    """ChIPseeker and GRanges keep a BED file's further columns, which R calls V4, V5 and so on."""
    assert isinstance(layout.start, int) and isinstance(layout.end, int)
    kept = [at for at, title in enumerate(titles) if re.fullmatch(r"v\d+", title)]
    if titles[kept[0]] != "v4" or layout.summits or min(map(len, rows)) <= kept[-1]:
        return layout
    starts, ends = _column(rows, layout.start) - layout.origin, _column(rows, layout.end)
    bed = [
        ["chr", str(start), str(end), *(cells[at] for at in kept)]
        for start, end, cells in zip(starts, ends, rows, strict=True)
    ]
    rest = _resolved(
        _untitled(table, bed, table.path.name, ()) or IntervalLayout("BED"), [], kept[0] - 3
    )
    return replace(layout, label=rest.label, strengths=rest.strengths, summits=rest.summits)


def _may_be_numbered(rows: list[Cells]) -> bool:
    """In `1 2 1000 1200`, R's row number and a contig look like a contig and a start."""
    numbers, contigs, starts, ends = (_column(rows, index) for index in range(4))
    counts_up = len(rows) > 1 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    fit = (contigs > 0) & (contigs < 100) & (starts >= 0) & (starts <= ends)
    return bool(counts_up and fit.all())


def _titled(titles: Cells, rows: list[Cells], marks: str) -> IntervalLayout:
    fitting = (it for it in TITLED if {*it.titles.split()} <= {*titles})
    layout = _resolved(next(it for it in fitting if re.search(it.mark, marks)), titles, 0)
    assert isinstance(layout.start, int) and isinstance(layout.end, int)
    starts, ends = _column(rows, layout.start), _column(rows, layout.end)
    # A column of widths shows the origin, whatever has been done to the table since it was made.
    if (width := _find("width length", titles)) is not None:
        excess = set((_column(rows, width) - (ends - starts)).tolist())
        layout = replace(layout, origin=excess.pop()) if excess in ({0}, {1}) else layout
    starts -= layout.origin
    for column, read in layout.summits:
        assert isinstance(column, int)
        cells = ["".join(row[column : column + 1]) for row in rows]
        summits, given = read(cells, starts, layout.origin), whole_numbers(cells) >= 0
        if 2 * ((starts <= summits) & (summits < ends)).sum() > given.sum():
            return replace(layout, summits=((column, read),))
    return replace(layout, summits=())


def _has_positions(layout: IntervalLayout, rows: list[Cells]) -> bool:
    ends = [it for it in (layout.start, layout.end) if isinstance(it, int)]
    cells = (["".join(row[it : it + 1]).partition(";")[0] for it in ends] for row in rows)
    return any(set(_types(two)) <= {"w", "n"} for two in cells)


def _untitled(
    table: Table, rows: list[Cells], marks: str, contigs: Container[str]
) -> IntervalLayout | None:
    types = [_types(cells) for cells in rows]
    # A range may only name the row, or be a contig's name as `bedtools getfasta` makes them.
    names_row = types[0].startswith("rtww") and rows[0][0].startswith(rows[0][1])
    if names_row or (types[0].startswith("r") and rows[0][0] in contigs):
        types = ["t" + it[1:] for it in types]
    has_doubt = False
    for layout in UNTITLED:
        fitting = [row for row, it in zip(rows, types, strict=True) if re.match(layout.types, it)]
        if 2 * len(fitting) < len(rows) or not re.search(layout.mark, marks):
            continue
        if layout.check and not layout.check(fitting):
            has_doubt |= layout.name == "narrowPeak" and (_column(fitting, 9) >= 0).mean() > 0.9
            continue
        if has_doubt:
            logger.warning(
                f"{table.path}: column 10 could be a count or a summit, and is not used; "
                "if it is narrowPeak's summit, end the file's name in .narrowPeak"
            )
        return layout
    return None


def _resolved(layout: IntervalLayout, titles: Cells, skipped: int) -> IntervalLayout:
    def index(column: Column) -> int | None:
        return column + skipped if isinstance(column, int) else _find(column, titles)

    return replace(
        layout,
        contig=index(layout.contig),
        start=index(layout.start),
        end=index(layout.end),
        label=index(layout.label),
        strand=index(layout.strand),
        strengths=tuple(map(index, layout.strengths)),
        summits=tuple((index(it), read) for it, read in layout.summits if index(it) is not None),
    )
