"""DLBSS (Zhang et al. 2021): sequence and shape through one stack of convolutions."""

import torch
from torch import Tensor, nn

from scanner.models.layers import SHAPE_ROWS, ShapeLayers
from scanner.models.network_spec import MAX_LENGTH, Option

LENGTHS = range(8, MAX_LENGTH + 1)
OPTIONS: dict[str, Option] = {}


def _layer(rows: int, filters: int, width: int, pool: nn.Module) -> nn.Module:
    convolution = nn.Conv1d(rows, filters, width, padding=width // 2)
    return nn.Sequential(convolution, pool, nn.ReLU(), nn.Dropout(0.2))


class DLBSS(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.shape = nn.Conv1d(5, 4, 1)
        self.shared = nn.Sequential(
            _layer(4, 16, 13, nn.MaxPool1d(4)),
            _layer(16, 32, 7, nn.MaxPool1d(2)),
            _layer(32, 32, 5, nn.MaxPool1d(length // 8)),
        )
        self.output = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Dropout(0.2), nn.Linear(32, 1))

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        both = self.shared(torch.cat([sequence, self.shape(shape)]))[:, :, 0]
        return self.output(torch.cat(both.chunk(2), 1))[:, 0]

    def shape_layers(self) -> ShapeLayers:
        return [(self.shape, SHAPE_ROWS)]


build = DLBSS
