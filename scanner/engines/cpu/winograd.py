"""The shape convolution by Winograd's methods, at 18 multiplications an output instead of 80.

A filter is four quarters of four taps. Within a quarter, two taps give two outputs in three
products, of which both share the first. Done twice, four taps give four outputs in nine.

Across the quarters, F(5, 4) makes five outputs of four taps a product of polynomials, found from
its values at eight points: 0, ±1, ±2, ±½ and ∞. The inputs are transformed once for all channels.
"""

from typing import Any

import numpy as np

from scanner.core.compiling import routine
from scanner.engines.cpu.vectors import TILE, advanced, load, loader, multiplier, store, zeros
from scanner.engines.folding import RECORD, TAPS, Floats

POINTS = 8
PRODUCTS = 9
RUNS = 4  # in one call, each of five fours of outputs
OUTPUTS = RUNS * 5 * 4
INPUTS = OUTPUTS + TAPS - 1
FOURS = RUNS * 5 + 3  # of the inputs

_ROWS = 5
_PAIRS = ((1, 1.0), (3, 2.0), (5, 0.5))  # the points ±x, and the index of +x
_SQUARES = sum(x * x for _, x in _PAIRS)
_TWO_TAPS = np.array([[1, 1], [1, 0], [0, 1]])
_load_record = loader(RECORD, step=RECORD, width=RECORD)
_load_four = loader(RECORD, step=PRODUCTS * RECORD, width=RECORD)
_multiply = multiplier(range(_ROWS), stride=PRODUCTS * RECORD)


def _evaluation(terms: int) -> Floats:
    finite = np.vander([0, 1, -1, 2, -2, 0.5, -0.5], terms, increasing=True)
    return np.vstack([finite, np.eye(terms)[-1]])


def transform_filters(conv: Floats) -> Floats:
    """Turn TAPS × 5 × C filters into POINTS × PRODUCTS × 5 × C."""
    lagrange = np.linalg.inv(_evaluation(POINTS))
    leading = np.append(lagrange[-2, :-1], 1)  # `transform_inputs` leaves these out
    by_tap = np.kron(leading[:, None] * _evaluation(4), np.kron(_TWO_TAPS, _TWO_TAPS))
    return np.tensordot(by_tap, conv, 1).reshape(POINTS, PRODUCTS, *conv.shape[1:])


@routine
def _for_two_taps(first: Any, middle: Any, last: Any) -> tuple[Any, Any, Any]:
    return middle, first - middle, last - middle


@routine
def transform_inputs(records: Any, means: Any, fours: Any, transformed: Any) -> None:
    """Prepare the convolutions of the first `INPUTS` records, less the `means`.

    A point's input weights eight fours by the monic polynomial that is zero at the other points.
    """
    for four in range(FOURS):
        d = advanced(records, 4 * four * RECORD)
        by_parity = (
            _for_two_taps(_load_record(d, 0), _load_record(d, 1), _load_record(d, 2)),
            _for_two_taps(_load_record(d, 2), _load_record(d, 3), _load_record(d, 4)),
            _for_two_taps(_load_record(d, 4), _load_record(d, 5), _load_record(d, 6)),
        )
        for low in range(3):
            three = _for_two_taps(by_parity[0][low], by_parity[1][low], by_parity[2][low])
            for high, value in enumerate(three):
                store(fours[four], 3 * high + low, value)
        # In the other products, which are differences, the means cancel.
        store(fours[four], 0, by_parity[1][0] - _load_record(means, 0))

    for run in range(RUNS):
        for product in range(PRODUCTS):
            d = advanced(fours, (5 * run * PRODUCTS + product) * RECORD)
            d0, d1, d2, d3 = _load_four(d, 0), _load_four(d, 1), _load_four(d, 2), _load_four(d, 3)
            d4, d5, d6, d7 = _load_four(d, 4), _load_four(d, 5), _load_four(d, 6), _load_four(d, 7)
            row = run * PRODUCTS + product
            store(transformed[0], row, d6 - d0 + (d2 - d4) * _SQUARES)
            store(transformed[7], row, d7 - d1 + (d3 - d5) * _SQUARES)
            for point, x in _PAIRS:
                even = d6 - d4 * (_SQUARES - x * x) + d2 * (1 / (x * x))
                odd = d5 - d3 * (_SQUARES - x * x) + d1 * (1 / (x * x))
                store(transformed[point], row, even + odd * x)
                store(transformed[point + 1], row, even - odd * x)


@routine
def _add_product(inputs: Any, filters: Any, product: int, sums: Any) -> Any:
    return _multiply(inputs, product * RECORD, advanced(filters, product * _ROWS * TILE), sums)


@routine
def _multiply_at(inputs: Any, filters: Any, start: Any, parities: Any, values: Any) -> None:
    """Write a point's value for each of four outputs in each run, `POINTS` rows apart."""
    shared = _add_product(inputs, filters, 0, (start, start, start, start))
    for parity in range(*parities):
        for run, total in enumerate(_add_product(inputs, filters, 1 + parity, shared)):
            store(values, (4 * run + 2 + parity) * POINTS, total)
    for half in range(2):
        a, b, c, d = _add_product(
            inputs, filters, 3 + 3 * half, (zeros(), zeros(), zeros(), zeros())
        )
        for parity in range(*parities):
            so_far = advanced(values, (2 + parity) * POINTS * TILE)
            first = a + load(so_far, 0), b + load(so_far, 4 * POINTS)
            second = c + load(so_far, 8 * POINTS), d + load(so_far, 12 * POINTS)
            sums = _add_product(inputs, filters, 4 + 3 * half + parity, first + second)
            for run, total in enumerate(sums):
                store(values, (4 * run + 2 * half + parity) * POINTS, total)


@routine
def convolve(
    transformed: Any, filters: Any, bias: Any, parities: Any, products: Any, out: Any
) -> None:
    """Write those of one slice's `OUTPUTS` convolutions that have a range of `parities`."""
    for point in range(POINTS):
        start = bias if point == 1 else zeros()  # the value at 1 enters every output once
        _multiply_at(
            transformed[point], filters[point], start, parities, advanced(products, point * TILE)
        )

    for index in range(parities[0], 4 * RUNS, 3 - (parities[1] - parities[0])):
        values = products[index]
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
        for four, value in enumerate((y0, y1, y2, y3, y4)):
            store(out, 4 * (5 * (index >> 2) + four) + (index & 3), value)
