"""A genome with the 25 contigs of hg19, each filled with chr20's sequence, round and round."""

from pathlib import Path

import click
import numpy as np

from scanner.genome.references import open_genome

_LINE = 60
_NAMES = [f"chr{name}" for name in (*range(1, 23), "X", "Y", "M")]

data_argument = click.argument("data", type=click.Path(exists=True, path_type=Path))
folder_argument = click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
scale_option = click.option("--scale", default=1.0, help="Of the genome's 3.1 Gb, for a trial.")


def big_genome(data: Path, folder: Path, scale: float) -> Path:
    """Write and index the genome, unless an earlier benchmark has."""
    path = folder / f"genome-{scale:g}.fa"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        sizes = dict(map(str.split, (data / "genome/hg19.chrom.sizes").read_text().splitlines()))
        source = open_genome(data / "genome/chr20.fa.gz")
        letters = np.frombuffer(b"ACGTN", np.uint8)[source.read("chr20", 0, int(sizes["chr20"]))]
        with (partial := path.with_suffix(".partial")).open("wb") as file:
            for name in _NAMES:
                lines = max(round(int(sizes[name]) * scale / _LINE), 1)
                file.write(f">{name}\n".encode())
                rows = np.resize(letters, (lines, _LINE))
                file.write(np.pad(rows, [(0, 0), (0, 1)], constant_values=10))
                letters = np.roll(letters, -lines * _LINE)
        partial.rename(path)
    open_genome(path)
    return path


def disk_use(path: Path) -> str:
    entries = [path, *path.rglob("*")]
    return f"{sum(it.stat().st_size for it in entries) / 1e6:,.0f} MB in {len(entries):,} files"
