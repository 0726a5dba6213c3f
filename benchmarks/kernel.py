"""The fused CPU engine beside this CPU's peak and the published network, for each vector width.

python benchmarks/kernel.py
"""

import os
import subprocess
import sys
import timeit

import numba
import numpy as np
from commands import AVX2, published_rate
from timed_models import timed_models, windows_per_second

from scanner.engines.cpu.vectors import LANES, TILE, load, maximum, store

# Operations of the worst weights for one window and one of the 128 channels, in both branches.
MULTIPLICATIONS = {
    "shape convolution": 19.6,
    "edges": 17,
    "hidden layer": 32,
    "gate's input": 32,  # when every hidden unit fires
    "sigmoid and output": 12,
}
OTHERS = {"convolutions": 6.6, "pools and edges": 15, "sliding": 16, "sigmoid and output": 10}
CHANNELS = 128
ROUNDS = 1_000_000


@numba.njit
def multiply(rows):
    a, b, c, x = load(rows, 0), load(rows, 1), load(rows, 2), load(rows, 6)
    d, e, f = load(rows, 3), load(rows, 4), load(rows, 5)
    for _ in range(ROUNDS):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
    store(rows, 7, a + b + c + d + e + f)


@numba.njit
def multiply_and_add(rows):
    a, b, c, x = load(rows, 0), load(rows, 1), load(rows, 2), load(rows, 6)
    d, e, f = load(rows, 3), load(rows, 4), load(rows, 5)
    for _ in range(ROUNDS):
        a, b, c, d = a * x + x, b * x + x, c * x + x, d * x + x
        e, f = e + x, maximum(f, e)
    store(rows, 7, a + b + c + d + e + f)


def best_seconds(call) -> float:
    return min(timeit.repeat(call, number=1, repeat=20))


def peak(loop) -> float:
    """Return the operations a second, on single numbers, of a loop that touches no memory."""
    rows = np.full((8, TILE), 0.5, np.float32)
    return 6 * TILE * ROUNDS / best_seconds(lambda: loop(rows))


def main() -> None:
    published = published_rate()
    print(f"{32 * LANES}-bit vectors\tpublished network\t{published:,.0f} windows/s")
    rates = {name: windows_per_second(model, 20) for name, model in timed_models().items()}
    for name, rate in rates.items():
        print(f"{32 * LANES}-bit vectors\t{name}\t{rate:,.0f} windows/s\t{rate / published:.0f}×")
    products, others = (CHANNELS * sum(counts.values()) for counts in (MULTIPLICATIONS, OTHERS))
    limit = min(peak(multiply) / products, peak(multiply_and_add) / (products + others))
    print(
        f"the worst weights take {products:,.0f} multiply-adds and {others:,.0f} other operations,"
        f" and reach {rates['worst weights'] / limit:.0%} of the limit of {limit:,.0f} windows/s",
        flush=True,
    )
    if LANES == 16:
        subprocess.run([sys.executable, __file__], env=os.environ | AVX2, check=True)


if __name__ == "__main__":
    main()
