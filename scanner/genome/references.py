"""Opening a genome in any form, with nothing written beside it, and noticing a change or a cut."""

import contextlib
import hashlib
import logging
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import msgspec
from filelock import FileLock
from isal import isal_zlib
from xopen import xopen

from scanner.core.cache import PRIVATE_FILE, cache_entry, written_privately
from scanner.core.errors import ScanError, quiet_pysam
from scanner.core.paths import PathLike, input_file
from scanner.formats.contigs import Genome
from scanner.formats.fasta import check_genome_limits, genome_format
from scanner.formats.indexed_fasta import (
    BgzipFile,
    IndexedFasta,
    IndexEntry,
    PlainFile,
    StaleIndexError,
    read_index,
    rewrite_fasta,
)
from scanner.genome.assemblies import (
    Assembly,
    find_assembly,
    known_assemblies,
    plain_name,
    recognise,
    spellings,
)

logger = logging.getLogger(__name__)

_COMPARED = 4096  # bases of the last line


def require_all_indexed(genome: Genome, fai: Path, only_within_line: bool = False) -> None:
    """Refuse a file that its index fits up to its end, if the index promises more."""
    try:
        index = read_index(fai)
    except (OSError, StaleIndexError):
        return
    if not (sizes := _sizes_if_cut(genome.lengths, index)):
        return
    name, record = list(index.items())[len(genome.lengths) - 1]
    found = next(reversed(genome.lengths.values()))
    size, end = _text_end(genome.path)
    last_line = end.rstrip()[-_COMPARED:].rpartition(b"\n")[2]
    if found and len(last_line) != min((found - 1) % record.line_bases + 1, _COMPARED):
        return  # lines of another width
    is_within_line = 0 < found < record.length and size == sizes.start
    if size in sizes and (is_within_line or not only_within_line):
        promised = sum(it.length for it in index.values())
        raise ScanError(
            f"{genome.path} is cut short: it ends at {name}:{found:,}, with "
            f"{sum(genome.lengths.values()):,} of the {promised:,} bases that its index lists; "
            f"copy it again, or delete the index {fai} if that is meant"
        )


def _sizes_if_cut(lengths: Mapping[str, int], index: Mapping[str, IndexEntry]) -> range:
    """Return the sizes at which the indexed file, cut there, would hold just these contigs."""
    *whole, (last, found) = lengths.items()
    listed = list(index.items())
    if len(listed) < len(lengths) or whole != [(n, it.length) for n, it in listed[: len(whole)]]:
        return range(0)
    (name, record), *later = listed[len(whole) :]
    if not found:  # the cut may have taken a part of the name
        start = listed[len(whole) - 1][1].offset
        is_cut = name.startswith(last) and (record.length or later)
        return range(start, record.offset + 1) if is_cut else range(0)
    if name != last or found > record.length or record.line_bases <= 0:
        return range(0)
    start = record.byte_of(found - 1) + 1
    if found < record.length:
        return range(start, record.byte_of(found) + 1)
    return range(start, later[0][1].offset) if later else range(0)


def _text_end(path: Path) -> tuple[int, bytes]:
    """Return the size and the last bytes of the file, uncompressed."""
    size, end, kept = 0, b"", 2 * _COMPARED
    with path.open("rb") as raw:
        if raw.peek(1).startswith(b">"):
            size = raw.seek(max(path.stat().st_size - kept, 0))
            end = raw.read()
            return size + len(end), end
        with xopen(raw, "rb", threads=0) as file:
            while block := file.read(2**22):
                size, end = size + len(block), (end + block)[-kept:]
    return size, end


def require_whole_last_chromosome(genome: Genome) -> None:
    """Refuse a genome whose last chromosome is short for the assembly that the others are of."""
    others = dict(genome.lengths)
    last, found = others.popitem()
    if (assembly := find_assembly(recognise(others))) is None:
        return
    expected = _lengths(assembly, "chromosome")
    if any(expected.get(plain_name(name), length) != length for name, length in others.items()):
        return  # slices, or an assembly that only shares some chromosomes with the known one
    full = (expected | _lengths(assembly, "mitochondrion")).get(plain_name(last), 0)
    # GRCh37 has hg38's mitochondrion, and CHM13 is often given hg38's chrY.
    is_borrowed = any(
        known.length == found and plain_name(last) in spellings(known)
        for other in known_assemblies().values()
        if other.species == assembly.species
        for known in other.sequences
    )
    if not found or (found < full and not is_borrowed):
        has = f"{found:,} of its {full:,} bases" if full else "no bases"
        raise ScanError(
            f"{genome.path} is cut short: its other chromosomes are {assembly.name}'s, but the "
            f"last, {last}, has {has}; copy it again, or if that is meant, "
            + ("give that contig another name" if found else "remove its header")
        )


def _lengths(assembly: Assembly, role: str) -> dict[str, int]:
    return {
        name: known.length
        for known in assembly.sequences
        if known.role == role
        for name in spellings(known)
    }


_EARLIER = "earlier-index"


def file_stamp(path: Path) -> str:
    """Return what changes whenever the file does; a copy can keep mtime but not ctime."""
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def open_genome(source: PathLike) -> Genome:
    """Open a FASTA (plain, gzip or bgzip) or 2bit file."""
    genome = _open(input_file(source, "genome"))
    require_whole_last_chromosome(genome)
    return genome


