"""DNA shape along a genome: the five tracks that the models read."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from scanner.analysis.shape_values import SHAPES, Stretch, read_stretches, shape_table
from scanner.compiled import numba_cache
from scanner.errors import ScanError, UsageError
from scanner.exports.bbi import MAX_CONTIG_LENGTH
from scanner.exports.bigwig import BigWig, add_empty_index
from scanner.files import PathLike, listed, new_output, written_whole
from scanner.genome.opening import open_genome
from scanner.genome.regions import Selection, count_bases, select_regions
from scanner.progress import progress_bar
from scanner.streams import (
    as_text,
    checked_output,
    is_stream,
    require_own_format,
    thread_count,
    write_text,
)

if TYPE_CHECKING:
    from pandas import DataFrame

_TABLES = (".tsv", ".tsv.gz", ".txt", ".txt.gz")


def shape_tracks(
    genome: PathLike,
    *,
    regions: Selection = None,
    exclude: Selection = None,
    out: PathLike | None = None,
    workers: int | None = None,
    force: bool = False,
    quiet: bool = False,
) -> "DataFrame | list[Path]":
    """Return EP, HelT, MGW, ProT and Roll as a data frame with a row a base, or write `out`.

    `out` is a table (.tsv, .tsv.gz, or "-" for standard output), or names five bigWig files:
    shape.bw gives shape.EP.bw and so on, unless it holds {shape}. The paths are returned.
    """
    threads, inputs = thread_count(workers), [genome, *listed(regions), *listed(exclude)]
    require_own_format(out or "", ".bw, .tsv or .tsv.gz")
    is_table = out is None or is_stream(out) or str(out).lower().endswith(_TABLES)
    table = checked_output(out, force, inputs) if is_table else None
    tracks = (
        [] if is_table else [new_output(path, force, inputs) for path in _track_paths(str(out))]
    )
    reference = open_genome(genome)
    chosen = select_regions(reference.lengths, regions, exclude)
    # A bigWig's contigs go in byte order; a table's stay in the genome's.
    order = sorted(reference.lengths, key=str.encode) if tracks else reference.lengths
    chosen = {name: chosen[name] for name in order if name in chosen}

    def stretches() -> Iterator[Stretch]:
        shown = not quiet and out is not None
        with progress_bar("shape", count_bases(chosen), unit="bp", shown=shown) as bar:
            for stretch in read_stretches(reference, chosen):
                yield stretch
                bar.update(len(stretch.hexamers))

    if tracks:
        sizes = {name: size for name in order if (size := reference.lengths[name])}
        _write_bigwigs(tracks, sizes, stretches(), threads)
        return tracks
    if table:
        write_text(table, _text(stretches()))
        return [table]
    return _frame(list(stretches()))


def _track_paths(out: str) -> list[Path]:
    path = Path(out).expanduser()
    if path.is_dir() or out.endswith("/"):
        return [path / f"{shape}.bw" for shape in SHAPES]
    if not out.lower().endswith(BigWig.endings):
        if path.suffix.lower() == ".gz":
            raise UsageError(f"--out {out}: only a table is compressed; end it in .tsv.gz")
        path = Path(f"{path}.bw")
    if "{shape}" not in out:
        path = path.with_suffix(".{shape}" + path.suffix)
    return [Path(str(path).replace("{shape}", shape)) for shape in SHAPES]


def _write_bigwigs(
    paths: list[Path], sizes: dict[str, int], stretches: Iterator[Stretch], threads: int
) -> None:
    with numba_cache():
        from figwig import BigWigWriter

    if sizes[longest := max(sizes, key=sizes.__getitem__)] > MAX_CONTIG_LENGTH:
        raise ScanError(
            f"{longest} is longer than bigWig's limit of {MAX_CONTIG_LENGTH:,} bp; write a .tsv.gz"
        )
    table, is_empty = shape_table().astype(np.float32), [True] * len(SHAPES)
    with ExitStack() as files:
        partials = [files.enter_context(written_whole(path)) for path in paths]
        with ExitStack() as writing:
            writers = [
                writing.enter_context(BigWigWriter(path, sizes, level=1, n_jobs=threads))
                for path in partials
            ]
            for contig, start, hexamers in stretches:
                for row, writer in enumerate(writers):
                    if not np.isnan(values := table[row].take(hexamers)).all():
                        writer.write(contig, [start], values[None], missing=np.nan)
                        is_empty[row] = False
        for path in compress(partials, is_empty):
            add_empty_index(path)


def _text(stretches: Iterator[Stretch]) -> Iterator[str]:
    rows = shape_table().T.tolist()
    cells = ["\t".join(f"{value:zg}" for value in row).replace("nan", "NA") for row in rows]
    yield "\t".join(["chrom", "start", "end", *SHAPES]) + "\n"
    for contig, start, hexamers in stretches:
        name, bases = as_text(contig), enumerate(hexamers.tolist(), start)
        yield "".join([f"{name}\t{at}\t{at + 1}\t{cells[hexamer]}\n" for at, hexamer in bases])


def _frame(stretches: list[Stretch]) -> "DataFrame":
    import pandas as pd

    contigs, firsts, hexamers = zip(*stretches, strict=True)
    sizes = np.array([len(each) for each in hexamers])
    starts = np.arange(sizes.sum()) + (firsts - (sizes.cumsum() - sizes)).repeat(sizes)
    shapes = dict(zip(SHAPES, shape_table()[:, np.concatenate(hexamers)], strict=True))
    chrom = pd.Categorical(contigs).repeat(sizes)
    return pd.DataFrame({"chrom": chrom, "start": starts, "end": starts + 1, **shapes}, copy=False)
