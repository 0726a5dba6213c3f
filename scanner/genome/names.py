"""Matching the contig names of a user's file to the genome's."""

import logging
import re
from collections.abc import Collection, Mapping
from itertools import islice

from scanner.errors import ScanError
from scanner.genome.known import Sequence, known_assemblies

logger = logging.getLogger(__name__)

_MITOCHONDRION = ("MT", "MTDNA", "MITO", "MITOCHONDRION_GENOME")
# UCSC writes the scaffold KI270706.1 as chr1_KI270706v1_random, and GL000211.1 as chrUn_gl000211.
_SCAFFOLD = re.compile(
    r"(?:[^_]+_)?((?:GL|JH|KB|KI|KN|KQ|KV|KZ|ML|MU)\d{6})(?:[.V]\d+)?(?:_[A-Z]+)?"
)


def plain_name(name: str) -> str:
    """Return what `chr1` and `1`, `chrM` and `MT`, or a scaffold's spellings have in common."""
    plain = name.upper().removeprefix("CHR")
    if scaffold := _SCAFFOLD.fullmatch(plain):
        return scaffold[1]
    return "M" if plain in _MITOCHONDRION else plain


def spellings(known: Sequence) -> set[str]:
    return set(map(plain_name, known.names))


def some(names: Collection[str]) -> str:
    return ", ".join(name[:60] for name in islice(names, 3)) + (", …" if len(names) > 3 else "")


def match_names(names: Collection[str], contigs: Mapping[str, int], source: str) -> dict[str, str]:
    """Map each name to the genome's, exactly or else by its alias, leaving out those it lacks."""
    matched = {name: name for name in names if name in contigs}
    if len(matched) < len(names):
        aliases = unambiguous_aliases(contigs)
        renamed = {
            name: aliases[plain_name(name)]
            for name in names
            if name not in matched and plain_name(name) in aliases
        }
        if renamed:
            logger.warning(f"{source}: reading {some(renamed)} as {some(renamed.values())}")
        matched |= renamed
    if names and not matched:
        raise ScanError(
            f"{source} names {some(names)}, but the genome has {some(contigs)}; use its names"
        )
    if unknown := [name for name in names if name not in matched]:
        logger.warning(f"{source}: leaving out {some(unknown)}, which the genome lacks")
    return matched


def unambiguous_aliases(contigs: Mapping[str, int]) -> dict[str, str]:
    """An accession names one version of a sequence, so it counts only where the length agrees."""
    known_by_length: dict[int, list[set[str]]] = {}
    for assembly in known_assemblies().values():
        for known in assembly.sequences:
            known_by_length.setdefault(known.length, []).append(spellings(known))
    owners: dict[str, list[str]] = {}
    for contig, length in contigs.items():
        plain = plain_name(contig)
        same = (names for names in known_by_length.get(length, ()) if plain in names)
        for alias in {plain}.union(*same):
            owners.setdefault(alias, []).append(contig)
    return {alias: names[0] for alias, names in owners.items() if len(names) == 1}