def _open(path: Path) -> Genome:
    form = genome_format(path)
    if form == "2bit":
        from scanner.formats.twobit import TwoBit

        return TwoBit(path)

    fai, gzi = Path(f"{path}.fai"), Path(f"{path}.gzi")
    # Whole seconds, since a copy of both files may write either first.
    if form != "stream" and fai.exists() and fai.stat().st_mtime + 2 > path.stat().st_mtime:
        with contextlib.suppress(StaleIndexError, OSError):
            return _open_indexed(path, fai, gzi if form == "bgzip" else None)

    folder = cache_entry("genomes", hashlib.sha256(bytes(path.resolve())).hexdigest()[:24])
    with FileLock(folder / "lock", mode=PRIVATE_FILE):
        genome = _open_cached(path, form, folder)
        require_all_indexed(genome, fai)  # of any date, since a cut makes the file the newer one
        if path.is_symlink():  # workflow managers link the file without its index
            require_all_indexed(genome, Path(f"{path.resolve()}.fai"))
        if form != "plain" and not path.with_suffix("").exists():  # compressed after its indexing
            require_all_indexed(genome, path.with_suffix(".fai"))
        # The user never asked for this index, so a file that ends as written ones do is let by.
        require_all_indexed(genome, folder / _EARLIER, only_within_line=True)
        (folder / _EARLIER).unlink(missing_ok=True)
    return genome


def _open_indexed(path: Path, fai: Path, gzi: Path | None) -> IndexedFasta:
    return IndexedFasta(path, BgzipFile(path, gzi) if gzi else PlainFile(path), fai)


def _open_cached(path: Path, form: str, folder: Path) -> IndexedFasta:
    """Index the file in place if its lines are even, and otherwise rewrite it; either way once."""
    stamp = file_stamp(path)
    fai, gzi, copy, done = (folder / f"{stamp}.{end}" for end in ("fai", "gzi", "fa", "done"))
    blocks = gzi if form == "bgzip" else None
    if not (done.exists() and fai.exists() and fai.stat().st_size):  # a crash can empty it
        _clear(folder)
        for file in filter(None, (fai, blocks)):
            file.touch(PRIVATE_FILE)
        logger.info(f"indexing {path}")
        check_genome_limits(path)
        if form != "stream" and (genome := _index_in_place(path, fai, blocks)):
            done.touch(PRIVATE_FILE)
            return genome
        logger.warning(f"{path} cannot be read in pieces; converting it once, into {folder}")
        with written_privately(copy) as partial:
            rewrite_fasta(path, partial, fai)
        done.touch(PRIVATE_FILE)
    try:
        if copy.exists():
            return IndexedFasta(path, PlainFile(copy), fai)
        return _open_indexed(path, fai, blocks)
    except StaleIndexError as error:
        raise ScanError(f"the cached index of {path} is damaged; delete {folder}") from error


def _clear(folder: Path) -> None:
    """Keep only the index of the file as it was, until the file is found not to be cut from it."""
    earlier = folder / _EARLIER
    for fai in folder.glob("*.fai"):
        if not (earlier.exists() or fai.with_suffix(".fa").exists()):
            fai.rename(earlier)
    for outdated in set(folder.iterdir()) - {folder / "lock", earlier}:
        outdated.unlink()


def _index_in_place(path: Path, fai: Path, gzi: Path | None) -> IndexedFasta | None:
    words = [bytes(path.absolute()), b"--fai-idx", bytes(fai)]
    words += [b"--gzi-idx", bytes(gzi)] if gzi else []
    with quiet_pysam() as pysam:
        try:
            pysam.faidx(*words)
            return _open_indexed(path, fai, gzi)  # htslib passes over a repeated name in silence
        except (pysam.utils.SamtoolsError, StaleIndexError, UnicodeDecodeError):  # its message
            return None


_BLOCK = 2**22

# Opening checks every contig, so a scan's own threads use the genome that it has opened.
_OPEN: "weakref.WeakValueDictionary[GenomeFile, Genome]" = weakref.WeakValueDictionary()


def _file_checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            checksum = isal_zlib.crc32(block, checksum)
    return checksum


class GenomeFile(msgspec.Struct, frozen=True, omit_defaults=True):
    path: str
    stamp: str
    checksum: int | None = None  # lets another node use a copy at the same path

    @classmethod
    def opened(cls, path: Path) -> tuple[Self, Genome]:
        # Stamped before it is read, so that a change in between is noticed.
        file = cls(str(path.absolute()), file_stamp(path))
        _OPEN[file] = genome = open_genome(path)
        return file, genome

    def open(self) -> Genome:
        return _OPEN.get(self) or open_genome(self.path)

    def with_checksum(self) -> Self:
        checksum = _file_checksum(Path(self.path))
        self.require_same()
        return type(self)(self.path, self.stamp, checksum)

    def require_same(self) -> str:
        """Check the file as this node sees it, and return its stamp here."""
        path = input_file(self.path, "genome")
        stamp = file_stamp(path)
        if stamp != self.stamp and (self.checksum is None or _file_checksum(path) != self.checksum):
            raise ScanError(
                f"{path} is not the file that the scan began with; "
                "give every node that file, or run the scan or plan again"
            )
        return stamp
