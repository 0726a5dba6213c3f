"""CRPTS (Wang et al. 2021): sequence and shape through one convolution and one LSTM."""

import torch
from torch import Tensor, nn

from scanner.models.layers import SHAPE_ROWS, ShapeLayers
from scanner.models.network_spec import MAX_LENGTH, Option

LENGTHS = range(13, MAX_LENGTH + 1)
OPTIONS: dict[str, Option] = {}


class CRPTS(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.shape = nn.Conv1d(5, 4, 1)
        self.convolution = nn.Conv1d(4, 16, 13)
        self.memory = nn.LSTM(16, 32)
        self.output = nn.Sequential(
            nn.Dropout(0.2),
            nn.BatchNorm1d(64),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Dropout(0.2),
            nn.Linear(32, 1),
        )

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        features = self.convolution(torch.cat([sequence, self.shape(shape).relu()]))
        both = self.memory(features.max(2).values.relu()[None])[0][0]
        return self.output(torch.cat(both.chunk(2), 1))[:, 0]

    def shape_layers(self) -> ShapeLayers:
        return [(self.shape, SHAPE_ROWS)]


build = CRPTS
