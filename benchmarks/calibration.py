"""Whether a precision stated from one half of chr20 below 30 Mb is observed on the other.

python benchmarks/calibration.py DATA    # DATA holds genome/ and peaks/
"""

import logging
from pathlib import Path

import click
import numpy as np

import scanner
from scanner.cores import available_cores
from scanner.engines import create_engine
from scanner.genome.opening import open_genome
from scanner.training.calibration import cross_fitted, gather_evidence
from scanner.training.segments import segments_of
from scanner.training.summits import read_summits

MIN_SUMMITS = 500


def gaps(model, data: Path) -> dict[str, list[float]]:
    """Return observed less stated precision at the best F1, each way round, for two splits."""
    genome, engine = open_genome(data / "genome/chr20.fa.gz"), create_engine("fused", model)
    index = [row.split("\t") for row in (data / "peaks/index.tsv").read_text().splitlines()]
    files = [data / "peaks" / row[0] for row in index if row[1] == model.name and int(row[5])]
    blacklist = data / "genome/hg19.blacklist.bed.gz"
    summits = read_summits(files, genome, "chr20:1-30,000,000", blacklist)
    segments = segments_of(summits.regions)
    evidence = gather_evidence(
        genome,
        summits,
        segments,
        lambda _, codes: engine.base_logits(codes),
        model.motif,
        1,
        available_cores(),
        None,
    )
    megabase = np.array([segment.start for segment in segments]) // 1_000_000
    splits = {"0-15 and 15-30 Mb": megabase < 15, "alternate Mb": megabase % 2 == 0}
    return {
        name: [
            round(float(half["observed"] - half["stated"]), 3)
            for half in cross_fitted(evidence, split)["precision_by_half"]
        ]
        for name, split in splits.items()
    }


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    logging.disable(logging.WARNING)  # the peaks also cover other contigs
    worst = {}
    for model in scanner.shipped_models():
        if model.card["measured"]["summits"] >= MIN_SUMMITS:
            found = gaps(model, data)
            print(model.name, found, flush=True)
            for split, pair in found.items():
                worst.setdefault(split, []).append(np.abs(pair).max())
    for split, sizes in worst.items():
        within = f"{np.sum(np.array(sizes) <= 0.1)} of {len(sizes)} within 0.1"
        print(f"{split}\t{within}\tmedian {np.median(sizes):.3f}\tworst {max(sizes):.3f}")


if __name__ == "__main__":
    main()
