"""How often `enrich` names the right family, and whether its q-values hold, on chr20.

\b
python benchmarks/enrichment.py DATA                  # own family, cell lines, and nulls
python benchmarks/enrichment.py DATA own --motif jaspar:vertebrates

DATA holds genome/chr20.fa.gz, peaks/, gtrd/, dnase/ and alleles/families.tsv.
"""

import gzip
import logging
import re
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import pandas as pd

import scanner
from scanner.analysis import enrichment
from scanner.core.spans import contains, merge

END = 30_000_000  # of the peaks on chr20
LEADERS = {"K562": "GATA", "HepG2": "HNF4|FOXA", "GM12878": "IRF|SPI|RUNX|EBF"}


def remember_scores() -> None:
    """Score each region once. The sets' backgrounds overlap, and scoring is most of the cost."""
    score, known = enrichment.highest_in_regions, {}

    def remembered(regions, *arguments, **options):
        keys = regions.rows[["start", "end"]].tolist()
        if new := [row for row, key in enumerate(keys) if key not in known]:
            found = score(
                type(regions)(regions.contig_names, regions.rows[new]), *arguments, **options
            )
            known.update(zip((keys[row] for row in new), found, strict=True))
        return np.array([known[key] for key in keys])

    enrichment.highest_in_regions = remembered


def on_chr20(path: Path) -> pd.DataFrame:
    table = pd.read_csv(path, sep="\t", header=None).rename(columns={1: "start", 2: "end"})
    return table[table[0] == "chr20"].rename(columns={0: "chrom"})


def frame(starts, lengths) -> pd.DataFrame:
    return pd.DataFrame({"chrom": "chr20", "start": starts, "end": starts + lengths})


def summits(data: Path, tf: str) -> np.ndarray:
    """Pool a factor's ENCODE peaks, or take GTRD's if those are too few. Keep one to a site."""

    def apart(found) -> np.ndarray:
        places = np.unique([place for each in found for place in each])
        return places[(np.diff(places, prepend=0) > 200) & (places < END)]

    places = apart(it.start + it[9] for it in map(on_chr20, data.glob(f"peaks/{tf}__*")))
    return places if len(places) >= 30 else apart([on_chr20(data / f"gtrd/{tf}.bed.gz").start])


def own_family(data: Path, enrich, rng, draws: int) -> None:
    factors = pd.read_csv(data / "alleles/families.tsv", sep="\t")
    right = []
    for tf, _, pattern in factors[factors.measures.str.contains("enrichment")].to_numpy():
        places = summits(data, tf)
        for _ in range(draws):
            first = enrich(frame(rng.permutation(places)[:30] - 100, 200)).iloc[0]
            right.append(bool(re.fullmatch(pattern, first.tf.upper())))
            if not right[-1]:
                print(f"  {tf}: {first.tf} is first, at q = {first.q:.1g}")
    print(f"own family first, from 30 summits\t{sum(right)} of {len(right)}")


def cell_lines(data: Path, enrich, rng, draws: int) -> None:
    peaks = {path.name.split(".")[0]: on_chr20(path) for path in data.glob("dnase/*")}
    for line, pattern in LEADERS.items():
        others = pd.concat(it for name, it in peaks.items() if name != line)
        elsewhere = merge(others[["start", "end"]].to_numpy() + np.array([-75, 75]))
        own = peaks[line][~contains(elsewhere, (peaks[line].start + peaks[line].end) // 2)]
        table = enrich(own[["chrom", "start", "end"]])
        verdict = "right" if re.match(pattern, table.tf[0]) else "WRONG"
        leaders = ", ".join(f"{it.tf} ({it.fold:.1f})" for it in table.head(3).itertuples())
        print(f"{len(own):,} DNase peaks of {line} alone\t{verdict}\t{leaders}")


def nulls(data: Path, enrich, rng, draws: int) -> None:
    """The random regions come from one pool, so that each is scored once."""
    pool = frame(np.arange(100_000, 62_000_000, 20_000), rng.integers(100, 500, 3095))
    peaks = on_chr20(data / "dnase/K562.narrowPeak.gz")[["chrom", "start", "end"]]
    peaks = peaks.sample(2000, random_state=rng)

    def halves(count):
        chosen = peaks.sample(2 * count, random_state=rng)
        return enrich(chosen[:count], background=chosen[count:])

    for label, runs, run in [
        ("30 random regions", 4, lambda: enrich(pool.sample(30, random_state=rng))),
        ("1,000 random regions", 2, lambda: enrich(pool.sample(1000, random_state=rng))),
        ("halves of 60 DNase peaks", 20, partial(halves, 30)),
        ("halves of 2,000 DNase peaks", 10, partial(halves, 1000)),
    ]:
        tables = [run() for _ in range(runs * draws)]
        found, p = sum(it.q[0] < 0.05 for it in tables), pd.concat(tables).p
        print(
            f"{label}\tany q < 0.05 in {found} of {len(tables)}\tp < 0.01: {(p < 0.01).mean():.2%}"
        )


PARTS = {"own": own_family, "cells": cell_lines, "nulls": nulls}


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--motif", help="Test these matrices instead of the atlas.")
@click.option("--draws", default=1, show_default=True, help="Repeat the random choices so often.")
def main(data: Path, parts: tuple[str, ...], motif: str | None, draws: int) -> None:
    logging.getLogger("scanner").setLevel(logging.ERROR)
    remember_scores()
    model = motif and scanner.load_motifs(motif)
    with tempfile.TemporaryDirectory() as folder:
        genome = Path(folder, "chr20.fa")  # inflated once, and not for each set
        with gzip.open(data / "genome/chr20.fa.gz") as packed, genome.open("wb") as plain:
            shutil.copyfileobj(packed, plain)
        enrich = partial(scanner.enrich, genome=genome, model=model, workers=1, quiet=True)
        for part in parts or PARTS:
            PARTS[part](data, enrich, np.random.default_rng(0), draws)
            print(f"  ({time.process_time():.0f} s of CPU so far)", flush=True)


if __name__ == "__main__":
    main()
