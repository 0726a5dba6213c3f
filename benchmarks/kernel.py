"""The fused CPU engine beside this CPU's peak and the published network, for each vector width.

python benchmarks/kernel.py
"""

import os
import subprocess
import sys
import timeit
from dataclasses import replace

import numba
import numpy as np
from commands import AVX2, published_rate

import scanner
from scanner.engines.base import create_engine
from scanner.engines.cpu.vectors import LANES, TILE, load, maximum, store
from scanner.engines.cpu.weights import arrange_branches
from scanner.engines.folding import fold

# Operations for one window and one of the 128 channels, both branches together.
MULTIPLICATIONS = {
    "shape convolution": 33.6,
    "edges": 17,
    "hidden layer": 32,
    "gate's input": 32,  # when every hidden unit fires
    "sigmoid and output": 14,
}
OTHERS = {"convolutions": 5, "pools and edges": 10, "sliding": 16, "sigmoid and output": 12}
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


def windows_per_second(model) -> float:
    engine, codes = create_engine("fused", model), np.random.default_rng(0).integers(4, size=50_000)
    codes = codes.astype(np.uint8)
    return (len(codes) - 100) / best_seconds(lambda: engine.window_logits(codes))


def with_nothing_idle(model):
    """With small weights and biases of 1, every filter, hidden unit and gate is always at work."""
    tensors = {
        name: np.ones_like(tensor) if name.endswith(("bias", "var")) else np.abs(tensor) / 100
        for name, tensor in model.tensors.items()
    }
    return replace(model, tensors=tensors)


def dead_share(model) -> float:
    return 1 - sum(live for _, live in arrange_branches(fold(model.tensors, 1))) / (2 * CHANNELS)


def main() -> None:
    ctcf, models = scanner.load_model("CTCF"), scanner.shipped_models()
    shipped = sorted(map(windows_per_second, models))
    usual, dense = map(windows_per_second, (ctcf, with_nothing_idle(ctcf)))
    products, others = (CHANNELS * sum(counts.values()) for counts in (MULTIPLICATIONS, OTHERS))
    limit = min(peak(multiply) / products, peak(multiply_and_add) / (products + others))
    published = published_rate()
    print(
        f"{32 * LANES}-bit vectors\tpublished {published:,.0f}/s"
        f"\tCTCF {usual:,.0f}/s, {usual / published:.0f}×"
        f"\tall models {shipped[0]:,.0f} to {shipped[-1]:,.0f}/s"
        f", median {np.median(shipped):,.0f}/s, {np.median(shipped) / published:.0f}×"
        f"\tnothing idle {dense:,.0f}/s, {dense / limit:.0%} of the limit of {limit:,.0f}/s"
        f"\t{products:,.0f} multiply-adds and {others:,.0f} other operations a window",
        flush=True,
    )
    shares = [dead_share(model) for model in models]
    print(f"dead filters\tCTCF {dead_share(ctcf):.0%}\tmedian {np.median(shares):.0%}", flush=True)
    if LANES == 16:
        subprocess.run([sys.executable, __file__], env=os.environ | AVX2, check=True)


if __name__ == "__main__":
    main()
