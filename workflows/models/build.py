"""Train, calibrate and measure the shipped models. Run it again to resume; copies may run at once.

python workflows/models/build.py DATA WORK [FACTOR…]

DATA holds the files that --settings names. WORK gets every model, and --ship-to those that pass.
The factors are by default those of the shipped models. The atlas must know them.
"""

import contextlib
import functools
from pathlib import Path

import click
import numpy as np
from cards import own_motif, provenance, ship
from corpus import SHIPPED, Corpus, settings_option
from filelock import FileLock, Timeout
from student import Recipe, Truth, teach
from teacher import Teacher

import scanner
from scanner.core.version import VERSION
from scanner.engines.base import create_engine, sequence_logits
from scanner.models.catalog import ATLAS_FILE
from scanner.models.families import find_factor
from scanner.models.model import Model
from scanner.motifs.jaspar import factor_matrices
from scanner.training.calibration import calibrate
from scanner.training.metrics import default_track, measure
from scanner.training.peak_examples import gather_sites, site_windows, summit_places
from scanner.training.peak_recipe import motif_of_best

MIN_TEST_SUMMITS = 40
MIN_TIMES_CHANCE = 10
_RIVAL = "matrix", "matrix_average_precision"


def recipe_of(corpus: Corpus, tf: str) -> Recipe:
    """A recipe that lists no factor is that of all the others."""
    fitting = (it for it in corpus.settings["recipes"] if tf in it.get("factors", [tf]))
    given = {name: it for name, it in next(fitting).items() if name != "factors"}
    factor = find_factor(tf)
    return Recipe(**{"centred": bool(factor and factor.motif)} | given)


def fit(corpus: Corpus, teacher: Teacher, tf: str, earlier: Model | None) -> Model:
    """An earlier model's motif is kept, so that users' summits and strands stay as they are."""
    summits, recipe = corpus.training_summits(tf), recipe_of(corpus, tf)
    support = np.concatenate([own for _, own in sorted(summits.support.items())])
    model = teach(teacher, tf, Truth(summit_places(corpus.genome, summits), support), recipe)
    sites = gather_sites(corpus.genome, summits)
    model = model.with_card(name=tf, **provenance(corpus, tf))
    if earlier:
        motif = earlier.motif
    else:
        scores = sequence_logits(model, site_windows(sites, np.arange(len(sites)), 0))
        motif = own_motif(motif_of_best(sites, scores), tf)
    training = {"sites": len(sites), "teacher": "atlas", "steps": recipe.steps, "seed": 0}
    return model.with_card(
        training=training | {"version": VERSION}, motif=motif and motif.as_card()
    )


def calibrate_and_measure(corpus: Corpus, model: Model, earlier: Model | None) -> Model:
    """An earlier model's rival is not measured again on the same summits."""
    engine = create_engine("fused", model)
    # Calibration and the measure, which keeps the blacklist in, read mostly the same segments.
    scored = functools.cache(lambda raw: engine.base_logits(np.frombuffer(raw, np.uint8)))
    outcomes, _ = corpus.outcomes(model, lambda codes: scored(codes.tobytes()))
    region = " of ".join(filter(None, [corpus.test_region, model.card["assembly"]]))
    model, (slope, intercept) = calibrate(model, outcomes, region)

    def track(codes):
        return default_track(scored(codes.tobytes()) * np.float32(slope) + np.float32(intercept))

    summits, before = corpus.test_summits(model.name), earlier.card["measured"] if earlier else {}
    counted = before.get("summits", 0) + before.get("summits_without_sequence", 0)
    is_known = (before.get("region"), counted) == (region, len(summits))
    rival = {name: before[name] for name in _RIVAL if is_known and name in before}
    matrices = [] if rival else factor_matrices(model.name)
    report, _ = measure(corpus.test_genome, summits, track, matrices, workers=1, label=None)
    return model.with_card(measured=model.card["measured"] | report | rival)


def is_worth_shipping(model: Model) -> bool:
    measured = model.card["measured"]
    bar = max(measured.get("matrix_average_precision", 0), MIN_TIMES_CHANCE * measured["chance"])
    precision = measured.get("indirect_precision", measured["precision"])
    return measured["average_precision"] > bar and precision > 0


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.argument("factors", nargs=-1)
@settings_option
@click.option("--ship-to", type=Path, default=SHIPPED, help="By default, into the package.")
@click.option("--atlas", type=Path, default=ATLAS_FILE, help="By default, the package's.")
def main(
    data: Path, work: Path, factors: tuple[str, ...], settings: Path, ship_to: Path, atlas: Path
) -> None:
    for folder in (work, ship_to):
        folder.mkdir(parents=True, exist_ok=True)
    corpus = Corpus(data, settings)
    names = list(factors) or [model.name for model in scanner.shipped_models()]
    teacher = Teacher(corpus, scanner.load_model(atlas), names, work)
    for tf in sorted(names, key=lambda tf: -recipe_of(corpus, tf).steps):  # copies end together
        path, shipped = work / f"{tf}.safetensors", ship_to / f"{tf}.safetensors"
        with contextlib.suppress(Timeout), FileLock(work / f"{tf}.lock", timeout=0):
            if not path.exists() and len(corpus.test_summits(tf)) >= MIN_TEST_SUMMITS:
                earlier = scanner.load_model(shipped) if shipped.exists() else None
                calibrate_and_measure(corpus, fit(corpus, teacher, tf, earlier), earlier).save(path)
            passes = path.exists() and is_worth_shipping(scanner.load_model(path))
            print(tf, "shipped" if passes else "left out", flush=True)
            if passes:
                ship(scanner.load_model(path), shipped)
            else:
                shipped.unlink(missing_ok=True)


if __name__ == "__main__":
    main()
