"""Where an explanation's sites come from: a given sequence, a genome, or simulated DNA."""

import logging
import re
from functools import cache, cached_property

import numpy as np

from scanner.analysis.explain.site_changes import Site
from scanner.analysis.explain.site_search import Found, Search, simulate
from scanner.core.bases import WINDOW, Codes, N, encode
from scanner.core.errors import ScanError, UsageError
from scanner.core.scores import probability
from scanner.formats.contigs import Genome
from scanner.formats.text import readable
from scanner.genome.regions import Regions, count_bases

logger = logging.getLogger(__name__)

MAX_SITE_BASES = 500
MIN_SITES = 50  # for statistics on filters


def given_site(search: Search, sequence: str) -> tuple[list[Site], str]:
    """Take a sequence that was typed or pasted."""
    letters = "".join(sequence.split())
    if strays := set(letters.upper()) - set("ACGTNRYKMSWBDHV"):
        raise UsageError(f"--sequence holds {min(strays)!r}; give the bases alone, as A, C, G, T")
    if len(letters) > MAX_SITE_BASES:
        raise UsageError(f"--sequence is over the limit of {MAX_SITE_BASES} bases; give a part")
    least = search.engine.window + search.engine.step - 1  # which hold a window on any grid
    if not re.search(f"(?i)[ACGT]{{{least}}}", letters):
        raise UsageError(
            f"--sequence needs {least} of A, C, G and T in a row for this model; "
            "add the bases on each side, or give --genome and --regions"
        )
    codes = np.pad(encode(letters), search.margin, constant_values=N)
    return [Site.of(search, "sequence", 0, codes)], "This is the sequence that you gave."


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
            f"{self._reason}, so the sequences are simulated. The {len(found.bound)} bound sites "
            f"began as the best places in {found.bases:,} bp of random DNA with a mammal's GC and "
            f"CpG. They were mutated under selection by the model, {passed} of them until they "
            "passed its cut-off."
        )

    def sites(self, count: int) -> tuple[list[Site], str]:
        search = self._search
        room = search.margin + search.span // 2 - search.half
        stretches = np.pad(self._found.bound, ((0, 0), (room, room)), constant_values=N)
        if search.model.own_sites:  # those first
            stretches = stretches[np.argsort([*map(self._is_indirect, stretches)], kind="stable")]
        sites = [
            Site.of(search, f"simulated_{number}", 0, codes)
            for number, codes in enumerate(stretches[:count], 1)
        ]
        return sites, "These sites are simulated. Give --genome to see real ones."

    def _is_indirect(self, codes: Codes) -> bool:
        _, peaks = self._search.score(codes, -self._search.margin)
        return not len(peaks) or bool(peaks["indirect"][peaks["logit"].argmax()])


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
        enough = min(MIN_SITES, self._search.wanted // 2)
        has_room = count_bases(self._regions) >= enough * WINDOW
        for found, searched in map(self._find, [True, False] if has_room else [False]):
            if (count := len(found.bound)) >= enough:
                return found, f"The bound sites are the model's {count} best peaks in {searched}."
            reason = f"{searched} gave too few sites ({count}) to study the model on"
            logger.warning(f"the {reason}; looking elsewhere")
        return Simulated(self._search, f"The {reason}").sample()

    def sites(self, count: int) -> tuple[list[Site], str]:
        """Return short regions as they are, and otherwise the best peaks."""
        named = [(name, s, e) for name, its in self._regions.items() for s, e in its.tolist()]
        if 0 < len(named) <= count and all(e - s <= MAX_SITE_BASES for _, s, e in named):
            sites = [self._site(name, start, end, is_asked=True) for name, start, end in named]
            source = f"The sequence is from {readable(self._genome.path.name)}."
        else:
            found, searched = self._find(bool(named))
            sites = [self._site(it.contig, it.summit, it.summit + 1) for it in found.peaks[:count]]
            source = f"These are the best in {searched}."
        if not any(site.is_scored for site in sites):
            raise ScanError(
                f"{self._genome.path} has no {self._search.engine.window} of A, C, G and T in a "
                "row there; check --genome and --regions"
            )
        return sites, source

    def _site(self, contig: str, start: int, end: int, is_asked: bool = False) -> Site:
        missing, length = max(self._search.span - (end - start), 0), self._genome.lengths[contig]
        low, high = max(start - missing // 2, 0), min(end - -missing // 2, length)
        codes = self._genome.read(contig, low - self._search.margin, high + self._search.margin)
        return Site.of(self._search, contig, low, codes, (start, end), is_asked)
