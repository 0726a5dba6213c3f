"""Choosing the sequences that an explanation rests on, and saying where they come from."""

import logging
from dataclasses import dataclass

import numpy as np

from scanner.analysis.mutagenesis import MARGIN, Site
from scanner.analysis.simulation import simulate
from scanner.analysis.sites import Found, Search
from scanner.bases import WINDOW, Codes, N, encode
from scanner.errors import ScanError, UsageError
from scanner.genome.genome import Genome
from scanner.genome.regions import Regions, count_bases
from scanner.results import probability

logger = logging.getLogger(__name__)

MAX_SITE_BASES = 500
MIN_SITES = 50  # for statistics on filters


def site_codes(sequence: str) -> Codes:
    """Check a sequence that was typed or pasted."""
    letters = "".join(sequence.split())
    if strays := set(letters.upper()) - set("ACGTNRYKMSWBDHV"):
        raise UsageError(f"--sequence holds {min(strays)!r}; give the bases alone, as A, C, G, T")
    if len(letters) > MAX_SITE_BASES:
        raise UsageError(f"--sequence is over the limit of {MAX_SITE_BASES} bases; give a part")
    return encode(letters)


@dataclass
class Subjects:
    """Each search is run once, and only if it is needed."""

    search: Search
    genome: Genome | None
    regions: Regions | None  # the user's
    whole: Regions

    def __post_init__(self) -> None:
        self._found: dict[str, Found] = {}

    def _find(self, where: str) -> Found:
        if where not in self._found:
            if self.genome is None or where == "simulated":
                self._found[where] = simulate(self.search)
            else:
                regions = self.regions if self.regions and where == "regions" else self.whole
                self._found[where] = self.search.run(self.genome, regions)
        return self._found[where]

    def _searched(self, where: str, genome: Genome) -> str:
        place = "the regions" if where == "regions" else genome.path.name
        return f"{self._find(where).bases:,} bp searched in {place}"

    def sample(self) -> tuple[Found, str]:
        """Return bound and unbound stretches from the narrowest place that has enough."""
        reason = "No genome was given"
        if self.genome is not None:
            enough = self.regions and count_bases(self.regions) >= MIN_SITES * WINDOW
            for where in ["regions", "genome"] if enough else ["genome"]:
                found, searched = self._find(where), self._searched(where, self.genome)
                if (count := len(found.bound)) >= MIN_SITES:
                    return found, (
                        f"Bound windows are the model's {count} best peaks in {searched}. "
                        "Unbound ones are as many random places there, under half the cut-off."
                    )
                reason = f"The {searched} gave too few sites ({count}) to study the model on"
                logger.warning(f"{reason[0].lower()}{reason[1:]}; looking elsewhere")
        found = self._find("simulated")
        passed = np.count_nonzero(probability(found.bound_logits) >= self.search.threshold)
        return found, (
            f"{reason}, so the sequences are simulated. Unbound windows are random DNA with a "
            f"mammal's GC and CpG. The {len(found.bound)} bound ones began as the best places in "
            f"{found.bases:,} bp of it, and were mutated under selection by the model, "
            f"{passed} of them until they passed its cut-off."
        )

    def given_site(self, codes: Codes) -> tuple[list[Site], str]:
        engine = self.search.engine
        site = Site.of(engine, "sequence", 0, np.pad(codes, MARGIN, constant_values=N))
        if np.isnan(site.deltas).all():
            raise UsageError(f"--sequence needs {engine.window} of A, C, G and T in a row")
        return [site], "The sequence that was given."

    def sites(self, count: int) -> tuple[list[Site], str]:
        """Return short regions as they are, and otherwise the best peaks."""
        if self.genome is None:
            stretches = self._find("simulated").bound[:count]
            sites = [
                Site.of(self.search.engine, f"simulated_{number}", 0, codes)
                for number, codes in enumerate(stretches, 1)
            ]
            return sites, "Simulated sites, from no genome. Give --genome to see real ones."
        regions = self.regions or {}
        named = [(name, start, end) for name in regions for start, end in regions[name].tolist()]
        if 0 < len(named) <= count and all(e - s <= MAX_SITE_BASES for _, s, e in named):
            sites = [self._site(self.genome, *place, mark=True) for place in named]
            source = f"The regions that were given, in {self.genome.path.name}."
        else:
            where = "regions" if named else "genome"
            peaks = self._find(where).peaks[:count]
            sites = [self._site(self.genome, p.contig, p.summit, p.summit + 1) for p in peaks]
            source = f"The best in {self._searched(where, self.genome)}."
        if all(np.isnan(site.deltas).all() for site in sites):
            raise ScanError(
                f"{self.genome.path} has no {self.search.engine.window} of A, C, G and T in a row "
                "there; check --genome and --regions"
            )
        return sites, source

    def _site(self, genome: Genome, contig: str, start: int, end: int, mark: bool = False) -> Site:
        missing = max(WINDOW - (end - start), 0)
        low, high = max(start - missing // 2, 0), min(end - -missing // 2, genome.lengths[contig])
        codes = genome.read(contig, low - MARGIN, high + MARGIN)
        asked = (start, end) if mark and missing else None
        return Site.of(self.search.engine, contig, low, codes, asked)
