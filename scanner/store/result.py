"""Reading what one model of a finished scan found."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from scanner.errors import ScanError
from scanner.models.model import Model
from scanner.models.sites import Sites
from scanner.results import NO_VALUE, PEAK, Peaks, Track, probability, track_values
from scanner.store.hits import Hits, peaks_among
from scanner.store.peak_table import count_rows, read_block, read_rows
from scanner.store.scans import Scan
from scanner.store.shards import DamagedShardError, read_blocks


@contextlib.contextmanager
def _reading(scan: Scan, what: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except DamagedShardError as error:
        raise ScanError(
            f"{scan.place.location} has lost {what()}; copy the store again, or scan with --force"
        ) from error


@lru_cache(maxsize=2)  # on a small genome, all the matrices of a table lie in one block
def _table_block(scan: Scan, first: int, rows: int, number: int) -> Peaks:
    return read_block(scan.place, scan.table_key(first), scan.row, rows, number)


@dataclass(frozen=True)
class Result:
    scan: Scan
    index: int

    @property
    def model(self) -> Model:
        return self.scan.models[self.index]

    def require_track(self) -> None:
        if not self.scan.record["has_track"]:
            raise ScanError(f"{self.model.name} has no track; scan it again without --no-track")

    def values(self, bins: slice) -> NDArray[np.float32]:
        """Return the probability in each bin, NaN where there is none."""
        return track_values(self.track(bins))

    def track(self, bins: slice) -> Track:
        self.require_track()
        size = self.scan.record["chunk_bins"]
        chunks = range(bins.start // size, (bins.stop - 1) // size + 1)
        values = np.concatenate([self._chunk_track(chunk) for chunk in chunks])
        return values[bins.start % size :][: bins.stop - bins.start]

    def _chunk_track(self, chunk: int) -> Track:
        scan, bins = self.scan, self.scan.bins_of(chunk)
        values = np.full(bins.stop - bins.start, NO_VALUE, np.uint16)
        if filled := scan.filled_bins.get(chunk):
            with _reading(scan, lambda: f"the track of {scan.region_of(chunk)}"):
                models = len(scan.record["models"])
                read_blocks(scan.place, {scan.track_key(chunk): values}, self.index, models)
                # A wider matrix has wider gaps.
                if not scan.of_matrices and np.count_nonzero(values != NO_VALUE) != filled:
                    raise DamagedShardError
        return values

    def peaks(self, threshold: float) -> Peaks:
        return np.concatenate([np.empty(0, PEAK), *self.peak_blocks(threshold)])

    def peak_blocks(self, threshold: float) -> Iterator[Peaks]:
        """Yield the peaks in order, a block at a time."""
        if not self.scan.holds_hits:
            return self._rows(threshold)
        width = Sites.of(self.model).width
        return (peaks_among(hits, width, self.scan.layout) for hits in self._rows(threshold))

    def hit_blocks(self, threshold: float) -> Iterator[Hits]:
        """Yield a matrix's hits in order, a block at a time."""
        if not self.scan.holds_hits:
            raise ScanError(
                f"{self.scan.place.location} holds no hits; scan without --accessibility"
            )
        return self._rows(threshold)

    def _rows(self, threshold: float) -> Iterator[Peaks]:
        scan, first = self.scan, self.index - self.index % self.scan.models_per_table
        with _reading(scan, lambda: f"peaks of {self.model.name}"):
            rows = count_rows(scan.place, scan.table_key(first))
            counts = scan.hit_counts[first:][: scan.models_per_table] if scan.holds_hits else [rows]
            if sum(counts) != rows:
                raise DamagedShardError
            start, end = sum(counts[: self.index - first]), sum(counts[: self.index - first + 1])
            for block in read_rows(partial(_table_block, scan, first, rows), start, end):
                yield block[probability(block["logit"]) >= threshold]
