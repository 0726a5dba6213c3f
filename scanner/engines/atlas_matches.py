"""The atlas's first layer on a CPU: each filter's best match in a cell, by looking up 4-mers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from scanner.core.bases import Codes
from scanner.core.compiling import routine
from scanner.models.atlas_layout import CELL, GROUP, UNIT, WIDTH, WORD

Shorts = NDArray[np.int16]
Offsets = NDArray[np.int32]

_PIECE = 4  # bases that one look-up covers
_PIECES = WIDTH // _PIECE
_PIECE_TABLE = 4**_PIECE * GROUP


def aligned(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """Return zeros that begin on a cache line."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def match_tables(filters: NDArray[np.float32]) -> Shorts:
    """Return [group, piece, 4-mer, filter of the group]: what a 4-mer adds to a match, in UNITs."""
    whole = np.rint(filters * UNIT).astype(np.int16).reshape(-1, GROUP, _PIECES, _PIECE, 4)
    a, b, c, d = np.ascontiguousarray(whole.transpose(3, 0, 2, 4, 1))
    first, second = (
        (left[:, :, :, None] + right[:, :, None]).reshape(-1, _PIECES, 16, GROUP)
        for left, right in ((a, b), (c, d))
    )
    tables = aligned((len(whole), _PIECES, 16, 16, GROUP), np.int16)
    np.add(first[:, :, :, None], second[:, :, None], out=tables)
    return tables.reshape(len(whole), _PIECES, -1, GROUP)


@routine
def find_pieces(codes: Codes, pieces: Offsets) -> None:
    """Write [base, strand]: the place in a table of the 4-mer from that base on. N reads as A."""
    for i in range(len(codes) - _PIECE + 1):
        a, b, c, d = codes[i] & 3, codes[i + 1] & 3, codes[i + 2] & 3, codes[i + 3] & 3
        pieces[i, 0] = (a * 64 + b * 16 + c * 4 + d) * GROUP
        pieces[i, 1] = (255 - (d * 64 + c * 16 + b * 4 + a)) * GROUP


@routine
def word_at(codes: Codes, start: int) -> int:
    word = 0
    for i in range(WORD):
        word = word * 4 + (codes[np.uintp(start + i)] & 3)
    return word


def _matcher(*, with_places: bool) -> Any:
    """Make `match(table, pieces, start, found)` for one group and the cell from base `start` on.

    It writes the best matches to the first row of `found`. `with_places`, the second row gets
    2 × the offset in the cell + the strand.
    """
    short, index = ir.IntType(16), ir.IntType(64)
    vector = ir.VectorType(short, GROUP)

    @intrinsic
    def match(typing: Any, table: Any, pieces: Any, start: Any, found: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            def address(argument: int) -> Any:
                array = context.make_array(signature.args[argument])
                return array(context, builder, values[argument]).data

            def row(first: Any, offset: Any) -> Any:
                return builder.bitcast(builder.gep(first, [offset]), vector.as_pointer())

            weights, out = address(0), address(3)
            first = builder.gep(address(1), [builder.mul(values[2], index(2))])
            best = places = None
            for place in range(2 * CELL):
                total = None
                for piece in range(_PIECES):
                    along = _PIECES - 1 - piece if place % 2 else piece
                    # Atomic, or LLVM keeps every offset for its next use, and spills them all.
                    at = builder.gep(first, [index(place + 2 * _PIECE * along)])
                    offset = builder.zext(builder.load_atomic(at, "monotonic", 4), index)
                    own = builder.gep(weights, [index(piece * _PIECE_TABLE)])
                    part = builder.load(row(own, offset), align=2)
                    total = part if total is None else builder.add(total, part)
                here = ir.Constant(vector, [place] * GROUP)
                if best is None:
                    best, places = total, here
                else:
                    is_better = builder.icmp_signed(">", total, best)
                    best = builder.select(is_better, total, best)
                    places = builder.select(is_better, here, places)
            builder.store(best, row(out, index(0)), align=2)
            if with_places:
                builder.store(places, row(out, index(GROUP)), align=2)

        return types.void(table, pieces, types.int64, found), build

    return match


best_matches = _matcher(with_places=False)
best_matches_and_places = _matcher(with_places=True)
