"""The atlas's first layer for training on a CPU, where only a cell's best match has a gradient."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from scanner.core.bases import Codes
from scanner.core.compiling import kernel
from scanner.engines.atlas_matches import (
    Shorts,
    aligned,
    best_matches_and_places,
    find_pieces,
    match_tables,
    word_at,
)
from scanner.engines.cpu.vectors import loader, store
from scanner.models.atlas_layout import (
    CELL,
    CELLS,
    EDGE,
    GROUP,
    UNIT,
    VIEW,
    WIDTH,
    WORD_OFFSET,
    word_rows,
)

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]

_TOGETHER = 64  # windows for which a group's table stays in the cache
_ROWS = word_rows()
_load_filter = loader(4 * WIDTH, step=4 * WIDTH, width=4 * WIDTH)
_load_bases = loader(4 * WIDTH, step=4, width=4 * WIDTH)


@kernel
def _match(
    codes: Codes, tables: Shorts, bias: Floats, cells: Floats, middle: Floats, places: Bytes
) -> None:
    pieces = np.empty((_TOGETHER, VIEW, 2), np.int32)
    found = np.empty((_TOGETHER * CELLS, len(tables), 2, GROUP), np.int16)
    for first in range(0, len(codes), _TOGETHER):
        count = min(_TOGETHER, len(codes) - first)
        for i in range(count):
            find_pieces(codes[first + i], pieces[i])
        for group in range(len(tables)):
            table = tables[group]
            for row in range(count * CELLS):
                start = row // CELLS * VIEW + row % CELLS * CELL
                best_matches_and_places(table, pieces, start, found[row, group])
        for row in range(count * CELLS):
            i, cell = first + row // CELLS, row % CELLS
            values, own, best = cells[cell, i], places[i, cell], middle[i]
            for group in range(len(tables)):
                for lane in range(GROUP):
                    f = np.uintp(group * GROUP + lane)
                    value = np.float32(found[row, group, 0, lane]) * np.float32(1 / UNIT) + bias[f]
                    values[f] = max(value, np.float32(0))
                for lane in range(GROUP):
                    own[np.uintp(group * GROUP + lane)] = found[row, group, 1, lane]
            if EDGE <= cell < CELLS - EDGE:
                for k in range(len(best)):
                    best[k] = max(best[k], values[k])


@kernel
def _match_gradients(
    codes: Codes,
    cells: Floats,
    middle: Floats,
    places: Bytes,
    of_cells: Floats,
    of_middle: Floats,
    of_filters: Floats,
) -> None:
    count = middle.shape[1]
    one_hot = np.empty((2 * VIEW, 4), np.float32)  # the window, then its reverse complement
    slopes, active = np.empty(count, np.float32), np.empty(count + 1, np.uint32)
    starts = np.empty(2 * CELL, np.int64)
    for i in range(len(codes)):
        one_hot[:] = 0
        for base in range(VIEW):
            one_hot[base, codes[i, base]] = one_hot[2 * VIEW - 1 - base, 3 - codes[i, base]] = 1
        best, passed = middle[i], of_middle[i]
        for cell in range(CELLS):
            values, given, own = cells[cell, i], of_cells[cell, i], places[i, cell]
            share = np.float32(EDGE <= cell < CELLS - EDGE)
            for k in range(count):
                slopes[k] = given[k] + passed[k] * (
                    share if values[k] == best[k] else np.float32(0)
                )
            for offset in range(CELL):
                starts[2 * offset] = cell * CELL + offset
                starts[2 * offset + 1] = 2 * VIEW - WIDTH - cell * CELL - offset
            used = 0
            for k in range(count):  # with no branch to mispredict
                active[np.uintp(used)] = k
                used += values[k] > 0
            for k in range(used):
                f = active[k]
                bases = _load_bases(one_hot, starts[own[f]])
                store(of_filters, f, _load_filter(of_filters, f) + bases * slopes[f])


class Matches(torch.autograd.Function):
    """From codes [window, base] to matches [cell, window, filter] and the middle's best."""

    @staticmethod
    def forward(context: Any, codes: Tensor, filters: Tensor, bias: Tensor) -> Any:
        cells = torch.empty(CELLS, len(codes), len(filters))
        middle = torch.zeros(len(codes), len(filters))
        context.places = np.empty((len(codes), CELLS, len(filters)), np.uint8)
        tables, offsets = match_tables(filters.detach().numpy()), bias.detach().numpy()
        _match(codes.numpy(), tables, offsets, cells.numpy(), middle.numpy(), context.places)
        context.save_for_backward(codes, cells, middle)
        return cells, middle

    @staticmethod
    def backward(context: Any, *given: Tensor) -> Any:
        codes, cells, middle = (tensor.detach().numpy() for tensor in context.saved_tensors)
        of_cells, of_middle = (tensor.contiguous().numpy() for tensor in given)
        of_filters = aligned((middle.shape[1], WIDTH, 4), np.float32)
        _match_gradients(codes, cells, middle, context.places, of_cells, of_middle, of_filters)
        gradient = torch.from_numpy(of_filters)
        return None, gradient, gradient[:, 0].sum(1)  # every match has one first base


@kernel
def _add_words(
    codes: Codes, rows: NDArray[np.int64], words: Floats, sums: Floats, back: bool
) -> None:
    """Add each cell's words to its sum or, going `back`, its sum to its words."""
    for i in range(len(codes)):
        window = codes[i]
        for place in range(CELLS * CELL):
            word, total = words[rows[word_at(window, place + WORD_OFFSET)]], sums[place // CELL, i]
            source, target = (total, word) if back else (word, total)
            for channel in range(len(target)):
                target[channel] += source[channel]


class WordSums(torch.autograd.Function):
    """From codes [window, base] to [cell, window, channel]."""

    @staticmethod
    def forward(context: Any, codes: Tensor, words: Tensor) -> Any:
        sums = torch.zeros(CELLS, len(codes), words.shape[1])
        _add_words(codes.numpy(), _ROWS, words.detach().numpy(), sums.numpy(), False)
        context.codes, context.shape = codes.numpy(), words.shape
        return sums

    @staticmethod
    def backward(context: Any, *given: Tensor) -> Any:
        of_words = torch.zeros(context.shape)
        _add_words(context.codes, _ROWS, of_words.numpy(), given[0].contiguous().numpy(), True)
        return None, of_words
