"""A network with all that surrounds it in a scan: the shape lookup, both strands, and gaps."""

import torch
from torch import Tensor, nn

from scanner.models.design import Design
from scanner.models.model import Model
from scanner.models.network import Inputs, build_network


class Standalone(nn.Module):
    """Windows to logits. A window is codes (batch × length) or one-hot (batch × 4 × length)."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.inputs, self.network = Inputs(), build_network(model)
        self.length = Design.of(model).length

    def forward(self, windows: Tensor) -> Tensor:
        """Return the mean of the two strands' logits, whose sigmoid is a scan's score."""
        return self.strands(windows).mean(1)

    @torch.jit.export
    def strands(self, windows: Tensor) -> Tensor:
        """Return the forward and the reverse logit, batch × 2; NaN where a base is unknown."""
        if windows.dim() == 3 and windows.shape[1] == 4:
            is_base = ((windows == 1).sum(1) == 1) & ((windows == 0).sum(1) == 3)
            windows = torch.where(is_base, windows.float().argmax(1), 4)
        if windows.dim() != 2 or windows.shape[1] != self.length:
            raise ValueError(f"expected batch x {self.length} or batch x 4 x {self.length}")
        codes = windows.long().clamp(0, 3)
        sequence, shape = self.inputs(torch.cat([codes, 3 - codes.flip(1)]))
        logits = self.network(sequence, shape).reshape(2, -1).t()
        return logits.masked_fill((codes != windows).any(1, keepdim=True), float("nan"))
