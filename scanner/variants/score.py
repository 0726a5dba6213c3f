"""The effect of every allele of a VCF on the binding of each factor."""

from pathlib import Path
from typing import TYPE_CHECKING

from scanner.cores import thread_count
from scanner.engines import create_engine
from scanner.errors import UsageError, require_choice
from scanner.files import PathLike, listed, safe_name
from scanner.genome.assemblies import choose_assembly, notice_other_species
from scanner.genome.opening import open_genome
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.streams import (
    checked_output,
    data_frame,
    held_back,
    input_stream,
    is_stream,
    table_text,
    with_progress,
    write_text,
)
from scanner.variants.effects import score_batches
from scanner.variants.matching import Matcher
from scanner.variants.vcf import open_vcf
from scanner.variants.writing import COLUMNS, Annotator, table_rows

if TYPE_CHECKING:
    from pandas import DataFrame


def score_variants(
    genome: PathLike,
    vcf: PathLike,
    *,
    tf: Factors = None,
    model: ModelFiles = None,
    out: PathLike | None = None,
    format: str | None = None,
    assembly: str | None = None,
    engine: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | Path":
    """Score each ALT of a VCF or BCF against its REF, with each model.

    Return a data frame, or write `out` and return its path. `out` is a table, unless it ends in
    .vcf or .vcf.gz or `format` is "vcf". "-" is standard input or output.
    """
    threads, source = thread_count(workers), input_stream(vcf, "VCF")
    path = checked_output(
        out, force, [genome, source, *listed(model)], ".tsv, .vcf, .tsv.gz or .vcf.gz"
    )
    models = choose_models(tf, model)
    names = [safe_name(each.name) for each in models]
    annotator = Annotator(names) if _is_vcf(path, format) else None
    engines = [create_engine(engine, each) for each in models]
    flank = max(each.window for each in engines) - 1

    with open_vcf(source, with_samples=annotator is not None) as variants:
        reference = open_genome(genome)
        known = choose_assembly(assembly, reference.lengths)
        notice_other_species(known, (each.card for each in models))
        matcher = Matcher(reference, str(source), variants.declared_lengths, flank)
        batches = with_progress(variants.batches, len, "variants", shown=not quiet)
        scored = score_batches(matcher.matched(batches), engines, flank, threads)
        rows = (table_rows(batch, names) for batch in scored)
        text = annotator.text(variants, scored) if annotator else table_text(COLUMNS, rows)
        if path and is_stream(path):  # the last record may yet show the file to be another genome's
            text = held_back(text)
        result = write_text(path, text) if path else data_frame(COLUMNS, rows)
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
