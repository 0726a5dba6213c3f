"""A UCSC hub. Every path in it is relative, so its folder can move to any web server."""

import logging
import re
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from scanner.formats.bbi import BIGBED_FIELDS
from scanner.formats.contigs import Genome
from scanner.formats.fasta import genome_format
from scanner.formats.twobit import write_two_bit
from scanner.genome.assemblies import recognise, species_of
from scanner.genome.references import file_stamp
from scanner.view.content import HUB, SHOWN_AT_FIRST, Locus, ShownFactor, identifier
from scanner.view.folder import Content

logger = logging.getLogger(__name__)

HUB_FILE = f"{HUB}/hub.txt"
NO_EMAIL = "nobody@example.org"  # UCSC refuses a hub without an address
_TWO_BIT = "genome.2bit"

Stanza = dict[str, object]


def _label(text: str) -> str:
    """UCSC puts labels into its pages, and a line break would start another setting."""
    return re.sub(r"[^\w .,:@+()/-]", "_", text, flags=re.ASCII)


def _stanzas(*stanzas: Stanza) -> Content:
    blocks = ("".join(f"{key} {value}\n" for key, value in it.items()) for it in stanzas)
    return Content.of_text("\n".join(blocks))


def hub_files(
    title: str,
    factors: Sequence[ShownFactor],
    locus: Locus,
    genome: Genome,
    assembly: str | None,
    email: str | None,
) -> dict[str, Content]:
    """Describe a track hub on UCSC's `assembly`, or without one an assembly hub."""
    files = {}
    home: Stanza = {"genome": assembly, "trackDb": "trackDb.txt", "defaultPos": locus}
    if assembly is None:
        files[f"{HUB}/{_TWO_BIT}"] = Content(file_stamp(genome.path), partial(_two_bit, genome))
        species = species_of(recognise(genome.lengths)) or _label(genome.path.name)
        home |= {
            "genome": f"custom_{identifier(genome.path.name)}",
            "twoBitPath": _TWO_BIT,
            "description": _label(genome.path.name),
            "organism": species,
            "scientificName": species,
            "orderKey": 1,
        }
    hub: Stanza = {
        "hub": f"tfbs_scan_{identifier(title)}",
        "shortLabel": f"{_label(title)} sites",
        "longLabel": f"Binding sites predicted by tfbs-scan ({_label(title)})",
        "genomesFile": "genomes.txt",
        "email": _label(email or NO_EMAIL),
    }
    return files | {
        f"{HUB}/trackDb.txt": _stanzas(*_tracks(factors)),
        f"{HUB}/genomes.txt": _stanzas(home),
        HUB_FILE: _stanzas(hub),
    }


def _two_bit(genome: Genome, path: Path) -> None:
    logger.info(f"writing {genome.path.name} as 2bit for the hub")
    if genome_format(genome.path) == "2bit":
        shutil.copyfile(genome.path, path)
    else:
        write_two_bit(genome, path)


def _tracks(factors: Sequence[ShownFactor]) -> Iterator[Stanza]:
    for number, factor in enumerate(factors):
        name, is_shown = _label(factor.name), number < SHOWN_AT_FIRST
        if factor.track:
            yield {
                "track": f"binding_{factor.stem}",
                "type": "bigWig 0 1",
                "bigDataUrl": PurePosixPath(factor.track).name,
                "shortLabel": name,
                "longLabel": f"{name} binding probability",
                "visibility": "full" if is_shown else "hide",
                "priority": 2 * number + 1,
                "color": factor.colour,
                "windowingFunction": "maximum",
                "autoScale": "off",
                "viewLimits": "0:1",
                "maxHeightPixels": "128:48:11",
            }
        yield {
            "track": f"peaks_{factor.stem}",
            "type": f"bigBed {BIGBED_FIELDS}",
            "bigDataUrl": PurePosixPath(factor.peaks).name,
            "shortLabel": f"{name} peaks",
            "longLabel": f"{name} peaks with a probability of {factor.threshold:.3g} or more",
            "visibility": "dense" if is_shown else "hide",
            "priority": 2 * number + 2,
            "color": factor.colour,
        }
