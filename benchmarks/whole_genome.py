"""Time, memory and disk for CTCF or the atlas on a 3.1 Gb genome, against chr20, on two cores.

python benchmarks/whole_genome.py DATA FOLDER    # FOLDER needs 5 GB, or 12 with --atlas

FOLDER keeps the genome for the next run.
"""

import tempfile
from pathlib import Path

import click
from big_genome import big_genome, data_argument, disk_use, folder_argument, scale_option
from commands import CORES, measure

import scanner


@click.command(help=__doc__)
@data_argument
@folder_argument
@scale_option
@click.option("--atlas", is_flag=True, help="Scan for all factors, into a store alone.")
def main(data: Path, folder: Path, scale: float, atlas: bool) -> None:
    genome, chr20 = big_genome(data, folder, scale), data / "genome/chr20.fa.gz"
    with tempfile.TemporaryDirectory(dir=folder) as work:

        def scan(name: str, *options: object) -> float:
            out = Path(work, f"{name}.bw")
            factors = ["--tf", "all"] if atlas else ["--tf", "CTCF", "--out", out]
            words = *factors, "--store", out.with_suffix(".zarr"), "--device", "cpu", "--workers", 2
            cost = measure(*words, "--quiet", *options, cores=CORES[:2])
            store = scanner.open_store(out.with_suffix(".zarr"))
            bases = store.layout.total_bases
            print(
                f"{name}\t{bases:,} bp\t{cost.seconds:.1f} s"
                f"\t{1e9 * cost.seconds / bases:.0f} ns/bp"
                f"\t{cost.megabytes:.0f} MB of memory\tstore {disk_use(store.path)}"
                + ("" if atlas else f"\tbigWig {out.stat().st_size / 1e6:,.0f} MB"),
                flush=True,
            )
            return cost.seconds / bases

        scan("warm-up", "--genome", chr20, "--regions", "chr20:35,000,001-35,005,000")
        small = scan("chr20", "--genome", chr20, "--regions", f"chr20:1-{63_025_520 * scale:.0f}")
        print(f"time per base\t{scan('genome', '--genome', genome) / small:.0%} of chr20's")


if __name__ == "__main__":
    main()
