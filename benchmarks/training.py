"""Time `train` for CTCF on two cores with no option chosen, and measure the result on chr20.

python benchmarks/training.py DATA    # DATA holds genome/ and peaks/
"""

import tempfile
from pathlib import Path

import click
from commands import CORES, measure

import scanner


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
def main(data: Path) -> None:
    peaks = sorted(data.glob("peaks/CTCF__*"))
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "CTCF.safetensors")
        inputs = ["--peaks", *peaks, "--genome", data / "genome/partial.fa.gz"]
        cost = measure("train", *inputs, "--out", out, "--device", "cpu", cores=CORES[:2])
        chr20, region = data / "genome/chr20.fa.gz", "chr20:1-30,000,000"
        report = scanner.evaluate(chr20, model=out, peaks=peaks, regions=region, quiet=True)
    print(f"{cost.seconds:.0f} s\t{cost.megabytes:.0f} MB\tAP {report['average_precision']:.3f}")


if __name__ == "__main__":
    main()
