"""Speed, memory and file size of the whole command on one chromosome.

python benchmarks/scan.py DATA [--ratios]    # DATA holds genome/chr20.fa.gz
"""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import click
from commands import AVX2, CORES, Cost, measure, published_rate
from timed_models import timed_models

from scanner.core.bases import clean_windows
from scanner.engines.cpu.vectors import LANES
from scanner.genome.references import open_genome


def count_windows(path: Path) -> int:
    """Count the windows that have a score, on both strands."""
    genome, step = open_genome(path), 1_000_000
    return 2 * sum(
        int(clean_windows(genome.read(name, start, start + step + 100)).sum())
        for name, length in genome.lengths.items()
        for start in range(0, length, step)
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--ratios", is_flag=True, help="Stop after the ratios to the published network.")
def main(data: Path, ratios: bool) -> None:
    genome, models = data / "genome/chr20.fa.gz", timed_models()
    with tempfile.TemporaryDirectory() as folder:

        def scan(
            name: str, *options: object, cores: list[int] = CORES[:1], model: str = "CTCF"
        ) -> Cost:
            models[model].save(file := f"{folder}/{name}.safetensors")
            words = ["--model", file, "--genome", genome, "--out", f"{folder}/{name}.bw", "--quiet"]
            return measure(
                *words, "--device", "cpu", "--workers", len(cores), *options, cores=cores
            )

        def megabytes(name: str) -> str:
            return f"bigWig {Path(folder, name + '.bw').stat().st_size / 1e6:.1f} MB"

        small = ["--regions", "chr20:35,000,001-35,005,000"]
        windows = count_windows(genome)

        def against_published(name: str) -> Cost:
            """Print each model's ratio, and return CTCF's cost."""
            for index, model in enumerate(models):
                scan(f"{name}-compiling{index}", *small, model=model)
            before = published_rate()
            costs = {model: scan(f"{name}{i}", model=model) for i, model in enumerate(models)}
            published = max(before, published_rate())
            for model, cost in costs.items():
                rate = windows / cost.seconds
                print(
                    f"chr20, one core, {name}\t{model}\t{cost.seconds:.1f} s\t{rate:,.0f} windows/s"
                    f"\t{rate / published:.0f}× the published network's {published:,.0f}",
                    flush=True,
                )
            return costs["CTCF"]

        one = against_published("native")
        if LANES == 16:
            with mock.patch.dict(os.environ, AVX2):
                against_published("AVX2")
        if ratios:
            return
        print(f"--help\t{measure('--help').seconds:.2f} s")
        print(f"5 kb\t{scan('small', *small).seconds:.2f} s")

        with ThreadPoolExecutor(2) as pool:
            pair = pool.map(lambda core: scan(f"core{core}", cores=[core]), CORES[:2])
            joint_rate = sum(1 / cost.seconds for cost in pair)
        two = scan("two", cores=CORES[:2])
        share = 1 / two.seconds / joint_rate
        print(f"chr20, two workers\t{two.seconds:.1f} s\t{share:.0%} of two one-core runs")

        part = ["--regions", "chr20:35,000,001-38,000,000"]
        print(f"memory, 3 Mb\t{scan('part', *part).megabytes:.0f} MB")
        print(f"memory, 63 Mb\t{one.megabytes:.0f} MB\t{megabytes('native0')}")
        print(f"memory, 63 Mb, two workers\t{two.megabytes:.0f} MB")
        print(f"memory, 3 Mb, --bin 1\t{scan('part1', *part, '--bin', 1).megabytes:.0f} MB")
        fine = scan("fine", "--bin", 1)
        print(f"memory, 63 Mb, --bin 1\t{fine.megabytes:.0f} MB\t{megabytes('fine')}")


if __name__ == "__main__":
    main()
