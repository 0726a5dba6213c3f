"""Speed, memory and disk of `--tf all --store` on chr20, and what they come to for hg19.

python benchmarks/atlas.py DATA    # DATA holds genome/chr20.fa.gz
"""

import tempfile
from pathlib import Path

import click
from commands import CORES, measure, published_rate

import scanner

HG19_KNOWN_BASES = 2_861_000_000


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--regions", default="chr20", show_default=True)
def main(data: Path, regions: str) -> None:
    words = "--tf", "all", "--genome", data / "genome/chr20.fa.gz", "--device", "cpu", "--quiet"
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "all.zarr")
        measure(
            *words, "--store", f"{folder}/compiling.zarr", "--regions", "chr20:35000001-35005000"
        )
        before = published_rate()
        cost = measure(
            *words, "--store", store, "--regions", regions, "--workers", 1, cores=CORES[:1]
        )
        published = max(before, published_rate())
        (scan,) = scanner.open_store(store).record["scans"]
        bases, files = scan["known_bases"], [it for it in store.rglob("*") if it.is_file()]
        sizes = {
            part: sum(it.stat().st_size for it in files if part in it.parts)
            for part in ("track", "shared_peaks")
        }
    rate = bases / cost.seconds
    print(f"{len(scan['models'])} factors, one core\t{cost.seconds:.1f} s\t{rate:,.0f} bases/s")
    print(f"bases a published window\t{rate / published:.1f}\tat {published:,.0f} windows/s")
    print(f"memory\t{cost.megabytes:.0f} MB\nfiles\t{len(files):,}\npeaks\t{sum(scan['rows']):,}")
    for part, size in sizes.items():
        print(f"{part}\t{size / 1e6:.0f} MB\thg19: {size / bases * HG19_KNOWN_BASES / 1e9:.1f} GB")


if __name__ == "__main__":
    main()
