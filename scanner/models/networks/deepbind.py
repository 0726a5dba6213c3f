"""DeepBind (Alipanahi et al. 2015), as the D-SSCA paper ran it."""

from torch import Tensor, nn

from scanner.models.network_spec import MAX_LENGTH, Option

LENGTHS = range(5, MAX_LENGTH + 1)
OPTIONS = {"filters": Option(16, range(1, 1025)), "width": Option(24, range(1, 65))}


class DeepBind(nn.Module):
    def __init__(self, length: int, filters: int, width: int) -> None:
        super().__init__()
        self.padding = [(width - 1) // 2, width // 2]
        self.convolution = nn.Sequential(
            nn.Conv1d(4, filters, width), nn.ReLU(), nn.BatchNorm1d(filters)
        )
        self.output = nn.Sequential(
            nn.Linear(filters, 32), nn.ReLU(), nn.Dropout(0.5), nn.Linear(32, 1)
        )

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        features = self.convolution(nn.functional.pad(sequence, self.padding))
        return self.output(features.max(2).values)[:, 0]


build = DeepBind
