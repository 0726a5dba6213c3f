"""The known assemblies: their sequences' names and lengths, and recognising one by those."""

import csv
import functools
import json
import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from scanner.core.errors import first_few, require_choice

logger = logging.getLogger(__name__)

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


_REPEATS_PRIMARY = re.compile(
    r"_(alt|fix|hap\d+|decoy|PATCH|NOVEL_TEST)$|^(hs37d5$|HLA-|CHR_|HSCHR(?!.*(RANDOM|UNLOCALIZED)))"
)


def _shared_bases(assembly: Assembly, names_by_length: Mapping[int, list[str]]) -> int:
    """Count the bases in chromosomes of the assembly's lengths, unless chance could explain them.

    Among many scaffolds one may have any length. So a name must agree too, or most of the
    chromosomes must be there, or the genome must hold nothing else.
    """
    found = [known for known in assembly.chromosomes if known.length in names_by_length]
    convincing = (
        any(
            plain_name(name) in spellings(known)
            for known in found
            for name in names_by_length[known.length]
        )
        or len(found) > len(assembly.chromosomes) / 2
        or len(found) == sum(map(len, names_by_length.values()))
    )
    return sum(known.length for known in found) if convincing else 0


def recognise(lengths: Mapping[str, int]) -> str | None:
    """Name the assembly that most of the genome belongs to, as UCSC does."""
    names_by_length: dict[int, list[str]] = {}
    for name, length in lengths.items():
        names_by_length.setdefault(length, []).append(name)
    shared = {
        name: _shared_bases(assembly, names_by_length)
        for name, assembly in known_assemblies().items()
    }
    best = max(shared, key=shared.__getitem__)
    return best if shared[best] else None


def choose_assembly(given: str | None, lengths: Mapping[str, int]) -> str | None:
    """Resolve `--assembly` to the name to record: UCSC's for a known one, else as given."""
    recognised, known = recognise(lengths), find_assembly(given)
    if known and recognised not in (None, known.name):
        logger.warning(f"--assembly says {given}, but the contig lengths are those of {recognised}")
    return known.name if known else given or recognised


def ucsc_assembly(lengths: Mapping[str, int]) -> str | None:
    """Name the UCSC assembly that can show the genome's chromosomes under the names they have."""
    assembly = find_assembly(recognise(lengths))
    if assembly is None or not assembly.at_ucsc:
        return None
    known = {name: it.length for it in assembly.chromosomes for name in spellings(it)}
    shortest = min(known.values())
    its_lengths = set(known.values())
    for name, length in lengths.items():
        expected = known.get(plain_name(name))
        if length >= shortest and (expected or length in its_lengths) and expected != length:
            return None
    return assembly.name


def suggest_assembly(lengths: Mapping[str, int], ends: Mapping[str, int]) -> str:
    """Finish a message about a file that goes too far: to `ends` on the genome's contigs."""
    ours = find_assembly(recognise(lengths))
    if ours is None:
        return "is it from another assembly?"
    ends_by_name = {
        known.names[0]: end
        for name, end in ends.items()
        for known in ours.chromosomes
        if plain_name(name) in spellings(known)
    }
    fitting = [
        other.name
        for other in known_assemblies().values()
        if other.species == ours.species
        and any(ends_by_name.get(it.names[0], 0) > it.length for it in ours.chromosomes)
        and all(ends_by_name.get(it.names[0], 0) <= it.length for it in other.chromosomes)
    ]
    hint = f", and it would fit {' or '.join(fitting)}" if fitting else ""
    return f"is it from another assembly? The genome is {ours.name}{hint}"


def species_of(assembly: str | None) -> str | None:
    known = find_assembly(assembly)
    return known.species if known else None


def skipped_contigs(lengths: Mapping[str, int], assembly: str | None, contigs: str) -> list[str]:
    """Return what `--contigs` leaves out: sequence that would repeat the chromosomes' sites."""
    require_choice("--contigs", contigs, ("primary", "all"))
    known = find_assembly(assembly)
    if contigs == "all" or known is None:
        return []
    accessions = {
        name for it in known.sequences if it.role == "alternate" for name in spellings(it)
    }
    skipped = [
        name for name in lengths if _REPEATS_PRIMARY.search(name) or plain_name(name) in accessions
    ]
    if skipped:
        logger.warning(
            f"leaving out {len(skipped):,} alternate haplotypes, patches and decoys of "
            f"{known.name} ({first_few(skipped)}); --contigs all scans them"
        )
    return skipped


def notice_other_species(assembly: str | None, cards: Iterable[Mapping[str, Any]]) -> None:
    """Give one notice for each assembly that the models were trained on."""
    ours = species_of(assembly)
    groups: dict[str | None, list[str]] = {}
    for card in cards:
        groups.setdefault(card.get("assembly"), []).append(card["name"])
    for trained_on, names in groups.items():
        if (theirs := species_of(trained_on)) in (None, ours):
            continue
        notice = f"the calibration of {first_few(names)} is for {theirs}, and may not hold in"
        if ours:
            logger.warning(f"{notice} {ours}")
        else:
            logger.info(f"{notice} this genome, whose species is not recognised (see --assembly)")
