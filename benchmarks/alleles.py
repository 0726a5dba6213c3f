"""How often `variants --best` is right on allele-specific binding, and how often it calls at all.

python benchmarks/alleles.py DATA    # DATA holds alleles/ and genome/
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import scanner
from scanner.genome.references import open_genome

SUREST, CHANGES = 150, 10_000


def surest_calls(folder):
    """The factor whose ChIP-seq showed the imbalance is not told, but must be named."""
    families = pd.read_table(folder / "families.tsv")
    families = families[families.measures.str.contains("variants")]
    cases = pd.read_table(folder / "truth.tsv.gz").query("effect != 0").merge(families, on="tf")
    calls = scanner.score_variants(
        folder / "flanks.fa.gz", folder / "variants.vcf.gz", best=True, workers=1, quiet=True
    )
    cases = cases.merge(calls, on="id", suffixes=("_seen", ""))
    patterns = cases.names_that_count_as_right
    cases["is_named"] = [*map(bool, map(re.fullmatch, patterns, cases.tf.fillna("")))]
    cases["is_right"] = cases.is_named & (cases.call.map({"lost": -1, "gained": 1}) == cases.effect)
    surest = cases.nlargest(SUREST, "confidence")
    print(f"{len(cases)} cases, of which {(cases.call != 'none').sum()} are called")
    print(f"of the {SUREST} surest calls, down to a confidence of {surest.confidence.min():.2f}:")
    print(f"  {surest.is_right.sum()} are right, and {surest.is_named.sum()} name the family")
    print(f"  right among the 50 surest: {surest.is_right[:50].sum()}")
    for is_ctcf, group in surest.groupby(surest.tf_seen == "CTCF"):
        print(f"  {'CTCF' if is_ctcf else 'other factors'}: {group.is_right.sum()} of {len(group)}")


def random_changes(genome):
    rng, start = np.random.default_rng(0), 30_000_000
    reference = open_genome(genome)
    codes = reference.read("chr20", start, reference.lengths["chr20"])
    places = np.sort(rng.choice(np.flatnonzero(codes < 4), CHANGES, replace=False))
    letters, refs = np.array([*"ACGT"]), codes[places]
    alts = (refs + rng.integers(1, 4, CHANGES)) % 4
    changes = {"chrom": "chr20", "pos": start + places + 1, "ref": letters[refs]}
    began = time.process_time()
    calls = scanner.score_variants(
        genome, pd.DataFrame(changes | {"alt": letters[alts]}), best=True, workers=1, quiet=True
    ).query("status == 'ok'")
    print(f"{len(calls):,} random changes, in {time.process_time() - began:.1f} s of CPU:")
    print(f"  {(calls.call != 'none').mean():.1%} are called")
    some = pd.DataFrame(changes | {"alt": letters[alts]})[::5]
    every = scanner.score_variants(genome, some, tf="all", workers=1, quiet=True)
    shares = every.query("status == 'ok'").eval("high = percentile >= 99").groupby("tf").high.mean()
    low, middle, high = shares.quantile([0.05, 0.5, 0.95])
    print(f"  a percentile of 99 or more: {middle:.1%} for the median factor", end=" ")
    print(f"({low:.1%} to {high:.1%} for nine in ten)")


if __name__ == "__main__":
    data = Path(sys.argv[1])
    surest_calls(data / "alleles")
    random_changes(data / "genome/chr20.fa.gz")
