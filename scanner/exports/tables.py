"""Tables from a store: factors × bins, and the hits of weight matrices."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Integers, decode
from scanner.core.compiling import kernel, routine
from scanner.core.errors import UsageError
from scanner.core.paths import safe_name
from scanner.core.scores import NO_VALUE, TRACK_SCALE, Track, bases_of
from scanner.core.threads import map_ahead
from scanner.exports.output_format import Format, Request, gzipped_if
from scanner.formats.tsv import as_text
from scanner.genome.regions import Regions
from scanner.models.weight_matrix import WeightMatrix
from scanner.store.layout import Layout, inside
from scanner.store.queries import Store
from scanner.store.results import Result
from scanner.store.scans import Scan

Text = NDArray[np.uint8]

_VALUES_AT_ONCE = 2**23  # of the store's, in each thread
_MAX_BINS_AT_ONCE = 2**19
_TAB, _NEWLINE, _POINT, _ZERO, _N, _A = b"\t\n.0NA"


class BinTable(Format):
    def __init__(
        self,
        store: Store,
        results: Sequence[Result],
        bin: int | None,
        regions: Regions | None,
        compressed: bool,
    ) -> None:
        self._results, self._compressed = results, compressed
        self._use_max = store.header.options.bin_stat == "max"
        self._stored = stored = store.layout
        for result in results:
            result.require_track()
        bin = stored.bin if bin is None else bin
        if not 0 < bin < 2**31 or bin % stored.bin:
            raise UsageError(f"--bin must be a multiple of the store's {stored.bin}, not {bin}")
        self._rows = stored.with_bin(bin)
        if regions:
            self._rows = Layout.of_genome(stored.contig_lengths, regions, bin)

    def recipe(self, request: Request) -> str:
        columns = [(result.scan.id, result.index) for result in self._results]
        content = f"{columns} {self._rows.bin} {self._compressed}".encode()
        return f"table {hashlib.sha256(content + self._rows.regions.tobytes()).hexdigest()}"

    def write(self, request: Request, path: Path) -> None:
        names = [safe_name(result.model.name) for result in self._results]
        stored_bins = min(_VALUES_AT_ONCE // len(names), _MAX_BINS_AT_ONCE)
        size = max(stored_bins * self._stored.bin // self._rows.bin, 1)
        blocks = map_ahead(partial(self._block, size), self._rows.chunks(size), request.threads)
        header = "\t".join(["chrom", "start", "end", *names]) + "\n"
        with path.open("wb") as file:
            file.write(gzipped_if(self._compressed, header.encode()))
            file.writelines(blocks)

    def _block(self, size: int, block: int) -> bytes:
        rows, stored = self._rows, self._stored
        end = min((block + 1) * size, int(rows.first_bins[-1]))
        bins, pieces = np.arange(block * size, end), rows.pieces(slice(block * size, end))
        contig = rows.first_bins.searchsorted(bins, "right") - 1
        starts = (bins - rows.first_bins[contig]) * rows.bin
        ends = np.minimum(starts + rows.bin, rows.lengths[contig])
        origins = rows.first_bins[pieces.contig]
        first, last = origins + pieces.start // rows.bin, origins + (pieces.end - 1) // rows.bin
        is_wanted = first.searchsorted(bins, "right") > last.searchsorted(bins)

        edges = stored.first_bins[contig] + starts // stored.bin
        edges = np.append(edges, stored.first_bins[contig[-1]] - (-ends[-1] // stored.bin))
        values = np.empty((len(self._results), len(bins)), np.uint16)
        for result, column in zip(self._results, values, strict=True):
            track = result.track(slice(int(edges[0]), int(edges[-1])))
            _merge_bins(track, edges - edges[0], self._use_max, column)
        kept = np.flatnonzero(is_wanted & (values != NO_VALUE).any(axis=0))

        names = np.array([as_text(it).encode() for it in rows.names[contig[0] : contig[-1] + 1]])
        letters = names.view(np.uint8).reshape(len(names), -1)
        places = np.column_stack([contig - contig[0], starts, ends])
        return gzipped_if(self._compressed, _rows_as_text(letters, places, values, kept).tobytes())


@kernel
def _merge_bins(track: Track, edges: Integers, use_max: bool, merged: Track) -> None:
    for row in range(len(merged)):
        total = highest = count = 0
        for value in track[edges[row] : edges[row + 1]]:
            if value != NO_VALUE:
                total, highest, count = total + int(value), max(highest, int(value)), count + 1
        merged[row] = (highest if use_max else int(total / count + 0.5)) if count else NO_VALUE


@routine
def _put_number(text: Text, at: int, number: int, digits: int) -> int:
    """Write at least `digits` digits, and return where they end."""
    while number >= 10**digits:
        digits += 1
    for place in range(at + digits - 1, at - 1, -1):
        text[place], number = _ZERO + number % 10, number // 10
    return at + digits


@kernel
def _rows_as_text(names: Text, places: Integers, values: Track, rows: Integers) -> Text:
    text, at = np.empty(len(rows) * (names.shape[1] + 41 + 6 * len(values)), np.uint8), 0
    for row in rows:
        for letter in names[places[row, 0]]:
            if letter:
                text[at], at = letter, at + 1
        for position in places[row, 1:]:
            text[at] = _TAB
            at = _put_number(text, at + 1, position, 1)
        for value in values[:, row]:
            text[at] = _TAB
            if value > TRACK_SCALE:
                text[at + 1], text[at + 2], at = _N, _A, at + 3
            else:
                text[at + 1], text[at + 2] = _ZERO + value // TRACK_SCALE, _POINT
                at = _put_number(text, at + 3, value % TRACK_SCALE, 3)
        text[at], at = _NEWLINE, at + 1
    return text[:at]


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
