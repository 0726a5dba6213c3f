"""How well the default peaks are each factor's own, on chr20 below 30 Mb.

python benchmarks/own_sites.py DATA WORK [--dssca all]    # DATA holds genome/, peaks/ and gtrd/

WORK keeps a store and a table for each network. The atlas takes a minute, and a D-SSCA 20 s.
"""

import logging
from pathlib import Path

import click
import numpy as np
import pandas as pd

import scanner
from scanner.genome.references import open_genome
from scanner.genome.regions import read_bed, select_regions
from scanner.kinds.own_sites import bits_around
from scanner.motifs.matrix_loading import identity_of
from scanner.training.calibration import best_threshold
from scanner.training.metrics import BOUND_DISTANCE
from scanner.training.outcomes import MOVED_BY
from scanner.training.peak_examples import distance_to, pool_summits, without_sites_of

LENGTH = 30_000_000
REGION = f"chr20:1-{LENGTH}"
STRONG = ["CTCF", "SPI1", "CEBPB", "MAFK"]
OFTEN_AT_CTCF = ["ZNF143", "ARID3A", "YY1", "MAZ"]


def share_near(places: np.ndarray, others: np.ndarray) -> float:
    if not (len(places) and len(others)):
        return 0.0
    return float(np.mean(distance_to(others, places) <= BOUND_DISTANCE))


class Truth:
    def __init__(self, data: Path) -> None:
        self.data, self.genome_file = data, data / "genome/chr20.fa.gz"
        self.blacklist = data / "genome/hg19.blacklist.bed.gz"
        genome = open_genome(self.genome_file)
        self.lengths, self.codes = genome.lengths, genome.read("chr20", 0, LENGTH)
        self.regions = select_regions(genome.lengths, REGION, [self.blacklist])

    def _files(self, pattern: str) -> list:
        return [read_bed(path, self.lengths) for path in sorted(self.data.glob(pattern))]

    def summits(self, model) -> np.ndarray:
        """Return those that the model's card was measured on."""
        is_gtrd = "GTRD" in model.card["credit"]
        files = self._files(f"gtrd/{model.name}.*" if is_gtrd else f"peaks/{model.name}__*")
        if model.name == "ZNF143":  # its antibody binds CTCF too
            files = without_sites_of(
                files, pool_summits(self._files("peaks/CTCF__*"), self.regions)
            )
        pooled = pool_summits(files, self.regions)
        return pooled.positions["chr20"][pooled.inside("chr20")]


def figures(store, model, truth: Truth) -> dict:
    """The figures of "all" peaks are at the cut-off that is best for those."""
    summits, ctcf = truth.summits(model), store.peaks("CTCF")["summit"]
    own = store.peaks(model.name)["summit"]
    threshold = best_threshold(model.card["indirect_cut_offs"])
    every = store.peaks(model.name, threshold, indirect=True)["summit"]
    row = {"tf": model.name, "family": identity_of(model).family}
    for name, peaks in (("", own), ("all: ", every)):
        row[f"{name}peaks"], row[f"{name}on CTCF"] = len(peaks), share_near(peaks, ctcf)
        row[f"{name}precision"] = share_near(peaks, summits)
        row[f"{name}recall"] = share_near(summits, peaks)
    if (min_bits := model.own_sites.get("min_bits")) is not None and len(own):
        holds = bits_around(truth.codes, model.motif, summits) >= min_bits
        moved = bits_around(truth.codes, model.motif, np.r_[own - MOVED_BY, own + MOVED_BY])
        row |= {
            "motif recall": share_near(summits[holds], own),
            "moved": np.mean(moved >= min_bits),
        }
    return row


def report(network: str, rows: pd.DataFrame) -> None:
    others = rows[rows["family"] != "CTCF"]
    print(f"\n{network}: {len(rows)} factors that bind DNA")
    print(rows[rows["tf"].isin(STRONG + OFTEN_AT_CTCF)].round(2).to_string(index=False))
    for name in ("on CTCF", "all: on CTCF"):
        over = others["tf"][others[name] > 0.1]
        print(f"{name}: at most {others[name].max():.3f}; {len(over)} over a tenth", *over[:8])
    strong = rows[rows["tf"].isin(STRONG)]
    kept = zip(strong["tf"], strong["recall"] / strong["all: recall"], strict=True)
    print("share of the recall kept:", *(f"{tf} {share:.2f}" for tf, share in kept))
    print("fewer than 10 peaks:", *rows["tf"][rows["peaks"] < 10])
    print("medians:", rows.median(numeric_only=True).round(3).to_dict())


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--dssca", default=",".join(STRONG + OFTEN_AT_CTCF), help="Factors, with CTCF.")
@click.option("--models", type=Path, help="A folder of model files, in place of the shipped ones.")
def main(data: Path, work: Path, dssca: str, models: Path | None) -> None:
    logging.disable(logging.WARNING)
    work.mkdir(parents=True, exist_ok=True)
    truth = Truth(data)
    for network, names in (("atlas", "all"), ("dssca", dssca)):
        chosen = {"tf": names, "network": network}
        if models:
            files = sorted(models.glob("*.safetensors"))
            chosen = {"model": [it for it in files if (it.stem == "atlas") == (network == "atlas")]}
        store = scanner.scan(
            truth.genome_file,
            **chosen,
            regions=REGION,
            exclude=truth.blacklist,
            store=work / f"{network}.zarr",
            track=False,
            quiet=True,
        )
        binders = [it.model for it in store.results.values() if it.model.own_sites]
        if not binders:
            raise click.ClickException(f"no {network} model tells its own sites apart")
        rows = pd.DataFrame(figures(store, model, truth) for model in binders)
        rows.to_csv(work / f"{network}.tsv", sep="\t", index=False, float_format="%.4g")
        report(network, rows)


if __name__ == "__main__":
    main()
