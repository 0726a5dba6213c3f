"""Matching the contig names of a user's file to the genome's."""

import logging
from collections.abc import Collection, Iterable
from itertools import islice

from scanner.errors import ScanError

logger = logging.getLogger(__name__)


def plain_name(name: str) -> str:
    """Return what `chr1` and `1`, or `chrM` and `MT`, have in common."""
    plain = name.upper().removeprefix("CHR")
    return "M" if plain == "MT" else plain


def some(names: Collection[str]) -> str:
    return ", ".join(name[:60] for name in islice(names, 3)) + (", …" if len(names) > 3 else "")


def match_names(names: Collection[str], contigs: Collection[str], source: str) -> dict[str, str]:
    """Map each name to the genome's, exactly or else by its alias, leaving out those it lacks."""
    matched = {name: name for name in names if name in contigs}
    if len(matched) < len(names):
        aliases = _unambiguous_aliases(contigs)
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


def _unambiguous_aliases(contigs: Iterable[str]) -> dict[str, str]:
    spellings: dict[str, list[str]] = {}
    for contig in contigs:
        spellings.setdefault(plain_name(contig), []).append(contig)
    return {plain: names[0] for plain, names in spellings.items() if len(names) == 1}
