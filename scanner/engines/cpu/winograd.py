"""The shape convolution by Winograd's F(5, 4), at 32 multiplications an output instead of 80.

Along a stream, a step is two records and a filter is two halves of four steps. Five outputs of a
four-step filter are a product of polynomials, found from its values at eight points: 0, ±1, ±2,
±½ and ∞. The inputs are transformed once for all channels.
"""

from typing import Any

import numpy as np

from scanner.compiled import routine
from scanner.engines.cpu.vectors import load, loader, multiplier, store, store_ring, zeros
from scanner.engines.folding import RECORD, Floats

OUTPUTS = 5
POINTS = 8
SPANS = 8  # of OUTPUTS each, in one call

_STEP = 2 * RECORD
_load_step = loader(_STEP, step=RECORD, width=_STEP)
_multiply = multiplier(
    [record * RECORD + row for record in range(4) for row in range(5)], stride=2 * _STEP
)


def _evaluation(terms: int) -> Floats:
    finite = np.vander([0, 1, -1, 2, -2, 0.5, -0.5], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


_INPUT_TRANSFORM = np.linalg.inv(_evaluation(POINTS)).T.round(14).astype(np.float32, order="C")


def transform_filters(conv: Floats) -> Floats:
    """Turn 16 × 5 × C filters into POINTS × 20 × C."""
    halves = conv.reshape(2, 4, 10, -1)
    return np.einsum("ps,hsrc->phrc", _evaluation(4), halves).reshape(POINTS, 20, -1)


@routine
def transform_inputs(records: Any, start: int, spans: Any, transformed: Any) -> None:
    """Prepare the convolutions that begin at record `start` and every second one after it."""
    for row in range(2 * spans[0], 2 * spans[1]):
        span, half = row >> 1, row & 1
        first = start + 2 * OUTPUTS * span + 8 * half
        for point in range(POINTS):
            value = _load_step(records, first) * _INPUT_TRANSFORM[point, 0]
            for step in range(1, POINTS):
                if _INPUT_TRANSFORM[point, step] != 0:
                    value += _load_step(records, first + 2 * step) * _INPUT_TRANSFORM[point, step]
            store(transformed, point * 2 * SPANS + row, value)


@routine
def convolve(
    transformed: Any, filters: Any, bias: Any, spans: Any, products: Any, ring: Any, step: int
) -> None:
    """Write one slice's convolutions into `ring`, from `step` on, for a range of `spans`."""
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
        for point, x in ((3, 2.0), (5, 0.5)):
            plus, minus = load(values, point), load(values, point + 1)
            even, odd = plus + minus, plus - minus
            y0 += even
            y1 += odd * x
            y2 += even * (x * x)
            y3 += odd * (x * x * x)
            y4 += even * (x * x * x * x)
        for row, value in enumerate((y0, y1, y2, y3, y4)):
            store_ring(ring, step + OUTPUTS * span + row, value)
