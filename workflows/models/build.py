"""Train, calibrate and measure the shipped models. Run it again to resume; copies may run at once.

python workflows/models/build.py DATA WORK [FACTOR…]

DATA holds the files that --settings names. WORK gets every model, and --ship-to those that pass.
"""

import contextlib
import functools
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
from cards import own_motif, provenance, ship
from corpus import SHIPPED, Corpus, settings_option
from filelock import FileLock, Timeout
from trunk import Trunk, train_trunk

import scanner
from scanner.core.bases import WINDOW
from scanner.core.scores import probability
from scanner.core.version import VERSION
from scanner.engines.base import create_engine
from scanner.models.model import Model
from scanner.models.network_spec import Design
from scanner.motifs.jaspar import factor_matrices
from scanner.training import peak_examples, peak_recipe
from scanner.training.calibration import calibrate
from scanner.training.metrics import default_track, measure
from scanner.training.optimise import seeded
from scanner.training.peak_recipe import UNBOUND_ODDS, Batches

MIN_TEST_SUMMITS = 40
MIN_TIMES_CHANCE = 10
MOST_STEPS = 40_000
MIN_SITES_TO_MINE = 3400  # others stay so near the trunk that its hard tiles are theirs
# Each round's share of the steps and of the rate. Between two, the background is mined.
ONE_ROUND, TWO_ROUNDS = [(1, 1)], [(0.25, 1), (0.75, 1)]
THREE_ROUNDS = [(0.15, 1), (0.45, 1), (0.4, 0.7)]


def fit(corpus: Corpus, trunk: Trunk | None, tf: str) -> Model:
    """Fine-tune the trunk, whose scores say which tiles are hard, or else the shipped model."""
    summits, background = corpus.training_summits(tf), corpus.background
    sites = peak_examples.gather_sites(corpus.genome, summits)
    unbound = peak_examples.is_unbound(
        background.tiles, peak_examples.summit_places(corpus.genome, summits)
    )
    batches = Batches(sites, background.tiles[unbound], background, np.random.default_rng(0))
    # A factor with few sites does best close to the trunk.
    steps = int(np.clip(min(len(sites), 1550 + len(sites) / 3), 500, 10_000))
    rounds = TWO_ROUNDS if trunk is None or len(sites) >= MIN_SITES_TO_MINE else ONE_ROUND
    if tf in corpus.settings.get("thorough", ()):
        steps, rounds = int(np.clip(2 * len(sites), steps, MOST_STEPS)), THREE_ROUNDS
    rate = peak_recipe.RATE * min(len(sites) / 4000, 1) ** 0.5
    start = Design("dssca", WINDOW, {})
    if trunk is None:
        start = scanner.load_model(tf)
    elif steps < MOST_STEPS:  # with more, the trunk is no help, and it starts from nothing
        start, logits = trunk.of_factor(tf)
        logits = logits[unbound]
        odds = np.average(np.exp(logits.clip(max=0)), weights=background.weights(batches.tiles))
        batches.hardness = probability(logits - np.log(UNBOUND_ODDS * odds))
    with seeded(0):
        learner = peak_recipe.new_learner(batches, start)
        for number, (share, factor) in enumerate(rounds):
            if number:
                peak_recipe.mine_hard_negatives(learner, batches, 1, None)
            peak_recipe.train_round(learner, batches, int(share * steps), factor * rate, None)
        motif = own_motif(peak_recipe.motif_of(learner, sites), tf)
    card = {
        "name": tf,
        "architecture": "dssca",
        **provenance(corpus, tf),
        "training": {"sites": len(sites), "steps": steps, "seed": 0, "version": VERSION},
        "motif": motif and motif.as_card(),
    }
    return Model(peak_recipe.roughly_calibrated(learner, summits.per_base).tensors, card)


def calibrate_and_measure(corpus: Corpus, model: Model) -> Model:
    engine = create_engine("fused", model)
    # Calibration and the measure, which keeps the blacklist in, read mostly the same segments.
    scored = functools.cache(lambda raw: engine.base_logits(np.frombuffer(raw, np.uint8)))
    outcomes, _ = corpus.outcomes(model, lambda codes: scored(codes.tobytes()))
    region = " of ".join(filter(None, [corpus.test_region, model.card["assembly"]]))
    model, (slope, intercept) = calibrate(model, outcomes, region)

    def track(codes):
        return default_track(scored(codes.tobytes()) * np.float32(slope) + np.float32(intercept))

    summits, matrices = corpus.test_summits(model.name), factor_matrices(model.name)
    report, _ = measure(corpus.test_genome, summits, track, matrices, workers=1, label=None)
    card = {**model.card, "measured": {**model.card["measured"], **report}}
    return replace(model, card=card)


def trunk_in(work: Path, corpus: Corpus) -> Trunk:
    with FileLock(work / "trunk.lock"):
        if not (work / "trunk.pt").exists():
            train_trunk(corpus, work / "trunk.pt")
    return Trunk(work / "trunk.pt")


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
@click.option("--from-shipped", is_flag=True, help="Fine-tune the shipped models, with no trunk.")
def main(
    data: Path,
    work: Path,
    factors: tuple[str, ...],
    settings: Path,
    ship_to: Path,
    from_shipped: bool,
) -> None:
    for folder in (work, ship_to):
        folder.mkdir(parents=True, exist_ok=True)
    corpus = Corpus(data, settings)
    trunk = None if from_shipped else trunk_in(work, corpus)
    for tf in factors or (trunk.factors if trunk else [it.name for it in scanner.shipped_models()]):
        path = work / f"{tf}.safetensors"
        with contextlib.suppress(Timeout), FileLock(work / f"{tf}.lock", timeout=0):
            if not path.exists() and len(corpus.test_summits(tf)) >= MIN_TEST_SUMMITS:
                calibrate_and_measure(corpus, fit(corpus, trunk, tf)).save(path)
            passes = path.exists() and is_worth_shipping(scanner.load_model(path))
            print(tf, "shipped" if passes else "left out", flush=True)
            if passes:
                ship(scanner.load_model(path), ship_to / path.name)
            else:
                (ship_to / path.name).unlink(missing_ok=True)


if __name__ == "__main__":
    main()
