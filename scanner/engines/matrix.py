"""A weight matrix's engine."""

import numpy as np
from numpy.typing import NDArray

from scanner.bases import Codes
from scanner.compiled import kernel
from scanner.engines import Engine, Logits
from scanner.models.model import Model
from scanner.models.sites import STEPS, Sites


@kernel
def _score(codes: Codes, table: NDArray[np.float32], mu: float, logits: Logits) -> None:
    for start in range(len(logits)):
        total = mu
        for row in range(len(table)):
            first = codes[start + row]
            second = codes[start + row + 1] if table.shape[1] == 16 else 0
            index = 4 * first + second if table.shape[1] == 16 else first
            total += table[row, index] if max(first, second) < 4 else np.nan
        logits[start] = total


class MatrixEngine(Engine):
    """The window is the site: base i is column `window // 2` of it, on either strand."""

    def __init__(self, model: Model) -> None:
        self._sites = Sites.of(model)
        self.window = self._sites.width

    def window_logits(self, codes: Codes) -> Logits:
        logits = np.empty(max(len(codes) - self.window + 1, 0), np.float32)
        table = (self._sites.steps / STEPS).astype(np.float32)
        _score(codes.copy(), table, self._sites.mu, logits)
        return logits

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        """Return μ − E of the site centred on each base; for both strands, of the better one."""
        from scanner.bases import reverse_complement

        strands = []
        if strand != "reverse":
            strands.append(self.window_logits(codes))
        if strand != "forward":
            strands.append(self.window_logits(reverse_complement(codes))[::-1])
        logits = np.full(len(codes), np.nan, np.float32)
        logits[self.window // 2 :][: len(strands[0])] = np.maximum(strands[0], strands[-1])
        return logits

    def pooled(self, logits: Logits, starts: NDArray[np.intp]) -> NDArray[np.float64]:
        """Take the best site. The others are out of register, and their mean would drown it."""
        return np.maximum.reduceat(logits, starts).astype(np.float64)
