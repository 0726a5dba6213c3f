"""The two indexes of UCSC's bigBed and bigWig formats (Kent et al. 2010): by name and by place."""

import struct
import zlib
from collections.abc import Callable, Sequence
from typing import BinaryIO, NamedTuple, TypeVar

MAX_CONTIG_LENGTH = 2**31 - 1  # IGV and UCSC's tools hold positions in signed 32 bits
_FANOUT = 256
_NAME_TREE, _PLACE_TREE = 0x78CA8C91, 0x2468ACE0

_Leaf = TypeVar("_Leaf")


class Block(NamedTuple):
    """Compressed items of one contig, and where they lie in the file."""

    contig: int
    start: int
    end: int
    offset: int
    size: int


def write_block(file: BinaryIO, content: bytes, contig: int, start: int, end: int) -> Block:
    return Block(contig, start, end, file.tell(), file.write(zlib.compress(content)))


def _tree(
    leaves: Sequence[_Leaf],
    offset: int,
    key: Callable[[Sequence[_Leaf]], bytes],
    value: Callable[[_Leaf], bytes],
) -> bytes:
    """Lay out a balanced tree at `offset`, root first. `key` describes a run of leaves."""
    span = 1  # the leaves under one entry of a node
    while span * _FANOUT < len(leaves):
        span *= _FANOUT
    fanout = min(_FANOUT, len(leaves))
    inner_size, leaf_size = (len(key(leaves[:1])) + size for size in (8, len(value(leaves[0]))))
    parts = []
    while span:
        runs = [leaves[first : first + span] for first in range(0, len(leaves), span)]
        node_size = 4 + fanout * (inner_size if span > 1 else leaf_size)
        child_size = 4 + fanout * (inner_size if span > _FANOUT else leaf_size)
        offset += node_size * -(-len(runs) // fanout)
        entries = [
            key(run) + (struct.pack("<Q", offset + i * child_size) if span > 1 else value(run[0]))
            for i, run in enumerate(runs)
        ]
        for first in range(0, len(entries), fanout):
            node = entries[first : first + fanout]
            head = struct.pack("<?xH", span == 1, len(node))
            parts.append(b"".join([head, *node]).ljust(node_size, b"\0"))
        span //= _FANOUT
    return b"".join(parts)


def name_index(names: Sequence[str], lengths: Sequence[int], offset: int) -> bytes:
    """Index contigs that are in byte order; each one's number is its place among them."""
    width = max(len(name.encode()) for name in names)
    header = struct.pack("<4IQ8x", _NAME_TREE, min(_FANOUT, len(names)), width, 8, len(names))
    return header + _tree(
        range(len(names)),
        offset + len(header),
        lambda contigs: names[contigs[0]].encode().ljust(width, b"\0"),
        lambda contig: struct.pack("<II", contig, lengths[contig]),
    )


def _bounds(blocks: Sequence[Block]) -> bytes:
    first = min((block.contig, block.start) for block in blocks)
    last = max((block.contig, block.end) for block in blocks)
    return struct.pack("<4I", *first, *last)


def place_index(blocks: Sequence[Block], offset: int) -> bytes:
    """Index the blocks. IGV fails on an index of none, so a file with no data has an empty one."""
    header = struct.pack(
        "<IIQ16sQI4x", _PLACE_TREE, _FANOUT, len(blocks), _bounds(blocks), offset, 1
    )
    return header + _tree(
        blocks, offset + len(header), _bounds, lambda it: struct.pack("<QQ", it.offset, it.size)
    )
