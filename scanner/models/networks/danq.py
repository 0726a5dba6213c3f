"""DanQ (Quang and Xie 2016), as the D-SSCA paper ran it."""

from torch import Tensor, nn

from scanner.models.network_spec import MAX_LENGTH, Option

LENGTHS = range(31, MAX_LENGTH + 1)
OPTIONS: dict[str, Option] = {}


class DanQ(nn.Module):
    def __init__(self, length: int) -> None:
        super().__init__()
        self.convolution = nn.Sequential(
            nn.Conv1d(4, 16, 24), nn.ReLU(), nn.BatchNorm1d(16), nn.MaxPool1d(8), nn.Dropout(0.2)
        )
        self.memory = nn.LSTM(16, 32, num_layers=2, batch_first=True, bidirectional=True)
        self.output = nn.Sequential(
            nn.Flatten(), nn.Linear((length - 23) // 8 * 64, 925), nn.ReLU(), nn.Linear(925, 1)
        )

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        return self.output(self.memory(self.convolution(sequence).mT)[0])[:, 0]


build = DanQ
