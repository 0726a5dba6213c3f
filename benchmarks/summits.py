"""How near CTCF's summits on chr20 lie to strong matches of JASPAR's MA0139.1, and their strands.

python benchmarks/summits.py DATA [--model FILE]    # DATA holds genome/ and motifs/
"""

import tempfile
from pathlib import Path

import click
import numpy as np

import scanner
from scanner.engines.base import create_engine
from scanner.genome.references import open_genome

STRONG_BITS = 15


def strong_matches(genome_path: Path, pfm: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and strand of each."""
    engine, genome = create_engine("auto", scanner.load_motif(pfm, mu=0)), open_genome(genome_path)
    codes = genome.read("chr20", 0, genome.lengths["chr20"])
    plus, minus = (engine.base_logits(codes, strand) for strand in ("forward", "reverse"))
    centres = np.flatnonzero(np.maximum(plus, minus) > STRONG_BITS * np.log(2))
    return centres, np.where(plus[centres] > minus[centres], "+", "-")


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="CTCF")
def main(data: Path, model: str) -> None:
    genome = data / "genome/chr20.fa.gz"
    with tempfile.TemporaryDirectory() as folder:
        store = scanner.scan(
            genome, model=scanner.load_model(model), store=f"{folder}/s", track=False
        )
        peaks = store.peaks()
    centres, strands = strong_matches(genome, data / "motifs/MA0139.1.pfm")
    distances = np.abs(peaks["summit"][:, None] - centres)
    near, on = distances.min(axis=1) <= 60, distances.min(axis=1) <= 10
    print(f"peaks\t{len(peaks)}\nwithin 60 bp of a strong match\t{near.sum()}")
    print(f"of those, within 10 bp of its centre\t{on.sum() / near.sum():.1%}")
    ours, theirs = peaks["strand"][on], strands[distances.argmin(axis=1)][on]
    print(f"of those, on its strand\t{np.mean(ours == theirs):.1%}")
    print(f"of those, with no strand\t{np.mean(ours == '.'):.1%}")


if __name__ == "__main__":
    main()
