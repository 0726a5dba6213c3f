"""The sites that an explanation shows, and what every single-base change does to them."""

import logging
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from scanner.analysis.explain.channels import Floats
from scanner.analysis.explain.site_search import Found, Search, simulate
from scanner.core.bases import WINDOW, Codes, N, decode, encode
from scanner.core.errors import ScanError, UsageError
from scanner.core.scores import probability
from scanner.engines.base import Engine
from scanner.formats.contigs import Genome
from scanner.formats.matrix_files import Matrix
from scanner.formats.text import readable
from scanner.genome.regions import Regions, count_bases
from scanner.models.shapes import SHAPES, shape_rows

logger = logging.getLogger(__name__)

MARGIN = WINDOW - 1  # the bases on each side that share a window with a site's own


def allele_logits(engine: Engine, codes: Codes) -> Floats:
    """Return bases × ACGT, pooled over the windows that cover the base; NaN if none has a score."""
    width = engine.window
    spare = MARGIN - (width - 1)
    around = sliding_window_view(codes[spare : len(codes) - spare], 2 * width - 1)
    rows = np.full((len(around), 4, 2 * width), N, np.uint8)  # an N keeps each from the next
    rows[..., :-1] = around[:, None]
    rows[around[:, width - 1] < N, :, width - 1] = np.arange(4)
    logits = engine.base_logits(rows.ravel()).reshape(-1, 2 * width)
    counts = np.isfinite(logits).sum(axis=1)
    alleles = np.full(len(logits), np.nan)
    if counts.any():
        starts = (np.cumsum(counts) - counts)[counts > 0]
        alleles[counts > 0] = engine.pooled(logits[np.isfinite(logits)], starts)
    return alleles.reshape(-1, 4)


@dataclass(frozen=True)
class Site:
    contig: str
    start: int
    codes: Codes
    probability: Floats  # of the window centred on each base
    deltas: Floats  # bases × ACGT, in logits
    shapes: Floats  # bases × SHAPES
    asked: tuple[int, int] | None  # the range that the user named, if the site was widened

    @classmethod
    def of(
        cls,
        engine: Engine,
        contig: str,
        start: int,
        with_margins: Codes,
        asked: tuple[int, int] | None = None,
    ) -> Self:
        own = slice(MARGIN, -MARGIN)
        codes, alleles = with_margins[own], allele_logits(engine, with_margins)
        deltas = alleles - alleles[np.arange(len(codes)), codes % N, None]
        scores = probability(engine.base_logits(with_margins)[own])
        return cls(contig, start, codes, scores, deltas, shape_rows(with_margins)[own], asked)

    @property
    def name(self) -> str:
        return f"{self.contig}:{self.start + 1:,}-{self.start + len(self.codes):,}"

    @property
    def letters(self) -> list[str]:
        return list(decode(self.codes))

    def heights(self) -> Matrix:
        """Return a logo: each base is as tall as the mean loss from changing it."""
        losses = np.nan_to_num(-self.deltas.sum(axis=1, keepdims=True) / 3)
        return np.eye(N + 1)[self.codes, :N] * losses

    def table(self, number: int) -> pd.DataFrame:
        columns = {
            "site": number,
            "chrom": self.contig,
            "pos": self.start + 1 + np.arange(len(self.codes)),
            "ref": self.letters,
            "probability": self.probability,
        }
        columns |= {f"delta_{base}": its for base, its in zip("ACGT", self.deltas.T, strict=True)}
        return pd.DataFrame(columns | dict(zip(SHAPES, self.shapes.T, strict=True)))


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
