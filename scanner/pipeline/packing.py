"""A chunk's pieces, with the bases around them, packed into one array for one call of an engine."""

import zlib
from dataclasses import dataclass

import numpy as np

from scanner.core.bases import Codes, Integers, N
from scanner.core.scores import PEAK, Peaks
from scanner.engines.base import ALIGNMENT
from scanner.formats.contigs import Genome
from scanner.store.layout import Pieces
from scanner.store.scans import Scan


@dataclass(frozen=True)
class Packed:
    codes: Codes
    pieces: Pieces
    shifts: Integers  # for each piece, an index in `codes` less the coordinate there
    bin_spans: Integers  # as `fill_bins` takes them
    stretches: Integers  # n × (contig, start, end), which `codes` holds end to end

    @property
    def checksum(self) -> int:
        return zlib.crc32(self.codes.data)

    @property
    def known_bases(self) -> int:
        """Count the bases of the pieces themselves that are no N."""
        starts, ends = (it + self.shifts for it in (self.pieces.start, self.pieces.end))
        spans = zip(starts.tolist(), ends.tolist(), strict=True)
        return sum(int(np.count_nonzero(self.codes[start:end] < N)) for start, end in spans)

    def own_peaks(self, peaks: Peaks) -> Peaks:
        """Keep the peaks whose summit is in a piece, in its coordinates and within its region."""
        pieces = self.pieces
        piece = (pieces.end + self.shifts).searchsorted(peaks["summit"], "right")
        inside = peaks["summit"] >= np.append(pieces.start + self.shifts, len(self.codes))[piece]
        peaks, piece = peaks[inside], piece[inside]
        peaks["contig"] = pieces.contig[piece]
        peaks["summit"] -= self.shifts[piece]
        if peaks.dtype != PEAK:  # a matrix's hits have their extent from its width
            return peaks
        peaks["start"] = np.maximum(peaks["start"] - self.shifts[piece], pieces.region_start[piece])
        peaks["end"] = np.minimum(peaks["end"] - self.shifts[piece], pieces.region_end[piece])
        return peaks


def _aligned_up(positions: Integers) -> Integers:
    return positions + -positions % ALIGNMENT


def pack(genome: Genome, scan: Scan, chunk: int) -> Packed:
    layout, bins, margin = scan.layout, scan.bins_of(chunk), scan.margin
    # N beyond a contig's end: enough to keep its neighbour out of reach.
    pad = max(scan.window + -scan.window % ALIGNMENT, 2 * ALIGNMENT)
    pieces = layout.pieces(bins)
    has_window = layout.lengths[pieces.contig] >= scan.window
    pieces = Pieces(*(column[has_window] for column in pieces))
    contig, lengths = pieces.contig, layout.lengths[pieces.contig]

    # A bin that a region cuts is scored whole, so that it has the value it has in a whole scan.
    bins_start = pieces.start - pieces.start % layout.bin
    bins_end = np.minimum(pieces.end + -pieces.end % layout.bin, lengths)
    low = np.maximum((bins_start - margin) // ALIGNMENT * ALIGNMENT, -pad)
    high = np.minimum(_aligned_up(bins_end + margin), _aligned_up(lengths) + pad)

    # Pieces whose surroundings overlap share one stretch of sequence.
    opens = np.ones(len(contig) + 1, bool)
    opens[1:-1] = (contig[1:] != contig[:-1]) | (low[1:] > high[:-1])
    contigs, starts, ends = contig[opens[:-1]], low[opens[:-1]], high[opens[1:]]
    stretches = zip(contigs.tolist(), starts.tolist(), ends.tolist(), strict=True)
    parts = [genome.read(layout.names[index], start, end) for index, start, end in stretches]
    shifts = (np.cumsum(ends - starts) - ends)[np.cumsum(opens[:-1]) - 1]

    first_bins = layout.first_bins[contig] + bins_start // layout.bin - bins.start
    bin_spans = np.column_stack([bins_start + shifts, bins_end + shifts, first_bins])
    codes = np.concatenate([np.empty(0, np.uint8), *parts])
    return Packed(codes, pieces, shifts, bin_spans, np.column_stack([contigs, starts, ends]))
