"""Writing bigBed, and the deflated blocks and indexes that bigWig shares (Kent et al. 2010).

pybigtools, the one library that writes bigBed, leaves an unreadable file and no error when there is
no peak, when over 65,535 contigs have one, and after Ctrl-C.
"""

import shutil
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, TypeVar

import deflate

from scanner.core.errors import ScanError

MAX_CONTIG_LENGTH = 2**31 - 1  # IGV and UCSC's tools hold positions in signed 32 bits
_VERSION = 4
_FANOUT = 256
_NAME_TREE, _PLACE_TREE = 0x78CA8C91, 0x2468ACE0
_HEADER = struct.Struct("<IHHQQQHHQQI8x")
_ZOOM_HEADER = struct.Struct("<I4xQQ")
_SUMMARY = struct.Struct("<Q4d")
_ZOOM_BYTES_HELD = 2**22  # of each level, which waits for the end of the data

_Leaf = TypeVar("_Leaf")


class FileType(NamedTuple):
    signature: int
    empty: bytes  # a block's content: IGV and UCSC's reader fail on a file with no block
    fields: int = 0
    auto_sql: bytes = b""

    def is_kind_of(self, path: Path) -> bool:
        if not path.is_file():  # what is read from a pipe is gone
            return False
        with path.open("rb") as file:
            return file.read(4) in (struct.pack(order + "I", self.signature) for order in "<>")


@contextmanager
def explained(path: Path, kind: str) -> Iterator[None]:
    """Put pybigtools' failures to read a file in plain words."""
    try:
        yield
    except BaseException as error:  # a damaged block gives a panic, which has no public class
        if type(error).__name__ not in ("BBIReadError", "PanicException"):
            raise
        raise ScanError(f"{path} is cut short or damaged; give a whole {kind}") from error


class Block(NamedTuple):
    deflated: bytearray
    size: int  # before that
    items: int
    bounds: Sequence[int]  # the first contig and start, and the last contig and end

    @classmethod
    def of(cls, content: bytes, items: int, bounds: Sequence[int], level: int = 1) -> "Block":
        """libdeflate's bytes are the same on every run, which ISA-L does not promise."""
        return cls(deflate.zlib_compress(content, level), len(content), items, bounds)


class Summary(NamedTuple):
    bases: int
    lowest: float
    highest: float
    total: float
    squares: float


class Batch(NamedTuple):
    """The next stretch of a file."""

    levels: list[list[Block]]  # the data, and then each zoom level
    summary: Summary


@contextmanager
def writing(
    path: Path, kind: FileType, lengths: Mapping[str, int], zoom_widths: Sequence[int] = ()
) -> Iterator[Callable[[Batch], None]]:
    """Give a function that adds a batch. Contigs are in byte order, and numbered by that."""
    sql_at = _HEADER.size + _ZOOM_HEADER.size * len(zoom_widths)
    summary_at = sql_at + len(kind.auto_sql)
    names_at = summary_at + _SUMMARY.size
    with path.open("wb") as file, ExitStack() as stack:
        file.seek(names_at)
        file.write(_name_index(lengths, names_at))
        data_at = file.tell()
        file.write(bytes(8))
        data, summaries = _Level(file), []
        spool = partial(SpooledTemporaryFile, _ZOOM_BYTES_HELD, "w+b", dir=str(path.parent))
        zooms = [_Level(stack.enter_context(spool())) for _ in zoom_widths]

        def add(batch: Batch) -> None:
            summaries.append(batch.summary)
            for level, blocks in zip([data, *zooms], batch.levels, strict=True):
                level.add(blocks)

        yield add
        if not summaries:
            data.add([Block.of(kind.empty, 0, [0, 0, 0, 0])])
            summaries, zooms = [Summary(0, 0, 0, 0, 0)], []
        index_at = data.write_index(file)

        zoom_headers = []
        for width, level in zip(zoom_widths, zooms, strict=False):
            level_at = file.tell()
            file.write(struct.pack("<I", level.items))
            level.file.seek(0)
            shutil.copyfileobj(level.file, file)
            zoom_headers.append(_ZOOM_HEADER.pack(width, level_at, level.write_index(file)))
        file.write(struct.pack("<I", kind.signature))

        columns = (kind.fields, kind.fields, sql_at) if kind.fields else (0, 0, 0)
        largest = max(level.largest for level in [data, *zooms])
        places = names_at, data_at, index_at, *columns, summary_at
        file.seek(0)
        file.write(_HEADER.pack(kind.signature, _VERSION, len(zooms), *places, largest))
        file.writelines(zoom_headers)
        file.seek(sql_at)
        bases, lowest, highest, total, squares = zip(*summaries, strict=True)
        file.write(kind.auto_sql)
        file.write(_SUMMARY.pack(sum(bases), min(lowest), max(highest), sum(total), sum(squares)))
        file.seek(data_at)
        file.write(struct.pack("<Q", data.items))


