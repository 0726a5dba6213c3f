"""Co-binding: the null on independent factors, the time at a genome's size, and real partners.

python benchmarks/cobinding.py DATA SCRATCH
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np

import scanner
from scanner.analysis.cobinding import Tiles, cobinding, count_overlaps
from scanner.genome.references import open_genome
from scanner.store.layout import Layout

FACTORS = "CTCF,RAD21,MAX,MYC,USF1,SPI1,REST,CEBPB,MAFK,FOS,JUND,GATA2,TAL1,FOXA1,NRF1,YY1"
START, END = 30_000_000, 62_000_000


def smooth(rng, count, tiles):
    """A field of unit variance that changes over about this many tiles."""
    field = np.convolve(rng.normal(size=count), np.ones(tiles), "same")
    return field / field.std()


def independent(rng, rate, factors=60):
    """Each has from 20 to 200 sites a Mb, as the shipped models do."""
    chances = (rate(rng) for _ in range(factors))
    return [
        np.flatnonzero(rng.random(len(c)) < 0.004 * 10 ** rng.random() * c / c.mean())
        for c in chances
    ]


def null(genome):
    layout = Layout.of_genome(genome.lengths, {"chr20": np.array([[START, END]])}, 10)
    tiles, rng = Tiles(genome, layout, 200, 1, quiet=True), np.random.default_rng(0)
    gc = np.isin(genome.read("chr20", 0, END), (1, 2)).reshape(-1, 200).mean(axis=1)[tiles.numbers]
    by_gc, count = np.exp(10 * gc), len(gc)
    wide, narrow = (np.exp(smooth(rng, count, width)) for width in (500, 10))
    rates = {
        "uniform": lambda _: np.ones(count),
        "GC": lambda _: by_gc,
        "GC and shared 100 kb activity": lambda _: by_gc * wide,
        "those and own 1 kb clusters": lambda rng: by_gc * wide * np.exp(smooth(rng, count, 5)),
        "GC and shared 2 kb hot spots": lambda _: by_gc * narrow,
    }
    print("independent factors with\tp < 0.05\tp < 0.001\tenrichment\tunmatched p < 0.05")
    for name, rate in rates.items():
        factors = independent(rng, rate)
        pairs = np.triu_indices(len(factors), 1)
        ours, plain = (count_overlaps(factors, it) for it in (tiles.groups, 0 * tiles.groups))
        plain = plain._replace(crowding=1)
        shares = [np.mean(ours.p[pairs] < level) for level in (0.05, 0.001)]
        shares += [ours.observed[pairs].sum() / ours.expected[pairs].sum()]
        print(name, *(f"{it:.4f}" for it in [*shares, np.mean(plain.p[pairs] < 0.05)]), sep="\t")


def scale(count=15_000_000, factors=106):
    """A human genome's tiles, with half of each factor's 200,000 sites in shared places."""
    rng = np.random.default_rng(0)
    labels = np.arange(count) // 100 * 50 + rng.binomial(49, 0.41, count)
    groups, hot = np.unique(labels, return_inverse=True)[1], rng.integers(count, size=300_000)
    sites = [
        np.unique(np.r_[rng.choice(hot, 100_000), rng.integers(count, size=100_000)]).astype(
            np.uint32
        )
        for _ in range(factors)
    ]
    began = time.process_time()
    count_overlaps(sites, groups)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{factors} factors, {count:,} tiles: {time.process_time() - began:.1f} s, {memory:.1f} GB"
    )


if __name__ == "__main__":
    path, scratch = Path(sys.argv[1]) / "genome/chr20.fa.gz", Path(sys.argv[2])
    scratch.mkdir(exist_ok=True)
    null(open_genome(path))
    scale()
    regions = "chr20:40,000,001-50,000,000"
    store = scanner.scan(path, tf=FACTORS, regions=regions, track=False, store=scratch / "co.zarr")
    print(cobinding(store, scratch / "co.tsv", force=True, quiet=True).head(6).to_string())
