"""The assemblies that are known, with the lengths and public names of their sequences."""

import csv
import functools
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_DATA = Path(__file__).parent / "data"


class Sequence(NamedTuple):
    role: str  # chromosome, mitochondrion, or alternate (a haplotype or patch)
    length: int
    names: list[str]  # UCSC's, then GenBank's and RefSeq's; an alternate has only those two


@dataclass(frozen=True)
class Assembly:
    name: str
    species: str
    spellings: list[str]
    at_ucsc: bool
    sequences: list[Sequence] = field(default_factory=list, repr=False)

    @property
    def chromosomes(self) -> list[Sequence]:
        return [sequence for sequence in self.sequences if sequence.role == "chromosome"]


@functools.cache
def known_assemblies() -> dict[str, Assembly]:
    facts = json.loads((_DATA / "assemblies.json").read_text())
    known = {name: Assembly(name, **its) for name, its in facts.items()}
    with (_DATA / "sequences.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            sequence = Sequence(row["role"], int(row["length"]), row["names"].split())
            known[row["assembly"]].sequences.append(sequence)
    return known


def _spelling_key(name: str) -> str:
    without_release = re.sub(r"(\.p?\d+|[-_ ]?v\d\.\d)$", "", name.strip().lower())
    return re.sub(r"[\W_]", "", without_release)


def find_assembly(name: str | None) -> Assembly | None:
    """Look up any usual spelling: hg38, GRCh38 and grch38.p14 are one assembly."""
    key = _spelling_key(name or "")
    for assembly in known_assemblies().values():
        if key in map(_spelling_key, [assembly.name, *assembly.spellings]):
            return assembly
    return None
