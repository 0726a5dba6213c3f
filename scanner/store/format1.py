"""What can be checked in a table of store format 1, which has no checksums."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from scanner.bases import FLANK
from scanner.genome.places import places
from scanner.models.model import Model
from scanner.models.sites import STEPS, Sites
from scanner.results import PEAK_FLOOR, Peaks, probability
from scanner.store.hits import OUTSCORED, bases_of
from scanner.store.peak_tables import PeakTable
from scanner.store.scans import Scan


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
    regions = places(layout.regions[:, :1], layout.regions[:, 1:]).ravel()
    require(regions.searchsorted(positions, "right") % 2, "summit", "contig")
    require(np.isfinite(logit), "logit")
    if scan.holds_hits:
        require((rows["strand"] != 0) & (abs(rows["strand"].astype(int)) <= OUTSCORED), "strand")
        sites = Sites.of(model)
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
