"""The effect of every allele on each factor's binding, as a table or an annotated VCF."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from scanner.analysis.variants.alleles import OK
from scanner.analysis.variants.best_factor import call_of, candidates
from scanner.analysis.variants.chromatin import Chromatin
from scanner.analysis.variants.effects import Allele, Effect, ScoredRecord, Wanted, score_batches
from scanner.analysis.variants.matching import Matcher
from scanner.core.errors import ScanError, UsageError, require_choice
from scanner.core.paths import PathLike, Source, is_frame, listed, new_plot, safe_name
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
from scanner.models.catalog import Factors, ModelFiles, choose
from scanner.models.model import Model, join_factors
from scanner.motifs.matrix_loading import identity_of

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
_EFFECT_COLUMN = {"effect_allele": ("str", "")}  # only for a file that names one
_SITE_COLUMNS = {
    "ref_probability": ("float64", _SCORE),
    "alt_probability": ("float64", _SCORE),
    "percentile": ("float64", _SCORE),
}
_BEST_COLUMNS = {"family": ("str", ""), "call": ("str", ""), "confidence": ("float64", _SCORE)}

_STATUS, _EFFECT_ALLELE = "TFBS_STATUS", "TFBS_EFFECT_ALLELE"
# By name: the format, which text lacks, and the meaning.
_FIELDS = {
    "REF": (_SCORE, "binding score of the reference allele"),
    "ALT": (_SCORE, "binding score of the alternate allele"),
    "DELTA": (_DELTA, "logit of the alternate allele minus that of the reference"),
}
_BEST_FIELDS = {
    "TF": ("", "the factor that best explains the allele"),
    "FAMILY": ("", "its family"),
    "CALL": ("", "whether its site is lost or gained, or none"),
    "CONFIDENCE": (_SCORE, "how sure that is, on one scale for all factors"),
    "DELTA": (_DELTA, f"its {_FIELDS['DELTA'][1]}"),
    "REF_PROBABILITY": (_SCORE, "its site's probability with the reference allele"),
    "ALT_PROBABILITY": (_SCORE, "its site's probability with the alternate allele"),
    "PERCENTILE": (_SCORE, "the size of its delta among those of random changes"),
}


class EveryFactor:
    """What a table's rows and a VCF's fields say of an allele."""

    added_columns: Columns = _SITE_COLUMNS

    def __init__(self, models: list[Model]) -> None:
        self._names = [safe_name(each.name) for each in models]

    def rows(self, allele: Allele, effect_allele: Row) -> Iterable[Row]:
        """Give the cells from `tf` on."""
        return [
            (name, *effect[:3], allele.status, *effect_allele, *effect[3:6])
            for name, effect in zip(self._names, allele.effects, strict=True)
        ]

    def fields(self) -> dict[str, tuple[str, str]]:
        names = [re.sub(r"[^A-Za-z0-9_.]", "_", name) for name in self._names]
        if len(set(names)) < len(names):
            raise ScanError(
                f"two of {', '.join(self._names)} would share INFO fields; write a .tsv"
            )
        return {
            f"TFBS_{name}_{field}": (form, f"{name} {meaning}")
            for name in names
            for field, (form, meaning) in _FIELDS.items()
        }

    def values(self, allele: Allele) -> Row:
        return tuple(value for effect in allele.effects for value in effect[:3])


class BestFactor(EveryFactor):
    added_columns: Columns = _SITE_COLUMNS | _BEST_COLUMNS

    def __init__(self, models: list[Model]) -> None:
        super().__init__(models)
        self._families = [identity_of(model).family for model in models]

    def _call(self, allele: Allele) -> Row:
        """Return the factor, its family, the call and the confidence."""
        effect, best = allele.effects[0], allele.best
        if best is None or effect.delta is None or effect.confidence is None:
            return None, None, None, None
        call = call_of(effect.delta, effect.confidence)
        return self._names[best], self._families[best], call, effect.confidence

    def rows(self, allele: Allele, effect_allele: Row) -> Iterable[Row]:
        (name, *call), effect = self._call(allele), allele.effects[0]
        return [(name, *effect[:3], allele.status, *effect_allele, *effect[3:6], *call)]

    def fields(self) -> dict[str, tuple[str, str]]:
        return {f"TFBS_{field}": described for field, described in _BEST_FIELDS.items()}

    def values(self, allele: Allele) -> Row:
        return *self._call(allele), *allele.effects[0][2:6]


def table_rows(scored: list[ScoredRecord], said: EveryFactor, has_effect_allele: bool) -> list[Row]:
    return [
        (record.chrom, record.pos, record.id, record.ref, allele.alt, *cells)
        for record, alleles in scored
        for allele in alleles
        for cells in said.rows(allele, (record.effect_allele,) * has_effect_allele)
    ]


class Annotator:
    """Adds fields with a value for each ALT, in place of any earlier ones."""

    def __init__(self, said: EveryFactor) -> None:
        self._values, self._fields = said.values, said.fields()
        self._replaced = {_STATUS, *self._fields, ".", ""}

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
        lines = [
            *(version or ["##fileformat=VCFv4.2"]),
            *filter(is_kept, vcf.meta),
            declared(_STATUS, "String", "ok, or why the allele has no binding score"),
            *(
                declared(key, "Float" if form else "String", meaning)
                for key, (form, meaning) in self._fields.items()
            ),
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
        if any(allele.status == OK for allele in alleles):
            values = map(self._values, alleles)
            for (key, (form, _)), *each in zip(self._fields.items(), *values, strict=True):
                info.append(f"{key}={','.join(_info_value(value, form) for value in each)}")
        fields[INFO] = ";".join(info)
        return "\t".join(fields) + "\n"


def _info_value(value: object, form: str) -> str:
    if value is None:
        return "."
    return format(value, form) if form else re.sub(r"[\s,;=%]", "_", str(value))


def _fields_of_row(record: Record) -> list[str]:
    cells = record.chrom, str(record.pos), record.id, record.ref, ",".join(record.alts)
    return [re.sub(r"\s", "_", cell) for cell in cells]


def _reversed(effect: Effect) -> Effect:
    ref, alt, delta, ref_site, alt_site, *others = effect
    return Effect(alt, ref, None if delta is None else -delta, alt_site, ref_site, *others)


def score_variants(
    genome: PathLike,
    vcf: Source,
    *,
    tf: Factors = None,
    network: str = "auto",
    model: ModelFiles = None,
    best: bool = False,
    accessibility: Source | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    plot: PathLike | None = None,
    assembly: str | None = None,
    engine: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | Path":
    """Score each ALT of a VCF, BCF, table or data frame against its REF, with each model.

    With `best`, give only the DNA-binding factor that best explains each allele, by default of all.
    Return a data frame, or write `out` and return its path. `out` is a table, unless it ends in
    .vcf or .vcf.gz or `format` is "vcf". "-" is standard input or output. With `best`, `plot`
    gets a picture of the surest alleles.
    """
    threads, source = (
        thread_count(workers),
        vcf if is_frame(vcf) else input_stream(vcf, "file of variants"),
    )
    tf, model = listed(tf), listed(model)
    files = [source] if isinstance(source, Path) else []
    path = checked_output(
        out,
        force,
        [genome, accessibility, *files, *model],
        ".tsv, .vcf, .tsv.gz or .vcf.gz",
    )
    if plot is not None and not best:
        raise UsageError("--plot draws the factor that best explains each allele; add --best")
    picture = new_plot("--plot", plot, force, [genome, accessibility, *files, *model], beside=path)
    choice = choose("all" if best and not tf + model else tf, model, network)
    models = candidates(choice) if best else choice.models
    said = BestFactor(models) if best else EveryFactor(models)
    annotator = Annotator(said) if _is_vcf(path, format) else None
    engines = {each: create_engine(engine, each) for each in join_factors(models)}
    motif_widths = [len(each.motif.log_odds) for each in models if best and each.motif]
    flank = max([each.window for each in engines] + motif_widths) - 1

    with open_variants(source, for_vcf=annotator is not None) as variants:
        reference = open_genome(genome)
        known = choose_assembly(assembly, reference.lengths)
        notice_other_species(known, (each.card for each in models))
        chromatin = None
        if accessibility is not None:
            chromatin = Chromatin(accessibility, reference.lengths, models, threads)
        matcher = Matcher(
            reference, known, variants, flank, chromatin.uncovered if chromatin else ()
        )
        wanted = Wanted(flank, chromatin, percentiles=best or not annotator, best=best)
        batches = with_progress(variants.batches, len, "variants", shown=not quiet)
        scored = score_batches(matcher.matched(batches), engines, wanted, threads)
        if picture:
            from scanner.analysis.variants.surest import SurestAlleles

            surest = SurestAlleles(models, flank)
            scored = surest.watch(scored)
        effect_column = _EFFECT_COLUMN if variants.has_effect_allele else {}
        columns = {**COLUMNS, **effect_column, **said.added_columns}
        rows = (table_rows(batch, said, variants.has_effect_allele) for batch in scored)
        text = annotator.text(variants, scored) if annotator else table_text(columns, rows)
        if path and is_stream(path):  # the last record may yet show the file to be another genome's
            text = held_back(text)
        result = write_text(path, text) if path else data_frame(columns, rows)
    if chromatin:
        chromatin.report()
    matcher.report()
    if picture:
        surest.draw(picture)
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
