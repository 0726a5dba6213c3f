"""The shape convolution by Winograd's F(5, 4), at 32 multiplications an output instead of 80.

Along a stream, a step is two records and a filter is two halves of four steps. Five outputs of a
four-step filter are a product of polynomials, found from its values at eight points: 0, ±1, ±2,
±½ and ∞. The inputs are transformed once for all channels.
"""

from typing import Any

import numpy as np

from scanner.core.compiling import routine
from scanner.engines.cpu.vectors import load, loader, multiplier, store, zeros
from scanner.engines.folding import RECORD, Floats

OUTPUTS = 5
POINTS = 8
SPANS = 8  # of OUTPUTS each, in one call

_PAIRS = ((1, 1.0), (3, 2.0), (5, 0.5))  # the points ±x, and the index of +x
_SQUARES = sum(x * x for _, x in _PAIRS)
_STEP = 2 * RECORD
_load_step = loader(_STEP, step=RECORD, width=_STEP)
_multiply = multiplier(
    [record * RECORD + row for record in range(4) for row in range(5)], stride=2 * _STEP
)


def _evaluation(terms: int) -> Floats:
    finite = np.vander([0, 1, -1, 2, -2, 0.5, -0.5], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


def transform_filters(conv: Floats) -> Floats:
    """Turn 16 × 5 × C filters into POINTS × 20 × C."""
    lagrange = np.linalg.inv(_evaluation(POINTS))
    leading = np.append(lagrange[-2, :-1], 1)  # `transform_inputs` leaves these out
    halves = conv.reshape(2, 4, 10, -1)
    return np.einsum("p,ps,hsrc->phrc", leading, _evaluation(4), halves).reshape(POINTS, 20, -1)


@routine
def transform_inputs(records: Any, start: int, spans: Any, transformed: Any) -> None:
    """Prepare the convolutions that begin at record `start` and every second one after it.

    A point's input weights eight steps by the monic polynomial that is zero at the other points.
    """
    for row in range(2 * spans[0], 2 * spans[1]):
        at = start + 2 * OUTPUTS * (row >> 1) + 8 * (row & 1)
        d0, d1 = _load_step(records, at), _load_step(records, at + 2)
        d2, d3 = _load_step(records, at + 4), _load_step(records, at + 6)
        d4, d5 = _load_step(records, at + 8), _load_step(records, at + 10)
        d6, d7 = _load_step(records, at + 12), _load_step(records, at + 14)
        store(transformed[0], row, d6 - d0 + (d2 - d4) * _SQUARES)
        store(transformed[7], row, d7 - d1 + (d3 - d5) * _SQUARES)
        for point, x in _PAIRS:
            even = d6 - d4 * (_SQUARES - x * x) + d2 * (1 / (x * x))
            odd = d5 - d3 * (_SQUARES - x * x) + d1 * (1 / (x * x))
            store(transformed[point], row, even + odd * x)
            store(transformed[point + 1], row, even - odd * x)


@routine
def convolve(
    transformed: Any, filters: Any, bias: Any, spans: Any, products: Any, out: Any
) -> None:
    """Write one slice's convolutions for a range of `spans`."""
    for point in range(POINTS):
        start = bias if point == 1 else zeros()  # the value at 1 enters every output once
        for span in range(spans[0] & -4, spans[1], 4):
            place = (point * SPANS + span) * 2 * _STEP
            sums = _multiply(transformed, place, filters[point], (start, start, start, start))
            for row, value in enumerate(sums):
                store(products, (span + row) * POINTS + point, value)

    for span in range(spans[0], spans[1]):
        values = products[span]
        plus, minus = load(values, 1), load(values, 2)
        even, odd = plus + minus, plus - minus
        y0, y1, y2, y3, y4 = even + load(values, 0), odd, even, odd, even + load(values, 7)
        for point, x in (_PAIRS[1], _PAIRS[2]):
            plus, minus = load(values, point), load(values, point + 1)
            even, odd = plus + minus, plus - minus
            y0 += even
            y1 += odd * x
            y2 += even * (x * x)
            y3 += odd * (x * x * x)
            y4 += even * (x * x * x * x)
        for row, value in enumerate((y0, y1, y2, y3, y4)):
            store(out, OUTPUTS * span + row, value)
