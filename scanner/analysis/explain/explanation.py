"""What a model has learnt, and why it scores a site as it does."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from scanner.analysis.explain.learnt import Learnt
from scanner.analysis.explain.probing import probed_motifs
from scanner.analysis.explain.report import render_page
from scanner.analysis.explain.site_search import Search
from scanner.analysis.explain.subjects import InGenome, Simulated, given_site
from scanner.core.errors import UsageError, require_between, require_choice
from scanner.core.paths import PathLike, Source, listed, new_output, require_ending, write_together
from scanner.core.threads import thread_count
from scanner.engines.base import create_engine, resolve_engine
from scanner.formats.text import readable
from scanner.formats.tsv import frame_text
from scanner.genome.assemblies import notice_other_species, recognise, skipped_contigs
from scanner.genome.references import open_genome
from scanner.genome.regions import Selection, select_regions
from scanner.models.catalog import Factors, ModelFiles, choose_models
from scanner.models.cutoffs import CutOff
from scanner.models.model import Model
from scanner.models.networks import is_fused
from scanner.motifs.jaspar import TAXA, Jaspar

logger = logging.getLogger(__name__)

MAX_SITES = 50
_BOUND_WINDOWS = 500
_PROBED_SITES = 50
_MAX_BASES, _MAX_BASES_IN_TORCH = 16_000_000, 200_000
_MOTIF_FILES, _FILTER_FILES = ["meme", "motifs.tsv", "profile.tsv"], ["filters.tsv", "inputs.tsv"]


@dataclass(frozen=True)
class Explanation:
    """A part is None if it was not asked for, or if the model has none."""

    html: str
    sites: pd.DataFrame
    meme: str | None = None
    motifs: pd.DataFrame | None = None
    filters: pd.DataFrame | None = None
    inputs: pd.DataFrame | None = None
    profile: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"<explanation: {', '.join(k for k, v in vars(self).items() if v is not None)}>"

    def text(self, ending: str) -> str:
        """Return the content of the file that ends in "html", "meme", "sites.tsv" and so on."""
        part = getattr(self, ending.removesuffix(".tsv"))
        return part if isinstance(part, str) else frame_text(part)


def explain(
    tf: Factors = None,
    *,
    model: ModelFiles = None,
    network: str = "auto",
    genome: PathLike | None = None,
    regions: Selection = None,
    genes: Source | None = None,
    sequence: str | None = None,
    sites: int = 3,
    sites_only: bool = False,
    indirect: bool = False,
    taxon: str = "vertebrates",
    out: PathLike | None = None,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> Explanation:
    """Explain a model and some of its sites. With `out`, write the page and its numbers.

    The arguments are the options of `tfbs-scan explain`.
    """
    files, regions = listed(model), listed(regions)
    chosen, *others = choose_models(tf, files, network)
    if others:
        raise UsageError("a page explains one model; give one --tf, --model or --motif-name")
    if regions and genome is None:
        raise UsageError("--regions needs the --genome that they lie in")
    require_between("--sites", sites, 1, MAX_SITES)
    workers = thread_count(workers)
    require_choice("--taxon", taxon, TAXA)
    in_torch = resolve_engine("auto", chosen) == "torchscript"
    # A matrix is its own motif, and torch is too slow to try every change in many sites.
    has_motifs = not (in_torch or chosen.kind.is_baseline)
    with_motifs, with_filters = (it and not sites_only for it in (has_motifs, is_fused(chosen)))
    endings = ["sites.tsv", *_MOTIF_FILES * with_motifs, *_FILTER_FILES * with_filters, "html"]
    paths = {} if out is None else _outputs(out, endings, force, [genome, genes, *regions, *files])

    threshold = CutOff().for_model(chosen)
    search = Search(
        chosen.kind.for_scan(chosen, CutOff()),
        create_engine("auto", chosen),
        threshold,
        wanted=_BOUND_WINDOWS if with_filters else _PROBED_SITES if with_motifs else sites,
        max_bases=_MAX_BASES_IN_TORCH if in_torch else _MAX_BASES,
        workers=workers,
        quiet=quiet,
        indirect=indirect,
    )
    given = None if sequence is None else given_site(search, sequence)
    subjects = _subjects(search, chosen, genome, regions, genes)
    shown, site_source = given or subjects.sites(sites)
    jaspar, learnt, found, source = Jaspar(taxon), None, None, None
    if with_motifs:
        sample, source = subjects.sample()
        learnt = Learnt(chosen, sample.bound, sample.unbound, jaspar) if with_filters else None
        found = learnt or probed_motifs(search, sample, jaspar)
    html = render_page(
        model=chosen,
        own_motif=chosen.kind.motif(chosen),
        threshold=threshold,
        found=found,
        learnt=learnt,
        left_out=has_motifs and sites_only,
        source=source,
        taxon=taxon,
        sites=[site.with_likeness(jaspar) for site in shown],
        site_source=site_source,
        sites_first=bool(regions or sequence),
        files={
            it: (readable(path.name), quote(os.fsencode(path.name))) for it, path in paths.items()
        },
    )
    table = pd.concat([site.table(n) for n, site in enumerate(shown, 1)], ignore_index=True)
    parts = {"meme": found.meme(), **found.tables()} if found else {}
    explanation = Explanation(html, table, **parts)
    write_together((path, explanation.text(ending)) for ending, path in paths.items())
    if paths:
        logger.info(f"wrote {paths['html']}, and its numbers beside it")
    return explanation


def _subjects(
    search: Search, model: Model, genome: PathLike | None, regions: Selection, genes: Source | None
) -> InGenome | Simulated:
    if genome is None:
        return Simulated(search, "No genome was given")
    opened = open_genome(genome)
    lengths, assembly = opened.lengths, recognise(opened.lengths)
    notice_other_species(assembly, [model.card])
    whole = select_regions(lengths, None, None, skipped_contigs(lengths, assembly, "primary"))
    named = select_regions(lengths, regions, None, genes=genes) if regions else {}
    return InGenome(search, opened, named, whole)


def _outputs(
    out: PathLike, endings: list[str], force: bool, inputs: list[object]
) -> dict[str, Path]:
    require_ending("--out", out, ".html", ".htm")
    page = new_output(out, force, inputs)
    return {
        ending: page
        if ending == "html"
        else new_output(page.with_suffix(f".{ending}"), force, inputs)
        for ending in endings
    }
