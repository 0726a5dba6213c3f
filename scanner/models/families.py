"""What is known of each factor: its other names, its family, and the motif that it reads itself.

A family is the factors that sequence cannot tell apart. `workflows/factors/build.py` makes the
table from JASPAR and HOCOMOCO (see `docs/models.md`).
"""

import functools
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scanner.core.errors import ScanError
from scanner.models.model import Motif

TABLE = Path(__file__).parent / "data/factors.jsonl"


@dataclass(frozen=True, eq=False)
class Factor:
    """`aliases`, `binds_dna` and the families' names are model-labelled from general knowledge."""

    name: str
    aliases: tuple[str, ...]
    binds_dna: bool  # false for cofactors and chromatin proteins, which have no family or motif
    family: str | None
    motif: Motif | None  # also None where no published matrix can be trusted as the factor's own
    matrix: str | None  # JASPAR's or HOCOMOCO's identifier of the motif
    summit_share: float | None  # of its ChIP-seq summits that hold a match, beyond chance


def read_factors(path: Path) -> dict[str, Factor]:
    found = {}
    for row in map(json.loads, path.read_text().splitlines()):
        motif = row["motif"] and Motif(np.array(row["motif"]["log_odds"]), row["motif"]["min_bits"])
        found[row["name"]] = Factor(**row | {"aliases": tuple(row["aliases"]), "motif": motif})
    return found


@functools.cache
def known_factors() -> Mapping[str, Factor]:
    """Return the factors by their genes' symbols, in that order."""
    return read_factors(TABLE)


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name).upper()


@functools.cache
def _by_spelling() -> dict[str, Factor]:
    factors = known_factors().values()
    return {_plain(name): it for it in factors for name in (it.name, *it.aliases)}


def find_factor(name: str) -> Factor | None:
    """Look a factor up by its symbol or an alias, whatever the case and punctuation."""
    return _by_spelling().get(_plain(name))


def factor_key(name: str) -> str:
    """Return what the spellings and aliases of a factor have in common."""
    return _plain(known.name if (known := find_factor(name)) else name)


def families() -> dict[str, list[str]]:
    """Return each family's members."""
    members: dict[str, list[str]] = {}
    for factor in known_factors().values():
        if factor.family:
            members.setdefault(factor.family, []).append(factor.name)
    return members


def family_members(name: str) -> list[str]:
    """Return the factors of the family of this name, or of this factor's family."""
    for family, members in families().items():
        if _plain(family) == _plain(name):
            return members
    if (factor := find_factor(name)) and factor.family:
        return families()[factor.family]
    raise ScanError(
        f"no family is named {name!r} or holds such a factor; `tfbs-scan models` lists them"
    )
