"""Shuffles that keep every count of two neighbouring bases (Altschul and Erickson 1985).

A sequence is a walk whose edges are its dinucleotides. Another walk uses the same edges if the
last exits from its bases form a tree that leads to the final base. Wilson's algorithm draws that
tree without bias, and the other exits take any order (Kandel et al. 1996).
"""

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.core.compiling import kernel

_LETTERS = N + 1


def dinucleotide_shuffle(codes: Codes, rng: np.random.Generator) -> Codes:
    """Shuffle each row of sequences × length. Every possible result is equally likely."""
    shuffled = np.array(codes, np.uint8, order="C")
    if shuffled.size:
        _shuffle(shuffled, rng.integers(2**64, size=1, dtype=np.uint64))
    return shuffled


@kernel
def _below(limit: int, state: NDArray[np.uint64]) -> int:
    """Draw from SplitMix64, which is far quicker to compile and to call than numpy's generators."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    z = (state[0] ^ state[0] >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return int((z >> np.uint64(33)) * np.uint64(limit) >> np.uint64(31))


@kernel
def _shuffle(rows: Codes, state: NDArray[np.uint64]) -> None:
    exits = np.empty((_LETTERS, rows.shape[1]), np.uint8)
    count, last = np.empty(_LETTERS, np.int64), np.empty(_LETTERS, np.int64)
    rooted = np.empty(_LETTERS, np.bool_)
    for row in rows:
        for base in range(_LETTERS):
            count[base], rooted[base] = 0, base == row[-1]
        for i in range(len(row) - 1):
            exits[row[i], count[row[i]]] = row[i + 1]
            count[row[i]] += 1

        for first in range(_LETTERS):
            base = first
            while count[base] and not rooted[base]:
                last[base] = _below(count[base], state)
                base = np.int64(exits[base, last[base]])  # type: ignore[assignment]
            base = first
            while count[base] and not rooted[base]:
                rooted[base] = True
                # The tree's edge is set aside, behind the exits that are drawn freely.
                count[base] -= 1
                target = exits[base, last[base]]
                exits[base, last[base]] = exits[base, count[base]]
                last[base] = target
                base = np.int64(target)  # type: ignore[assignment]

        for i in range(len(row) - 1):
            base = row[i]
            if count[base]:
                drawn = _below(count[base], state)
                count[base] -= 1
                row[i + 1] = exits[base, drawn]
                exits[base, drawn] = exits[base, count[base]]
            else:
                row[i + 1] = last[base]
