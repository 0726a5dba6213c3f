"""Cell lines' open sites and ChIP-seq summits, and a region's logits, as settings name them."""

import csv
import functools
import tomllib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from scanner.accessibility.open_site_files import read_open_sites
from scanner.accessibility.open_sites import MEGABASE, UNRANKED, OpenSites
from scanner.accessibility.states import SHAPE, STEP, Openness
from scanner.core.bases import FLANK, N
from scanner.core.paths import written_whole
from scanner.core.spans import contains
from scanner.genome.references import open_genome
from scanner.genome.regions import places, read_bed, read_regions, select_regions
from scanner.training.peak_examples import pool_summits, read_summits, without_sites_of

KINDS = "ranked", "unranked"
STATES = int(np.prod(SHAPE))
PIECE = 100  # bases
_AROUND = 2  # pieces on each side of a site or a summit that are always scored
_BLOCK = 20  # pieces that are drawn together


@dataclass(frozen=True)
class Sample:
    """Pieces of the region, end to end. Each stands for `weights` pieces; a margin for none."""

    starts: np.ndarray
    weights: np.ndarray
    codes: np.ndarray
    logits: np.ndarray

    def position(self, bases: np.ndarray) -> np.ndarray:
        return self.starts[bases // PIECE] + bases % PIECE

    def weight(self, bases: np.ndarray) -> np.ndarray:
        return self.weights[bases // PIECE]

    def states(self, whole: np.ndarray) -> np.ndarray:
        return whole.reshape(-1, PIECE // STEP)[self.starts // PIECE].ravel()


class Study:
    def __init__(self, data: Path, work: Path, settings_file: Path) -> None:
        self.settings = settings = tomllib.loads(settings_file.read_text())
        work.mkdir(parents=True, exist_ok=True)
        self.work, self.contig, self.length = work, settings["contig"], settings["length"]
        rows = (line.split() for line in (data / settings["sizes"]).read_text().splitlines())
        self.lengths = {name: int(length) for name, length in rows}
        self.numbers = {name: n for n, name in enumerate(sorted(self.lengths, key=str.encode))}
        self.origin = int(places(self.numbers[self.contig], 0))
        self.codes = open_genome(data / settings["genome"]).read(self.contig, 0, self.length)
        self.blacklist = read_regions(data / settings["blacklist"], self.lengths)[self.contig]
        paths = sorted((data / settings["accessibility"]).iterdir())
        self.accessibility = {path.name.split(".")[0]: path for path in paths}
        self.sites = {
            cell: read_open_sites(path, self.lengths) for cell, path in self.accessibility.items()
        }
        self.files = defaultdict(list)
        index = data / settings["peaks"] / "index.tsv"
        for row in csv.DictReader(index.read_text().splitlines(), delimiter="\t"):
            tag = row["treatment_or_tag"]  # a treatment changes the chromatin
            if row["cell"] in self.sites and (not tag or tag.endswith("tagged")):
                self.files[row["tf"], row["cell"]].append(index.with_name(row["file"]))

    def cells(self, tf: str) -> list[str]:
        return [cell for cell in self.sites if (tf, cell) in self.files]

    @functools.cache  # noqa: B019 (one study lasts the run)
    def summits(self, tf: str, cell: str):
        files = [read_bed(path, self.lengths) for path in self.files[tf, cell]]
        if other := self.settings.get("cross_reactions", {}).get(tf):
            theirs = sorted(self.files[tf, cell][0].parent.glob(f"{other}__*"))
            genome = SimpleNamespace(lengths=self.lengths)
            files = without_sites_of(files, read_summits(theirs, genome))
        return pool_summits(files, select_regions(self.lengths, None, None))

    def truth(self, tf: str, cell: str) -> np.ndarray:
        """Return the summits in the region."""
        positions = self.summits(tf, cell).positions.get(self.contig, np.empty(0, int))
        return positions[positions < self.length]

    @functools.cache  # noqa: B019
    def openness(self, cell: str, kind: str) -> Openness:
        sites = self.sites[cell]
        if kind == "unranked":
            equal = np.full_like(sites.strengths, UNRANKED)
            sites = OpenSites(sites.summits, equal, sites.blurs, sites.edges, False)
        return Openness(sites)

    @functools.cache  # noqa: B019
    def states(self, cell: str, kind: str) -> np.ndarray:
        return self.openness(cell, kind).states(self.origin + np.array([[0, self.length]]))

    @functools.cache  # noqa: B019
    def all_steps(self, cell: str, kind: str) -> np.ndarray:
        """Count the steps in each state on `chromatin_contigs`. A megabase with no site is gap."""
        counts, summits = np.zeros(STATES), self.sites[cell].summits
        for name in self.settings["chromatin_contigs"]:
            origin = places(self.numbers[name], 0)
            inside = summits[(summits >= origin) & (summits < origin + self.lengths[name])]
            starts = origin + np.unique((inside - origin) // MEGABASE) * MEGABASE
            states = self.openness(cell, kind).states(starts[:, None] + [0, MEGABASE])
            counts += np.bincount(states, minlength=STATES)
        return counts

    @functools.cache  # noqa: B019
    def bound_steps(self, tf: str, cell: str, kind: str) -> np.ndarray:
        """Count those of them that lie within 50 bp of one of the factor's summits."""
        positions, names = self.summits(tf, cell).positions, self.settings["chromatin_contigs"]
        centres = [
            places(self.numbers[name], (positions[name] + STEP // 2) // STEP * STEP)
            for name in names
            if name in positions
        ]
        states = self.openness(cell, kind).states(
            np.concatenate(centres)[:, None] + [-FLANK, FLANK]
        )
        return np.bincount(states, minlength=STATES).astype(np.float32)

    def sample(self, tf: str, cells: list[str], one_in: int, score: Callable) -> Sample:
        """Take all that is open or bound in `cells`, and a share of the rest.

        `score` gets the codes of the pieces, and their numbers in the region.
        """
        pieces = self.codes.reshape(-1, PIECE)
        drawn = np.random.default_rng(0).random(len(pieces) // _BLOCK + 1) < 1 / one_in
        weights = np.repeat(one_in * drawn, _BLOCK)[: len(pieces)]
        points = [self.sites[cell].summits - self.origin for cell in cells]
        points = np.concatenate(points + [self.truth(tf, cell) for cell in cells])
        points = points[(points >= 0) & (points < self.length), None] // PIECE
        weights[(points + np.arange(-_AROUND, _AROUND + 1)).clip(0, len(pieces) - 1)] = 1
        weights[contains(self.blacklist, np.arange(PIECE // 2, self.length, PIECE))] = 0
        numbers = np.flatnonzero(np.convolve(weights, [1, 1, 1], "same"))
        codes = pieces[numbers]
        codes[np.diff(numbers, prepend=-2) > 1, 0] = N  # no window may span a seam
        return Sample(numbers * PIECE, weights[numbers], codes.ravel(), score(codes, numbers))

    def kept(self, name: str, make: Callable[[], np.ndarray]) -> np.ndarray:
        """Compute an array once, and keep it in the work folder."""
        path = self.work / f"{name}.npy"
        if not path.exists():
            with written_whole(path) as partial:
                np.save(partial, make())
        return np.load(path)
