"""What a store keeps of a weight matrix: every hit, with its bases. Some hits are peaks."""

import numpy as np
from numpy.typing import NDArray

from scanner.bases import Codes
from scanner.results import PEAK, Peaks
from scanner.store.layout import Layout

# The site is read on its own strand, two bits a base from the lowest: 32 bases to a number.
Hits = NDArray[np.void]
HIT = np.dtype(
    [
        ("contig", "<i4"),
        ("summit", "<i8"),
        ("logit", "<f4"),
        ("strand", "i1"),
        ("bases", "<u8"),
        ("more_bases", "<u8"),
    ]
)
OUTSCORED = 2  # ± this is the strand of a hit that overlaps a better one


def bases_of(hits: Hits, width: int) -> Codes:
    packed = np.column_stack([hits["bases"], hits["more_bases"]]).view(np.uint8)
    columns = np.arange(width, dtype=np.uint8)
    return (packed[:, columns // 4] >> 2 * (columns % 4) & 3).astype(np.uint8)


def peaks_among(hits: Hits, width: int, layout: Layout) -> Peaks:
    """Return the hits that no other outscores, each cut to the region that holds its centre."""
    hits = hits[abs(hits["strand"]) != OUTSCORED]
    peaks = np.empty(len(hits), PEAK)
    for column in ("contig", "summit", "logit", "strand"):
        peaks[column] = hits[column]
    origins, (contig, start, end) = layout.first_bins * layout.bin, layout.regions.T
    place = origins[hits["contig"]] + hits["summit"]
    region = (origins[contig] + start).searchsorted(place, "right") - 1
    peaks["start"] = np.maximum(hits["summit"] - width // 2, start[region])
    peaks["end"] = np.minimum(hits["summit"] - width // 2 + width, end[region])
    return peaks