class _Level:
    """Blocks that lie end to end, in the genome's order."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        self.items, self.largest, self._bytes = 0, 1, 0
        self._leaves: list[tuple[bytes, int, int]] = []

    def add(self, blocks: Iterable[Block]) -> None:
        for deflated, size, items, bounds in blocks:
            self._leaves.append((struct.pack("<4I", *bounds), self._bytes, len(deflated)))
            self._bytes += self.file.write(deflated)
            self.items, self.largest = self.items + items, max(self.largest, size)

    def write_index(self, file: IO[bytes]) -> int:
        """Index the blocks, which end where `file` stands, and return that place."""
        leaves, at = self._leaves, file.tell()

        def bounds(run: Sequence[tuple[bytes, int, int]]) -> bytes:
            return run[0][0][:8] + run[-1][0][8:]

        def place(leaf: tuple[bytes, int, int]) -> bytes:
            return struct.pack("<QQ", at - self._bytes + leaf[1], leaf[2])

        header = struct.pack(
            "<IIQ16sQI4x", _PLACE_TREE, _FANOUT, len(leaves), bounds(leaves), at, 1
        )
        file.write(header + _tree(leaves, at + len(header), bounds, place))
        return at


def _name_index(lengths: Mapping[str, int], offset: int) -> bytes:
    names, sizes = [name.encode() for name in lengths], list(lengths.values())
    width = max(map(len, names))
    header = struct.pack("<4IQ8x", _NAME_TREE, min(_FANOUT, len(names)), width, 8, len(names))
    return header + _tree(
        range(len(names)),
        offset + len(header),
        lambda contigs: names[contigs[0]].ljust(width, b"\0"),
        lambda contig: struct.pack("<II", contig, sizes[contig]),
    )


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


BIGBED_FIELDS = 8
_AUTO_SQL = b"""table bindingSites
"Transcription factor binding sites predicted by tfbs-scan"
(
string chrom;      "Contig"
uint chromStart;   "Start of the peak"
uint chromEnd;     "End of the peak"
string name;       "Factor, contig and summit"
uint score;        "Binding probability times 1000"
char[1] strand;    "Strand of the motif, or . if unknown"
uint thickStart;   "Summit"
uint thickEnd;     "Summit plus 1"
)
\0"""
BIGBED = FileType(0x8789F2EB, b"", BIGBED_FIELDS, _AUTO_SQL)
_PEAKS_PER_BLOCK = 512
_DEFLATE_LEVEL = 6


BedRow = tuple[str, int, int, str]  # a contig, a start, an end, and the whole line of BED


def write_bigbed(path: Path, lengths: Mapping[str, int], peaks: Iterable[BedRow]) -> None:
    """The peaks are in the order of `lengths`, and do not overlap."""
    numbers = {name: number for number, name in enumerate(lengths)}
    with writing(path, BIGBED, lengths) as add:
        for name, of_contig in groupby(peaks, lambda peak: peak[0]):
            while rows := list(islice(of_contig, _PEAKS_PER_BLOCK)):
                add(_bigbed_batch(numbers[name], rows))


def _bigbed_batch(contig: int, rows: list[BedRow]) -> Batch:
    content = b"".join(
        struct.pack("<III", contig, start, end) + line[:-1].split("\t", 3)[3].encode() + b"\0"
        for _, start, end, line in rows
    )
    bounds = contig, rows[0][1], contig, rows[-1][2]
    block = Block.of(content, len(rows), bounds, _DEFLATE_LEVEL)
    bases = sum(end - start for _, start, end, _ in rows)
    return Batch([[block]], Summary(bases, 1, 1, bases, bases))
