"""`train`: from ChIP-seq peaks, or from labelled sequences, to a model file."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from scanner.core.bases import WINDOW, Codes, N
from scanner.core.errors import ScanError, UsageError, first_few, require_choice, require_extra
from scanner.core.paths import PathLike, Source, listed, new_output, require_ending, source_name
from scanner.core.threads import thread_count
from scanner.core.version import VERSION
from scanner.engines.base import Engine, Logits, create_engine
from scanner.formats.contigs import Genome
from scanner.formats.text import readable
from scanner.genome.assemblies import choose_assembly
from scanner.genome.references import open_genome
from scanner.genome.regions import Regions, Selection, segments_of
from scanner.models.card import MAX_NAME_LENGTH
from scanner.models.catalog import ATLAS_FILE, load_model
from scanner.models.model import Model
from scanner.models.network_spec import Design
from scanner.models.networks import architecture_of, is_fused
from scanner.training import peak_examples
from scanner.training.calibration import calibrate, gather_outcomes
from scanner.training.evaluation import require_one_source
from scanner.training.labelled_sequences import Files, Labelled, read_labelled
from scanner.training.peak_examples import PeakFiles, Summits, hold_out, read_summits

logger = logging.getLogger(__name__)

MIN_SITES, MIN_SITES_WITH_START = 200, 100
MIN_PER_CLASS = 10
_MIN_TILES = 100
# Of the held-out segments with summits, and of the others. The atlas's users wait only a minute.
_CALIBRATION_SEGMENTS, _ATLAS_CALIBRATION_SEGMENTS = 1250, 150
_SLOW = (
    "this network scans window by window, so finding negatives and calibrating may take hours; "
    "--regions shortens that"
)


@dataclass(frozen=True)
class _Run:
    """What both kinds of training are told."""

    name: str
    design: Design
    seed: int
    device: str
    quiet: bool


def train(
    genome: PathLike | None = None,
    *,
    out: PathLike,
    peaks: PeakFiles = None,
    start: PathLike | Model | None = None,
    regions: Selection = None,
    exclude: Selection = None,
    genes: Source | None = None,
    assembly: str | None = None,
    sequences: Files = None,
    negatives: Files = None,
    recipe: str | None = None,
    length: int | None = None,
    epochs: int | None = None,
    name: str | None = None,
    arch: str | None = None,
    seed: int = 0,
    device: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Train on `peaks` along a `genome`, or on `sequences`. Return the model saved as `out`.

    `start` is "atlas", a shipped model's name, or a model. `name` defaults to that of `out`.
    `options` are those of the architecture `arch`, by default D-SSCA (`docs/networks.md`).
    """
    peaks, regions, exclude = listed(peaks), listed(regions), listed(exclude)
    sequences, negatives = listed(sequences), listed(negatives)
    require_one_source(
        {
            "peaks": peaks,
            "genome": genome,
            "start": start,
            "regions": regions,
            "exclude": exclude,
            "genes": genes,
            "assembly": assembly,
        },
        {
            "sequences": sequences,
            "negatives": negatives,
            "recipe": recipe,
            "length": length,
            "epochs": epochs,
        },
    )
    require_extra("torch", "torch", "training")
    require_choice("--recipe", recipe := recipe or "best", ("paper", "best"))
    if epochs is not None and epochs < 1:
        raise UsageError(f"--epochs must be 1 or more, not {epochs}")
    options = {key: value for key, value in options.items() if value is not None}
    design = Design.chosen(arch or "dssca", WINDOW if length is None else length, options)
    if start is not None and not design.is_published_dssca:
        raise UsageError("--start brings its own network; leave out --arch and its options")
    run = _Run(_checked_name(name, Path(out)), design, seed, device, quiet)
    path = new_output(
        out, force, [genome, genes, start, *peaks, *regions, *exclude, *sequences, *negatives]
    )

    if genome is None:
        model, figures = _train_on_sequences(run, sequences, negatives, recipe, length, epochs), ""
    else:
        source = ATLAS_FILE if isinstance(start, str) and start.lower() == "atlas" else start
        first = source if source is None or isinstance(source, Model) else load_model(source)
        model = _train_on_peaks(
            run, genome, peaks, first, regions, exclude, genes, assembly, thread_count(workers)
        )
        measured = model.card["measured"]
        figures = (
            f": at its cut-off of {model.threshold}, precision {measured['precision']} "
            f"and recall {measured['recall']} on held-out peaks"
        )
    model.save(path)
    logger.info(f"wrote {path}{figures}")
    return model


