"""Every hit of weight matrices, in the columns of FIMO's table."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from scanner.core.bases import decode
from scanner.core.paths import safe_name
from scanner.core.scores import bases_of
from scanner.exports.output_format import Format, Request, gzipped_if
from scanner.formats.tsv import as_text
from scanner.models.weight_matrix import WeightMatrix
from scanner.store.layout import inside
from scanner.store.scans import Scan

_HEADER = (
    "motif_id\tmotif_alt_id\tsequence_name\tstart\tstop\tstrand\tscore\tp-value\tq-value\t"
    "matched_sequence\n"
)


class HitTable(Format):
    def __init__(self, compressed: bool) -> None:
        self._compressed = compressed

    def recipe(self, request: Request) -> str:
        parts = [Format.recipe(self, each) for each in (request, *request.others)]
        return f"hits {hashlib.sha256(f'{parts} {self._compressed}'.encode()).hexdigest()}"

    def write(self, request: Request, path: Path) -> None:
        texts = chain([_HEADER], *map(_texts, (request, *request.others)))
        with path.open("wb") as file:
            file.writelines(gzipped_if(self._compressed, text.encode()) for text in texts)


def _sites_scanned(scan: Scan) -> int:
    """Format 1 did not count the bases that are N, which raises its q-values."""
    bases = scan.record.known_bases or scan.layout.total_bases
    return bases * (2 if scan.root.header.options.strand == "both" else 1)


def _scores(request: Request, sites: WeightMatrix) -> dict[float, str]:
    """Spell the score, p-value and q-value of each logit once: that is most of a row's cost."""
    tally: Counter[float] = Counter()
    for hits in request.result.hit_blocks(request.threshold):
        tally.update(hits["logit"].tolist())
    logits = sorted(tally)
    p_values = sites.p_values(logits)
    # Benjamini and Hochberg's, from the weakest hit up.
    ranks = np.cumsum([tally[logit] for logit in logits[::-1]])[::-1]
    q_values = np.minimum.accumulate(p_values * _sites_scanned(request.result.scan) / ranks)
    columns = sites.bits(np.array(logits)), p_values, q_values.clip(max=1)
    texts = map("{:.4f}\t{:.4g}\t{:.3g}".format, *(it.tolist() for it in columns))
    return dict(zip(logits, texts, strict=True))


def _texts(request: Request) -> Iterator[str]:
    result, card = request.result, request.result.model.card
    sites, names = WeightMatrix.of(result.model), result.scan.layout.names
    title = (
        f"{safe_name(card.get('motif_id') or card['name'])}\t{safe_name(card.get('factor') or '')}"
    )
    width, scores = sites.width, _scores(request, sites)
    for hits in inside(request.part, result.hit_blocks(request.threshold)):
        cells = {it: as_text(names[it]) for it in np.unique(hits["contig"]).tolist()}
        words = decode(bases_of(hits, width))
        columns = hits["contig"], hits["summit"] - width // 2, hits["strand"] < 0, hits["logit"]
        rows = zip(range(0, len(words), width), *(it.tolist() for it in columns), strict=True)
        yield "".join(
            f"{title}\t{cells[contig]}\t{start + 1}\t{start + width}\t{'+-'[is_reverse]}\t"
            f"{scores[logit]}\t{words[at : at + width]}\n"
            for at, contig, start, is_reverse, logit in rows
        )
