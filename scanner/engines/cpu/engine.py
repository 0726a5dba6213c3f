from scanner.bases import Codes
from scanner.compiled import read_only
from scanner.engines import Engine, Logits
from scanner.engines.cpu.kernel import score_strand
from scanner.engines.cpu.layout import lay_out
from scanner.engines.cpu.vectors import TILE
from scanner.engines.folding import fold
from scanner.models.model import Model


class FusedEngine(Engine):
    """Computes each convolution once per base, and only the gate once per window."""

    def __init__(self, model: Model) -> None:
        folded = fold(model.tensors, channel_multiple=TILE)
        self._weights, self._bias = lay_out(folded), folded.bias

    def window_logits(self, codes: Codes) -> Logits:
        return score_strand(read_only(codes), self._weights, self._bias)
