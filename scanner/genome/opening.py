"""Opening a genome in any form, with nothing written beside it."""

import contextlib
import hashlib
import logging
from pathlib import Path

from filelock import FileLock

from scanner.cache import cache_entry
from scanner.errors import ScanError
from scanner.files import PathLike, input_file, written_whole
from scanner.genome.fasta import Fasta
from scanner.genome.genome import Genome
from scanner.genome.htslib import quiet_pysam
from scanner.genome.rawfile import BgzipFile, PlainFile, StaleIndexError
from scanner.genome.rewrite import check_limits, rewrite_fasta
from scanner.genome.sniff import genome_format

logger = logging.getLogger(__name__)


def file_stamp(path: Path) -> str:
    """Return what changes whenever the file does; a copy can keep mtime but not ctime."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def open_genome(source: PathLike) -> Genome:
    """Open a FASTA (plain, gzip or bgzip) or 2bit file."""
    path = input_file(source, "genome")
    form = genome_format(path)
    if form == "2bit":
        from scanner.genome.twobit import TwoBit

        return TwoBit(path)

    fai, gzi = Path(f"{path}.fai"), Path(f"{path}.gzi")
    # Whole seconds, since a copy of both files may write either first.
    if form != "stream" and fai.exists() and fai.stat().st_mtime + 2 > path.stat().st_mtime:
        with contextlib.suppress(StaleIndexError, OSError):
            return _open_indexed(path, fai, gzi if form == "bgzip" else None)

    folder = cache_entry("genomes", hashlib.sha256(bytes(path.resolve())).hexdigest()[:24])
    with FileLock(folder / "lock"):
        return _open_cached(path, form, folder)


def _open_indexed(path: Path, fai: Path, gzi: Path | None) -> Fasta:
    return Fasta(path, BgzipFile(path, gzi) if gzi else PlainFile(path), fai)


def _open_cached(path: Path, form: str, folder: Path) -> Fasta:
    """Index the file in place if its lines are even, and otherwise rewrite it; either way once."""
    stamp = file_stamp(path)
    fai, gzi, copy, done = (folder / f"{stamp}.{end}" for end in ("fai", "gzi", "fa", "done"))
    blocks = gzi if form == "bgzip" else None
    if not (done.exists() and fai.exists() and fai.stat().st_size):  # a crash can empty it
        for outdated in set(folder.iterdir()) - {folder / "lock"}:
            outdated.unlink()
        logger.info(f"indexing {path}")
        check_limits(path)
        if form != "stream" and (genome := _index_in_place(path, fai, blocks)):
            done.touch()
            return genome
        logger.warning(f"{path} cannot be read in pieces; converting it once, into {folder}")
        with written_whole(copy) as partial:
            rewrite_fasta(path, partial, fai)
        done.touch()
    try:
        if copy.exists():
            return Fasta(path, PlainFile(copy), fai)
        return _open_indexed(path, fai, blocks)
    except StaleIndexError as error:
        raise ScanError(f"the cached index of {path} is damaged; delete {folder}") from error


def _index_in_place(path: Path, fai: Path, gzi: Path | None) -> Fasta | None:
    block_index = ["--gzi-idx", str(gzi)] if gzi else []
    with quiet_pysam() as pysam:
        try:
            pysam.faidx(str(path.absolute()), "--fai-idx", str(fai), *block_index)
            return _open_indexed(path, fai, gzi)  # htslib passes over a repeated name in silence
        except (pysam.utils.SamtoolsError, StaleIndexError):
            return None
