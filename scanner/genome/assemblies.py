"""Recognising common assemblies by the lengths of their chromosomes."""

import functools
import json
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scanner.errors import require_choice
from scanner.genome.names import some

logger = logging.getLogger(__name__)

_REPEATS_PRIMARY = re.compile(r"_(alt|fix|hap\d+|decoy|PATCH)$|^(hs37d5$|HLA-|(CHR_)?HSCHR)")


@functools.cache
def _known() -> dict[str, Any]:
    return json.loads((Path(__file__).parent / "data/assemblies.json").read_text())


def recognise(lengths: Mapping[str, int]) -> str | None:
    """Name the assembly that has most chromosomes of these lengths, whatever they are called."""
    present = set(lengths.values())
    shared = {
        name: len(present.intersection(assembly["chromosomes"].values()))
        for name, assembly in _known().items()
    }
    best = max(shared, key=shared.__getitem__)
    return best if shared[best] else None


def species_of(assembly: str | None) -> str | None:
    return _known().get(assembly or "", {}).get("species")


def skipped_contigs(lengths: Mapping[str, int], assembly: str | None, contigs: str) -> list[str]:
    """Return what `--contigs` leaves out: sequence that would repeat the chromosomes' sites."""
    require_choice("--contigs", contigs, ("primary", "all"))
    if contigs == "all" or assembly not in _known():
        return []
    skipped = [name for name in lengths if _REPEATS_PRIMARY.search(name)]
    if skipped:
        logger.warning(
            f"leaving out {len(skipped):,} alternate haplotypes, patches and decoys of {assembly} "
            f"({some(skipped)}); --contigs all scans them"
        )
    return skipped


def notice_other_species(assembly: str | None, model_name: str, trained_on: str | None) -> None:
    ours, theirs = species_of(assembly), species_of(trained_on)
    if ours and theirs and ours != theirs:
        logger.warning(
            f"{model_name} was trained on {theirs}; its calibration may not hold in {ours}"
        )
