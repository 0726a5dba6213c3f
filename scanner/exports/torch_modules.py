"""A factor's network as users' own torch programs take it."""

import torch
from torch import Tensor, nn

from scanner.engines.torchscript import script
from scanner.models.model import Model


class Standalone(nn.Module):
    """Windows to logits. A window is codes (batch × length) or one-hot (batch × 4 × length)."""

    length: int

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = model.kind.torch_module(model)
        self.length = int(self.network.length)  # type: ignore[arg-type]

    def forward(self, windows: Tensor) -> Tensor:
        """Return the mean of the two strands' logits, whose sigmoid is a scan's score."""
        return self.strands(windows).mean(1)

    @torch.jit.export
    def strands(self, windows: Tensor) -> Tensor:
        """Return the forward and the reverse logit, batch × 2; NaN where a base is unknown."""
        if windows.dim() == 2:
            windows = windows[:, None] == torch.arange(4, device=windows.device)[:, None]
        if windows.dim() != 3 or windows.shape[1] != 4 or windows.shape[2] != self.length:
            raise ValueError(f"expected batch x {self.length} or batch x 4 x {self.length}")
        is_base = ((windows == 1).sum(1) == 1) & ((windows == 0).sum(1) == 3)
        return self.network(windows.float().nan_to_num(), ~is_base)


class OneHotModule(nn.Module):
    """Any mix of bases, batch × 4 × `length`, to logits, batch × 1."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        standalone = Standalone(model).eval().requires_grad_(False)
        # Scripted, or DeepLIFT would hook the few layers that it knows, and mistake their batches.
        self.network, self.length = script(standalone.network), standalone.length

    def forward(self, windows: Tensor) -> Tensor:
        if windows.shape[1:] != (4, self.length):
            raise ValueError(f"expected batch × 4 × {self.length}, not {tuple(windows.shape)}")
        no_gaps = torch.zeros_like(windows[:, 0], dtype=torch.bool)
        return self.network(windows.float(), no_gaps).mean(1, keepdim=True)