def _train_on_peaks(
    run: _Run,
    genome: PathLike,
    peaks: list[Source],
    start: Model | None,
    regions: Selection,
    exclude: Selection,
    genes: Source | None,
    assembly: str | None,
    workers: int,
) -> Model:
    from scanner.training import atlas_output, peak_recipe
    from scanner.training.optimise import choose_device, seeded

    atlas = start if start and start.architecture == "atlas" else None
    if start and not (atlas or is_fused(start)):
        raise UsageError(
            f"--start needs the atlas or a one-layer D-SSCA of 101 bp, not {start.name}"
        )
    where, rng = choose_device("cpu" if atlas else run.device), np.random.default_rng(run.seed)
    reference = open_genome(genome)
    summits = read_summits(peaks, reference, regions, exclude, genes)
    sites = peak_examples.gather_sites(reference, summits)
    _require_enough_sites(len(sites), len(summits), start is not None)
    background = peak_examples.sample_background(reference, summits.regions, rng)
    tiles = background.tiles[
        peak_examples.is_unbound(background.tiles, peak_examples.summit_places(reference, summits))
    ]
    held = hold_out(reference, summits.regions, sites, rng)
    site_is_held, tile_is_held = (
        peak_examples.lie_in(reference, held, rows) for rows in (sites, tiles)
    )
    if not site_is_held.any() or min(tile_is_held.sum(), (~tile_is_held).sum()) < _MIN_TILES:
        raise ScanError("too little of the genome is far from every peak to learn what is unbound")
    logger.info(
        f"training {run.name} on {(~site_is_held).sum():,} sites ({where}); "
        f"{site_is_held.sum():,} on {first_few(held)} are held out"
    )

    density, trained = summits.per_base, sites[~site_is_held]
    with seeded(run.seed):
        if atlas:
            model, motif = atlas_output.fit_factor(atlas, reference, summits, held, trained, rng)
        else:
            batches = peak_recipe.Batches(trained, tiles[~tile_is_held], background, rng)
            validation = peak_recipe.Validation(
                sites[site_is_held], tiles[tile_is_held], background, density
            )
            learner = peak_recipe.new_learner(batches, start or run.design).to(where)
            if not is_fused(learner.model()):
                logger.warning(_SLOW)
            peak_recipe.fit(learner, batches, validation, workers, run.quiet)
            motif = peak_recipe.motif_of(learner, batches.sites)
            model = peak_recipe.roughly_calibrated(learner, density)
    card = {
        "name": run.name,
        **model.card,
        "assembly": choose_assembly(assembly, reference.lengths),
        "sources": [readable(Path(source_name(it)).name) for it in peaks],
        "training": {
            "sites": len(trained),
            "start": start and start.name,
            "seed": run.seed,
            "version": VERSION,
        },
        "motif": motif and motif.as_card(),
    }
    model = Model(model.tensors, {}).with_card(**card)
    return _calibrated(
        model, reference, summits, held, background.fragment_weight, workers, run.quiet
    )


def _checked_name(name: str | None, out: Path) -> str:
    require_ending("--out", out, ".safetensors")
    name = readable(out.stem) if name is None else name
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UsageError(f"--name must have 1 to {MAX_NAME_LENGTH} printable characters")
    return name


def _require_enough_sites(usable: int, summits: int, has_start: bool) -> None:
    if usable < (MIN_SITES_WITH_START if has_start else MIN_SITES):
        lost = f" (the other {summits - usable:,} lie in gaps)" if usable < summits else ""
        raise ScanError(
            f"{usable:,} distinct peaks{lost} are too few: training needs {MIN_SITES}, "
            f"or {MIN_SITES_WITH_START} with --start and a related model"
        )


