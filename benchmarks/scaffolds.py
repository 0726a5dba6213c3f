"""A draft genome of 70,000 contigs of 200 bp, scanned on two cores and read back.

python benchmarks/scaffolds.py    # the target is under 60 s for each line
"""

import gzip
import tempfile
from pathlib import Path

import bbi
import numpy as np
import pyBigWig
from commands import CORES, measure

import scanner
from scanner.genome.opening import open_genome
from scanner.genome.twobit_writing import write_two_bit

NAMES = [f"scaffold_{number}" for number in range(70_000)]
LENGTH = 200


def write_genomes(folder: Path) -> None:
    codes = np.random.default_rng(0).integers(0, 4, (len(NAMES), LENGTH))
    rows = zip(NAMES, np.frombuffer(b"ACGT", np.uint8)[codes], strict=True)
    content = b"".join(b">%s\n%s\n" % (name.encode(), bases.tobytes()) for name, bases in rows)
    for name in ("draft.fa", "source.fa"):  # the first is to be indexed by the timed run
        (folder / name).write_bytes(content)
    (folder / "draft.fa.gz").write_bytes(gzip.compress(content, 1))
    write_two_bit(open_genome(folder / "source.fa"), folder / "draft.2bit")


def read_back(track: Path, size: int) -> None:
    store = scanner.open_store(track.with_suffix(".zarr"))
    with pyBigWig.open(str(track)) as file:
        for name in (
            order[i] for order in (NAMES, sorted(NAMES)) for i in (0, len(NAMES) // 2, -1)
        ):
            stored = np.repeat(store.track(name), size)
            assert np.isfinite(stored).sum() == LENGTH - 100
            by_ucsc = bbi.fetch(str(track), name, 0, LENGTH, missing=np.nan)
            np.testing.assert_array_equal(by_ucsc, stored)
            np.testing.assert_array_equal(file.values(name, 0, LENGTH), stored)


def main() -> None:
    runs = [("draft.fa", 1), ("draft.fa", 10), ("draft.fa.gz", 1), ("draft.2bit", 1)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_genomes(folder)
        track = folder / "out.bw"
        options = ["--tf", "CTCF", "--out", track, "--force", "--quiet"]
        measure(*options, "--genome", folder / "source.fa", "--regions", NAMES[0])  # compiles
        for genome, size in runs:
            cost = measure(*options, "--genome", folder / genome, "--bin", size, cores=CORES[:2])
            read_back(track, size)
            print(f"{genome}, --bin {size}\t{cost.seconds:.1f} s\t{cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
