"""Train, calibrate and measure the atlas. Run it again to resume; copies may run at once.

python workflows/atlas/build.py DATA WORK

DATA holds the files that --settings names. The recipe's steps may be changed between runs.
"""

import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import click
import numpy as np
import safetensors.numpy
import torch
from filelock import FileLock, Timeout
from shipping import atlas_model
from sources import Sources

from scanner.core.paths import require_writable, written_whole
from scanner.models.atlas_layout import NARROW_BLEND, Weights
from scanner.training.atlas_output import windows_of, with_own_filters
from scanner.training.atlas_recipe import AtlasTraining, Recipe
from scanner.training.optimise import choose_device, seeded

SHIPPED = Path(__file__).parents[2] / "scanner/models/data/atlas.safetensors"
SAVE_EVERY = 250  # steps


def save(path: Path, weights: Weights) -> None:
    with written_whole(path) as partial:
        safetensors.numpy.save_file(weights, partial)


def train(sources: Sources, work: Path, device: str, teacher: int | None) -> AtlasTraining:
    """Run one teacher to its end, or else the atlas itself."""
    settings, name = sources.settings, "atlas" if teacher is None else f"teacher{teacher}"
    recipe, teachers = replace(Recipe(**settings["recipe"]), seed=teacher), []
    if teacher:  # the first has the atlas's size, since the atlas starts as it
        recipe = replace(recipe, **settings["wide"])
    elif teacher is None:
        recipe = replace(recipe, seed=settings["teachers"], **settings["taught"])
        paths = (work / f"teacher{number}.pt" for number in range(settings["teachers"]))
        teachers = [torch.load(path, map_location="cpu") for path in paths]
    starts, where = sources.starts(sources.learnt()), choose_device(device)
    torch.set_flush_denormal(True)  # easy windows have such slopes, and a CPU is slow on them
    with seeded(0):
        training = AtlasTraining(sources.examples, sources.outputs, starts, recipe, where, teachers)
        if (checkpoint := work / f"{name}.pt").exists():
            training.restore(torch.load(checkpoint, map_location=where))
        while training.done < recipe.steps:
            training.step()
            if training.done % SAVE_EVERY == 0 or training.done == recipe.steps:
                with written_whole(checkpoint) as partial:
                    torch.save(training.state(), partial)
                print(time.strftime("%X"), name, f"{training.done}/{recipe.steps}", flush=True)
        if recipe.hold_out:
            figures = np.log(training.held_out_precision())
            print(name, f"held-out AP {np.exp(np.nanmean(figures)):.4f}", flush=True)
    torch.set_flush_denormal(False)
    return training


def train_teachers(sources: Sources, work: Path, device: str) -> None:
    """Train those that no other copy has taken, and then wait for the rest."""
    for timeout in (0, -1):
        for teacher in range(sources.settings["teachers"]):
            with suppress(Timeout), FileLock(work / f"teacher{teacher}.lock", timeout=timeout):
                if not (done := work / f"teacher{teacher}.done").exists():
                    train(sources, work, device, teacher)
                    done.touch()


def refined(sources: Sources, weights: Weights) -> Weights:
    """Give the factors that one motif decides filters of its own, and a narrow blend."""
    names, rng = sources.learnt(), np.random.default_rng(0)
    for factor, sharing in sources.settings["own_filters"].items():
        outputs = [names.index(f"peaks/{name}") for name in (factor, *sharing)]
        own = sources.examples.of_output(outputs[0])
        windows = windows_of(own, rng, bound=True), windows_of(own, rng, bound=False)
        weights = with_own_filters(weights, outputs, windows, len(own.summits), rng)
        weights["output_blend"][outputs] = NARROW_BLEND
    return weights


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--settings", type=Path, default=Path(__file__).with_name("shipped.toml"))
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto")
@click.option("--out", type=Path, default=SHIPPED, help="By default, into the package.")
def main(data: Path, work: Path, settings: Path, device: str, out: Path) -> None:
    require_writable(out)
    work.mkdir(parents=True, exist_ok=True)
    sources = Sources(data, settings)
    trained, final = work / "trained.safetensors", work / "refined.safetensors"
    train_teachers(sources, work, device)
    with suppress(Timeout), FileLock(work / "atlas.lock", timeout=0):
        if not trained.exists():
            save(trained, train(sources, work, device, None).learner.weights())
        if not final.exists():
            with seeded(0):
                save(final, refined(sources, safetensors.numpy.load_file(trained)))
        atlas_model(sources, safetensors.numpy.load_file(final), work).save(out)


if __name__ == "__main__":
    main()
