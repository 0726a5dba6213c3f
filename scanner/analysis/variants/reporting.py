"""The effect of every allele on each factor's binding, as a table or an annotated VCF."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from scanner.analysis.variants.effects import Allele, Effect, ScoredRecord, score_batches
from scanner.analysis.variants.matching import Matcher
from scanner.core.errors import ScanError, UsageError, require_choice
from scanner.core.paths import PathLike, Source, is_frame, listed, safe_name
from scanner.core.progress import with_progress
from scanner.core.threads import thread_count
from scanner.core.version import VERSION
from scanner.engines.base import create_engine
from scanner.formats.tsv import (
    Columns,
    Row,
    checked_output,
    data_frame,
    held_back,
    input_stream,
    is_stream,
    table_text,
    write_text,
)
from scanner.formats.variant_tables import open_variants
from scanner.formats.vcf import (
    FIXED_COLUMNS,
    INFO,
    Record,
    Variants,
    declaration,
    has_fixed_columns,
)
from scanner.genome.assemblies import choose_assembly, notice_other_species
from scanner.genome.references import open_genome
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.model import join_factors

if TYPE_CHECKING:
    from pandas import DataFrame

_SCORE, _DELTA = ".6g", "z.6f"
COLUMNS: Columns = {
    "chrom": ("str", ""),
    "pos": ("int64", "d"),
    "id": ("str", ""),
    "ref": ("str", ""),
    "alt": ("str", ""),
    "tf": ("str", ""),
    "ref_score": ("float64", _SCORE),
    "alt_score": ("float64", _SCORE),
    "delta": ("float64", _DELTA),
    "status": ("str", ""),
}
_EFFECT_COLUMN = {"effect_allele": ("str", "")}  # last, and only for a file that names one

_STATUS, _EFFECT_ALLELE = "TFBS_STATUS", "TFBS_EFFECT_ALLELE"
_FIELDS = {
    "REF": (_SCORE, "binding score of the reference allele"),
    "ALT": (_SCORE, "binding score of the alternate allele"),
    "DELTA": (_DELTA, "logit of the alternate allele minus that of the reference"),
}


def table_rows(scored: list[ScoredRecord], names: list[str], with_effect_allele: bool) -> list[Row]:
    return [
        (record.chrom, record.pos, record.id, record.ref, alt, name, *effect, status)
        + (record.effect_allele,) * with_effect_allele
        for record, alleles in scored
        for alt, status, effects in alleles
        for name, effect in zip(names, effects, strict=True)
    ]


class Annotator:
    """Adds three fields for each model, with a value for each ALT, in place of any earlier ones."""

    def __init__(self, names: list[str]) -> None:
        self._names = [re.sub(r"[^A-Za-z0-9_.]", "_", name) for name in names]
        if len(set(self._names)) < len(names):
            raise ScanError(f"two of {', '.join(names)} would share INFO fields; write a .tsv")
        self._keys = [f"TFBS_{name}_{field}" for name in self._names for field in _FIELDS]
        self._forms = [form for form, _ in _FIELDS.values()] * len(names)
        self._replaced = {_STATUS, *self._keys, ".", ""}

    def text(self, vcf: Variants, batches: Iterable[list[ScoredRecord]]) -> Iterator[str]:
        if not has_fixed_columns(vcf.columns):
            raise ScanError("the columns after ALT are not QUAL, FILTER and INFO; write a .tsv")
        header = self._header(vcf)
        for scored in batches:
            yield header + "".join(self._line(*each) for each in scored)
            header = ""
        yield header

    def _header(self, vcf: Variants) -> str:
        def is_kept(line: str) -> bool:
            info = declaration(line, "INFO").get("ID")
            return not (line.startswith("##fileformat") or info in self._replaced)

        def declared(key: str, kind: str, meaning: str, number: str = "A") -> str:
            source = f'Source="tfbs-scan",Version="{VERSION}"'
            return f'##INFO=<ID={key},Number={number},Type={kind},Description="{meaning}",{source}>'

        version = [line for line in vcf.meta if line.startswith("##fileformat")][:1]
        meanings = [f"{name} {text}" for name in self._names for _, text in _FIELDS.values()]
        lines = [
            *(version or ["##fileformat=VCFv4.2"]),
            *filter(is_kept, vcf.meta),
            declared(_STATUS, "String", "ok, or why the allele has no binding score"),
            *(declared(key, "Float", it) for key, it in zip(self._keys, meanings, strict=True)),
        ]
        if vcf.has_effect_allele:
            lines.append(declared(_EFFECT_ALLELE, "String", "the table's effect allele", "1"))
        lines.append("\t".join([*FIXED_COLUMNS, *vcf.columns[INFO + 1 :]]))
        return "\n".join(lines) + "\n"

    def _line(self, record: Record, alleles: list[Allele]) -> str:
        fields = [field or "." for field in record.fields or _fields_of_row(record)]
        if record.fields and fields[3] != record.ref:
            # The genome has this line's ALT. Genotypes refer to the line, so the scores do too.
            alleles = [it._replace(effects=[*map(_reversed, it.effects)]) for it in alleles]
        fields += ["."] * (len(FIXED_COLUMNS) - len(fields))
        info = [it for it in fields[INFO].split(";") if it.partition("=")[0] not in self._replaced]
        info.append(f"{_STATUS}={','.join(allele.status for allele in alleles)}")
        if record.effect_allele and record.effect_allele.isalpha():
            info.append(f"{_EFFECT_ALLELE}={record.effect_allele}")
        values = ([value for effect in allele.effects for value in effect] for allele in alleles)
        if any(allele.effects[0][0] is not None for allele in alleles):
            for key, form, *each in zip(self._keys, self._forms, *values, strict=True):
                cells = ["." if value is None else format(value, form) for value in each]
                info.append(f"{key}={','.join(cells)}")
        fields[INFO] = ";".join(info)
        return "\t".join(fields) + "\n"


def _fields_of_row(record: Record) -> list[str]:
    cells = record.chrom, str(record.pos), record.id, record.ref, ",".join(record.alts)
    return [re.sub(r"\s", "_", cell) for cell in cells]


def _reversed(effect: Effect) -> Effect:
    ref, alt, delta = effect
    return alt, ref, None if delta is None else -delta


def score_variants(
    genome: PathLike,
    vcf: Source,
    *,
    tf: Factors = None,
    network: str = "auto",
    model: ModelFiles = None,
    out: PathLike | None = None,
    format: str | None = None,
    assembly: str | None = None,
    engine: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | Path":
    """Score each ALT of a VCF, BCF, table or data frame against its REF, with each model.

    Return a data frame, or write `out` and return its path. `out` is a table, unless it ends in
    .vcf or .vcf.gz or `format` is "vcf". "-" is standard input or output.
    """
    threads, source = (
        thread_count(workers),
        vcf if is_frame(vcf) else input_stream(vcf, "file of variants"),
    )
    files = [source] if isinstance(source, Path) else []
    path = checked_output(
        out, force, [genome, *files, *listed(model)], ".tsv, .vcf, .tsv.gz or .vcf.gz"
    )
    models = choose_models(tf, model, network)
    names = [safe_name(each.name) for each in models]
    annotator = Annotator(names) if _is_vcf(path, format) else None
    engines = {each: create_engine(engine, each) for each in join_factors(models)}
    flank = max(each.window for each in engines) - 1

    with open_variants(source, for_vcf=annotator is not None) as variants:
        reference = open_genome(genome)
        known = choose_assembly(assembly, reference.lengths)
        notice_other_species(known, (each.card for each in models))
        matcher = Matcher(reference, known, variants, flank)
        batches = with_progress(variants.batches, len, "variants", shown=not quiet)
        scored = score_batches(matcher.matched(batches), engines, flank, threads)
        columns = {**COLUMNS, **_EFFECT_COLUMN} if variants.has_effect_allele else COLUMNS
        rows = (table_rows(batch, names, variants.has_effect_allele) for batch in scored)
        text = annotator.text(variants, scored) if annotator else table_text(columns, rows)
        if path and is_stream(path):  # the last record may yet show the file to be another genome's
            text = held_back(text)
        result = write_text(path, text) if path else data_frame(columns, rows)
    matcher.report()
    return result


def _is_vcf(path: Path | None, format: str | None) -> bool:
    name = path.name.lower().removesuffix(".gz").removesuffix(".bgz") if path else ""
    if name.endswith(".bcf"):
        raise UsageError("--out cannot be BCF; write .vcf.gz, or pipe --format vcf to bcftools")
    if format is None:
        return name.endswith(".vcf")
    require_choice("--format", format, ("tsv", "vcf"))
    if name.endswith((".tsv", ".vcf")) and not name.endswith(format):
        raise UsageError(f"--format {format} contradicts the name {path}; leave it out")
    return format == "vcf"
