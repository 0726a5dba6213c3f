"""Speed and error on the first GPU: both engines, the published network, and the whole command."""

import os
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch
from baseline import PublishedBranch
from commands import CORES, measure
from gpu_genome import mosaic, write_genome

from scanner import ScanError, load_model
from scanner.core.bases import WINDOW, Codes, encode
from scanner.core.scores import probability
from scanner.engines.base import create_engine
from scanner.engines.devices import choose_devices, describe

CHUNK = 4_000_000  # as in the scan of a large genome
_SECONDS = 2


def calls_per_second(work: Callable[[], None]) -> float:
    """Time `work`, which must wait for the GPU, once that is warm."""
    for _ in range(3):
        work()
    calls, began = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - began) < _SECONDS:
        work()
        calls += 1
    return calls / elapsed


def report_engine(name: str, device: str, codes: Codes) -> None:
    """Time both strands from codes on the GPU to logits on the gpu."""
    from scanner.engines.cuda.gpu_engine import GpuCodes

    model = load_model("CTCF")
    engine = create_engine(name, model, device)
    with engine.gpu.stream():
        uploaded = GpuCodes(engine.gpu, codes)

    def score() -> None:
        with engine.gpu.stream():
            engine.score(uploaded, "both")

    rate = 2 * uploaded.windows * calls_per_second(score)
    logits, expected = engine.base_logits(codes), create_engine("fused", model).base_logits(codes)
    error = np.nanmax(np.abs(probability(logits) - probability(expected)))
    print(f"{name}\t{rate:,.0f} windows/s\tprobabilities within {error:.1e} of the CPU's")


@torch.no_grad()
def published_rate(device: str) -> float:
    """Return the best windows/s of the published layers, with ready inputs and torch's defaults."""
    with warnings.catch_warnings(action="ignore"):
        nets = {rows: torch.jit.script(PublishedBranch(rows).eval().to(device)) for rows in (4, 5)}

    def rate(batch: int) -> float:
        inputs = {rows: torch.rand(batch, 1, rows, WINDOW, device=device) for rows in nets}
        return batch * calls_per_second(lambda: sum(nets[r](inputs[r]) for r in nets)[-1].item())

    return max(map(rate, (1024, 4096, 16384)))


def report_command(folder: Path, bases: int, seed: int) -> None:
    genome = folder / "genome.fa"
    write_genome(genome, bases, seed)
    os.environ["TFBS_SCAN_CACHE"] = str(folder)
    for run, label in enumerate(["first run, which indexes and compiles", "second run"]):
        out = folder / f"{run}.bw"
        cost = measure(
            "--tf", "CTCF", "--genome", genome, "--out", out, "--device", "cuda", "--quiet"
        )
        sizes = f"{cost.megabytes:.0f} MB of memory\tbigWig {out.stat().st_size / 1e6:.0f} MB"
        print(f"{bases:,} bp, {label}\t{cost.seconds:.1f} s\t{sizes}")


@click.command(help=__doc__)
@click.option("--bases", default=3_100_000_000, show_default=True, help="The genome's size.")
@click.option("--seed", default=0, show_default=True)
@click.option("--engines-only", is_flag=True, help="Skip the command, which needs zarr and Dask.")
def main(bases: int, seed: int, engines_only: bool) -> None:
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    try:
        (device,) = choose_devices("cuda", "torchscript", [load_model("CTCF")])
    except ScanError as error:
        raise click.ClickException(str(error)) from error
    print(f"{describe([device])}, {len(CORES)} cores")

    # First, since the TorchScript engine turns TF32 off.
    print(f"published network\t{published_rate(device):,.0f} windows/s")
    codes = encode(mosaic(min(bases, CHUNK), np.random.default_rng(seed)).tobytes().decode())
    for name in ("fused", "torchscript"):
        report_engine(name, device, codes)
    if not engines_only:
        torch.cuda.empty_cache()
        with tempfile.TemporaryDirectory() as folder:
            report_command(Path(folder), bases, seed)


if __name__ == "__main__":
    main()
