"""The kernels' source, with the numbers that it shares with Python."""

from pathlib import Path

from scanner.core.bases import WINDOW, N
from scanner.core.scores import NO_VALUE, TRACK_SCALE
from scanner.engines.base import ALIGNMENT
from scanner.engines.folding import POOLS, TAPS
from scanner.models.shapes import STEP_ROWS

CHANNELS = 128  # of a branch in the fused kernels
FUSED_THREADS = 2 * CHANNELS
LANE_WORDS = 100  # of weights, for each of those threads
SHARED_BYTES = 64 * 1024  # the most that a block may have on sm_75, which allows the least
SEGMENT_SPANS = 47
SEGMENT = SEGMENT_SPANS * ALIGNMENT  # windows that one block scores
PAGE = 32  # bases; logits near peaks come back in whole pages

_CONSTANTS = {
    "WINDOW": WINDOW,
    "CODE_N": N,
    "TAPS": TAPS,
    "POOLS": POOLS,
    "SPAN": ALIGNMENT,
    "CHANNELS": CHANNELS,
    "LANE_WORDS": LANE_WORDS,
    "SHARED_BYTES": SHARED_BYTES,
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
