"""The sequences in which motifs are sought: a FASTA file's, or those around summits."""

import itertools
import logging
from collections.abc import Iterator

import numpy as np

from scanner.core.bases import Codes, N
from scanner.core.errors import ScanError
from scanner.core.paths import PathLike, input_file
from scanner.formats.fasta import read_records
from scanner.genome.references import open_genome
from scanner.genome.regions import read_bed
from scanner.motifs.background import repeats

logger = logging.getLogger(__name__)

MAX_BASES = 30_000_000
MAX_SEQUENCES = 1_000_000
MAX_LENGTH = 100_000

Record = tuple[str, int, Codes]  # a name, and the bases from that offset in what it names


def from_fasta(path: PathLike) -> Iterator[Record]:
    return ((name, 0, codes) for name, codes in read_records(path))


def around_summits(peaks: list[PathLike], genome: PathLike, flank: int) -> Iterator[Record]:
    files, opened = [input_file(path, "peak") for path in peaks], open_genome(genome)
    summits = {
        (contig, summit)
        for file in files
        for contig, rows in read_bed(file, opened.lengths).items()
        for summit in rows[:, 2].tolist()
    }
    for contig, summit in sorted(summits):
        yield contig, summit - flank, opened.read(contig, summit - flank, summit + flank + 1)


def within_limits(given: Iterator[Record], source: str) -> list[Record]:
    records, bases = [], 0
    for name, offset, codes in given:
        records.append((name, offset, codes))
        bases += len(codes)
        if len(codes) > MAX_LENGTH:
            raise ScanError(
                f"{source}: {name[:60]} is over the limit of {MAX_LENGTH:,} bp; "
                "give only the regions that should share a motif"
            )
        if bases > MAX_BASES or len(records) > MAX_SEQUENCES:
            raise ScanError(
                f"{source} is over the limit of {MAX_SEQUENCES:,} sequences or {MAX_BASES:,} "
                "bases; give the strongest part"
            )
    if len(records) < 2:
        raise ScanError(f"{source} gives {len(records)} sequence(s); a motif needs at least two")
    return records


def without_repeats(rows: list[Codes], width: int) -> list[Codes]:
    gap = np.full(1, N, np.uint8)
    codes = np.concatenate([part for row in rows for part in (row, gap)])
    masked = repeats(codes, width)
    if masked.any():
        logger.warning(
            f"masked {masked.sum():,} bases ({masked.mean():.1%}) of microsatellites and of "
            "stretches that occur more than once; --keep-repeats searches them too"
        )
    codes[masked] = N
    ends = itertools.accumulate(len(row) + 1 for row in rows)
    return [codes[end - 1 - len(row) : end - 1] for row, end in zip(rows, ends, strict=True)]
