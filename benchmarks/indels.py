"""Whether 194 real indels score the same before and after they are normalised.

python benchmarks/indels.py DATA    # DATA holds genome/ and samples/
"""

import sys
from pathlib import Path

import scanner


def check_indels(data):
    given, normalised = (
        scanner.score_variants(data / "genome/chr20.fa.gz", data / "samples" / name, tf="CTCF,SPI1")
        for name in ("indels.vcf.gz", "indels.normalised.vcf.gz")
    )
    scores = ["tf", "ref_score", "alt_score", "delta"]
    one, other = (table[scores].sort_values(scores).to_numpy() for table in (given, normalised))
    respelt = len(given) - len(
        given.merge(normalised[["pos", "ref", "alt", "tf"]].drop_duplicates())
    )
    print(f"indels: {len(given) // 2}, {respelt // 2} respelt, identical: {(one == other).all()}")
    assert (one == other).all()


if __name__ == "__main__":
    check_indels(Path(sys.argv[1]))
