"""Speed and memory of variants, score and shape, and the sample indels in both spellings.

python benchmarks/variants.py DATA_FOLDER [--variants N] [--records N] [--workers N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import scanner
from scanner.genome.opening import open_genome

START, END = 30_000_000, 62_900_000  # chr20 beyond the test region
LETTERS = np.frombuffer(b"ACGTN", np.uint8)


def check_indels(data):
    given, normalised = (
        scanner.score_variants(data / "genome/chr20.fa.gz", data / "samples" / name, tf="CTCF,SPI1")
        for name in ("indels.vcf.gz", "indels.normalised.vcf.gz")
    )
    scores = ["tf", "ref_score", "alt_score", "delta"]
    one, other = (table[scores].sort_values(scores).to_numpy() for table in (given, normalised))
    respelt = len(given) - len(
        given.merge(normalised[["pos", "ref", "alt", "tf"]].drop_duplicates())
    )
    print(f"indels: {len(given) // 2}, {respelt // 2} respelt, identical: {(one == other).all()}")
    assert (one == other).all()


def write_vcf(path, bases, places):
    """Eight SNVs to one insertion and one deletion."""
    with path.open("w") as file:
        file.write("##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n")
        for number, at in enumerate(places):
            ref = bases[at : at + (4 if number % 10 == 0 else 1)]
            alt = {0: ref[0], 1: ref + "TG"}.get(number % 10, "C" if ref == "A" else "A")
            file.write(f"chr20\t{START + at + 1}\t.\t{ref}\t{alt}\t.\t.\t.\n")


def measure(label, amount, *words):
    started = time.perf_counter()
    program = [Path(sys.executable).with_name("tfbs-scan"), *map(str, words), "--force", "--quiet"]
    _, status, usage = os.wait4(subprocess.Popen(program).pid, 0)
    assert status == 0
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - started
    print(
        f"{label:34}{amount / cpu:12,.0f} a CPU-second, start included; {cpu:.1f} s CPU, "
        f"{wall:.1f} s wall, {usage.ru_maxrss // 1024} MB",
        flush=True,
    )


def make_inputs(genome, folder, variants, records):
    bases = LETTERS[open_genome(genome).read("chr20", START, END)].tobytes().decode()
    places = np.random.default_rng(0).integers(0, len(bases) - 200, max(variants, records))
    write_vcf(folder / "sorted.vcf", bases, np.sort(places[:variants]))
    write_vcf(folder / "dense.vcf", bases, np.sort(places[:variants] % (30 * variants)))
    write_vcf(folder / "few.vcf", bases, np.sort(places[: variants // 10]))
    write_vcf(folder / "unsorted.vcf", bases, places[: variants // 2])
    with (folder / "short.fa").open("w") as file:
        file.writelines(f">{at}\n{bases[at : at + 101]}\n" for at in places[:records])
    (folder / "long.fa").write_text(f">long\n{bases}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--variants", type=int, default=200_000)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    genome, count = given.data / "genome/chr20.fa.gz", given.variants
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1) as apart:
        folder = Path(name)
        # A child's peak memory starts from its parent's, so this process stays small.
        apart.submit(check_indels, given.data).result()
        apart.submit(make_inputs, genome, folder, count, given.records).result()
        common = "--workers", given.workers, "--out"
        for label, amount, vcf, tf, out in [
            ("variants", count, "sorted", "CTCF", "tsv"),
            ("variants, one in 30 bp", count, "dense", "CTCF", "tsv"),
            ("variants, a tenth as many", count // 10, "few", "CTCF", "tsv"),
            ("variants, unsorted, to .vcf.gz", count // 2, "unsorted", "CTCF", "vcf.gz"),
            ("variants × 4 factors", count // 10 * 4, "few", "CTCF,MAX,SPI1,REST", "tsv"),
        ]:
            words = "--tf", tf, "--genome", genome, "--vcf", folder / f"{vcf}.vcf"
            measure(label, amount, "variants", *words, *common, folder / f"out.{out}")
        for label, amount, fasta in [
            ("score, records of 101 bp", given.records, "short.fa"),
            ("score, bases of one record", END - START, "long.fa"),
        ]:
            words = "--tf", "CTCF", "--sequences", folder / fasta
            measure(label, amount, "score", *words, *common, folder / "out.tsv")
        for out in ("bw", "tsv"):
            words = "--genome", genome, "--regions", f"chr20:{START + 1}-{START + 10**7}"
            measure(f"shape, bases to .{out}", 10**7, "shape", *words, *common, folder / f"s.{out}")


if __name__ == "__main__":
    main()
