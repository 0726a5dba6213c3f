"""A genome as 2bit, which a UCSC assembly hub needs and no Python library writes."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from scanner.bases import N
from scanner.genome.genome import Genome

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
