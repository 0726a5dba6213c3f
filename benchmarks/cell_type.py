"""What --accessibility adds to a scan: reading a whole genome's file, and each base's arithmetic.

python benchmarks/cell_type.py SCRATCH [MEGABASES]

The files are made up: 65 peaks a megabase, and coverage in bins of 10 bp. 3,000 Mb by default.
"""

import resource
import sys
import time
from pathlib import Path

import numpy as np
from figwig import BigWigWriter

import scanner
from scanner.accessibility.fits import cell_type_logits, for_cell_type
from scanner.accessibility.reading import read_open_sites
from scanner.accessibility.states import Openness

CONTIG, CHUNK = 10_000_000, 2_000_000


def write_files(folder: Path, lengths: dict[str, int]) -> None:
    rng = np.random.default_rng(0)
    with (
        (folder / "open.narrowPeak").open("w") as text,
        BigWigWriter(folder / "open.bw", lengths, level=1, n_jobs=1) as track,
    ):
        for name in lengths:
            summits = np.sort(rng.integers(100, CONTIG - 100, 650))
            signals = rng.lognormal(3, 1, len(summits)).round(2)
            for at, signal in zip(summits, signals, strict=True):
                text.write(f"{name}\t{at - 75}\t{at + 75}\t.\t0\t.\t{signal}\t-1\t-1\t75\n")
            values = rng.poisson(0.3, CONTIG // 10).astype(np.float32)
            values[summits[:, None] // 10 + np.arange(-7, 8)] += signals[:, None]
            bins = np.flatnonzero(values)
            track.write(name, 10 * bins, values[bins], 10 * bins + 10)


def timed(label: str, megabases: float, function, *arguments):
    began = time.process_time()
    outcome = function(*arguments)
    seconds = time.process_time() - began
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(f"{label}: {3000 * seconds / megabases:.1f} core-seconds for 3 Gb; {memory} MB so far")
    return outcome


def main(folder: Path, megabases: int) -> None:
    lengths = {f"c{number:03}": CONTIG for number in range(megabases * 10**6 // CONTIG)}
    for size in (dict(list(lengths.items())[:1]), lengths):  # the first compiles
        write_files(folder, size)
        if size is not lengths:
            read_open_sites(folder / "open.bw", size)
    timed("bigWig", megabases, read_open_sites, folder / "open.bw", lengths)
    sites = timed("narrowPeak", megabases, read_open_sites, folder / "open.narrowPeak", lengths)
    openness, chunk = Openness(sites), np.array([[0, CHUNK]])
    model, states = for_cell_type(scanner.load_model("CTCF"), True), openness.states(chunk)
    logits = cell_type_logits(model, np.zeros(CHUNK, np.float32), states)
    timed("states", 100, lambda: [len(openness.states(chunk)) for _ in range(50)])
    timed("each factor", 100, lambda: [cell_type_logits(model, logits, states) for _ in range(50)])


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 3000)
