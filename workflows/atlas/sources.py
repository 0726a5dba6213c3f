"""The sites, sequence and matrices that the atlas is made from, as a settings file names them."""

import functools
import itertools
import logging
import tomllib
from collections import defaultdict
from pathlib import Path

import numpy as np

from scanner.core.version import VERSION
from scanner.formats.contigs import Genome
from scanner.formats.intervals import Rows
from scanner.formats.matrix_files import Matrix, read_counts
from scanner.genome.references import open_genome
from scanner.genome.regions import MARGIN, read_bed, read_peaks, select_regions
from scanner.models.families import find_factor
from scanner.motifs.jaspar import core_matrices
from scanner.training.atlas_examples import Examples, Output, gather_examples
from scanner.training.atlas_learner import Start
from scanner.training.peak_examples import Summits, pool_summits, without_sites_of

BEST_SITES_WEIGHT = 0.5
THOROUGH_WEIGHT, THOROUGH_FILTERS = 4, 12
MOST_MATRICES = 3  # of any other factor
MIN_COVERAGE = 0.7  # of a factor's peaks, in files that have some on a contig


class Sources:
    """An output is named KIND/NAME, where KIND is peaks, best_sites or open_chromatin."""

    def __init__(self, data: Path, settings_file: Path) -> None:
        # Or each file would get a notice of the contigs that a partial genome lacks.
        logging.getLogger("scanner.genome").setLevel(logging.ERROR)
        self.data = data
        self.settings = settings = tomllib.loads(settings_file.read_text())
        self.genome = open_genome(data / settings["genome"])
        self.test_genome = InMemory(open_genome(data / settings["test_genome"]))
        self.lengths = {**self.genome.lengths, **self.test_genome.lengths}
        region, blacklist = settings["test_region"], [data / settings["blacklist"]]
        self.tested = select_regions(self.test_genome.lengths, region, None)
        self.calibrated = select_regions(self.test_genome.lengths, region, blacklist)
        unseen = [*blacklist, *(name for name in self.tested if name in self.genome.lengths)]
        self.trained = select_regions(self.genome.lengths, None, unseen)
        self.files: dict[str, list[Path]] = defaultdict(list)
        for kind in ("peaks", "best_sites", "open_chromatin"):
            for path in sorted((data / settings[kind]).iterdir()):
                if path.name != "index.tsv":
                    self.files[f"{kind}/{path.name.split('__')[0].split('.')[0]}"].append(path)

    @functools.cache  # noqa: B019 (the sources last the run)
    def peaks(self, output: str) -> list[Rows]:
        files = [read_bed(path, self.lengths) for path in self.files[output]]
        if other := self.settings["cross_reactions"].get(factor_of(output)):
            theirs = pool_summits(self.peaks(f"peaks/{other}"), self.trained | self.tested)
            return without_sites_of(files, theirs)
        return files

    def output(self, name: str) -> Output:
        files = self.peaks(name)
        sizes = np.array([sum(map(len, peaks.values())) for peaks in files])
        covered = frozenset(
            contig
            for contig in self.trained
            if sizes @ [len(peaks.get(contig, ())) > 0 for peaks in files]
            >= MIN_COVERAGE * sizes.sum()
        )
        is_thorough = factor_of(name) in self.settings["thorough"]
        is_listed = name.startswith("best_sites/")
        weight = BEST_SITES_WEIGHT if is_listed else THOROUGH_WEIGHT if is_thorough else 1
        summits = pool_summits(files, self.trained)
        support = self.listed_support(name, summits) if is_listed else summits.support
        return Output(name, summits.positions, covered, weight, support)

    def listed_support(self, output: str, summits: Summits) -> dict[str, np.ndarray]:
        """A list of best sites is pooled already, and its scores count the peaks."""
        (path,) = self.files[output]
        sites, support = read_peaks(path, self.lengths), {}
        for contig, rows in sites.by_contig().items():
            if contig in summits.positions:
                own = np.sort(sites.rows[rows][["summit", "strength"]], order="summit")
                support[contig] = np.interp(
                    summits.positions[contig], own["summit"], own["strength"]
                )
        return support

    def learnt(self) -> list[str]:
        return [name for name in self.files if factor_of(name) not in self.settings["left_out"]]

    @functools.cached_property
    def outputs(self) -> list[Output]:
        return [self.output(name) for name in self.learnt()]

    @functools.cached_property
    def examples(self) -> Examples:
        return gather_examples(self.genome, self.trained, self.outputs)

    @functools.cached_property
    def test_codes(self) -> np.ndarray:
        """The test contig from its start to past the region's end."""
        ((contig, intervals),) = self.tested.items()
        return self.test_genome.read(contig, 0, int(intervals.max()) + 2 * MARGIN)

    @functools.cached_property
    def listed_matrices(self) -> dict[str, dict[str, Matrix]]:
        """Each factor's counts by ID, from the settings' file."""
        found = defaultdict(dict)
        for entry in read_counts(self.data / self.settings["matrices"]):
            found[entry.id.split(".")[0]][entry.id] = entry.table
        return found

    def matrices(self, factor: str) -> list[Matrix]:
        """Return a factor's listed matrices, and then JASPAR's from the newest on."""
        theirs = [entry.counts for entry in core_matrices()[::-1] if entry.name.upper() == factor]
        return [*self.listed_matrices.get(factor, {}).values(), *theirs]

    def starts(self, outputs: list[str]) -> list[Start]:
        """Return every factor's first matrix, or more of a thorough one, and then their others."""
        ranked = []
        for factor in sorted({factor_of(name) for name in outputs}):
            own = [i for i, name in enumerate(outputs) if factor_of(name) == factor]
            matrices = self.matrices(factor)
            if factor in self.settings["thorough"]:
                chosen = itertools.islice(itertools.cycle(matrices), THOROUGH_FILTERS)
                ranked += [(0, Start(counts, own)) for counts in chosen]
            else:
                ranked += enumerate(Start(counts, own) for counts in matrices[:MOST_MATRICES])
        return [start for _, start in sorted(ranked, key=lambda it: it[0])]

    def provenance(self, output: str) -> dict:
        kind, names = output.partition("/")[0], [path.name for path in self.files[output]]
        cells = {name.split("__")[1].split(".")[0] for name in names if "__" in name}
        about = self.settings["about"][kind]
        other = self.settings["cross_reactions"].get(factor_of(output))
        taken_out = [f"Its antibody also finds {other}'s sites, which were taken out of its peaks."]
        factor = find_factor(factor_of(output))
        sites = len(pool_summits(self.peaks(output), self.trained))
        return {
            "name": factor_of(output),
            "binds_dna": factor is None or factor.binds_dna,
            "motif": factor and factor.motif and factor.motif.as_card(),
            "cell_lines": sorted(cells),
            "sources": names,
            "credit": about["credit"],
            "notes": [*about["notes"], *self.settings["notes"], *(taken_out if other else [])],
            "training": {"sites": sites, "version": VERSION},
        }


class InMemory(Genome):
    """Hundreds of factors are measured on the same bases."""

    def __init__(self, genome: Genome) -> None:
        super().__init__(genome.path, genome.lengths)
        self._whole = functools.cache(lambda name: genome.read(name, 0, genome.lengths[name]))

    def _read_inside(self, contig: str, start: int, end: int) -> np.ndarray:
        return self._whole(contig)[start:end]


def factor_of(output: str) -> str:
    return output.partition("/")[2]
