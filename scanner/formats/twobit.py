"""UCSC's 2bit format.

Biopython reads it, since py2bit searches the list of contigs at every read. No Python library
writes it, and a UCSC assembly hub needs it.
"""

import io
import struct
import threading
import weakref
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from Bio.SeqIO.TwoBitIO import TwoBitIterator

from scanner.core.bases import Codes, N, encode
from scanner.core.errors import ScanError
from scanner.formats.contigs import Genome, check_count


class _WholeReads(io.BufferedReader):
    """Biopython would take the missing numbers of a truncated file for zeros."""

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        if len(content) < (size or 0):
            raise EOFError("it ends early")
        return content


class TwoBit(Genome):
    def __init__(self, path: Path) -> None:
        file = _WholeReads(io.FileIO(path))
        weakref.finalize(self, file.close)
        self._position = threading.Lock()
        try:
            count = _contig_count(path, file.peek(16))
            records: dict[str, Any] = TwoBitIterator(file).sequences
            self._sequences = {name: bases.upper() for name, bases in records.items()}
            # The bases of the last contig are the end of the file.
            bytes(next(reversed(records.values()))[-1:])
        except (EOFError, MemoryError, RuntimeError, StopIteration, ValueError) as error:
            raise ScanError(f"{path} is a 2bit file cut short or damaged; copy it again") from error
        if len(records) < count:
            raise ScanError(f"{path} has two contigs of the same name; rename one")
        super().__init__(path, {name: len(bases) for name, bases in records.items()})

    def _read_inside(self, contig: str, start: int, end: int) -> Codes:
        with self._position:
            return encode(str(self._sequences[contig][start:end]))


def _contig_count(path: Path, header: bytes) -> int:
    version, count = (
        int.from_bytes(header[at : at + 4], "big" if header[0] == 0x1A else "little")
        for at in (4, 8)
    )
    if version == 1:
        raise ScanError(f"{path} is a 2bit file with 64-bit offsets; convert it with twoBitToFa")
    check_count(path, count)
    return count


_SIGNATURE = 0x1A412743
_BITS_OF_CODE = np.array([2, 1, 3, 0, 0], np.uint8)  # the format's order is T, C, A, G
_BLOCK = 2**22
_MAX_BASES_WITH_SHORT_OFFSETS = 15 * 10**9  # 4 GB, less room for the tables


def write_two_bit(genome: Genome, path: Path) -> None:
    """Write the contigs that have any bases, without soft-masking."""
    names = [name for name, length in genome.lengths.items() if length]
    version = int(sum(genome.lengths.values()) > _MAX_BASES_WITH_SHORT_OFFSETS)
    offset_bytes = 8 if version else 4
    index = [struct.pack("<4I", _SIGNATURE, version, len(names), 0)]
    with path.open("wb") as file:
        file.seek(len(index[0]) + sum(1 + len(name.encode()) + offset_bytes for name in names))
        for name in names:
            offset = file.tell().to_bytes(offset_bytes, "little")
            index.append(bytes([len(name.encode())]) + name.encode() + offset)
            _write_contig(genome, name, file)
        file.seek(0)
        file.writelines(index)


def _write_contig(genome: Genome, name: str, file: BinaryIO) -> None:
    length = genome.lengths[name]
    packed, gap_edges, in_gap = [], [], False
    for start in range(0, length, _BLOCK):
        size = min(_BLOCK, length - start)
        codes = genome.read(name, start, start + size + -size % 4)
        bits = _BITS_OF_CODE[codes]
        packed.append((bits[::4] << 6 | bits[1::4] << 4 | bits[2::4] << 2 | bits[3::4]).tobytes())
        gaps = codes[:size] == N
        gap_edges += (start + np.flatnonzero(np.diff(gaps, prepend=in_gap))).tolist()
        in_gap = bool(gaps[-1])
    starts, ends = np.array(gap_edges + [length] * in_gap).reshape(-1, 2).T
    file.write(np.r_[length, len(starts), starts, ends - starts, 0, 0].astype("<u4").tobytes())
    file.writelines(packed)
