"""Reading what a finished scan found for one factor."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import FLANK
from scanner.core.errors import ScanError
from scanner.core.scores import (
    NO_VALUE,
    OUTSCORED,
    PEAK,
    PEAK_FLOOR,
    TRACK_SCALE,
    Hits,
    Peaks,
    Track,
    bases_of,
    probability,
    track_values,
)
from scanner.core.spans import contains
from scanner.genome.regions import places
from scanner.models.model import Model
from scanner.models.weight_matrix import STEPS, WeightMatrix
from scanner.store.layout import Layout
from scanner.store.peak_tables import PeakTable
from scanner.store.scans import FILLED_BINS, Scan, track_file


def peaks_among(hits: Hits, width: int, layout: Layout) -> Peaks:
    """Return the hits that no other outscores, each cut to the region that holds its centre."""
    hits = hits[abs(hits["strand"]) != OUTSCORED]
    peaks = np.zeros(len(hits), PEAK)
    for column in ("contig", "summit", "logit", "strand"):
        peaks[column] = hits[column]
    origins, (contig, start, end) = layout.first_bins * layout.bin, layout.regions.T
    place = origins[hits["contig"]] + hits["summit"]
    region = (origins[contig] + start).searchsorted(place, "right") - 1
    peaks["start"] = np.maximum(hits["summit"] - width // 2, start[region])
    peaks["end"] = np.minimum(hits["summit"] - width // 2 + width, end[region])
    return peaks


def check_rows(rows: Peaks, scan: Scan, model: Model, table: PeakTable, block: int) -> None:
    """Refuse peaks or hits that no scan could have written."""

    def require(holds: NDArray[Any], *columns: str) -> None:
        if not np.all(holds):
            raise scan.files.damage(*(table.file_of(column, block) for column in columns))

    layout, (contig, summit, logit) = (
        scan.layout,
        (rows[it] for it in ("contig", "summit", "logit")),
    )
    require((contig >= 0) & (contig < len(layout.names)), "contig")
    require((summit >= 0) & (summit < layout.lengths[contig]), "summit", "contig")
    positions = places(contig, summit)
    require(np.diff(positions) >= 0, "summit", "contig")
    require(contains(layout.region_places, positions), "summit", "contig")
    require(np.isfinite(logit), "logit")
    if scan.holds_hits:
        require((rows["strand"] != 0) & (abs(rows["strand"].astype(int)) <= OUTSCORED), "strand")
        sites = WeightMatrix.of(model)
        bases = bases_of(rows, sites.width)
        letters = 4 * bases[:, :-1] + bases[:, 1:] if sites.has_pairs else bases
        scores = sites.steps[np.arange(len(sites.steps)), letters].sum(axis=1) / STEPS
        require(logit == scores + sites.mu, "logit", "bases", "more_bases")
        return
    start, end = rows["start"], rows["end"]
    require(np.isin(rows["strand"], (-1, 0, 1)), "strand")
    require(probability(logit) > PEAK_FLOOR - 1e-6, "logit")
    require((start <= summit) & (start >= summit - FLANK), "start", "summit")
    require((end > summit) & (end <= summit + FLANK + 1), "end", "summit")
    require(places(contig[1:], start[1:]) >= places(contig[:-1], end[:-1]), "start", "end")


@lru_cache(maxsize=2)  # on a small genome, all the matrices of a table lie in one block
def _table_block(scan: Scan, table: PeakTable, number: int) -> Peaks:
    return table.read_block(scan.files, number)


@dataclass(frozen=True)
class Result:
    scan: Scan
    index: int

    @property
    def model(self) -> Model:
        return self.scan.models[self.index]

    def require_track(self) -> None:
        if not self.scan.record.has_track:
            raise ScanError(f"{self.model.name} has no track; scan it again without --no-track")

    def values(self, bins: slice) -> NDArray[np.float32]:
        """Return the probability in each bin, NaN where there is none."""
        return track_values(self.track(bins))

    def own_values(self, bins: slice) -> NDArray[np.float32]:
        return track_values(self.own_track(bins))

    def track(self, bins: slice) -> Track:
        """Return a range of the store's bins. Those within one of the model's steps are alike."""
        ours, own = self.scan.root.layout, self.scan.layout
        if own.bin == ours.bin:
            return self.own_track(bins)
        wanted = np.arange(bins.start, bins.stop)
        contigs = ours.first_bins.searchsorted(wanted, "right") - 1
        within = (wanted - ours.first_bins[contigs]) // (own.bin // ours.bin)
        steps = own.first_bins[contigs] + within
        return self.own_track(slice(int(steps[0]), int(steps[-1]) + 1))[steps - steps[0]]

    def own_track(self, bins: slice) -> Track:
        """Return a range of the bins of the scan's own layout."""
        self.require_track()
        size = self.scan.record.chunk_bins
        chunks = range(bins.start // size, (bins.stop - 1) // size + 1)
        values = np.concatenate([self.chunk_track(chunk) for chunk in chunks])
        return values[bins.start % size :][: bins.stop - bins.start]

    def chunk_track(self, chunk: int) -> Track:
        scan, bins, name = self.scan, self.scan.bins_of(chunk), track_file(chunk)
        values = np.full(bins.stop - bins.start, NO_VALUE, np.uint16)
        if not (filled := scan.filled_bins.get(chunk)):
            return values
        files = scan.files
        files.read_blocks({name: values}, self.index, len(scan.names), scan.record.chunk_bins)
        if files.checksums is None:
            found = values[values != NO_VALUE]
            if found.max(initial=0) > TRACK_SCALE:
                raise files.damage(name)
            is_narrowest = self.model.window == min(model.window for model in scan.models)
            if len(found) > filled or (len(found) < filled and is_narrowest):
                raise files.damage(name, FILLED_BINS)
        return values

    def peaks(self, threshold: float, indirect: bool = False) -> Peaks:
        return np.concatenate([np.empty(0, PEAK), *self.peak_blocks(threshold, indirect)])

    def peak_blocks(self, threshold: float, indirect: bool = False) -> Iterator[Peaks]:
        """Yield the own sites, or with `indirect` all peaks, in order and a block at a time."""
        if not self.scan.holds_hits:
            return (it if indirect else it[~it["indirect"]] for it in self.rows(threshold))
        width = self.model.window
        return (peaks_among(hits, width, self.scan.layout) for hits in self.rows(threshold))

    def hit_blocks(self, threshold: float) -> Iterator[Hits]:
        """Yield a matrix's hits in order, a block at a time."""
        if not self.scan.holds_hits:
            raise ScanError(
                f"{self.scan.storage.location} holds no hits; scan without --accessibility"
            )
        return self.rows(threshold)

    def peaks_within(self, contig: int, start: int, end: int) -> Peaks:
        """Return all that reach into a range, weak and indirect ones too, reading few blocks."""
        blocks, reach = self._blocks(), max(FLANK, self.model.window)
        low, high = places(contig, np.array([start - reach, end + reach])).tolist()

        def last_place(block: tuple[int, slice]) -> int:
            last = self._block(*block)[-1]
            return int(places(last["contig"], last["summit"]))

        first = bisect_left(blocks, low, key=last_place)
        near = blocks[first : bisect_left(blocks, high, first, key=last_place) + 1]
        rows = np.concatenate([np.empty(0, self.scan.row), *starmap(self._block, near)])
        if self.scan.holds_hits:
            rows = peaks_among(rows, self.model.window, self.scan.layout)
        return rows[(rows["contig"] == contig) & (rows["start"] < end) & (rows["end"] > start)]

    def rows(self, threshold: float) -> Iterator[Peaks]:
        """Yield the stored peaks or hits that reach a probability."""
        for block in starmap(self._block, self._blocks()):
            yield block[probability(block["logit"]) >= threshold]

    def _blocks(self) -> list[tuple[int, slice]]:
        """Return the numbers of its table's blocks that hold its rows, and their part of each."""
        scan, counts = self.scan, self.scan.row_counts(self.index)
        table, place = scan.table_of(self.index), scan.sharing_a_table(self.index).index(self.index)
        blocks = table.blocks_of(sum(counts[:place]), sum(counts[: place + 1]))
        return list(blocks) if counts[place] else []

    def _block(self, number: int, own: slice) -> Peaks:
        table = self.scan.table_of(self.index)
        block = _table_block(self.scan, table, number)[own]
        if self.scan.record.files is None:
            check_rows(block, self.scan, self.model, table, number)
        return block
