"""A transformer whose words are a sequence's overlapping k-mers."""

import torch
from torch import Tensor, nn

from scanner.models.network_spec import Option

LENGTHS = range(8, 1001)
OPTIONS = {"k": Option(5, range(1, 9))}

_WIDTH = 64
_DROPOUT = 0.25


def _block() -> nn.Module:
    block = nn.TransformerEncoderLayer(_WIDTH, 4, _WIDTH, _DROPOUT, batch_first=True)
    block.self_attn.dropout = 0.0  # on the attention weights it would cost more than all the rest
    return block


class Transformer(nn.Module):
    def __init__(self, length: int, k: int) -> None:
        super().__init__()
        self.k = k
        self.words = nn.Parameter(torch.empty(4**k, _WIDTH).uniform_(-0.05, 0.05))
        self.places = nn.Parameter(torch.empty(length - k + 1, _WIDTH).uniform_(-0.05, 0.05))
        self.blocks = nn.Sequential(_block(), _block())
        self.output = nn.Sequential(nn.Dropout(_DROPOUT), nn.Linear(_WIDTH, 1))

    def forward(self, sequence: Tensor, shape: Tensor) -> Tensor:
        powers = 4 ** torch.arange(self.k, device=sequence.device)
        kmers = (sequence.argmax(1).unfold(1, self.k, 1) * powers).sum(2)
        tokens = nn.functional.embedding(kmers, self.words) + self.places
        return self.output(self.blocks(tokens).mean(1))[:, 0]


build = Transformer
