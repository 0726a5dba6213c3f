"""Hidden bases: a network rounds as it would beside them, but scores no window that holds one.

So the other windows have the logits of a whole scan, to the bit.
"""

import numpy as np

from scanner.bases import FLANK, Codes, N
from scanner.engines import Engine, Logits

HIDE = bytes(code + 8 if code < N else code for code in range(256))
_COMPLEMENT = bytes(code if code == N else code ^ 3 for code in range(256))


def network_logits(engine: Engine, codes: Codes, strand: str = "both") -> Logits:
    """As `base_logits`, whose reverse complement would turn hidden bases into plain N."""
    strands = [] if strand == "reverse" else [engine.window_logits(codes)]
    if strand != "forward":
        turned = np.frombuffer(codes[::-1].tobytes().translate(_COMPLEMENT), np.uint8)
        strands.append(engine.window_logits(turned)[::-1])
    return np.pad((strands[0] + strands[-1]) / 2, FLANK, constant_values=np.nan)
