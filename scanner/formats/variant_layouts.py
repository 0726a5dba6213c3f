"""The layouts of tables of variants, and recognising one by its header or its columns' types."""

import re
from collections.abc import Callable
from typing import NamedTuple

from scanner.core.errors import first_few
from scanner.formats.delimited import NUMBER, Cells, whole_number
from scanner.formats.vcf import Order

_MAX_COLUMNS = 1000  # that are looked at

# A column's titles, the most trusted first. They are patterns for a title's letters and digits.
_BUILD = r"(hg|b|build|grch)\d\d"
_CHROM = (
    "chr(om(osome)?)? (chr|chromosome)(scaffold)?(name|id) (snp|variant)chr(om(osome)?)? "
    f"seqnames? contig (chr|chrom|chromosome){_BUILD}"
)
_POS = (
    r"pos(ition)? bp basepair(location|position)? (chr|chrom|bp|snp|variant)pos(ition)? "
    rf"pos(ition)?bp ps genpos pos0 (pos|position|bp){_BUILD}|{_BUILD}(pos|position) "
    "loc(ation)? coord(inate)?"
)
_START = "(chrom(osome)?)?(scaffoldposition)?start startpos(ition)?"
_END = "(chrom(osome)?)?(scaffoldposition)?end endpos(ition)? stop"
_ID = (
    "id snp rsids? rs(number)? snp(id|name) marker(name|id)? variant(id|name)? varid "
    "name predictor chr(om(osome)?)?(pos(ition)?|bp)(id)? cptid locus"
)
_REF = "ref(erence)?(genome)?(allele|base)? alleleref"
_ALT = "alt(ernate|ernative)?(allele|base)?s? alt1 allelealt (var(iant)?|mut(ant|atedto)?)allele"
_EFFECT = "(effect|eff|tested|coded|risk|assessed|inc)allele ea a1effect"
_OTHER = "(other|noneffect|noneff|noncoded|nonrisk|dec|baseline)allele nea oa a2other"
_JOINED = "(variant)?alleles"
_BOTH = "ean?[eo]a (effect|risk)(allele)?(other|noneffect|nonrisk)alleles?"  # in one cell
# PheWeb, FinnGen and GBMI; Pan-UK Biobank; the eQTL Catalogue
_EFFECT_OF_ALT = ".*sebeta betameta(hq)? moleculartraitid"


class VariantLayout(NamedTuple):
    name: str
    ref: str  # or the allele that stands in its place until the genome decides
    alt: str
    order: Order
    effect: str = ""
    sign: str = ""  # a column that only this layout has
    begins: str = ""  # a pattern for its titles, with spaces between them
    chrom: str = _CHROM
    pos: str = _POS
    id: str = _ID
    strand: str = ""  # of the alleles
    titles: str = ""  # of a layout with no header; "…" is any further columns
    contig_codes: dict[str, str] = {}  # noqa: RUF012


def _with_effect(name: str, effect: str, other: str, sign: str = "") -> VariantLayout:
    return VariantLayout(name, other, effect, Order.UNKNOWN, effect, sign)


def _untitled(name: str, titles: str, order: Order = Order.PROVISIONAL) -> VariantLayout:
    return VariantLayout(name, "ref alleles", "alt alleles", order, strand="strand", titles=titles)


_GWAS_SSF = _with_effect("GWAS-SSF", "effectallele", "otherallele", "basepairlocation")._replace(
    contig_codes={"25": "MT"}
)

# Others write this header too, with A1 as the effect allele. The genome tells them apart.
LIKE_MUNGED = _with_effect("summary statistics", "a1", "a2")._replace(
    begins="snp chr bp a1 a2(?!.*(a1|mtag))"
)

