"""The peak sets and the sequence that models are made from, as a settings file names them."""

import csv
import functools
import tomllib
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from scanner.errors import ScanError
from scanner.genome.opening import open_genome
from scanner.genome.regions import read_regions, select_regions
from scanner.training import examples
from scanner.training.summits import Summits, read_summits

settings_option = click.option(
    "--settings", type=Path, default=Path(__file__).with_name("shipped.toml")
)


class Corpus:
    def __init__(self, data: Path, settings_file: Path) -> None:
        self.settings = settings = tomllib.loads(settings_file.read_text())
        self.genome = open_genome(data / settings["genome"])
        self.test_genome = open_genome(data / settings.get("test_genome", settings["genome"]))
        self.test_region = settings["test_region"]
        self.blacklist = [data / settings["blacklist"]] if "blacklist" in settings else []
        # The weights see no part of a contig that they are measured on.
        tested = read_regions(self.test_region, self.test_genome.lengths)
        self._unseen = [*self.blacklist, *(name for name in tested if name in self.genome.lengths)]

        folder, self.files = data / settings["peaks"], defaultdict(list)
        for path in sorted(folder.glob("*__*")):
            self.files[path.name.split("__")[0]].append(path)
        index = folder / "index.tsv"
        rows = csv.DictReader(
            index.read_text().splitlines() if index.exists() else [], delimiter="\t"
        )
        self.original_names = {row["file"]: row["original_name"] for row in rows}

    @functools.cached_property
    def background(self) -> examples.Background:
        regions = select_regions(self.genome.lengths, None, self._unseen)
        return examples.sample_background(self.genome, regions, np.random.default_rng(0))

    def training_summits(self, tf: str) -> Summits:
        return read_summits(self.files[tf], self.genome, exclude=self._unseen)

    def test_summits(self, tf: str, outside_blacklist: bool = False) -> Summits | None:
        def reaches_the_region(path: Path) -> bool:
            try:
                return bool(read_summits(path, self.test_genome, self.test_region))
            except ScanError:  # any other fault in the file stops `training_summits`
                return False

        files = list(filter(reaches_the_region, self.files[tf]))
        exclude = self.blacklist if outside_blacklist else None
        return read_summits(files, self.test_genome, self.test_region, exclude) if files else None
