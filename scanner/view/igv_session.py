"""Sessions for the IGV desktop program."""

import json
from collections.abc import Sequence
from functools import partial
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from scanner.formats.contigs import Genome
from scanner.formats.indexed_fasta import BgzipFile, IndexedFasta
from scanner.genome.references import file_stamp
from scanner.view.content import SHOWN_AT_FIRST, Locus, ShownFactor, identifier
from scanner.view.folder import Content
from scanner.view.scanned_genome import FlatFasta

SESSION = "igv-session.xml"
_GENOME = "igv-genome.json"
_TRACK_LINE = "windowingFunction=maximum viewLimits=0:1 autoScale=off"


def hosted_session(assembly: str) -> str:
    return f"igv-session-{assembly}.xml"


def session_files(
    factors: Sequence[ShownFactor], locus: Locus, genome: Genome, assembly: str | None
) -> dict[str, Content]:
    """One session on the genome's own sequence, and one on IGV's copy of `assembly`, with genes."""
    own = _session(factors, locus, _GENOME)
    own.extend(_panels(factors))
    files = _genome_files(genome) | {SESSION: _document(own)}
    if assembly:  # with no panels, since IGV drops the tracks that they do not list
        files[hosted_session(assembly)] = _document(_session(factors, locus, assembly))
    return files


def _genome_files(genome: Genome) -> dict[str, Content]:
    """Point IGV to an indexed FASTA where there is one, and otherwise write one."""
    files = {}
    if not (places := _indexed_fasta(genome)):
        fasta = FlatFasta(genome)
        files["sequence.fa"] = Content(file_stamp(genome.path), fasta.write)
        files["sequence.fa.fai"] = Content.of_text(fasta.index())
        places = {"fastaURL": "sequence.fa", "indexURL": "sequence.fa.fai"}
    names = {"id": f"tfbs_scan_{identifier(genome.path.name)}", "name": genome.path.name}
    return files | {_GENOME: Content.of_text(json.dumps(names | places, indent=1))}


def _indexed_fasta(genome: Genome) -> dict[str, str] | None:
    if not isinstance(genome, IndexedFasta):
        return None
    file = genome.file
    places = {"fastaURL": file.path, "indexURL": genome.fai}
    if isinstance(file, BgzipFile):
        places["gziIndexURL"] = file.gzi
    if (file.path.suffix == ".gz") != isinstance(file, BgzipFile):  # IGV goes by the name
        return None
    return {key: str(path.absolute()) for key, path in places.items()}


def _session(factors: Sequence[ShownFactor], locus: Locus, genome: str) -> Element:
    session = Element("Session", genome=genome, locus=str(locus), version="8")
    resources = SubElement(session, "Resources")
    for factor in factors:
        resource = partial(SubElement, resources, "Resource", color=factor.colour)
        if factor.track:
            resource(path=factor.track, name=factor.name, trackLine=_TRACK_LINE)
        resource(path=factor.peaks, name=f"{factor.name} peaks")
    return session


def _panels(factors: Sequence[ShownFactor]) -> list[Element]:
    """Put each factor's peaks under its track, and the sequence below them all."""
    data, features = Element("Panel", name="DataPanel"), Element("Panel", name="FeaturePanel")
    look = {"height": "80" if len(factors) <= SHOWN_AT_FIRST else "30", "renderer": "BAR_CHART"}
    for factor in factors:
        if factor.track:
            track = SubElement(
                data, "Track", look, id=factor.track, windowFunction="max", autoScale="false"
            )
            SubElement(track, "DataRange", minimum="0", baseline="0", maximum="1", type="LINEAR")
        SubElement(data, "Track", id=factor.peaks)
    SubElement(
        features, "Track", id="Reference sequence", clazz="org.broad.igv.track.SequenceTrack"
    )
    return [data, features]


def _document(session: Element) -> Content:
    ElementTree.indent(session)
    return Content.of_text(ElementTree.tostring(session, "UTF-8", xml_declaration=True).decode())
