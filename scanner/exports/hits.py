"""Every hit of weight matrices, in the columns of FIMO's table."""

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from isal import igzip
from numpy.lib.stride_tricks import sliding_window_view

from scanner.bases import N, reverse_complement
from scanner.engines import create_engine
from scanner.errors import ScanError
from scanner.exports.formats import Format, Request
from scanner.files import safe_name
from scanner.genome.genome import Genome
from scanner.genome.opening import open_genome
from scanner.models.sites import Sites
from scanner.results import Peaks, probability

logger = logging.getLogger(__name__)

_HEADER = (
    "motif_id\tmotif_alt_id\tsequence_name\tstart\tstop\tstrand\tscore\tp-value\tq-value\t"
    "matched_sequence\n"
)
_READ_AT_ONCE = 2**20  # bases


class Hits(Format):
    endings = (".tsv", ".tsv.gz")

    def __init__(self, compressed: bool) -> None:
        self._compressed = compressed

    def recipe(self, request: Request) -> str:
        parts = [Format.recipe(self, each) for each in (request, *request.others)]
        content = f"{parts} {self._compressed} {_genome_path(request).exists()}"
        return f"hits {hashlib.sha256(content.encode()).hexdigest()}"

    def write(self, request: Request, path: Path) -> None:
        source = _genome_path(request)
        if not source.exists():
            logger.warning(f"{source} is gone, so the hits' matched_sequence is left empty")
        genome = open_genome(source) if source.exists() else None
        with path.open("wb") as file:
            file.write(self._encoded(_HEADER))
            for each in (request, *request.others):
                file.writelines(map(self._encoded, _texts(each, genome)))

    def _encoded(self, text: str) -> bytes:
        return igzip.compress(text.encode(), 1, mtime=0) if self._compressed else text.encode()


def _genome_path(request: Request) -> Path:
    return Path(request.result.scan.root_record["genome"]["path"])


def _texts(request: Request, genome: Genome | None) -> Iterator[str]:
    result, model = request.result, request.result.model
    sites, names = Sites.of(model), result.scan.layout.names
    title = "\t".join(
        safe_name(name)
        for name in (model.card.get("motif_id", model.name), model.card.get("factor", ""))
    )
    for block in result.scan.hit_blocks(result.index):
        hits = block[probability(block["logit"]) >= request.threshold]
        hits["start"] = hits["summit"] - sites.width // 2  # a region may have clipped it
        logits = hits["logit"].astype(np.float64)
        columns = (hits["contig"], hits["start"], hits["strand"], sites.bits(logits))
        words = _matched(hits, request, genome) if genome and len(hits) else len(hits) * [""]
        yield "".join(
            f"{title}\t{names[contig]}\t{start + 1}\t{start + sites.width}\t"
            f"{'+' if strand > 0 else '-'}\t{bits:.4f}\t{p_value:.4g}\t\t{word}\n"
            for contig, start, strand, bits, p_value, word in zip(
                *(column.tolist() for column in (*columns, sites.p_values(logits))),
                words,
                strict=True,
            )
        )


def _matched(hits: Peaks, request: Request, genome: Genome) -> list[str]:
    """Read the hits' bases, which the store does not hold, and check that they score as it says."""
    engine, layout = create_engine("auto", request.result.model), request.result.scan.layout
    width, parts = engine.window, []
    moves = np.diff(hits["contig"]) | np.diff(hits["start"] // _READ_AT_ONCE)
    for near in np.split(hits, np.flatnonzero(moves) + 1):
        name, starts = layout.names[near["contig"][0]], near["start"]
        if name in genome.lengths:
            codes = genome.read(name, int(starts[0]), int(starts[-1]) + width)
            parts.append(sliding_window_view(codes, width)[starts - starts[0]])
        else:
            parts.append(np.full((len(near), width), N, np.uint8))
    words = np.concatenate(parts)
    words[hits["strand"] < 0] = reverse_complement(words[hits["strand"] < 0])
    if (engine.window_logits(words.ravel())[::width] != hits["logit"]).any():
        raise ScanError(
            f"{genome.path} is no longer the genome that was scanned; put that back, or scan again"
        )
    letters = np.frombuffer(b"ACGT", np.uint8)[words]
    return letters.view(f"S{width}").ravel().astype(str).tolist()
