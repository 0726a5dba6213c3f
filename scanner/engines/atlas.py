"""The atlas on a CPU, with no torch.

Every sum runs in one order, wherever its window lies in a call. So a window's logits are the same
to the last bit for any chunk, any choice of factors, and in a scan or placed by itself.
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.core.compiling import kernel, read_only, routine
from scanner.engines.atlas_matches import (
    Shorts,
    aligned,
    best_matches,
    find_pieces,
    match_tables,
    word_at,
)
from scanner.engines.base import Engine
from scanner.engines.cpu.vectors import TILE, Vector, load, loader, maximum, multiplier, store
from scanner.models.atlas_layout import (
    CELL,
    CELLS,
    EDGE,
    FLANK,
    GROUP,
    MIDDLE,
    MIXES,
    SIDE_VIEWS,
    STEP,
    UNIT,
    VIEW,
    VIEW_FLANK,
    WIDTH,
    WORD_OFFSET,
    with_outputs,
    word_rows,
)
from scanner.models.model import Model

Floats = NDArray[np.float32]

# Every layer's values are [group, row, GROUP], so that one compiled product serves them all.
_ROWS = 6  # of a product's tile
_BLOCK = 198  # cells that are worked on together: 95 windows of a scan
_multiply = multiplier(range(GROUP), stride=GROUP)
_load = loader(GROUP, step=GROUP, width=GROUP)


class AtlasEngine(Engine):
    """The atlas, ready to score its model's factors. It reads both strands alike."""

    window, context, step = VIEW, FLANK - VIEW_FLANK, STEP

    def __init__(self, model: Model) -> None:
        self._outputs = model.outputs
        self._blends = model.tensors["output_blend"][self._outputs]

    @abstractmethod
    def _slide(self, codes: Codes, every: int, logits: Floats) -> None:
        """Fill `logits` from the views that start at every so many cells of `codes`."""

    def logits(self, codes: Codes, strand: str = "both") -> Floats:
        views = np.full((len(self._outputs), len(codes) // STEP), np.nan, np.float32)
        first, start = divmod(STEP // 2 - VIEW_FLANK, STEP)
        if (count := (len(codes) - start - VIEW) // STEP + 1) > 0:
            self._slide(codes[start:], STEP // CELL, views[:, -first : count - first])
        _blend(views, self._blends)
        return views

    def strand_logits(self, codes: Codes) -> tuple[Floats, NDArray[np.bool_]]:
        logits = self.logits(codes)
        return logits, ~np.isnan(logits)

    def view_logits(self, views: Codes) -> Floats:
        """Score each row of [view, VIEW] by itself, as in training."""
        logits = np.empty((len(self._outputs), len(views)), np.float32)
        spaced = np.pad(views, ((0, 0), (0, -VIEW % CELL)))
        self._slide(spaced.ravel(), spaced.shape[1] // CELL, logits)
        return logits


@kernel
def _blend(logits: Floats, blends: Floats) -> None:
    """Turn the views' logits at each step into the windows'."""
    steps = logits.shape[1]
    views = np.full(steps + 2 * SIDE_VIEWS, np.nan, np.float32)
    middle = views[SIDE_VIEWS:]
    for output, row in enumerate(logits):
        for i in range(steps):
            middle[i] = row[i]
        for side in range(2 * SIDE_VIEWS + 1):
            if side != SIDE_VIEWS:
                weight, others = blends[output, abs(side - SIDE_VIEWS) - 1], views[side:]
                for i in range(steps):
                    gap = others[i] - middle[i]
                    row[i] += np.float32(0) if np.isnan(gap) else weight * gap


class _Layer(NamedTuple):
    weights: Floats  # [tile of outputs, group of inputs, GROUP, TILE]
    bias: Floats
    is_used: NDArray[np.bool_]  # [tile, group]: a factor's own filters feed only its output


def _layer(weights: Floats, bias: Floats) -> _Layer:
    spare = -len(bias) % TILE
    tiles = np.pad(weights, ((0, spare), (0, 0))).reshape(
        -1, TILE, weights.shape[1] // GROUP, GROUP
    )
    packed = aligned((len(tiles), *tiles.shape[2:], TILE), np.float32)
    packed[:] = tiles.transpose(0, 2, 3, 1)
    is_used = np.asarray(packed.any(axis=(2, 3)))
    return _Layer(packed, np.pad(bias, (0, spare)).astype(np.float32), is_used)


@kernel
def _apply(layer: _Layer, inputs: Floats, rows: int, floor: float, out: Floats) -> None:
    """Write the greater of `floor` and weights × inputs + bias."""
    for tile in range(len(layer.weights)):
        bias, weights = load(layer.bias, tile), layer.weights[tile]
        target, column = out[tile * TILE // GROUP], tile % (GROUP // TILE)
        for row in range(0, rows, _ROWS):
            sums = (bias, bias, bias, bias, bias, bias)
            for group in range(len(weights)):
                if layer.is_used[tile, group]:
                    start = (group * inputs.shape[1] + row) * GROUP
                    sums = _multiply(inputs, start, weights[group], sums)
            for r in range(_ROWS):
                store(target, (row + r) * (GROUP // TILE) + column, maximum(sums[r], floor))


@routine
def _highest(values: Floats, first: int, count: int) -> Vector:
    highest = _load(values, first)
    for row in range(first + 1, first + count):
        highest = maximum(highest, _load(values, row))
    return highest


@routine
def _mean(values: Floats, first: int, count: int) -> Vector:
    total = _load(values, first)
    for row in range(first + 1, first + count):
        total = total + _load(values, row)
    return total * np.float32(1 / count)


@routine
def _is_known(codes: Codes) -> bool:
    highest = 0
    for base in range(len(codes)):
        highest = max(highest, codes[base])
    return highest < N


class _Network(NamedTuple):
    tables: Shorts
    filter_bias: Floats
    word_rows: NDArray[np.int64]
    words: Floats
    cell: _Layer
    mixes: tuple[_Layer, ...]
    hidden: _Layer
    output: _Layer


@kernel
def _match(net: _Network, codes: Codes, cells: int, matches: Floats) -> None:
    pieces, found = np.empty((len(codes), 2), np.int32), np.empty((cells, GROUP), np.int16)
    find_pieces(codes, pieces)
    for group in range(len(matches)):
        table, bias, own = net.tables[group], net.filter_bias[group * GROUP :], matches[group]
        for cell in range(cells):
            best_matches(table, pieces, cell * CELL, found[cell])
        for cell in range(cells):
            for lane in range(GROUP):
                value = np.float32(found[cell, lane]) * np.float32(1 / UNIT) + bias[lane]
                own[cell, lane] = max(value, np.float32(0))


@kernel
def _add_words(net: _Network, codes: Codes, cells: int, values: Floats) -> None:
    """Add each cell's words, and apply ReLU."""
    rows = np.empty(CELL, np.int64)
    for cell in range(cells):
        for place in range(CELL):
            rows[place] = net.word_rows[word_at(codes, cell * CELL + place + WORD_OFFSET)]
        for group in range(len(values)):
            total = _load(values[group], cell)
            for place in range(CELL):
                total = total + _load(net.words, rows[place] * len(values) + group)
            store(values[group], cell, maximum(total, 0))


@kernel
def _mix(layer: _Layer, values: Floats, cells: int, around: Floats, out: Floats) -> None:
    """Write cells - 2 rows. `out` may be `values`."""
    groups = len(values)
    for group in range(groups):
        own = values[group]
        for cell in range(cells - 2):
            store(around[group], cell, _load(own, cell + 1))
            store(around[groups + group], cell, _load(own, cell) + _load(own, cell + 2))
    _apply(layer, around, cells - 2, 0.0, out)
    for group in range(groups):
        for cell in range(cells - 2):
            store(out[group], cell, _load(out[group], cell) + _load(around[group], cell))


@kernel
def _slide(net: _Network, codes: Codes, every: int, logits: Floats) -> None:
    filters, channels = len(net.tables), net.words.shape[1] // GROUP
    units, outputs = len(net.hidden.bias) // GROUP, -(-len(net.output.bias) // GROUP)
    together = (_BLOCK - CELLS) // every + 1
    by_cell = np.zeros((filters + 4 * channels, _BLOCK, GROUP), np.float32)
    matches, around = by_cell[:filters], by_cell[filters : filters + 2 * channels]
    first, last = by_cell[-2 * channels : -channels], by_cell[-channels:]
    # In this order, so that the last two layers' inputs overlap in the middle's matches.
    shape = (3 * channels + filters + units + outputs, together + _ROWS, GROUP)
    by_window = np.zeros(shape, np.float32)
    middle, hidden = by_window[3 * channels :], by_window[3 * channels + filters :]
    scores = by_window[-outputs:]
    clean = np.empty(together, np.int64)  # the windows that hold no N

    for done in range(0, logits.shape[1], together):
        windows, count = min(together, logits.shape[1] - done), 0
        cells = (windows - 1) * every + CELLS
        bases = codes[done * every * CELL :][: cells * CELL + WIDTH - 1]
        for window in range(windows):
            clean[count] = window
            count += _is_known(bases[window * every * CELL :][:VIEW])
        if count:
            _match(net, bases, cells, matches)
            _apply(net.cell, matches, cells, -np.inf, first)
            _add_words(net, bases, cells, first)
            for layer in range(MIXES):
                _mix(net.mixes[layer], last if layer else first, cells - 2 * layer, around, last)
            for group in range(filters):
                for i in range(count):
                    best = _highest(matches[group], clean[i] * every + EDGE, MIDDLE)
                    store(middle[group], i, best)
            for group in range(channels):
                for i in range(count):
                    start, mixed = clean[i] * every, CELLS - 2 * MIXES
                    store(by_window[group], i, _mean(first[group], start, CELLS))
                    store(by_window[channels + group], i, _highest(last[group], start, mixed))
                    store(by_window[2 * channels + group], i, _mean(last[group], start, mixed))
            _apply(net.hidden, by_window, count, 0.0, hidden)
            _apply(net.output, middle, count, -np.inf, scores)
        for output in range(len(logits)):
            row, own = logits[output, done:], scores[output // GROUP, :, output % GROUP]
            for window in range(windows if count < windows else 0):
                row[window] = np.nan
            for i in range(count):
                row[np.uintp(clean[i])] = own[i]


class CpuAtlas(AtlasEngine):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        own = with_outputs(model.tensors, model.outputs)
        self._network = _Network(
            match_tables(own["filters"]),
            own["filter_bias"],
            word_rows(),
            own["words"],
            _layer(own["cell"], own["cell_bias"]),
            tuple(map(_layer, own["mix"], own["mix_bias"])),
            _layer(np.roll(own["hidden"], -len(own["filters"]), axis=1), own["hidden_bias"]),
            _layer(own["output"], own["output_bias"]),
        )

    def _slide(self, codes: Codes, every: int, logits: Floats) -> None:
        _slide(self._network, read_only(codes), every, logits)