def _across_gaps(engine: Engine, codes: Codes) -> Logits:
    """Fill gaps with the bases at hand: the atlas learns from stretches shorter than its view."""
    is_gap, filled = codes >= N, codes.copy()
    filled[is_gap] = np.resize(codes[~is_gap][::-1], is_gap.sum())
    return np.where(is_gap, np.float32("nan"), engine.base_logits(filled))


def _calibrated(
    model: Model,
    genome: Genome,
    summits: Summits,
    held: Regions,
    fragment_weight: float,
    workers: int,
    quiet: bool,
) -> Model:
    engine, segments = create_engine("auto", model), segments_of(held)
    most = _CALIBRATION_SEGMENTS if model.step == 1 else _ATLAS_CALIBRATION_SEGMENTS
    has_summit = np.array([len(summits.between(*segment)) > 0 for segment in segments])
    weights = np.zeros(len(segments))
    for alike in filter(len, (np.flatnonzero(has_summit), np.flatnonzero(~has_summit))):
        taken = alike[:: -(-len(alike) // most)]
        weights[taken] = len(alike) / len(taken)
    segments = [segment for segment, weight in zip(segments, weights, strict=True) if weight]
    scorer = engine.base_logits if model.step == 1 else partial(_across_gaps, engine)
    label = None if quiet else "calibrating"
    outcomes = gather_outcomes(
        genome, summits, segments, scorer, model, fragment_weight, workers, label
    ).weighted(weights[weights > 0])
    bases = sum(segment.end - segment.start for segment in segments)
    return calibrate(model, outcomes, f"{bases / 1e6:.1f} Mb held out of {first_few(held)}")[0]


def _train_on_sequences(
    run: _Run,
    sequences: list[PathLike],
    negatives: list[PathLike],
    recipe: str,
    length: int | None,
    epochs: int | None,
) -> Model:
    data, files = read_labelled(sequences, negatives, length, run.seed), sequences + negatives
    design = replace(run.design, length=data.codes.shape[1])
    if fault := design.fault():
        raise ScanError(f"{files[0]}: {fault}; --length cuts long sequences to their middle")
    counts = f"{data.bound.sum():,} bound and {(~data.bound).sum():,} unbound sequences"
    if min(data.bound.sum(), (~data.bound).sum()) < MIN_PER_CLASS:
        raise ScanError(f"{files[0]}: {counts} are too few; training needs {MIN_PER_CLASS} of each")
    logger.info(f"training {run.name} on {counts} of {design.length:,} bp")
    limits = {} if epochs is None else {"epochs": epochs}
    label = None if run.quiet else "training"
    fitted = fit_model(data, design, recipe, run.seed, run.device, label, **limits)
    sources = [readable(Path(file).name) for file in files]
    note = (
        f"{design.architecture} by the {recipe} recipe, from {counts} of {design.length:,} bp; "
        "not calibrated"
    )
    return fitted.with_card(name=run.name, sources=sources, notes=[note])


def fit_model(
    data: Labelled,
    design: Design,
    recipe: str,
    seed: int,
    device: str = "auto",
    label: str | None = None,
    **limits: int,
) -> Model:
    """Run a recipe. `limits` are its `epochs`, and the paper's `folds`."""
    from scanner.training import sequence_recipes
    from scanner.training.optimise import choose_device, seeded

    fit = sequence_recipes.fit_paper if recipe == "paper" else sequence_recipes.fit_best
    with seeded(seed):
        rng = np.random.default_rng(seed)
        tensors, record = fit(data, design, rng, choose_device(device), label, **limits)
    record |= {"sites": int(data.bound.sum()), "recipe": recipe, "seed": seed, "version": VERSION}
    model = Model(tensors, design.as_card()).with_card(name=design.architecture, training=record)
    if fault := architecture_of(model).fault(model):
        raise ScanError(f"training failed: {fault}; try another --seed")
    return model
