"""Every hit of weight matrices, in the columns of FIMO's table."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from isal import igzip

from scanner.exports.formats import Format, Request
from scanner.files import safe_name
from scanner.models.sites import Sites
from scanner.results import probability
from scanner.store.hits import bases_of

_HEADER = (
    "motif_id\tmotif_alt_id\tsequence_name\tstart\tstop\tstrand\tscore\tp-value\tq-value\t"
    "matched_sequence\n"
)
_LETTERS = np.frombuffer(b"ACGT", np.uint8)


class HitTable(Format):
    endings = (".tsv", ".tsv.gz")

    def __init__(self, compressed: bool) -> None:
        self._compressed = compressed

    def recipe(self, request: Request) -> str:
        parts = [Format.recipe(self, each) for each in (request, *request.others)]
        return f"hits {hashlib.sha256(f'{parts} {self._compressed}'.encode()).hexdigest()}"

    def write(self, request: Request, path: Path) -> None:
        with path.open("wb") as file:
            file.write(self._encoded(_HEADER))
            for each in (request, *request.others):
                file.writelines(map(self._encoded, _texts(each)))

    def _encoded(self, text: str) -> bytes:
        return igzip.compress(text.encode(), 1, mtime=0) if self._compressed else text.encode()


def _texts(request: Request) -> Iterator[str]:
    result, card = request.result, request.result.model.card
    sites, names = Sites.of(result.model), result.scan.layout.names
    title = (
        f"{safe_name(card.get('motif_id') or card['name'])}\t{safe_name(card.get('factor') or '')}"
    )
    width = sites.width
    for block in result.scan.hit_blocks(result.index):
        hits = block[probability(block["logit"]) >= request.threshold]
        # Scores repeat, and spelling a float is most of a row's cost.
        logits, level = np.unique(hits["logit"].astype(np.float64), return_inverse=True)
        levels = zip(sites.bits(logits).tolist(), sites.p_values(logits).tolist(), strict=True)
        scores = [f"{bits:.4f}\t{p_value:.4g}" for bits, p_value in levels]
        words = _LETTERS[bases_of(hits, width)].tobytes().decode()
        columns = hits["contig"], hits["summit"] - width // 2, hits["strand"] < 0, level
        rows = zip(range(0, len(words), width), *(it.tolist() for it in columns), strict=True)
        yield "".join(
            f"{title}\t{names[contig]}\t{start + 1}\t{start + width}\t{'+-'[is_reverse]}\t"
            f"{scores[score]}\t\t{words[at : at + width]}\n"
            for at, contig, start, is_reverse, score in rows
        )
