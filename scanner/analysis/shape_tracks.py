"""DNA shape along a genome: the five tracks that the models read."""

from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scanner.core.errors import UsageError
from scanner.core.paths import PathLike, Source, listed, new_output, written_whole
from scanner.core.progress import progress_bar
from scanner.core.threads import thread_count
from scanner.exports.output_format import require_contigs_within
from scanner.exports.tracks import Floats, write_bigwigs
from scanner.exports.tracks import Source as TrackSource
from scanner.formats.bbi import MAX_CONTIG_LENGTH
from scanner.formats.contigs import Genome
from scanner.formats.tsv import as_text, checked_output, is_stream, require_own_format, write_text
from scanner.genome.references import open_genome
from scanner.genome.regions import Regions, Selection, count_bases, select_regions
from scanner.models.shapes import SHAPES, Hexamers, read_hexamers, shape_table
from scanner.store.layout import Layout

if TYPE_CHECKING:
    from pandas import DataFrame

Stretch = tuple[str, int, Hexamers]  # with its contig and start

MAX_FRAME_BASES = 300_000_000  # any human chromosome, at 57 bytes a base
_STRETCH = 2**18
_TABLES = (".tsv", ".tsv.gz", ".txt", ".txt.gz")


def shape_tracks(
    genome: PathLike,
    *,
    regions: Selection = None,
    exclude: Selection = None,
    genes: Source | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | list[Path]":
    """Return EP, HelT, MGW, ProT and Roll as a data frame with a row a base, or write `out`.

    `out` is a table (.tsv, .tsv.gz, or "-" for standard output), or names five bigWig files:
    shape.bw gives shape.EP.bw and so on, unless it holds {shape}. The paths are returned.
    """
    threads, inputs = thread_count(workers), [genome, genes, *listed(regions), *listed(exclude)]
    require_own_format(out or "", ".bw, .tsv or .tsv.gz")
    table, tracks = None, []
    if out is None or is_stream(out) or str(out).lower().endswith(_TABLES):
        table = checked_output(out, force, inputs)
    else:
        tracks = [new_output(path, force, inputs) for path in _track_paths(str(out))]
    reference = open_genome(genome)
    chosen = select_regions(reference.lengths, regions, exclude, genes=genes)
    if tracks:
        layout = Layout.of_genome(reference.lengths, chosen, 1)
        _write_bigwigs(tracks, reference, layout, threads, quiet)
        return tracks
    if table:
        return [write_text(table, _text(_stretches(reference, chosen, quiet)))]
    if count_bases(chosen) > MAX_FRAME_BASES:
        raise UsageError(f"a data frame's limit is {MAX_FRAME_BASES:,} bases; give regions, or out")
    return _frame(_stretches(reference, chosen, quiet=True))


def _track_paths(out: str) -> list[Path]:
    path = Path(out).expanduser()
    if path.is_dir() or out.endswith("/"):
        return [path / f"{shape}.bw" for shape in SHAPES]
    if not out.lower().endswith((".bw", ".bigwig")):
        if path.suffix.lower() == ".gz":
            raise UsageError(f"--out {out}: only a table is compressed; end it in .tsv.gz")
        path = Path(f"{path}.bw")
    if "{shape}" not in out:
        path = path.with_suffix(".{shape}" + path.suffix)
    return [Path(str(path).replace("{shape}", shape)) for shape in SHAPES]


def _write_bigwigs(
    paths: list[Path], genome: Genome, layout: Layout, threads: int, quiet: bool
) -> None:
    require_contigs_within(layout, MAX_CONTIG_LENGTH, "bigWig", "write a .tsv.gz")
    tables = shape_table().astype(np.float32)

    def values(bins: slice) -> Iterator[Floats]:
        found = np.full(bins.stop - bins.start, tables.shape[1] - 1)  # the hexamer of six Ns
        for contig, start, end in np.column_stack(layout.pieces(bins)[:3]).tolist():
            first = layout.first_bins[contig] + start - bins.start
            found[first:][: end - start] = read_hexamers(genome, layout.names[contig], start, end)
        bar.update(layout.bases(bins))
        return (table.take(found) for table in tables)

    total = layout.total_bases
    with ExitStack() as files, progress_bar("shape", total, unit="bp", shown=not quiet) as bar:
        drafts = [files.enter_context(written_whole(path)) for path in paths]
        write_bigwigs(drafts, TrackSource(layout, values), threads)


def _stretches(genome: Genome, regions: Regions, quiet: bool) -> Iterator[Stretch]:
    """Yield them in the genome's order."""
    with progress_bar("shape", count_bases(regions), unit="bp", shown=not quiet) as bar:
        for contig in filter(regions.__contains__, genome.lengths):
            for first, end in regions[contig].tolist():
                for start in range(first, end, _STRETCH):
                    hexamers = read_hexamers(genome, contig, start, min(start + _STRETCH, end))
                    yield contig, start, hexamers
                    bar.update(len(hexamers))


def _text(stretches: Iterator[Stretch]) -> Iterator[str]:
    rows = shape_table().T.tolist()
    cells = ["\t".join(f"{value:zg}" for value in row).replace("nan", "NA") for row in rows]
    yield "\t".join(["chrom", "start", "end", *SHAPES]) + "\n"
    for contig, start, hexamers in stretches:
        name, bases = as_text(contig), enumerate(hexamers.tolist(), start)
        yield "".join([f"{name}\t{at}\t{at + 1}\t{cells[hexamer]}\n" for at, hexamer in bases])


def _frame(stretches: Iterator[Stretch]) -> "DataFrame":
    import pandas as pd

    contigs, firsts, hexamers = zip(*stretches, strict=True)
    sizes = np.array([len(each) for each in hexamers])
    starts = np.arange(sizes.sum()) + (firsts - (sizes.cumsum() - sizes)).repeat(sizes)
    shapes = dict(zip(SHAPES, shape_table().take(np.concatenate(hexamers), axis=1), strict=True))
    chrom = pd.Categorical(contigs).repeat(sizes)
    return pd.DataFrame({"chrom": chrom, "start": starts, "end": starts + 1, **shapes}, copy=False)