# The first that fits is taken.
LAYOUTS = (
    _with_effect("a harmonised GWAS Catalog file", "hmeffectallele", "hmotherallele")._replace(
        chrom="hmchrom", pos="hmpos", id=f"hmrsid {_ID}", contig_codes=_GWAS_SSF.contig_codes
    ),
    _with_effect(
        "a harmonised PGS Catalog file", "effectallele", "otherallele hminferotherallele", "hmpos"
    )._replace(chrom="hmchr", pos="hmpos", id=f"hmrsid {_ID}"),
    _GWAS_SSF,
    VariantLayout("PLINK 2's associations", "ref", "alt alt1", Order.PROVISIONAL, effect="a1"),
    VariantLayout("summary statistics", _REF, _ALT, Order.PROVISIONAL, effect=_EFFECT),
    _with_effect("summary statistics", _EFFECT, f"{_OTHER} a2 allele2 {_REF} {_ALT}"),
    _with_effect("GWAMA's results", "referenceallele", "otherallele"),
    VariantLayout("summary statistics", _BOTH, _BOTH, Order.UNKNOWN, _BOTH),
    VariantLayout(
        "a biobank's or catalogue's results", "ref", "alt", Order.STATED, "alt", _EFFECT_OF_ALT
    ),
    VariantLayout(
        "ClinVar's summary", "referenceallelevcf", "alternateallelevcf", Order.STATED
    )._replace(pos="positionvcf"),
    VariantLayout("a mutation annotation file (MAF)", _REF, "tumorseqallele2", Order.STATED),
    VariantLayout("a table of variants", _REF, _ALT, Order.STATED),
    _with_effect("SAIGE's results", "allele2", "allele1", "afallele2 acallele2"),
    _with_effect("METAL's results", "allele1", "allele2", "direction stderr freq1 markername"),
    _with_effect("BOLT-LMM's, REGENIE's or GEMMA's results", "allele1 a1", "allele0 a0"),
    _with_effect("SNPTEST's results", "alleleb", "allelea"),
    LIKE_MUNGED,
    _with_effect("PLINK's, GCTA's or LDSC's results", "a1", "a2 omitted ax"),
    VariantLayout(
        "a table of variants", "allele1 major(allele)?", "allele2 minor(allele)?", Order.UNKNOWN
    ),
    VariantLayout("a table of variants", _JOINED, _JOINED, Order.PROVISIONAL, strand="strand"),
    VariantLayout("summary statistics", "", "", Order.PROVISIONAL, effect=f"{_EFFECT} a1"),
    VariantLayout("a list of identifiers", "", "", Order.PROVISIONAL),
    _untitled("BED or ANNOVAR's input", "chr start end ref alt id …"),
    _untitled("BED", "chr start end id ref alt …"),
    _untitled("BED", "chr start end id score strand ref alt …"),
    _untitled("BEDOPS's vcf2bed", "chr start end id score ref alt …"),
    _with_effect("PLINK's .bim", "a1", "a2")._replace(titles="chr id cm pos a1 a2"),
    _untitled("VEP's input", "chr start end alleles strand id …"),
    _untitled("BED", "chr start end id alleles …"),
    _untitled("ChromBPNet's list", "chr pos ref alt id …"),
    _untitled("a VCF's first columns", "chr pos id ref alt …", Order.STATED),
    _untitled("ChromBPNet's PLINK 2 list", "chr id pos ref alt"),
    _with_effect("PRS-CS's weights", "a1", "a2")._replace(titles="chr id pos a1 a2 beta"),
    _untitled("a list of variants", "id chr pos ref alt …", Order.UNKNOWN),
    VariantLayout("a list of identifiers", "", "", Order.PROVISIONAL, titles="variant …"),
)

# GTEx's chr1_13550_G_A_b38, gnomAD's 1-13550-G-A, and 1:13550:G:A or just 1:13550.
PLACE_IN_ID = re.compile(
    r"(?P<chrom>chr\w{1,40}?|\d{1,2}[LR]?|[XYZWM]|MT|[IVX]{1,5})[:_-](?P<pos>\d{1,12})"
    r"([:_-]?(?P<ref>[ACGT]++)[:_/>-](?P<alt>[ACGT]++))?([:_][a-z][\w:]{0,30})?",
    re.IGNORECASE | re.ASCII,
)
BASES = re.compile("[ACGT]+", re.IGNORECASE | re.ASCII)
_ALLELE = re.compile(r"[ACGTN]++(,[ACGTN*]++)*+|[-.0*IDR]|<.*>", re.IGNORECASE)
_ALLELES = re.compile(r"[ACGT-]++([/>][ACGT-]++)++", re.IGNORECASE)


def _has_alleles(identifier: str) -> bool:
    return bool((match := PLACE_IN_ID.fullmatch(identifier)) and match["ref"])


def _is_position(cell: str) -> bool:
    return whole_number(cell.removeprefix("-")) is not None  # PLINK negates those to leave out


