"""Measure the shipped fits, which are of DNase peaks, on real ATAC-seq peaks of the same cell line.

python workflows/accessibility/atac.py DATA WORK [FACTOR…]    # as for measure.py
"""

import logging
from pathlib import Path

import click
import numpy as np
import pandas as pd
from build import MIN_SUMMITS
from measure import Trial, whole_logits
from study import Study

import scanner
from scanner.accessibility.cell_types import cell_type_logits, for_cell_type
from scanner.accessibility.open_site_files import read_open_sites
from scanner.accessibility.open_sites import OpenSites
from scanner.accessibility.states import Openness
from scanner.training.metrics import default_track

FACTORS = "CTCF", "MAZ", "SPI1", "YY1"


def precisions(trial: Trial, assays: dict[str, OpenSites]) -> dict[str, float]:
    study, model = trial.study, scanner.load_model(trial.tf)
    logits = whole_logits(study, model)
    row = {"sequence": trial.ap(default_track(logits))}
    for assay, sites in assays.items():
        states = Openness(sites).states(study.origin + np.array([[0, study.length]]))
        in_cell = cell_type_logits(for_cell_type(model, sites.is_ranked), logits.copy(), states)
        row[assay] = trial.ap(default_track(in_cell))
    return row


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.argument("factors", nargs=-1)
@click.option("--settings", type=Path, default=Path(__file__).with_name("shipped.toml"))
def main(data: Path, work: Path, factors: tuple[str, ...], settings: Path) -> None:
    logging.disable(logging.WARNING)
    study, rows = Study(data, work, settings), {}
    for path in sorted((data / study.settings["atac"]).iterdir()):
        cell = path.name.split(".")[0]
        assays = {"DNase": study.sites[cell], "ATAC": read_open_sites(path, study.lengths)}
        print(cell, *(f"{len(it.summits):,} {assay} sites" for assay, it in assays.items()))
        for tf in factors or FACTORS:
            if cell in study.cells(tf) and len(study.truth(tf, cell)) >= MIN_SUMMITS:
                rows[f"{tf} in {cell}"] = precisions(Trial(study, tf, cell), assays)
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
