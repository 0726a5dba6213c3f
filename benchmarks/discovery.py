"""The discovery methods on planted 10-mers, 18 CRP fragments, and 1,000 ChIP-seq peaks of a factor.

python benchmarks/discovery.py DATA [--seeds N] [--tf NAME…]    # DATA holds crp/, genome/, peaks/

A CRP site is found if a reported site overlaps it by half. A peak set's motif is compared with
JASPAR's first: r is that of the frequencies, where they agree best.
"""

import itertools
import logging
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from scanner.genome.references import open_genome
from scanner.genome.regions import read_bed
from scanner.motifs.discovery import discover_motifs
from scanner.motifs.discovery_methods import METHODS
from scanner.motifs.jaspar import core_matrices
from scanner.motifs.logos import decode_words

PLANTED = [(20, 100, 0), (20, 500, 1), (30, 100, 2)]  # sequences, their length, changed bases
PEAKS, FLANK, CRP_WIDTH = 1000, 50, 22


def crp(data: Path, method: str, seed: int) -> int:
    """Count the sequences in which a known site is found."""
    known = [line.split() for line in (data / "crp/sites.tsv").read_text().splitlines()[1:]]
    (motif,) = discover_motifs(data / "crp/crp0.fna", method=method, width=CRP_WIDTH, seed=seed)
    return sum(
        any(row[0] == site.name and abs(int(row[1]) - site.start) <= CRP_WIDTH / 2 for row in known)
        for site in motif.sites
    )


def planted(path: Path, method: str, seed: int, count: int, length: int, changed: int) -> bool:
    """Plant a random 10-mer on either strand, with `changed` other bases in every copy."""
    rng = np.random.default_rng([seed, count, length])
    motif, rows = rng.integers(4, size=10), rng.integers(4, size=(count, length))
    for row, start in zip(rows, rng.integers(length - 9, size=count), strict=True):
        site = motif.copy()
        site[rng.choice(10, changed, replace=False)] ^= rng.integers(1, 4, changed)
        row[start : start + 10] = site if rng.random() < 0.5 else 3 - site[::-1]
    path.write_text("".join(f">s\n{row}\n" for row in decode_words(rows)))
    (found,) = discover_motifs(path, method=method, width=10, seed=seed)
    return found.consensus in decode_words(np.array([motif, 3 - motif[::-1]]))


def false_alarm(path: Path, seed: int) -> bool:
    rows = np.random.default_rng(seed).integers(4, size=(20, 100))
    path.write_text("".join(f">s\n{row}\n" for row in decode_words(rows)))
    return discover_motifs(path, width=10, seed=seed)[0].log10_e < 0


def write_peaks(data: Path, tf: str, path: Path) -> None:
    """Draw at random from the peaks that have sequence."""
    genome = open_genome(data / "genome/partial.fa.gz")
    rows = read_bed(min(data.glob(f"peaks/{tf}__*__uniform*")), {**genome.lengths, "chr20": 10**8})
    summits = [(name, s) for name in rows if name in genome.lengths for s in rows[name][:, 2]]
    records = []
    for index in np.random.default_rng(0).permutation(len(summits)):
        contig, summit = summits[index]
        codes = genome.read(contig, summit - FLANK, summit + FLANK + 1)
        if codes.max() < 4:
            records.append(f">{contig}_{summit}\n{decode_words(codes[None])[0]}\n")
        if len(records) == PEAKS:
            break
    path.write_text("".join(records))


def likeness(found: np.ndarray, known: np.ndarray) -> float:
    found, known = (m / m.sum(axis=1, keepdims=True) for m in (found, known))
    padded = np.pad(found, [(len(known), len(known)), (0, 0)], constant_values=0.25)
    return max(
        np.corrcoef(padded[start : start + len(known)].ravel(), strand.ravel())[0, 1]
        for start in range(1, len(found) + len(known))
        for strand in (known, known[::-1, ::-1])
    )


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--seeds", default=25)
@click.option("--tf", "factors", multiple=True, default=["CTCF"])
def main(data: Path, seeds: int, factors: tuple[str, ...]) -> None:
    logging.disable()
    for method in METHODS if seeds else ():
        found = [crp(data, method, seed) for seed in range(seeds)]
        print(f"CRP\t{method}\t{min(found)} to {max(found)} of 18, over {seeds} seeds", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        fasta = Path(folder, "peaks.fa")
        for design, method in itertools.product(PLANTED, METHODS if seeds else ()):
            right = sum(planted(fasta, method, seed, *design) for seed in range(seeds))
            print("{} × {} bp, {} changed".format(*design), method, f"{right} of {seeds}", sep="\t")
        alarms = sum(false_alarm(fasta, seed) for seed in range(8 * seeds))
        print(f"no motif\tem\tE below 1 in {alarms} of {8 * seeds}")
        for tf in factors:
            write_peaks(data, tf, fasta)
            known = next(it.counts for it in core_matrices() if it.name == tf)
            for method in METHODS:
                began = time.process_time()
                (motif,) = discover_motifs(fasta, method=method, width=len(known))
                cells = [motif.consensus, f"{len(motif.sites)} of {fasta.read_text().count('>')}"]
                cells += [f"r {likeness(motif.counts, known):.3f}", f"log10 E {motif.log10_e:.0f}"]
                seconds = f"{time.process_time() - began:.1f} CPU s"
                print(tf, method, *cells, seconds, sep="\t", flush=True)
            if tf == "CTCF":
                words = ["--sequences", fasta, "--width", "19", "--out", f"{folder}/ctcf.meme"]
                began = time.perf_counter()
                program = Path(sys.executable).with_name("tfbs-scan")
                subprocess.run(
                    [program, "motifs", "discover", *words], check=True, capture_output=True
                )
                print(f"CTCF\tem, the whole command\t{time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
