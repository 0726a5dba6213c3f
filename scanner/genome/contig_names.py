"""Matching the contig names of a user's file to the genome's."""

import logging
from collections.abc import Collection, Mapping

from scanner.core.errors import ScanError, first_few
from scanner.genome.assemblies import known_assemblies, plain_name, spellings

logger = logging.getLogger(__name__)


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
            logger.warning(
                f"{source}: reading {first_few(renamed)} as {first_few(renamed.values())}"
            )
        matched |= renamed
    if names and not matched:
        raise ScanError(
            f"{source} names {first_few(names)}, but the genome has {first_few(contigs)}; "
            "use its names"
        )
    if unknown := [name for name in names if name not in matched]:
        logger.warning(f"{source}: leaving out {first_few(unknown)}, which the genome lacks")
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