_TYPES: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(["pos", "start", "end"], _is_position),
    **dict.fromkeys(["ref", "alt", "a1", "a2"], _ALLELE.fullmatch),
    "chr": re.compile(r"(?!rs\d)").match,
    "alleles": _ALLELES.fullmatch,
    **dict.fromkeys(["cm", "beta"], NUMBER.fullmatch),
    "strand": {"+", "-", ".", "1", "-1"}.__contains__,
    "variant": _has_alleles,
}
_ANY_TITLE = re.compile(
    "|".join(
        {_START, _END}.union(*((it.ref, it.alt, it.chrom, it.pos, it.id) for it in LAYOUTS)) - {""}
    ).replace(" ", "|")
)


class Columns(NamedTuple):
    """Where a table has each thing, if it has it."""

    layout: VariantLayout
    chrom: int | None
    start: int | None  # without it, `place` holds the position
    end: int | None
    origin: int  # what `start` counts from
    id: int | None
    place: int | None  # identifiers that hold a position, and perhaps alleles
    ref: int | None  # without it, `place` holds the alleles
    alt: int | None
    effect: int | None
    strand: int | None


def is_row(cells: Cells) -> bool:
    cells = cells[:_MAX_COLUMNS]
    if any(map(_has_alleles, cells)):
        return True
    alleles = sum(bool(_ALLELE.fullmatch(it)) + 2 * bool(_ALLELES.fullmatch(it)) for it in cells)
    return alleles >= 2 and any(NUMBER.fullmatch(it) or PLACE_IN_ID.fullmatch(it) for it in cells)


def is_header(cells: Cells) -> bool:
    known = sum(bool(_ANY_TITLE.fullmatch(_plain(cell))) for cell in cells[:_MAX_COLUMNS])
    return known >= 2 and not is_row(cells)


def _plain(title: str) -> str:
    """Drop a remark in brackets, but for an origin or another unit, and TwoSampleMR's ending."""
    title = title[:200].lower()
    if re.match(r"(pos|bp).*\b(0|zero).(based|indexed)", title):
        return "pos0"
    return re.sub(r"(?<=\w) ?\((?![kcm][bm]\b).*\)$|\.(exposure|outcome)$|[\W_]", "", title)


def find_columns(header: Cells, sample: list[Cells]) -> Columns:
    """Raise a ValueError, to follow the file's name, if no layout fits."""
    titles = [*map(_plain, header[:_MAX_COLUMNS])]
    is_titled = is_header(header) or bool(_matches(titles, _ID))
    for layout in LAYOUTS:
        if bool(layout.titles) == is_titled:
            continue
        its = titles if is_titled else _titles_by_type(layout, header[:1] == [""], sample)
        if its and (columns := _columns(layout, its, sample)):
            return columns
    raise ValueError(_refusal(titles if is_titled else [], sample))


def _matches(titles: Cells, patterns: str) -> list[list[int]]:
    """Return the columns of each pattern that has any."""
    found = (
        [index for index, title in enumerate(titles) if re.fullmatch(pattern, title)]
        for pattern in patterns.split()
    )
    return [*filter(None, found)]


def _titles_by_type(layout: VariantLayout, has_row_names: bool, sample: list[Cells]) -> Cells:
    """Return the layout's titles, if in nine rows of ten every cell is of its column's type."""
    titles = [""] * has_row_names + layout.titles.removesuffix("…").split()
    needed = len(" ".join(titles).removesuffix(" id").removesuffix(" strand").split(" "))

    def fits(cells: Cells) -> bool:
        return (
            len(cells) >= needed
            and (layout.titles.endswith("…") or not any(cells[len(titles) :]))
            and all(
                _TYPES[it](cell) for it, cell in zip(titles, cells, strict=False) if it in _TYPES
            )
        )

    fitting = [*filter(fits, sample)]
    alleles = [
        at for at, it in enumerate(titles) if it in ("ref", "alt", "a2", "alleles", "variant")
    ]
    has_bases = any(BASES.search(cells[at]) for cells in fitting for at in alleles)
    return titles if has_bases and len(fitting) >= 0.9 * len(sample) else []


def _has_titles(layout: VariantLayout, titles: Cells) -> bool:
    needed = filter(None, (layout.sign, layout.ref, layout.alt, layout.effect))
    begins = re.match(layout.begins, " ".join(titles))
    return bool(begins) and all(_matches(titles, patterns) for patterns in needed)


