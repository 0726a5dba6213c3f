"""The peak sets and the sequence that models are made from, as a settings file names them."""

import csv
import functools
import logging
import tomllib
from collections import defaultdict
from pathlib import Path

import click
import numpy as np

from scanner.formats.intervals import Rows
from scanner.genome.references import open_genome
from scanner.genome.regions import Segment, read_bed, segments_of, select_regions
from scanner.models.model import Model
from scanner.training.calibration import Outcomes, gather_outcomes
from scanner.training.metrics import Scorer
from scanner.training.peak_examples import Summits, pool_summits, without_sites_of

SHIPPED = Path(__file__).parents[2] / "scanner/models/data"

settings_option = click.option(
    "--settings", type=Path, default=Path(__file__).with_name("shipped.toml")
)


class Corpus:
    def __init__(self, data: Path, settings_file: Path) -> None:
        # Or each file would get a notice of the contigs that a partial genome lacks.
        logging.getLogger("scanner.genome").setLevel(logging.ERROR)
        self.settings = settings = tomllib.loads(settings_file.read_text())
        self.genome = open_genome(data / settings["genome"])
        self.test_genome = open_genome(data / settings.get("test_genome", settings["genome"]))
        self.test_region = region = settings["test_region"]
        self.cross_reactions = settings.get("cross_reactions", {})
        blacklist = [data / settings["blacklist"]] if "blacklist" in settings else []
        self._tested = select_regions(self.test_genome.lengths, region, None)
        self._calibrated = select_regions(self.test_genome.lengths, region, blacklist)
        # The weights see no part of a contig that they are measured on.
        unseen = [*blacklist, *(name for name in self._tested if name in self.genome.lengths)]
        self.trained = select_regions(self.genome.lengths, None, unseen)

        folder, self.files = data / settings["peaks"], defaultdict(list)
        for path in sorted(folder.glob("*__*")):
            self.files[path.name.split("__")[0]].append(path)
        index = folder / "index.tsv"
        rows = csv.DictReader(
            index.read_text().splitlines() if index.exists() else [], delimiter="\t"
        )
        self.original_names = {row["file"]: row["original_name"] for row in rows}

    @functools.lru_cache(maxsize=1)  # noqa: B019 (one corpus lasts the run)
    def _peaks(self, tf: str) -> list[Rows]:
        lengths = {**self.genome.lengths, **self.test_genome.lengths}
        files = [read_bed(path, lengths) for path in self.files[tf]]
        if other := self.cross_reactions.get(tf):
            theirs = pool_summits(self._peaks(other), self.trained | self._tested)
            return without_sites_of(files, theirs)
        return files

    def training_summits(self, tf: str) -> Summits:
        return pool_summits(self._peaks(tf), self.trained)

    def test_summits(self, tf: str) -> Summits:
        return pool_summits(self._peaks(tf), self._tested)

    def outcomes(self, model: Model, logits: Scorer) -> tuple[Outcomes, list[Segment]]:
        """Scan the test region but for the blacklist, for which the peak sets cannot speak."""
        summits = pool_summits(self._peaks(model.name), self._calibrated)
        segments = segments_of(summits.regions)
        outcomes = gather_outcomes(
            self.test_genome, summits, segments, logits, model, ctcf_sites=self._ctcf_sites
        )
        return outcomes, segments

    @functools.cached_property
    def _ctcf_sites(self) -> dict[str, np.ndarray]:
        return self.test_summits("CTCF").positions if "CTCF" in self.files else {}
