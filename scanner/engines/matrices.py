"""A weight matrix's engine.

What three neighbouring bases add to each of the sites that hold them is one row of a table, with
the two strands interleaved. Eight sites on both strands are then the sum of a few slices of those
rows: nine vector additions for a matrix of 19 bp. An N's entries are NaN, so gaps cost no test.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic
from numpy.typing import NDArray

from scanner.core.bases import Codes, N
from scanner.core.compiling import kernel, read_only
from scanner.engines.base import BaseByBaseEngine, Logits
from scanner.engines.cpu.vectors import loader, shuffle_lanes, vector_address
from scanner.models.model import Model
from scanner.models.weight_matrix import STEPS, WeightMatrix

Floats = NDArray[np.float32]

_SITES = 8  # in one vector
_SLAB = 2048  # sites whose triplets are numbered at once
_load = loader(2 * _SITES, step=2, width=2 * _SITES)


@intrinsic
def _store_better(typing: Any, array: Any, index: Any, strands: Any) -> Any:
    """Write the greater of each pair of lanes, from `index` on. A pair of NaN gives NaN."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        one, other = (
            shuffle_lanes(builder, values[2], range(odd, 2 * _SITES, 2)) for odd in (0, 1)
        )
        better = builder.select(builder.fcmp_ordered(">", one, other), one, other)
        builder.store(
            better, vector_address(context, builder, signature, values, 1, _SITES), align=4
        )

    return types.void(array, index, strands), build


@kernel
def _score(codes: Codes, table: Floats, stride: int, logits: Logits) -> None:
    """Score the site that begins at each base, and a few more: `logits` must have room for them."""
    row = table.shape[1]
    last = row - _SITES  # the offset of a vector's last triplet
    rows = np.empty(_SLAB + row, np.uint16)
    bases = np.empty(len(rows) + 2, np.uint8)
    for start in range(0, len(codes), _SLAB):
        given = codes[start : start + len(bases)]
        for i in range(len(given)):
            bases[i] = min(given[i], np.uint8(N))
        bases[len(given) :] = N
        for i in range(len(rows)):
            rows[i] = (25 * bases[i] + 5 * bases[i + 1] + bases[i + 2]) * row
        for site in range(0, min(len(given), _SLAB), 2 * _SITES):
            first = _load(table, rows[np.uintp(site + last)])
            second = _load(table, rows[np.uintp(site + last + _SITES)])
            offset = stride
            while offset <= last:
                first += _load(table, rows[np.uintp(site + last - offset)] + offset)
                second += _load(table, rows[np.uintp(site + last - offset + _SITES)] + offset)
                offset += stride
            _store_better(logits, start + site, first)
            _store_better(logits, start + site + _SITES, second)


def _terms(sites: WeightMatrix) -> Floats:
    """Return each row's weight by its base and the next, and strand: rows × 5 × 5 × 2."""
    weights = (sites.steps / STEPS).reshape(len(sites.steps), 4, -1)
    turned = weights[::-1, ::-1, ::-1]
    terms = np.full((len(weights), 5, 5, 2), np.nan, np.float32)
    if sites.has_pairs:
        terms[:, :N, :N] = np.stack([weights, turned.transpose(0, 2, 1)], axis=-1)
    else:
        terms[:, :N] = np.stack([weights, turned], axis=-1)
    terms[0] += sites.mu
    return terms


def _triplet_table(terms: Floats, stride: int) -> Floats:
    """Return 125 × sites × 2. The last `_SITES` sites begin at the triplet or after it."""
    last = (len(terms) + _SITES - 2) // stride * stride
    table = np.zeros((125, last + _SITES, 2), np.float32)
    letters = np.indices((5, 5, 5, 1)).reshape(4, -1)
    for base in range(stride):
        sites = last + base - np.arange(len(terms))
        table[:, sites] += terms[:, letters[base], letters[base + 1]].transpose(1, 0, 2)
    return table


class MatrixEngine(BaseByBaseEngine):
    """The window is the site. On either strand, base i's covers the same bases."""

    def __init__(self, model: Model) -> None:
        sites = WeightMatrix.of(model)
        self.window, self.terms = sites.width, _terms(sites)
        self._stride = 2 if sites.has_pairs else 3  # a pair must lie within one triplet
        self._tables: dict[str, Floats] = {}

    def base_logits(self, codes: Codes, strand: str = "both") -> Logits:
        """Return μ − E of the site centred on each base; for both strands, of the better one."""
        if strand not in self._tables:
            lanes = {"both": [0, 1], "forward": [0, 0], "reverse": [1, 1]}[strand]
            self._tables[strand] = _triplet_table(self.terms[..., lanes], self._stride)
        half = self.window // 2
        logits = np.empty(half + len(codes) + 2 * _SITES, np.float32)
        logits[:half] = np.nan
        _score(read_only(codes), self._tables[strand], self._stride, logits[half:])
        return logits[: len(codes)]

    def strand_logits(self, codes: Codes) -> tuple[Logits, NDArray[np.bool_]]:
        forward, reverse = (self.logits(codes, strand) for strand in ("forward", "reverse"))
        return np.maximum(forward, reverse), forward >= reverse

    def pooled(self, logits: Logits, starts: NDArray[np.intp]) -> NDArray[np.float64]:
        """Take the best site. The others are out of register, and their mean would drown it."""
        return np.maximum.reduceat(logits, starts, axis=-1).astype(np.float64)