def _columns(layout: VariantLayout, titles: Cells, sample: list[Cells]) -> Columns | None:
    def cells(index: int) -> Cells:
        return [row[index] for row in sample if index < len(row)]

    def find(patterns: str) -> int | None:
        found = next(iter(_matches(titles, patterns)), [])
        if len({tuple(it.upper().removeprefix("CHR") for it in cells(at)) for at in found}) > 1:
            raise ValueError(
                f"has the columns {first_few([titles[at] for at in found])}, which differ, and any "
                "could be meant; keep one of them"
            )
        return found[0] if found else None

    if not _has_titles(layout, titles):
        return None
    ref, alt, effect, strand, chrom = map(
        find, (layout.ref, layout.alt, layout.effect, layout.strand, layout.chrom)
    )
    ids = [at for found in _matches(titles, layout.id) for at in found]
    place = next((at for at in ids if any(map(_has_alleles, cells(at)))), None)
    if ref is None and place is None:
        return None

    start, end, origin = find(layout.pos), None, 1
    if start is not None and _matches(titles, _START) and not any(map(_is_position, cells(start))):
        start = None  # a location such as "intron"
    if chrom is None:
        start = None
    elif start is not None:
        origin = int(titles[start] != "pos0")
    elif (first := find(_START)) is not None and ref is not None and alt is not None:
        last = find(_END)
        if last is not None and (found := _origin(sample, first, last, ref, alt)) is not None:
            start, end, origin = first, last, found
    if start is None and place is None:
        place = next((at for at in ids if any(map(PLACE_IN_ID.fullmatch, cells(at)))), None)
        if place is None:
            return None
    name = next((at for at in ids if at != start), None)
    return Columns(layout, chrom, start, end, origin, name, place, ref, alt, effect, strand)


def split_alleles(ref: str, alt: str, in_one_cell: bool) -> tuple[str, str]:
    if in_one_cell:
        ref, _, alt = ref.replace(">", "/").partition("/")
        alt = alt.replace("/", ",")
    return ref, alt


def _origin(sample: list[Cells], *columns: int) -> int | None:
    """BED gives a single base as 99 to 100, and ANNOVAR as 100 to 100."""
    single_bases, others = set[int](), set[int]()
    for cells in sample:
        if len(cells) > max(columns):
            start, end = (whole_number(cells[it]) for it in columns[:2])
            ref, alt = split_alleles(cells[columns[2]], cells[columns[3]], columns[2] == columns[3])
            if start is not None and end is not None and BASES.fullmatch(ref):
                is_single = len(ref) == 1 and BASES.fullmatch(alt) and len(alt) == 1
                (single_bases if is_single else others).add(len(ref) - (end - start))
    origins = single_bases or others or {1}
    return origins.pop() if origins in ({0}, {1}) else None


def _refusal(titles: Cells, sample: list[Cells]) -> str:
    def has(patterns: str) -> bool:
        return bool(_matches(titles, patterns))

    named = "give it a header that names chrom, pos (from 1), ref and alt"
    if not titles:
        first = sample[0] if sample else []
        if len(first) >= 3 and all(map(_is_position, first[1:3])):
            return f"looks like BED, but has no alleles that fit its starts and ends; {named}"
        if first and re.fullmatch(r"rs\d+", first[0]):
            return f"looks like a list of rs numbers, which are not looked up; {named}"
        return f"is no VCF, BCF or known table of variants; {named}"
    fitting = (it for it in LAYOUTS if it.ref and not it.titles and _has_titles(it, titles))
    if (layout := next(fitting, None)) is None:
        if has("strongestsnpriskallele"):
            return (
                "looks like the GWAS Catalog's associations, which name only the risk allele; add "
                "the columns effect_allele and other_allele, or give the study's summary statistics"
            )
        if has(f"{_EFFECT} a1"):
            return (
                "looks like association results with one allele, as PLINK's .assoc.linear has; add "
                "the other as a column other_allele, or give the .bim"
            )
        return (
            "has no two columns that name alleles; call them ref and alt, effect_allele and "
            "other_allele, or allele1 and allele2"
        )
    if has(_CHROM) and has(_START):
        return (
            f"looks like {layout.name}, but no end shows whether start counts from 0, as in BED, "
            "or from 1, as in ANNOVAR's input; call it pos0 or pos"
        )
    return (
        f"looks like {layout.name}, but has no chromosomes and positions, and rs numbers are not "
        "looked up; add the columns chrom and pos"
    )
