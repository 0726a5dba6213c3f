"""Fit each shipped factor's score to open chromatin. Run it again to resume.

python workflows/accessibility/build.py DATA WORK [FACTOR…]

DATA holds the files that --settings names, and WORK keeps the logits, by the model's checksum.
Named factors are refitted alone, and the fits that all factors share stay as they are.
"""

import json
import logging
from pathlib import Path

import click
from fitting import Experiment, experiments_on, joint_prior, own_fit, shared_fit, with_cut_offs
from study import KINDS, Study

import scanner
from scanner.accessibility.cell_types import FITS_FILE
from scanner.core.paths import written_whole
from scanner.engines.base import create_engine
from scanner.models.catalog import shipped_models
from scanner.models.model import Model
from scanner.motifs.jaspar import factor_matrices

MIN_SUMMITS = 40
_SEQUENCE_LED = 0.35  # a model with so high a cut-off calls peaks in closed chromatin too


def usable_cells(study: Study, tf: str) -> list[str]:
    cells = [cell for cell in study.cells(tf) if len(study.truth(tf, cell))]
    return cells if sum(len(study.truth(tf, cell)) for cell in cells) >= MIN_SUMMITS else []


def experiments_of(study: Study, tf: str, model: Model) -> dict[str, list[Experiment]]:
    def score(codes, _):
        def scan():
            print(f"scoring {model.name}", flush=True)
            logits = create_engine("auto", model).base_logits(codes.ravel())
            return model.kind.as_network_logits(model, logits)

        return study.kept(f"sample-{tf}-{model.checksum[:16]}-{len(codes)}", scan)

    one_in = 4 if model.kind.has_p_values or model.threshold >= _SEQUENCE_LED else 20
    cells = usable_cells(study, tf)
    return experiments_on(study.sample(tf, cells, one_in, score), study, tf, cells, model)


def best_matrix(tf: str) -> Model | None:
    best = scanner.load_model(tf).card["measured"].get("matrix")
    return next((matrix for matrix in factor_matrices(tf) if matrix.name == best), None)


def shared_fits(study: Study, models: list[Model]) -> dict:
    networks = {it.name: experiments_of(study, it.name, it) for it in models}
    matrices = {tf: best_matrix(tf) for tf in study.settings["measured"]}
    of_matrices = [experiments_of(study, tf, it) for tf, it in matrices.items() if it]
    fits = {"pooled": {}, "matrix": {}, "prior": {}, "factors": {}}
    for kind in KINDS:
        by_factor = {tf: its[kind] for tf, its in networks.items()}
        for name, group in (("pooled", networks.values()), ("matrix", of_matrices)):
            every = [it for its in group for it in its[kind]]
            fits[name][kind] = with_cut_offs(shared_fit(every), every)
        fits["prior"][kind] = joint_prior(by_factor, fits["pooled"][kind]).tolist()
    return fits


def save(fits: dict, path: Path) -> None:
    """Write a line for each fit, so that a refit shows as a small change."""

    def lines(entries: dict) -> str:
        compact = {"separators": (",", ":")}
        return ",\n".join(f'"{key}":{json.dumps(it, **compact)}' for key, it in entries.items())

    shared = {key: value for key, value in fits.items() if key != "factors"}
    factors = dict(sorted(fits["factors"].items()))
    with written_whole(path) as partial:
        partial.write_text(f'{{\n{lines(shared)},\n"factors":{{\n{lines(factors)}\n}}}}\n')


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.argument("factors", nargs=-1)
@click.option("--settings", type=Path, default=Path(__file__).with_name("shipped.toml"))
@click.option("--out", type=Path, default=FITS_FILE, help="By default, into the package.")
def main(data: Path, work: Path, factors: tuple[str, ...], settings: Path, out: Path) -> None:
    logging.disable(logging.WARNING)
    study = Study(data, work, settings)
    models = [scanner.load_model(tf) for tf in factors] or shipped_models()
    models = [model for model in models if usable_cells(study, model.name)]
    earlier = out if out.exists() else FITS_FILE
    fits = json.loads(earlier.read_text()) if factors else shared_fits(study, models)
    for model in models:
        by_kind = experiments_of(study, model.name, model)
        fits["factors"][model.name] = {
            "checksum": model.checksum,
            "cell_lines": usable_cells(study, model.name),
            **{
                kind: with_cut_offs(own_fit(its, fits["pooled"][kind], fits["prior"][kind]), its)
                for kind, its in by_kind.items()
            },
        }
    save(fits, out)
    print(f"fitted {len(models)} factors into {out}")


if __name__ == "__main__":
    main()
