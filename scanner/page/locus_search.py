"""Reading what is typed or pasted into the page's search box. It is never taken for a path."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from scanner.core.errors import ScanError, first_few
from scanner.core.paths import safe_name
from scanner.formats.delimited import whole_number
from scanner.genome.assemblies import plain_name
from scanner.genome.contig_names import unambiguous_aliases
from scanner.genome.genes import Genes, NoSuchGeneError
from scanner.genome.regions import gene_with_flanks, is_flanked
from scanner.view.content import Locus
from scanner.view.user_tracks import IntervalTrack

MAX_TEXT = 1000
_PEAK_NAME = re.compile(r"(.+)_(\d{1,10})(_indirect)?", re.ASCII)
_DASH = re.compile(r" ?(?:[-\u2010-\u2015\u2212]{1,2}|\.{2,3}| to |[:_](?=\d)) ?")
_STRAND = re.compile(r"(?::[-+.*]| ?\([-+.]\))$")
_UNIT = re.compile(r"(?i)(?<=\d) ?([km])(?:bp?)?$", re.ASCII)
_DECIMAL = re.compile(r"\d{1,10}\.\d{1,9}", re.ASCII)
_BED_ROW = re.compile(r"([\d,]+) ([\d,]+)( (?!to |[km]?bp?\b)(?:[a-zA-Z]|\.(?!\.)).*)?", re.ASCII)
_UNITS = {"k": 1000, "m": 1_000_000}


class Found(NamedTuple):
    locus: Locus
    is_feature: bool = False  # it is then shown with some of its surroundings
    note: str = ""


class PeakName(NamedTuple):
    factor: int
    contig: str
    summit: int


def _position(text: str, unit: str) -> int | None:
    if unit and _DECIMAL.fullmatch(text):
        bases = Decimal(text) * _UNITS[unit]
        return int(bases) if bases == int(bases) else None
    number = whole_number(text)
    return number and number * _UNITS.get(unit, 1)


def _numbers(parts: list[str]) -> tuple[int, int] | None:
    """In `1.2-1.5 Mb` the unit is that of both."""
    units = [match[1].lower() if (match := _UNIT.search(it)) else "" for it in parts]
    first, last = (
        _position(_UNIT.sub("", parts[at]).removesuffix("bp").strip(), units[at] or units[-1])
        for at in (0, -1)
    )
    return None if first is None or last is None else (first, last)


def _positions(text: str, follows_colon: bool) -> tuple[int, int] | None:
    """Read one position or two. Spaces may group their digits, or part them as in a BED file."""
    text = _STRAND.sub("", text)
    parts = _DASH.split(text)
    found = _numbers(parts) if len(parts) <= 2 else None
    row = _BED_ROW.fullmatch(text)
    if row and found and len(parts) == 1 and not row[3]:  # `100 200` can be read in both ways
        return None if follows_colon else _numbers([row[1], row[2]])
    return found or (_numbers([row[1], row[2]]) if row else None)


class LocusSearch:
    def __init__(
        self,
        lengths: Mapping[str, int],
        factors: Sequence[str],
        genes: Genes | None,
        tracks: Sequence[IntervalTrack],
    ) -> None:
        self._lengths, self._genes, self._tracks = lengths, genes, tracks
        self._prefixes = [f"{safe_name(name)}_".lower() for name in factors]

    @cached_property
    def _aliases(self) -> dict[str, str]:
        return unambiguous_aliases(self._lengths)

    def _contig(self, name: str) -> str | None:
        own = name if name in self._lengths else self._aliases.get(plain_name(name))
        return own if own and self._lengths[own] else None

    def peak_names(self, text: str) -> list[PeakName]:
        """Return each way to read a text as a peak's name. Factors and contigs may hold `_` too."""
        if not (match := _PEAK_NAME.fullmatch(text)):
            return []
        return [
            PeakName(factor, contig, int(match[2]) - 1)
            for factor, prefix in enumerate(self._prefixes)
            if match[1].lower().startswith(prefix)
            and (contig := self._contig(match[1][len(prefix) :]))
            and 0 < int(match[2]) <= self._lengths[contig]
        ]

    def find(self, text: str) -> Found:
        """Read a contig, a range, a gene, or the name of a user's interval, in that order."""
        if contig := self._contig(text):
            return Found(Locus(contig, 0, self._lengths[contig]))
        if found := self._range(text):
            return found
        try:
            if self._genes:
                gene = gene_with_flanks(self._genes, text, self._lengths)
                return Found(Locus(gene.contig, gene.start, gene.end), not is_flanked(text))
        except NoSuchGeneError:
            pass
        named = {Locus(*it) for track in self._tracks for it in track.named(text)}
        if len(named) > 1:
            places = first_few([str(it) for it in sorted(named)])
            raise ScanError(f"{len(named):,} intervals of your tracks are named {text}: {places}")
        if not named:
            raise self._unknown(text)
        return Found(named.pop(), True)

    def _range(self, text: str) -> Found | None:
        if "\t" in text:  # a row of a table, whose further cells do not matter
            name, *cells = (cell.strip() for cell in text.split("\t"))
            splits = [(name, "\t", "-".join(cells[:2]))]
        else:  # a contig's name may hold any of these signs, so the longest is tried first
            marks = [*re.finditer(r"\s*[:_\s-]\s*", text)][::-1]
            splits = [(text[: it.start()], it[0], text[it.end() :]) for it in marks]
        for name, mark, rest in splits:
            rest = " ".join(unicodedata.normalize("NFKC", rest).replace("\u200b", "").split())
            if (contig := self._contig(name)) and (numbers := _positions(rest, ":" in mark)):
                return self._fitted(contig, *numbers)
        return None

    def _fitted(self, contig: str, first: int, last: int) -> Found:
        length = self._lengths[contig]
        if last < max(first, 1):
            raise ScanError(f"the range ends at {last:,}, which is before its start")
        if first > length:
            raise ScanError(
                f"{contig} is only {length:,} bp long; is the range of another assembly?"
            )
        note = f"{contig} ends at {length:,}, so the range was cut there" * (last > length)
        return Found(Locus(contig, max(first - 1, 0), min(last, length)), note=note)

    def _unknown(self, text: str) -> ScanError:
        name = re.split(r"[:\s]", text)[0]
        if self._contig(name):
            example = f"{name}:1,001-2,000"
            return ScanError(f"cannot read “{text}” as a range; write it like {example}")
        if ":" in text or (name.lower().startswith("chr") and plain_name(name).isdigit()):
            contigs = first_few(self._lengths)
            return ScanError(f"the genome has no contig “{name}”; it has {contigs}")
        if re.fullmatch(r"rs\d+", text):
            return ScanError(f"variants are not known by name; give the position of {text}")
        advice = self._genes.listed.advice(text) if self._genes else _NO_GENES
        return ScanError(f"no gene, contig or peak is named “{text}”{advice}")


_NO_GENES = "; to search this genome's genes, start the view with --genes"
