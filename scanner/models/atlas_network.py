"""The atlas in torch: one network for many factors. `atlas_layout` has its shapes."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from scanner.models import atlas_layout as layout
from scanner.models.layers import word_shares
from scanner.models.model import Model


def cell_matches(codes: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    """From codes [sequence, base] to the best match on either strand, [cell, sequence, filter]."""
    return _matches(functional.one_hot(codes, 4).transpose(1, 2).to(filters.dtype), filters, bias)


def _matches(one_hot: Tensor, filters: Tensor, bias: Tensor, cell: int = layout.CELL) -> Tensor:
    weights = filters.transpose(1, 2)
    forward = functional.max_pool1d(functional.conv1d(one_hot, weights), cell)
    reverse = functional.max_pool1d(functional.conv1d(one_hot, weights.flip(1, 2)), cell)
    return (torch.maximum(forward, reverse).permute(2, 0, 1) + bias).relu()


def word_sums(
    codes: Tensor,
    words: Tensor,
    rows: Tensor,
    cell: int = layout.CELL,
    size: int = layout.WORD,
    offset: int = layout.WORD_OFFSET,
) -> Tensor:
    """From codes [sequence, base] to [cell, sequence, channel]."""
    powers = 4 ** torch.arange(size - 1, -1, -1, device=codes.device)
    numbers = (codes[:, offset:-offset].unfold(1, size, 1) * powers).sum(2)
    sums = functional.embedding_bag(rows[numbers].reshape(-1, cell), words, mode="sum")
    return sums.view(len(codes), -1, words.shape[1]).transpose(0, 1)


def mixed(cells: Tensor, mix: Tensor, bias: Tensor) -> Tensor:
    """Mix each of [cell, sequence, channel] with its neighbours. Each layer drops both ends."""
    for layer in range(len(mix)):
        own = cells[1:-1]
        around = torch.cat([own, cells[:-2] + cells[2:]], 2)
        cells = own + functional.linear(around, mix[layer], bias[layer]).relu()
    return cells


class Atlas(nn.Module):
    """Slides along sequences with no N. It can be scripted."""

    filters: Tensor
    filter_bias: Tensor
    words: Tensor
    word_rows: Tensor
    cell: Tensor
    cell_bias: Tensor
    mix: Tensor
    mix_bias: Tensor
    hidden: Tensor
    hidden_bias: Tensor
    output: Tensor
    output_bias: Tensor

    def __init__(self, weights: layout.Weights) -> None:
        super().__init__()
        for name, tensor in {**weights, "word_rows": layout.word_rows()}.items():
            self.register_buffer(name, torch.tensor(tensor))
        self.cells, self.edge = layout.CELLS, layout.EDGE
        self.mixed_cells = layout.CELLS - 2 * layout.MIXES

    def forward(self, codes: Tensor, every: int = layout.STEP // layout.CELL) -> Tensor:
        """From codes [sequence, base] to the views' logits, [view, sequence, output].

        A view starts at every so many cells. The sequences end where a view does.
        """
        codes = codes.long()
        matches = cell_matches(codes, self.filters, self.filter_bias)
        return self.from_cells(matches, word_sums(codes, self.words, self.word_rows), every)

    def from_cells(self, matches: Tensor, words: Tensor, every: int) -> Tensor:
        first = (functional.linear(matches, self.cell, self.cell_bias) + words).relu()
        last = mixed(first, self.mix, self.mix_bias).unfold(0, self.mixed_cells, every)
        middle = matches.unfold(0, self.cells, every)[..., self.edge : -self.edge].amax(3)
        means = first.unfold(0, self.cells, every).mean(3)
        pooled = torch.cat([middle, means, last.amax(3), last.mean(3)], 2)
        hidden = functional.linear(pooled, self.hidden, self.hidden_bias).relu()
        return functional.linear(torch.cat([middle, hidden], 2), self.output, self.output_bias)


class BlendedViews(nn.Module):
    """One-hot windows to one factor's logit, batch × 2: it is the same on both strands."""

    shares: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        weights = layout.with_outputs(model.tensors, model.outputs)
        self.network, sides = Atlas(weights), weights["output_blend"][0].tolist()
        self.register_buffer("shares", torch.tensor([*sides[::-1], 0, *sides])[:, None])
        self.length, self.view, self.step = layout.WINDOW, layout.VIEW, layout.STEP
        self.cell, self.half_word, self.offset = layout.CELL, layout.WORD // 2, layout.WORD_OFFSET

    def forward(self, one_hot: Tensor, is_gap: Tensor) -> Tensor:
        net, half = self.network, self.half_word
        halves = word_shares(one_hot[:, :, self.offset : -self.offset], half)
        left = halves[:, :-half].unflatten(1, (-1, self.cell))
        right = halves[:, half:].unflatten(1, (-1, self.cell))
        words = ((left.mT @ right).flatten(2) @ net.words[net.word_rows]).transpose(0, 1)
        matches = _matches(one_hot, net.filters, net.filter_bias)
        views = net.from_cells(matches, words, self.step // self.cell)[:, :, 0]
        has_gap, middle = is_gap.unfold(1, self.view, self.step).any(2).t(), len(views) // 2
        sides = (self.shares * (views - views[middle]).masked_fill(has_gap, 0)).sum(0)
        logits = views[middle] + sides + torch.where(has_gap[middle], float("nan"), 0.0)
        return logits[:, None].repeat(1, 2)
