"""Noticing a FASTA that is cut short, which would read as a shorter genome."""

from collections.abc import Mapping
from pathlib import Path

from xopen import xopen

from scanner.core.errors import ScanError
from scanner.formats.contigs import Genome
from scanner.formats.indexed_fasta import IndexEntry, StaleIndexError, read_index
from scanner.genome.assemblies import (
    Assembly,
    find_assembly,
    known_assemblies,
    plain_name,
    recognise,
    spellings,
)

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
