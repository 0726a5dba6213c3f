"""What `interfaces.py` runs, and the work that each case cannot avoid."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from commands import EXECUTABLE
from interface_inputs import SCAFFOLD, SITE, SIXTEEN, Inputs, region

SHIPPED, JASPAR = 106, 879  # models, and CORE matrices of vertebrates
MB = 1_000_000


class Job(NamedTuple):
    commands: list[list[object]]  # run in an empty folder, and all that they leave there counts
    windows: float = 0  # of the network, on one strand
    sites: float = 0  # of a matrix, on both
    read: float = 0  # bytes
    searches: bool = False  # a fit or a simulation has no cost that could be stated beforehand


class Case(NamedTuple):
    name: str
    largest: int
    unit: str  # none if the input has no size
    job: Callable[[Inputs, int], Job]
    least: int = 1
    sizes: int = 3  # at most


def command(*words: object, **work: float) -> Job:
    return Job([[EXECUTABLE, *words]], **work)


def python(code: str, **work: float) -> Job:
    return Job([[sys.executable, "-c", f"import scanner\n{code}"]], **work)


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def scan(genome: Path, bases: int, *words: object, factors: int = 1, read: float = 0) -> Job:
    tf = {1: "CTCF", 16: SIXTEEN, SHIPPED: "all"}[factors]
    words = *words, "--network", "dssca"
    words = "--tf", tf, "--genome", genome, "--out", "{tf}.bw", "--store", "s.zarr", *words
    return command(*words, "--device", "cpu", windows=2 * bases * factors, read=bases + read)


def part_of_chr20(*words: object, factors: int = 1) -> Callable[[Inputs, int], Job]:
    return lambda at, n: scan(at.chr20, n, "--regions", region(n), *words, factors=factors)


def uncached(at: Inputs, bases: int) -> Job:
    job = part_of_chr20()(at, bases)
    return job._replace(commands=[["env", "TFBS_SCAN_CACHE=../cache", *job.commands[0]]])


def unindexed(genome: Path, bases: int) -> Job:
    """A genome under a new name has no index in the cache."""
    return scan(Path(shutil.copy(genome, "..")), bases, read=size(genome))


def in_cell_type(at: Inputs, bases: int, file: Path) -> Job:
    return scan(
        at.chr20, bases, "--regions", region(bases), "--accessibility", file, read=size(file)
    )


def with_matrices(at: Inputs, count: int, bases: int, *words: object) -> Job:
    given = "--motif", at.jaspar(count), "--genome", at.chr20, "--regions", region(bases)
    return command(*given, "--store", "s.zarr", *words, sites=count * bases, read=bases)


def job_array(at: Inputs, bases: int) -> Job:
    job = part_of_chr20("--parts", 2, "--chunk", bases // 4)(at, bases)
    steps = [["plan", *job.commands[0][1:]], ["part", "s.zarr", 1], ["part", "s.zarr", 2]]
    return job._replace(commands=[[EXECUTABLE, *words] for words in [*steps, ["finish", "s.zarr"]]])


def from_store(name: str, *words: object, factors: int = 1) -> Callable[[Inputs, int], Job]:
    def job(at: Inputs, bases: int) -> Job:
        store = shutil.copytree(at.store(bases, factors), "../s.zarr")
        return command(name, store, *words, read=2 * factors * bases / 10)

    return job


def in_python(at: Inputs, bases: int) -> Job:
    calls = f"s.track({region(bases)!r}), s.frame({region(bases)!r}), s.peaks(threshold=0.01)"
    opening = f"s = scanner.open_store('{at.store(bases, 1)}')"
    return python(f"{opening}\n{calls}, s.dask_track().max().compute()", read=3 * 4 * bases / 10)


def variants(at: Inputs, count: int, order: str, out: str, factors: int = 1) -> Job:
    vcf, tf = at.variants(count, order), SIXTEEN if factors > 1 else "CTCF"
    words = "--tf", tf, "--genome", at.chr20, "--vcf", vcf, "--out", out
    # REF and ALT have 101 windows on each strand, and neighbours share those of the reference.
    windows = 2 * (101 * count + min(101 * count, 33 * MB))
    return command("variants", *words, windows=windows * factors, read=size(vcf))


def best_variants(at: Inputs, count: int) -> Job:
    vcf = at.variants(count, "sorted")
    words = "--best", "--genome", at.chr20, "--vcf", vcf, "--out", "v.tsv"
    return command("variants", *words, read=size(vcf), searches=True)


def score(fasta: Path, windows: int) -> Job:
    words = "--tf", "CTCF", "--sequences", fasta, "--out", "s.tsv"
    return command("score", *words, windows=2 * windows, read=size(fasta))


def frames(at: Inputs, count: int) -> Job:
    vcf, fasta = at.variants(count, "sorted"), at.records(count, 101)
    calls = [
        f"scanner.score_variants('{at.chr20}', '{vcf}', tf='CTCF')",
        f"scanner.score_sequences('{fasta}', tf='CTCF')",
        f"scanner.shape_tracks('{at.chr20}', regions='{region(100 * count)}')",
    ]
    return python(
        "\n".join(calls), windows=406 * count, read=size(vcf) + size(fasta) + 2000 * count
    )


def matrices(at: Inputs, count: int) -> Job:
    calls = f"scanner.load_motifs('{at.jaspar(count)}'), scanner.load_motif('{at.ctcf_matrix}')"
    return python(calls, read=size(at.jaspar(count)))


def shape(out: str) -> Callable[[Inputs, int], Job]:
    return lambda at, n: command(
        "shape", "--genome", at.chr20, "--regions", region(n), "--out", out, read=n
    )


def evaluate(at: Inputs, bases: int) -> Job:
    words = "--peaks", *at.ctcf_peaks, "--genome", at.partial, "--regions", f"chrX:1-{bases}"
    return command("evaluate", "--tf", "CTCF", *words, windows=2 * bases, read=bases)


def discover(method: str) -> Callable[[Inputs, int], Job]:
    words = "motifs", "discover", "--method", method, "--width", 10, "--out", "m.meme"
    return lambda at, n: command(*words, "--sequences", at.planted(n), searches=True)


def fit(method: str, column: str) -> Callable[[Inputs, int], Job]:
    words = "motifs", "fit", "--method", method, "--column", column, "--out", "m.safetensors"
    return lambda at, n: command(
        *words, "--data", at.selected(n), read=size(at.selected(n)), searches=method == "beeml"
    )


_TRAINED = "--out", "m.safetensors", "--device", "cpu"
_HITS = "--no-track", "--hits", "hits.tsv"

# fmt: off
CASES = [  # the longest first
    Case("train --peaks", 13, "sets of CTCF", lambda at, n: command(
         "train", "--peaks", *at.ctcf_peaks[:n], "--genome", at.partial, *_TRAINED, searches=True),
         sizes=1),
    Case("variants", MB, "variants", lambda at, n: variants(at, n, "sorted", "v.tsv")),
    Case("variants, unsorted, to .vcf.gz", 50_000, "variants",
         lambda at, n: variants(at, n, "unsorted", "v.vcf.gz")),
    Case("variants --best, all factors", 100_000, "variants", best_variants),
    Case("variants, 16 factors", 5000, "variants",
         lambda at, n: variants(at, n, "sorted", "v.tsv", factors=16)),
    Case("train --sequences, one epoch", 20_000, "sequences", lambda at, n: command(
         "train", "--sequences", at.labelled(n), "--recipe", "paper", "--epochs", 1, *_TRAINED,
         searches=True), least=200),
    Case("scan, yeast as 2bit", 12 * MB, "bp",
         lambda at, n: scan(at.yeast, n, "--regions", at.yeast_part(n))),
    Case("scan, a new gzipped genome", 20 * MB, "bp", lambda at, n: unindexed(at.gzipped(n), n)),
    Case("scan, a new genome of scaffolds", 70_000, f"of {SCAFFOLD} bp",
         lambda at, n: unindexed(at.records(n, SCAFFOLD), n * (SCAFFOLD - 100))),
    Case("scan, scattered regions", 10_000, f"of {SITE} bp",
         lambda at, n: scan(at.chr20, n * SITE, "--regions", at.scattered(n))),
    Case("scan --tf all --network dssca", 500_000, "bp", part_of_chr20(factors=SHIPPED)),
    Case("scan --bin 1", 20 * MB, "bp", part_of_chr20("--bin", 1)),
    Case("scan --accessibility, peaks", 10 * MB, "bp",
         lambda at, n: in_cell_type(at, n, at.open_sites(n // 200))),
    Case("scan --accessibility, bigWig", 10 * MB, "bp",
         lambda at, n: in_cell_type(at, n, at.coverage(3 * n)), least=100_000),
    Case("scan --engine torchscript", 50_000, "bp", part_of_chr20("--engine", "torchscript")),
    Case("scan, 5 kb", 5000, "", part_of_chr20()),
    Case("scan, 5 kb, nothing compiled yet", 5000, "", uncached),
    Case("scan --motif, hits in 10 Mb", JASPAR, "matrices",
         lambda at, n: with_matrices(at, n, 10 * MB, *_HITS)),
    Case("scan --motif, tracks of 2 Mb", JASPAR, "matrices",
         lambda at, n: with_matrices(at, n, 2 * MB, "--out", "{tf}.bw")),
    Case("plan, two parts, finish", 10 * MB, "bp", job_array),
    Case("export to bigWig", 30 * MB, "bp", from_store("export", "--out", "e.bw")),
    *(Case(f"export all candidates to {ending}", 30 * MB, "bp",
           from_store("export", "--out", f"e{ending}", "--threshold", 0.01))
      for ending in (".bed", ".narrowPeak.gz", ".bb")),
    Case("export 16 factors as a table", 2 * MB, "bp",
         from_store("export", "--out", "e.tsv.gz", factors=16)),
    Case("view --no-serve", 30 * MB, "bp", from_store("view", "--no-serve", "--out", "v")),
    Case("cobinding, 16 factors", 2 * MB, "bp",
         from_store("cobinding", "--out", "c.tsv", factors=16), least=20_000),
    *(Case(f"annotate --by {by}, all candidates of 16 factors", 2 * MB, "bp",
           from_store("annotate", "--by", by, "--threshold", 0.01, "--out", "a.tsv", factors=16))
      for by in ("peak", "gene")),
    Case("scan, a gene by name", 1, "", lambda at, _: scan(at.chr20, 5000, "--regions", "ID1+2kb")),
    Case("score --regions to .h5ad", 10_000, f"of {SITE} bp", lambda at, n: command(
         "score", "--tf", "CTCF", "--genome", at.chr20, "--regions", at.scattered(n),
         "--out", "s.h5ad", windows=2 * n * SITE, read=n * SITE)),
    Case("enrich", 50_000, f"of {SITE} bp", lambda at, n: command(
         "enrich", "--genome", at.chr20, "--regions", at.scattered(n), "--out", "e.tsv",
         windows=4 * max(n, 1000) * SITE, read=30 * MB), least=30),
    Case("open_store: track, frame, peaks, dask_track", 30 * MB, "bp", in_python),
    Case("score, short records", 300_000, "of 101 bp", lambda at, n: score(at.records(n, 101), n)),
    Case("score, one record", 10 * MB, "bp", lambda at, n: score(at.gzipped(n), n)),
    Case("shape to bigWig", 10 * MB, "bp", shape("s.bw")),
    Case("shape to a table", 10 * MB, "bp", shape("s.tsv")),
    Case("score_variants, score_sequences, shape_tracks", 30_000, "rows", frames),
    Case("evaluate --peaks", 30 * MB, "bp", evaluate, least=3 * MB, sizes=2),
    Case("evaluate --sequences", 20_000, "sequences", lambda at, n: command(
         "evaluate", "--tf", "STAT3", "--sequences", at.labelled(n), windows=2 * n, read=110 * n),
         least=20),
    Case("explain", 10 * MB, "bp", lambda at, n: command(
         "explain", "--tf", "CTCF", "--genome", at.chr20, "--regions", region(n), "--out", "e.html",
         windows=2 * n, read=n), least=200_000, sizes=2),
    Case("explain, with no genome", 1, "",
         lambda at, _: command("explain", "--tf", "CTCF", "--out", "e.html", searches=True)),
    *(Case(f"motifs discover --method {method}", 2000, "of 100 bp", discover(method), least=20)
      for method in ("greedy", "em", "gibbs", "pattern")),
    *(Case(f"motifs fit --method {method}", 200_000, "rows", fit(method, column), least=200)
      for method, column in [("logodds", "reads"), ("regression", "affinity"), ("beeml", "reads")]),
    Case("load_motifs, load_motif", JASPAR, "matrices", matrices),
    Case("load_model", 1, "", lambda at, _: python("scanner.load_model('CTCF')")),
    Case("models", 1, "", lambda at, _: command("models")),
    Case("models --torchscript", 1, "",
         lambda at, _: command("models", "CTCF", "--torchscript", "m.pt")),
]
# fmt: on
