"""From ChIP-seq peaks to a calibrated model file."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from scanner.core.bases import WINDOW
from scanner.core.errors import ScanError, UsageError, first_few, require_extra
from scanner.core.paths import PathLike, listed, new_output, require_ending, source_name
from scanner.core.threads import thread_count
from scanner.core.version import VERSION
from scanner.engines.base import create_engine
from scanner.formats.contigs import Genome
from scanner.formats.text import readable
from scanner.genome.assemblies import choose_assembly
from scanner.genome.references import open_genome
from scanner.genome.regions import Regions, Selection, count_bases, segments_of
from scanner.models.card import MAX_NAME_LENGTH
from scanner.models.catalog import load_model
from scanner.models.design import Design
from scanner.models.model import Model
from scanner.models.networks import is_fused
from scanner.training import examples
from scanner.training.calibration import calibrate
from scanner.training.evidence import gather_evidence
from scanner.training.holdout import hold_out
from scanner.training.summits import PeakFiles, Summits, read_summits

logger = logging.getLogger(__name__)

MIN_SITES, MIN_SITES_WITH_START = 200, 100
_MIN_TILES = 100
_MAX_CALIBRATION_BASES = 250_000_000
_SLOW = (
    "this network scans window by window, so finding negatives and calibrating may take hours; "
    "--regions shortens that"
)


def train_on_peaks(
    genome: PathLike,
    *,
    peaks: PeakFiles,
    out: PathLike,
    name: str | None = None,
    start: PathLike | Model | None = None,
    arch: str = "dssca",
    regions: Selection = None,
    exclude: Selection = None,
    assembly: str | None = None,
    seed: int = 0,
    device: str = "auto",
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
    **options: Any,
) -> Model:
    """Train on a factor's BED or narrowPeak files, write the model to `out`, and return it.

    `start` is a shipped model's name, or a model, to fine-tune. `name` defaults to that of `out`.
    `options` are those of the architecture (`docs/networks.md`).
    """
    require_extra("torch", "torch", "training")
    from scanner.training import fitting
    from scanner.training.batches import Batches
    from scanner.training.optimise import choose_device, seeded

    peaks, regions, exclude = listed(peaks), listed(regions), listed(exclude)
    name = checked_name(name, Path(out))
    design, where = Design.chosen(arch, WINDOW, options), choose_device(device)
    if start is not None and not design.is_published_dssca:
        raise UsageError("--start brings its own network; leave out --arch and its options")
    path = new_output(out, force, [genome, start, *peaks, *regions, *exclude])
    first = start if start is None or isinstance(start, Model) else load_model(start)
    if first and not is_fused(first):
        raise UsageError(f"--start needs a D-SSCA of one layer and 101 bp, not {first.name}")
    workers, rng = thread_count(workers), np.random.default_rng(seed)

    reference = open_genome(genome)
    summits = read_summits(peaks, reference, regions, exclude)
    sites = examples.gather_sites(reference, summits)
    _require_enough_sites(len(sites), len(summits), first is not None)
    background = examples.sample_background(reference, summits.regions, rng)
    tiles = background.tiles[
        examples.is_unbound(background.tiles, examples.summit_places(reference, summits))
    ]
    held = hold_out(reference, summits.regions, sites, rng)
    site_is_held, tile_is_held = (examples.lie_in(reference, held, rows) for rows in (sites, tiles))
    if not site_is_held.any() or min(tile_is_held.sum(), (~tile_is_held).sum()) < _MIN_TILES:
        raise ScanError("too little of the genome is far from every peak to learn what is unbound")
    logger.info(
        f"training {name} on {(~site_is_held).sum():,} sites ({where}); "
        f"{site_is_held.sum():,} on {first_few(held)} are held out"
    )

    density = summits.per_base
    batches = Batches(sites[~site_is_held], tiles[~tile_is_held], background, rng)
    validation = fitting.Validation(sites[site_is_held], tiles[tile_is_held], background, density)
    with seeded(seed):
        learner = fitting.new_learner(batches, first or design).to(where)
        if not is_fused(learner.model()):
            logger.warning(_SLOW)
        fitting.fit(learner, batches, validation, workers, quiet)
        motif = fitting.motif_of(learner, batches.sites)
        model = fitting.roughly_calibrated(learner, density)
    card = {
        "name": name,
        **model.card,
        "assembly": choose_assembly(assembly, reference.lengths),
        "sources": [readable(Path(source_name(it)).name) for it in peaks],
        "training": {
            "sites": len(batches.sites),
            "start": first and first.name,
            "seed": seed,
            "version": VERSION,
        },
        "motif": motif and motif.as_card(),
    }
    model = Model(model.tensors, card)
    model = _calibrated(model, reference, summits, held, background.fragment_weight, workers, quiet)
    model.save(path)
    measured = model.card["measured"]
    logger.info(
        f"wrote {path}: at its cut-off of {model.threshold}, precision {measured['precision']} "
        f"and recall {measured['recall']} on held-out peaks"
    )
    return model


def checked_name(name: str | None, out: Path) -> str:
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
    segments = segments[:: -(-count_bases(held) // _MAX_CALIBRATION_BASES)]
    label = None if quiet else "calibrating"
    evidence = gather_evidence(
        genome, summits, segments, engine.base_logits, model.motif, fragment_weight, workers, label
    )
    bases = sum(segment.end - segment.start for segment in segments)
    return calibrate(model, evidence, f"{bases / 1e6:.1f} Mb held out of {first_few(held)}")[0]
