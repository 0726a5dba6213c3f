"""A batch's alleles in one array. Variants that lie close together share their reference's windows.

The reference keeps its place in the engine's blocks and the bases around it, so its logits are a
scan's to the bit, shared or not. Those bases are hidden, and cost nothing.
"""

import numpy as np

from scanner.bases import FLANK, HIDE, N
from scanner.engines import ALIGNMENT
from scanner.engines.slots import Slots, fill_slots
from scanner.variants.alleles import Edit


def pack(edits: list[Edit]) -> Slots:
    """Return the slots of each edit's REF, and then those of each one's ALT."""
    alts = fill_slots([edit.alt for edit in edits])
    codes, starts = bytearray(alts.codes) + bytes([N]) * ALIGNMENT, [0] * len(edits)
    contig, shift, high = "", 0, 0  # of the last stretch; `shift` turns a coordinate into an index

    def hide(start: int, end: int | None) -> None:
        codes[start:end] = codes[start:end].translate(HIDE)

    for index in sorted(range(len(edits)), key=edits.__getitem__):
        edit = edits[index]
        # To join costs the windows between; to stay apart, a warm-up worth about FLANK of them.
        if edit.contig == contig and edit.low + FLANK <= high:
            codes += edit.around[len(codes) - shift - edit.origin :]
            high = max(high, edit.high)
        else:
            if contig:
                hide(shift + high, None)
            contig, shift, high = edit.contig, len(codes) - edit.origin, edit.high
            codes += edit.around
            hide(shift + edit.origin, shift + edit.low)
        starts[index] = shift + edit.low
    hide(shift + high, None)
    lengths = np.r_[[edit.high - edit.low for edit in edits], alts.lengths]
    return Slots(np.frombuffer(codes, np.uint8), np.r_[starts, alts.starts], lengths)
