"""The convolutional network that the k-mer transformer was compared with."""

from torch import Tensor, nn

from scanner.models.network_spec import MAX_LENGTH, Option

LENGTHS = range(61, MAX_LENGTH + 1)
OPTIONS = {"filters": Option(32, range(1, 257))}


class CNN(nn.Module):
    def __init__(self, length: int, filters: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for rows in (4, filters):
            self.layers.extend([nn.Conv1d(rows, filters, 20), nn.MaxPool1d(2), nn.LeakyReLU()])
            length = (length - 19) // 2
        self.layers.append(nn.Flatten())
        for features, units in ((length * filters, 64), (64, 32)):
            self.layers.extend([nn.Linear(features, units), nn.LeakyReLU(), nn.Dropout(0.25)])
        self.layers.append(nn.Linear(32, 1))

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        return self.layers(sequence)[:, 0]


build = CNN
