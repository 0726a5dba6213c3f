"""Matching the contig names of a user's file to the genome's."""

import logging
from collections.abc import Collection, Mapping

from scanner.core.errors import ScanError, first_few
from scanner.genome.assemblies import (
    known_assemblies,
    plain_name,
    recognise,
    species_of,
    spellings,
    suggest_assembly,
)

logger = logging.getLogger(__name__)

# PLINK's, which GWAS files share. The pseudoautosomal regions have X's coordinates.
_HUMAN_CODES = {"X": ("23", "25", "XY", "PAR1", "PAR2"), "Y": ("24",), "M": ("26",)}
_HUMAN_CODES |= {digit: (f"0{digit}",) for digit in "123456789"}  # as in BGEN files


def match_names(
    names: Collection[str],
    contigs: Mapping[str, int],
    source: str,
    aliases: Mapping[str, str] | None = None,
    keep_absent: bool = False,
) -> dict[str, str]:
    """Map each name to the genome's, exactly or else by its alias, leaving out those it lacks."""
    matched = {name: name for name in names if name in contigs}
    if len(matched) < len(names):
        aliases = aliases or unambiguous_aliases(contigs)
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
        outcome = "no value for" if keep_absent else "leaving out"
        logger.warning(f"{source}: {outcome} {first_few(unknown)}, which the genome lacks")
    return matched | {name: name for name in unknown if keep_absent}


def match_declared(
    source: str, declared: Mapping[str, int], lengths: Mapping[str, int]
) -> dict[str, str]:
    """As `match_names`, for a file that gives its contigs' lengths, which must be the genome's."""
    matched = match_names(declared, lengths, source)
    for name, contig in list(matched.items()):
        if declared[name] == lengths[contig]:
            continue
        if plain_name(name) != "M":
            reach = {matched[each]: declared[each] for each in matched}
            raise ScanError(
                f"{source} gives {contig} {declared[name]:,} bp, but it is {lengths[contig]:,} bp "
                f"long; {suggest_assembly(lengths, reach)}"
            )
        del matched[name]  # hg19 and GRCh37 differ in nothing else
    return matched


def unambiguous_aliases(contigs: Mapping[str, int], assembly: str | None = None) -> dict[str, str]:
    """An accession names one version of a sequence, so it counts only where the length agrees."""
    known_by_length: dict[int, list[set[str]]] = {}
    for each in known_assemblies().values():
        for known in each.sequences:
            known_by_length.setdefault(known.length, []).append(spellings(known))
    owners: dict[str, list[str]] = {}
    for contig, length in contigs.items():
        plain = plain_name(contig)
        same = (names for names in known_by_length.get(length, ()) if plain in names)
        for alias in {plain}.union(*same):
            owners.setdefault(alias, []).append(contig)
    if species_of(assembly or recognise(contigs)) == "Homo sapiens":
        for plain, codes in _HUMAN_CODES.items():
            owners = dict.fromkeys(codes, owners.get(plain, [])) | owners
    return {alias: names[0] for alias, names in owners.items() if len(names) == 1}
