"""Choosing the sequences that an explanation rests on, and saying where they come from."""

import logging
import re
from functools import cache, cached_property

import numpy as np

from scanner.analysis.explain.mutagenesis import MARGIN, Site
from scanner.analysis.explain.search import Found, Search
from scanner.analysis.explain.simulation import simulate
from scanner.bases import WINDOW, N, encode
from scanner.engines import Engine
from scanner.errors import ScanError, UsageError
from scanner.genome.genome import Genome
from scanner.genome.regions import Regions, count_bases
from scanner.results import probability
from scanner.text import readable

logger = logging.getLogger(__name__)

MAX_SITE_BASES = 500
MIN_SITES = 50  # for statistics on filters


def given_site(engine: Engine, sequence: str) -> tuple[list[Site], str]:
    """Take a sequence that was typed or pasted."""
    letters = "".join(sequence.split())
    if strays := set(letters.upper()) - set("ACGTNRYKMSWBDHV"):
        raise UsageError(f"--sequence holds {min(strays)!r}; give the bases alone, as A, C, G, T")
    if len(letters) > MAX_SITE_BASES:
        raise UsageError(f"--sequence is over the limit of {MAX_SITE_BASES} bases; give a part")
    if not re.search(f"(?i)[ACGT]{{{engine.window}}}", letters):
        raise UsageError(f"--sequence needs {engine.window} of A, C, G and T in a row")
    codes = np.pad(encode(letters), MARGIN, constant_values=N)
    return [Site.of(engine, "sequence", 0, codes)], "The sequence that was given."


class Simulated:
    def __init__(self, search: Search, reason: str) -> None:
        self._search, self._reason = search, reason

    @cached_property
    def _found(self) -> Found:
        return simulate(self._search)

    def sample(self) -> tuple[Found, str]:
        found = self._found
        passed = np.count_nonzero(probability(found.bound_logits) >= self._search.threshold)
        return found, (
            f"{self._reason}, so the sequences are simulated. Unbound windows are random DNA with "
            f"a mammal's GC and CpG. The {len(found.bound)} bound ones began as the best places in "
            f"{found.bases:,} bp of it, and were mutated under selection by the model, "
            f"{passed} of them until they passed its cut-off."
        )

    def sites(self, count: int) -> tuple[list[Site], str]:
        sites = [
            Site.of(self._search.engine, f"simulated_{number}", 0, codes)
            for number, codes in enumerate(self._found.bound[:count], 1)
        ]
        return sites, "Simulated sites, from no genome. Give --genome to see real ones."


class InGenome:
    """The user's `regions`, if any, and the `whole` are each searched once, and only if needed."""

    def __init__(self, search: Search, genome: Genome, regions: Regions, whole: Regions) -> None:
        self._search, self._genome, self._regions, self._whole = search, genome, regions, whole
        self._find = cache(self._run_search)

    def _run_search(self, in_regions: bool) -> tuple[Found, str]:
        found = self._search.run(self._genome, self._regions if in_regions else self._whole)
        place = "the regions" if in_regions else readable(self._genome.path.name)
        return found, f"{found.bases:,} bp searched in {place}"

    def sample(self) -> tuple[Found, str]:
        """Return bound and unbound stretches from the narrowest place that has enough."""
        has_room = count_bases(self._regions) >= MIN_SITES * WINDOW
        for found, searched in map(self._find, [True, False] if has_room else [False]):
            if (count := len(found.bound)) >= MIN_SITES:
                return found, (
                    f"Bound windows are the model's {count} best peaks in {searched}. "
                    "Unbound ones are as many random places there, under half the cut-off."
                )
            reason = f"{searched} gave too few sites ({count}) to study the model on"
            logger.warning(f"the {reason}; looking elsewhere")
        return Simulated(self._search, f"The {reason}").sample()

    def sites(self, count: int) -> tuple[list[Site], str]:
        """Return short regions as they are, and otherwise the best peaks."""
        named = [(name, s, e) for name, its in self._regions.items() for s, e in its.tolist()]
        if 0 < len(named) <= count and all(e - s <= MAX_SITE_BASES for _, s, e in named):
            sites = [self._site(name, start, end, mark=True) for name, start, end in named]
            source = f"The regions that were given, in {readable(self._genome.path.name)}."
        else:
            found, searched = self._find(bool(named))
            sites = [self._site(it.contig, it.summit, it.summit + 1) for it in found.peaks[:count]]
            source = f"The best in {searched}."
        if all(np.isnan(site.deltas).all() for site in sites):
            raise ScanError(
                f"{self._genome.path} has no {self._search.engine.window} of A, C, G and T in a "
                "row there; check --genome and --regions"
            )
        return sites, source

    def _site(self, contig: str, start: int, end: int, mark: bool = False) -> Site:
        missing, length = max(WINDOW - (end - start), 0), self._genome.lengths[contig]
        low, high = max(start - missing // 2, 0), min(end - -missing // 2, length)
        codes = self._genome.read(contig, low - MARGIN, high + MARGIN)
        asked = (start, end) if mark and missing else None
        return Site.of(self._search.engine, contig, low, codes, asked)
