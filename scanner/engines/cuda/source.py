"""The kernels' source, with the numbers that it shares with Python."""

from pathlib import Path

from scanner.core.bases import WINDOW, N
from scanner.core.scores import NO_VALUE, TRACK_SCALE
from scanner.engines.base import ALIGNMENT
from scanner.engines.folding import POOLS, TAPS
from scanner.models.shapes import STEP_ROWS

WARP_CHANNELS = 16  # in the fused kernels
MOST_WARPS = 8  # for which a block has the registers
LANE_WORDS = 100  # of weights, for each thread
# Of shared memory. With the most warps, a block stays within the 64 KB that sm_75 allows.
BLOCK_BYTES, WARP_BYTES = 19_856, 5_696
SEGMENT_SPANS = 47
SEGMENT = SEGMENT_SPANS * ALIGNMENT  # windows that one block scores
PAGE = 32  # bases; logits near peaks come back in whole pages

_CONSTANTS = {
    "WINDOW": WINDOW,
    "CODE_N": N,
    "TAPS": TAPS,
    "POOLS": POOLS,
    "SPAN": ALIGNMENT,
    "MOST_WARPS": MOST_WARPS,
    "LANE_WORDS": LANE_WORDS,
    "BLOCK_BYTES": BLOCK_BYTES,
    "WARP_BYTES": WARP_BYTES,
    "SEGMENT_SPANS": SEGMENT_SPANS,
    "PAGE": PAGE,
    "STEP_ROW_BITS": sum(1 << row for row in STEP_ROWS),
    "TRACK_SCALE": TRACK_SCALE,
    "NO_VALUE": NO_VALUE,
}
_FILES = ("ptx.cuh", "strands.cuh", "tiles.cuh", "fused.cu", "windows.cu", "logits.cu")

OPTIONS = ("--std=c++17",)


def kernel_source() -> str:
    """Return one text with no includes, so that CuPy's cache of binaries notices every edit."""
    constants = [f"constexpr int {name} = {value};\n" for name, value in _CONSTANTS.items()]
    files = [f'#line 1 "{name}"\n{Path(__file__).with_name(name).read_text()}' for name in _FILES]
    return "".join(constants + files)
