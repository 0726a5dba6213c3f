"""The atlas as it is trained: with batch norm and dropout, from filters that start as motifs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from scanner.formats.matrix_files import Matrix
from scanner.models import atlas_layout as layout
from scanner.models.atlas_network import cell_matches, mixed, word_sums
from scanner.training.atlas_kernels import Matches, WordSums

_THRESHOLD = 2.6  # at the start, in standard deviations of a match in random sequence
_OWN_LINK = 0.3
_WORD_SCALE = 0.1


class Start(NamedTuple):
    """A filter's start, and the outputs that it is linked to from the first step."""

    counts: Matrix
    outputs: Sequence[int]


def start_filters(motifs: Sequence[Matrix], count: int) -> Tensor:
    """Return the motifs' log-odds and then random words, all of variance 1 in random sequence."""
    from_middle = (torch.arange(layout.WIDTH) - (layout.WIDTH - 1) / 2)[:, None]
    spread = 3 + 4 * torch.rand(count, 1, 1)
    filters = torch.randn(count, layout.WIDTH, 4) * torch.exp(-((from_middle / spread) ** 4))
    for own, counts in zip(filters, motifs, strict=False):
        cut = counts[max(len(counts) - layout.WIDTH, 0) // 2 :][: layout.WIDTH]
        odds = torch.tensor(np.log(cut / cut.sum(axis=1, keepdims=True) + 0.03))
        own.normal_(0, 0.03)
        own[(layout.WIDTH - len(odds)) // 2 :][: len(odds)] += odds
    filters -= filters.mean(2, keepdim=True)
    return filters / filters.square().mean(2).sum(1).sqrt()[:, None, None]


class Filters(nn.Module):
    def __init__(self, motifs: Sequence[Matrix], count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(start_filters(motifs, count))
        self.bias = nn.Parameter(torch.full([count], -_THRESHOLD))

    def centred(self) -> Tensor:
        """Return weights whose mean match is 0, so that the bias alone sets a threshold."""
        weights = self.weight - self.weight.mean(2, keepdim=True)
        return weights.clamp(-layout.MAX_WEIGHT, layout.MAX_WEIGHT)

    def forward(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the matches [cell, window, filter], and the best of the middle cells."""
        if codes.is_cpu:
            return Matches.apply(codes, self.centred(), self.bias)
        cells = cell_matches(codes.long(), self.centred(), self.bias)
        return cells, cells[layout.EDGE : layout.EDGE + layout.MIDDLE].amax(0)

    def rounded(self) -> Tensor:
        return (self.centred() * layout.UNIT).round() / layout.UNIT


class AtlasLearner(nn.Module):
    rows: Tensor

    def __init__(
        self,
        outputs: int,
        starts: Sequence[Start],
        filters: int,
        channels: int,
        units: int,
        dropout: float = 0,
    ) -> None:
        super().__init__()
        self.dropout = dropout
        self.filters = Filters([start.counts for start in starts], filters)
        self.register_buffer("rows", torch.tensor(layout.word_rows()), persistent=False)
        self.words = nn.Parameter(0.1 * torch.randn(int(self.rows.max()) + 1, channels))
        self.cell = nn.Linear(filters, channels)
        self.mix = nn.ModuleList(nn.Linear(2 * channels, channels) for _ in range(layout.MIXES))
        self.norm = nn.BatchNorm1d(filters + 3 * channels, eps=1e-2, momentum=0.02, affine=False)
        self.hidden = nn.Linear(filters + 3 * channels, units)
        self.output = nn.Linear(units, outputs)
        self.direct = nn.Parameter(torch.zeros(outputs, filters))
        with torch.no_grad():
            for column, start in enumerate(starts):
                self.direct[list(start.outputs), column] = 1
            self.direct.mul_(_OWN_LINK / self.direct.sum(1, keepdim=True).clamp(min=1))

    @classmethod
    def trained(cls, state: Mapping[str, Tensor]) -> Self:
        """Return a saved network of any size, for scoring alone."""
        outputs, *sizes = (
            len(state[f"{layer}.bias"]) for layer in ("output", "filters", "cell", "hidden")
        )
        network = cls(outputs, [], *sizes)
        network.load_state_dict(state)
        return network.eval().requires_grad_(False)

    def _mixes(self) -> tuple[Tensor, Tensor]:
        weights, biases = zip(*(layer.parameters() for layer in self.mix), strict=True)
        return torch.stack(weights), torch.stack(biases)

    def forward(self, codes: Tensor) -> Tensor:
        """From codes [window, base] with no N to logits [window, output]."""
        matches, middle = self.filters(codes)
        words = self.words * _WORD_SCALE
        sums = (
            WordSums.apply(codes, words)
            if codes.is_cpu
            else word_sums(codes.long(), words, self.rows)
        )
        first = (self.cell(matches) + sums).relu()
        last = mixed(first, *self._mixes())
        pooled = self.norm(torch.cat([middle, first.mean(0), last.amax(0), last.mean(0)], 1))
        # Before dropout, or a factor could not lean on the one filter that is its motif.
        direct = functional.linear(pooled[:, : middle.shape[1]], self.direct)
        if self.training:  # windows share masks, since random numbers are slow on a CPU
            kept = torch.rand(len(pooled) // 8 + 1, pooled.shape[1], device=pooled.device)
            kept = (kept >= self.dropout) / (1 - self.dropout)
            pooled = pooled * kept.repeat(8, 1)[: len(pooled)]
        return self.output(self.hidden(pooled).relu()) + direct

    @torch.no_grad()
    def weights(self) -> layout.Weights:
        """Return the plain weights, with the batch norm folded in."""
        assert self.norm.running_var is not None and self.norm.running_mean is not None
        scale = (self.norm.running_var + self.norm.eps).rsqrt()
        mean, filters = self.norm.running_mean, self.direct.shape[1]
        hidden, direct = self.hidden.weight * scale, self.direct * scale[:filters]
        mix, mix_bias = self._mixes()
        tensors = {
            "filters": self.filters.rounded(),
            "filter_bias": self.filters.bias,
            "words": self.words * _WORD_SCALE,
            "cell": self.cell.weight,
            "cell_bias": self.cell.bias,
            "mix": mix,
            "mix_bias": mix_bias,
            "hidden": hidden,
            "hidden_bias": self.hidden.bias - hidden @ mean,
            "output": torch.cat([direct, self.output.weight], 1),
            "output_bias": self.output.bias - direct @ mean[:filters],
            "output_blend": torch.tensor(layout.BROAD_BLEND).expand(len(direct), -1),
        }
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in tensors.items()}
