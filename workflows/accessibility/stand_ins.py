"""Other laboratories' files, simulated from a set of narrow DNase peaks."""

import numpy as np
import pybigtools
from study import Study

from scanner.accessibility.open_site_files import as_open_peaks, read_open_sites
from scanner.accessibility.open_sites import OpenSites, distinct
from scanner.formats.intervals import read_intervals

_BIN = 10
_SPREAD = 60  # of a site's reads, in bases
_READS_PER_UNIT = 2  # of a peak's signal, so that the median site has about 40
_BACKGROUND = 0.02  # reads per base


def _peaks(study: Study, cell: str) -> list[tuple[str, np.ndarray]]:
    names, rows = read_intervals(study.accessibility[cell])
    peaks = distinct(as_open_peaks(cell, rows))
    return [(name, peaks[peaks["contig"] == number]) for number, name in enumerate(names)]


def as_wide_peaks(study: Study, cell: str, with_summits: bool) -> OpenSites:
    """Widen each peak by 50 to 300 bp a side, and join those that then overlap, as ATAC's do."""
    rng, lines = np.random.default_rng(0), []
    for name, peaks in _peaks(study, cell):
        starts = (peaks["start"] - rng.integers(50, 300, len(peaks))).clip(0)
        starts = np.minimum.accumulate(starts[::-1])[::-1]
        ends = np.maximum.accumulate(peaks["end"] + rng.integers(50, 300, len(peaks)))
        for members in np.split(np.arange(len(peaks)), 1 + np.flatnonzero(starts[1:] > ends[:-1])):
            start, end = starts[members[0]], ends[members[-1]]
            best = peaks[members[peaks["signal"][members].argmax()]]
            rest = f"\t.\t0\t.\t{best['signal']}\t-1\t-1\t{best['summit'] - start}"
            lines.append(f"{name}\t{start}\t{end}{rest * with_summits}\n")
    (path := study.work / "wide.bed").write_text("".join(lines))
    return read_open_sites(path, study.lengths)


def as_signal(study: Study, cell: str) -> OpenSites:
    """Draw reads around each peak of the region's contig, over an even background."""
    rng, length = np.random.default_rng(0), study.lengths[study.contig]
    peaks = dict(_peaks(study, cell))[study.contig]
    reads = np.repeat(peaks["summit"], rng.poisson(_READS_PER_UNIT * peaks["signal"]))
    reads = (reads + rng.normal(0, _SPREAD, len(reads))).astype(int) // _BIN
    counts = rng.poisson(_BACKGROUND * _BIN, length // _BIN)
    counts += np.bincount(reads, minlength=len(counts))[: len(counts)]
    bins = np.flatnonzero(counts)
    rows = ((study.contig, it * _BIN, (it + 1) * _BIN, float(counts[it])) for it in bins.tolist())
    pybigtools.open(str(path := study.work / "signal.bw"), "w").write({study.contig: length}, rows)
    return read_open_sites(path, study.lengths)
