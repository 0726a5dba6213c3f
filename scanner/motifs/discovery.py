"""`discover_motifs`: from sequences or peaks to a MEME file, a table of sites and a logo."""

import itertools
import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scanner.core.bases import Codes, Integers, N
from scanner.core.errors import ScanError, UsageError, require_between, require_choice
from scanner.core.paths import (
    PathLike,
    Source,
    listed,
    new_output,
    require_ending,
    source_name,
    write_together,
)
from scanner.formats.fasta import read_records
from scanner.formats.matrix_files import Matrix, MemeMotif, meme_text
from scanner.formats.tsv import as_text
from scanner.genome.references import open_genome
from scanner.genome.regions import read_bed
from scanner.motifs.discovery_methods import METHODS, alignments
from scanner.motifs.logos import consensus, decode_words, logos
from scanner.motifs.site_alignment import log_frequencies
from scanner.motifs.site_windows import MAX_WIDTH, MIN_WIDTH, Windows, lay_out, repeats

logger = logging.getLogger(__name__)

MAX_BASES = 30_000_000
MAX_SEQUENCES = 1_000_000
MAX_LENGTH = 100_000

Record = tuple[str, int, Codes]  # a name, and the bases from that offset in what it names


def from_fasta(path: PathLike) -> Iterator[Record]:
    return ((name, 0, codes) for name, codes in read_records(path))


def around_summits(peaks: list[Source], genome: PathLike, flank: int) -> Iterator[Record]:
    opened = open_genome(genome)
    summits = {
        (contig, summit)
        for file in peaks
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


MAX_MOTIFS = 50


class Site(NamedTuple):
    name: str
    start: int  # from 1, inclusive, on the forward strand
    end: int
    strand: str
    score: float  # bits over the background
    site: str


@dataclass(frozen=True, eq=False)
class DiscoveredMotif:
    name: str
    counts: Matrix
    sites: list[Site]
    log10_e: float  # bounds the probability of so good an alignment in the background

    @property
    def consensus(self) -> str:
        return consensus(self.counts)


def discover_motifs(
    sequences: PathLike | None = None,
    *,
    width: int,
    method: str = "em",
    out: PathLike | None = None,
    peaks: Source | list[Source] | None = None,
    genome: PathLike | None = None,
    flank: int = 50,
    count: int = 1,
    sites: str = "zoops",
    strand: str = "both",
    keep_repeats: bool = False,
    seed: int = 0,
    force: bool = False,
) -> list[DiscoveredMotif]:
    """Find `count` motifs in a FASTA file, or within `flank` bases of the summits of peaks.

    A sequence has zero or one site of each ("zoops"), or exactly one ("oops"). With `out`,
    X.meme is written, and beside it X.sites.tsv and X.svg.
    """
    require_choice("--method", method, METHODS)
    require_choice("--sites", sites, ("zoops", "oops"))
    require_choice("--strand", strand, ("both", "forward"))
    require_between("--width", width, MIN_WIDTH, MAX_WIDTH)
    require_between("--count", count, 1, MAX_MOTIFS)
    require_between("--flank", flank, 2, MAX_LENGTH // 2 - 1)
    if (sequences is None) != bool(listed(peaks)) or (sequences is None) == (genome is None):
        raise UsageError("give either --sequences, or --peaks with --genome")
    inputs = listed(sequences) + listed(peaks)
    paths = output_paths(out, (".meme",), ".sites.tsv", force, [*inputs, genome])
    source = ", ".join(map(source_name, inputs))

    given = around_summits(inputs, genome, flank) if genome else from_fasta(inputs[0])
    records = within_limits(given, source)
    rows = [codes for *_, codes in records]
    rows = rows if keep_repeats else without_repeats(rows, width)
    windows = lay_out(rows, width, sites == "zoops", strand == "both")
    _check_usable(windows, source)
    found = alignments(windows, method, np.random.default_rng(seed))
    motifs = [
        _described(f"motif_{number}", windows, records, *result)
        for number, result in enumerate(itertools.islice(found, count), 1)
    ]
    if not motifs:
        raise ScanError(
            f"no two sequences of {source} share a motif; give more, or another --width"
        )
    if len(motifs) < count:
        logger.warning(f"only {len(motifs)} motif(s) could be aligned")
    for motif in motifs:
        if motif.log10_e == 0:  # the bound is loose: chance rarely comes below 1 at all
            logger.warning(
                f"{motif.name} is not significant: the background explains its sites as well"
            )
    if paths:
        write_together(zip(paths, _texts(motifs, np.exp(windows.chain[0][0])), strict=True))
    return motifs


def _check_usable(windows: Windows, source: str) -> None:
    usable = np.count_nonzero(windows.choices)
    fault = f"{windows.width} bases in a row that are neither N nor masked"
    if usable < 2:
        raise ScanError(f"{source}: fewer than two sequences have {fault}; lower --width")
    if usable < len(windows):
        logger.warning(f"left out {len(windows) - usable:,} sequence(s) without {fault}")


def _described(
    name: str, windows: Windows, records: list[Record], sites: Integers, evidence: float
) -> DiscoveredMotif:
    words, counts = windows.words(sites), windows.counts(sites)
    nats = log_frequencies(windows, counts)[np.arange(windows.width), words].sum(axis=1)
    bits = (nats + windows.surprise[sites]) / math.log(2)
    forward = np.minimum(sites, windows.mirrored(sites))
    if 2 * np.count_nonzero(sites != forward) > len(sites):  # most sites should read as given
        sites = windows.mirrored(sites)
    rows = []
    for number, place, site, score, word in zip(
        windows.sequence_of(sites),
        forward,
        sites,
        bits,
        decode_words(windows.words(sites)),
        strict=True,
    ):
        record, offset, _ = records[number]
        start = int(offset + place - windows.bounds[number])
        strand = "+" if site == place else "-"
        rows.append(Site(record, start + 1, start + windows.width, strand, float(score), word))
    return DiscoveredMotif(name, windows.counts(sites), rows, min(-evidence / math.log(10), 0.0))


def _texts(motifs: list[DiscoveredMotif], background: Matrix) -> list[str]:
    entries = [
        MemeMotif(m.name, m.counts, len(m.sites), 10 ** max(m.log10_e, -300), m.consensus)
        for m in motifs
    ]
    table = ["\t".join(["motif", *Site._fields]) + "\n"] + [
        f"{m.name}\t{as_text(s.name)}\t{s.start}\t{s.end}\t{s.strand}\t{s.score:.2f}\t{s.site}\n"
        for m in motifs
        for s in m.sites
    ]
    picture = logos({f"{m.name}, {len(m.sites):,} sites": m.counts for m in motifs})
    return [meme_text(entries, list(background)), "".join(table), picture]


def output_paths(
    out: PathLike | None, endings: tuple[str, ...], table: str, force: bool, inputs: list[object]
) -> list[Path]:
    if out is None:
        return []
    require_ending("--out", out, *endings)
    paths = (out, Path(out).with_suffix(table), Path(out).with_suffix(".svg"))
    return [new_output(path, force, inputs) for path in paths]
