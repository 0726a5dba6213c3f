"""Base codes: A, C, G, T are 0 to 3, so that 3 - code is the complement, and all else is N."""

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.uint8]
Integers = NDArray[np.int64]

N = 4
WINDOW = 101
FLANK = WINDOW // 2

CODE_OF_LETTER = bytes(
    "ACGTacgt".index(chr(byte)) % 4 if chr(byte) in "ACGTacgt" else N for byte in range(256)
)
# Hidden bases: a network may round as it would beside them, but scores no window that holds one.
# So the other windows have the logits of a whole scan, to the bit.
HIDE = bytes(code + 8 if code < N else code for code in range(256))
_COMPLEMENT = bytes(code if code == N else code ^ 3 for code in range(256))  # keeps them hidden


def encode(sequence: str) -> Codes:
    """Return the codes of a sequence in either case."""
    return np.frombuffer(sequence.encode("ascii", "replace").translate(CODE_OF_LETTER), np.uint8)


def decode(codes: NDArray[np.integer]) -> str:
    return np.frombuffer(b"ACGTN", np.uint8)[codes].tobytes().decode()


def reverse_complement(codes: Codes) -> Codes:
    """Reverse and complement along the last axis."""
    flipped = codes[..., ::-1].tobytes().translate(_COMPLEMENT)
    return np.frombuffer(flipped, np.uint8).reshape(codes.shape)


def clean_windows(codes: Codes, width: int = WINDOW) -> NDArray[np.bool_]:
    """Tell for each window whether it is free of N."""
    seen = np.concatenate([[0], np.cumsum(codes >= N)])
    return seen[width:] == seen[:-width]
