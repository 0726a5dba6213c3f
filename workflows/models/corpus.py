"""The ENCODE peak sets and hg19 sequence that the shipped models are made from."""

import csv
import functools
from collections import defaultdict
from pathlib import Path

import numpy as np

from scanner.genome.opening import open_genome
from scanner.genome.regions import select_regions
from scanner.training import examples
from scanner.training.summits import read_summits

CALIBRATION_REGION = "chr20:1-30,000,000"
MIN_SITES = 400  # with sequence, to train on


class Corpus:
    def __init__(self, data: Path) -> None:
        self.data = data
        self.genome = open_genome(data / "genome/partial.fa.gz")
        self.chr20 = open_genome(data / "genome/chr20.fa.gz")
        self.blacklist = data / "genome/hg19.blacklist.bed.gz"
        self.sets = defaultdict(list)
        with (data / "peaks/index.tsv").open() as index:
            for row in csv.DictReader(index, delimiter="\t"):
                self.sets[row["tf"]].append(row)
        self.factors = sorted(
            tf
            for tf, rows in self.sets.items()
            if sum(int(row["with_sequence"]) for row in rows) >= MIN_SITES
        )

    def files(self, tf: str) -> list[Path]:
        return [self.data / "peaks" / row["file"] for row in self.sets[tf]]

    @functools.cached_property
    def background(self) -> examples.Background:
        regions = select_regions(self.genome.lengths, None, self.blacklist)
        return examples.sample_background(self.genome, regions, np.random.default_rng(0))

    def training_summits(self, tf: str):
        return read_summits(self.files(tf), self.genome, exclude=self.blacklist)

    def on_chr20(self, tf: str) -> list[Path]:
        return [self.data / "peaks" / row["file"] for row in self.sets[tf] if int(row["on_chr20"])]

    def chr20_summits(self, tf: str, exclude: Path | None = None):
        return read_summits(self.on_chr20(tf), self.chr20, CALIBRATION_REGION, exclude)
