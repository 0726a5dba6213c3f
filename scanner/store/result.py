"""Reading what one model of a finished scan found."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from scanner.errors import ScanError
from scanner.models.model import Model
from scanner.models.sites import Sites
from scanner.results import NO_VALUE, PEAK, TRACK_SCALE, Peaks, Track, probability, track_values
from scanner.store.format1 import check_rows
from scanner.store.hits import Hits, peaks_among
from scanner.store.peak_tables import PeakTable
from scanner.store.scans import FILLED_BINS, Scan, track_file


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

    def track(self, bins: slice) -> Track:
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
            # A wider matrix has wider gaps.
            if len(found) > filled or (len(found) < filled and not scan.of_matrices):
                raise files.damage(name, FILLED_BINS)
        return values

    def peaks(self, threshold: float) -> Peaks:
        return np.concatenate([np.empty(0, PEAK), *self.peak_blocks(threshold)])

    def peak_blocks(self, threshold: float) -> Iterator[Peaks]:
        """Yield the peaks in order, a block at a time."""
        if not self.scan.holds_hits:
            return self.rows(threshold)
        width = Sites.of(self.model).width
        return (peaks_among(hits, width, self.scan.layout) for hits in self.rows(threshold))

    def hit_blocks(self, threshold: float) -> Iterator[Hits]:
        """Yield a matrix's hits in order, a block at a time."""
        if not self.scan.holds_hits:
            raise ScanError(
                f"{self.scan.storage.location} holds no hits; scan without --accessibility"
            )
        return self.rows(threshold)

    def rows(self, threshold: float) -> Iterator[Peaks]:
        """Yield the stored peaks or hits that reach a probability."""
        scan, counts = self.scan, self.scan.row_counts(self.index)
        table, place = scan.table_of(self.index), scan.sharing_a_table(self.index).index(self.index)
        for number, own in table.blocks_of(sum(counts[:place]), sum(counts[: place + 1])):
            block = _table_block(scan, table, number)[own]
            if scan.record.files is None:
                check_rows(block, scan, self.model, table, number)
            yield block[probability(block["logit"]) >= threshold]
