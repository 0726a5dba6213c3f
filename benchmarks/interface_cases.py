"""What `interfaces.py` runs, and the work that each case cannot avoid."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from commands import EXECUTABLE
from interface_inputs import ATLAS, SCAFFOLD, SITE, SIXTEEN, Inputs, region

SHIPPED, JASPAR = 106, 879  # models, and CORE matrices of vertebrates
MB = 1_000_000
_ATLAS_READS = 363  # bases, for one window


class Job(NamedTuple):
    commands: list[list[object]]  # run in an empty folder, and all that they leave there counts
    windows: float = 0  # of the network, on one strand
    atlas_bases: float = 0  # for all of its factors
    sites: float = 0  # of a matrix, on both
    read: float = 0  # bytes
    searches: bool = False  # a fit or a simulation has no cost that could be stated beforehand


class Case(NamedTuple):
    name: str
    largest: int
    unit: str  # none if the input has no size
    job: Callable[[Inputs, int], Job]
    least: int = 1


def command(*words: object, **work: float) -> Job:
    return Job([[EXECUTABLE, *words]], **work)


def python(code: str, **work: float) -> Job:
    return Job([[sys.executable, "-c", f"import scanner\n{code}"]], **work)


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def scan(genome: Path, bases: int, *words: object, factors: int = 1, read: float = 0) -> Job:
    words = "--genome", genome, "--store", "s.zarr", "--device", "cpu", *words
    if factors == ATLAS:
        return command("--tf", "all", *words, atlas_bases=bases, read=bases + read)
    tf = {1: "CTCF", 16: SIXTEEN, SHIPPED: "all"}[factors]
    words = "--tf", tf, "--network", "dssca", "--out", "{tf}.bw", *words
    return command(*words, windows=2 * bases * factors, read=bases + read)


def part_of_chr20(*words: object, factors: int = 1) -> Callable[[Inputs, int], Job]:
    return lambda at, n: scan(at.chr20, n, "--regions", region(n), *words, factors=factors)


def uncached(factors: int) -> Callable[[Inputs, int], Job]:
    def job(at: Inputs, bases: int) -> Job:
        plain = part_of_chr20(factors=factors)(at, bases)
        return plain._replace(commands=[["env", "TFBS_SCAN_CACHE=../cache", *plain.commands[0]]])

    return job


def unindexed(genome: Path, bases: int, factors: int = 1) -> Job:
    """A genome under a new name has no index in the cache."""
    return scan(Path(shutil.copy(genome, "..")), bases, factors=factors, read=size(genome))


def in_cell_type(at: Inputs, bases: int, file: Path, factors: int = 1) -> Job:
    words = "--regions", region(bases), "--accessibility", file
    return scan(at.chr20, bases, *words, factors=factors, read=size(file))


def with_matrices(at: Inputs, count: int, bases: int, *words: object) -> Job:
    given = "--motif", at.jaspar(count), "--genome", at.chr20, "--regions", region(bases)
    return command(*given, "--store", "s.zarr", *words, sites=count * bases, read=bases)


def job_array(at: Inputs, bases: int) -> Job:
    job = part_of_chr20("--parts", 2, "--chunk", bases // 4)(at, bases)
    steps = [["plan", *job.commands[0][1:]], ["part", "s.zarr", 1], ["part", "s.zarr", 2]]
    return job._replace(commands=[[EXECUTABLE, *words] for words in [*steps, ["finish", "s.zarr"]]])


def from_store(name: str, *words: object, factors: int = 1) -> Callable[[Inputs, int], Job]:
    def job(at: Inputs, bases: int) -> Job:
        store = Path(shutil.copytree(at.store(bases, factors), "../s.zarr")).resolve()
        return command(name, store, *words, read=size(store))

    return job


def plot(out: str, factors: int) -> Callable[[Inputs, int], Job]:
    def job(at: Inputs, bases: int) -> Job:
        words = "--regions", region(bases), "--tracks", at.coverage(bases), "--out", out
        return from_store("plot", *words, factors=factors)(at, bases)

    return job


def in_page(at: Inputs, bases: int) -> Job:
    store, script = at.store(bases, ATLAS), Path(__file__).with_name("interface_page.py")
    return Job([[sys.executable, script.absolute(), store]], read=size(store))


def regions_in_store(at: Inputs, bases: int) -> Job:
    words = "--regions", at.tiles(bases), "--store", at.store(bases, ATLAS), "--out", "s.h5ad"
    return command("score", *words, read=size(at.store(bases, ATLAS)))


def in_python(at: Inputs, bases: int) -> Job:
    calls = f"s.track({region(bases)!r}), s.frame({region(bases)!r}), s.peaks(threshold=0.01)"
    opening = f"s = scanner.open_store('{at.store(bases, 1)}')"
    return python(f"{opening}\n{calls}, s.dask_track().max().compute()", read=3 * 4 * bases / 10)


def variants(at: Inputs, count: int, order: str, *words: object, factors: int = 1) -> Job:
    vcf, tf = at.variants(count, order), SIXTEEN if factors > 1 else "CTCF"
    words = "--tf", tf, "--genome", at.chr20, "--vcf", vcf, "--out", *words
    # REF and ALT have 101 windows on each strand, and neighbours share those of the reference.
    windows = 2 * (101 * count + min(101 * count, 33 * MB))
    return command("variants", *words, windows=windows * factors, read=size(vcf))


def best_variants(at: Inputs, count: int, *words: object) -> Job:
    vcf = at.variants(count, "sorted")
    words = "--best", "--genome", at.chr20, "--vcf", vcf, "--out", "v.tsv", *words
    return command("variants", *words, atlas_bases=2 * count * _ATLAS_READS, read=size(vcf))


def enrich(at: Inputs, count: int, *words: object) -> Job:
    words = "--genome", at.chr20, "--regions", at.scattered(count), "--out", "e.tsv", *words
    scored = count + max(count, 2000)  # with the background
    return command("enrich", *words, atlas_bases=scored * (SITE + _ATLAS_READS), read=30 * MB)


def explain(network: str, *words: object) -> Callable[[Inputs, int], Job]:
    def job(at: Inputs, bases: int) -> Job:
        given = "--tf", "CTCF", "--network", network, "--genome", at.chr20, "--out", "e.html"
        work = {"atlas_bases": bases} if network == "atlas" else {"windows": 2 * bases}
        return command("explain", *given, "--regions", region(bases), *words, read=bases, **work)

    return job


def train(at: Inputs, peaks: list[Path], *words: object) -> Job:
    words = "--peaks", *peaks, "--genome", at.partial, *words, *_TRAINED
    return command("train", *words, searches=True)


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

_ALL_PEAKS = "--threshold", 0.01, "--indirect"

# fmt: off
COMMON = [  # what most users do
    Case("scan, 5 kb, nothing compiled yet", 5000, "", uncached(1)),
    Case("scan, 5 kb", 5000, "", part_of_chr20()),
    Case("scan, a new gzipped genome", 20 * MB, "bp", lambda at, n: unindexed(at.gzipped(n), n)),
    Case("scan --tf all", 20 * MB, "bp", part_of_chr20(factors=ATLAS)),
    Case("scan --accessibility, peaks", 10 * MB, "bp",
         lambda at, n: in_cell_type(at, n, at.open_sites(n // 200))),
    Case("scan --motif, hits in 10 Mb", JASPAR, "matrices",
         lambda at, n: with_matrices(at, n, 10 * MB, *_HITS)),
    Case("export to bigWig", 30 * MB, "bp", from_store("export", "--out", "e.bw")),
    Case("export the peaks of all factors", 10 * MB, "bp",
         from_store("export", "--out", "{tf}.bed", factors=ATLAS)),
    Case("view, a visit to the page of all factors", 10 * MB, "bp", in_page),
    Case("plot, from all factors", 10 * MB, "bp", plot("p.png", ATLAS)),
    Case("annotate, all factors", 10 * MB, "bp",
         from_store("annotate", "--out", "a.tsv", factors=ATLAS)),
    Case("variants", MB, "variants", lambda at, n: variants(at, n, "sorted", "v.tsv")),
    Case("variants --best", 100_000, "variants", best_variants),
    Case("enrich", 50_000, f"of {SITE} bp", enrich, least=30),
    Case("score, short records", 300_000, "of 101 bp", lambda at, n: score(at.records(n, 101), n)),
    Case("score --regions to .h5ad", 10_000, f"of {SITE} bp", lambda at, n: command(
         "score", "--tf", "CTCF", "--genome", at.chr20, "--regions", at.scattered(n),
         "--out", "s.h5ad", windows=2 * n * SITE, read=n * SITE)),
    Case("explain", 10 * MB, "bp", explain("dssca"), least=200_000),
    Case("shape to bigWig", 10 * MB, "bp", shape("s.bw")),
    Case("motifs discover --method em", 2000, "of 100 bp", discover("em"), least=20),
    Case("train --start atlas, 500 peaks", 500, "",
         lambda at, n: train(at, [at.few_peaks(n)], "--start", "atlas")),
]
OTHERS = [
    Case("scan --tf all, 5 kb, nothing compiled yet", 5000, "", uncached(ATLAS)),
    Case("scan --tf all, 5 kb", 5000, "", part_of_chr20(factors=ATLAS)),
    Case("scan --tf all, yeast as 2bit", 12 * MB, "bp",
         lambda at, n: scan(at.yeast, n, "--regions", at.yeast_part(n), factors=ATLAS)),
    Case("scan --tf all, a new genome of scaffolds", 10_000, "of 500 bp",
         lambda at, n: unindexed(at.records(n, 500), n * 500, ATLAS)),
    Case("scan --tf all, scattered regions", 10_000, f"of {SITE} bp", lambda at, n: scan(
         at.chr20, n * (SITE + _ATLAS_READS), "--regions", at.scattered(n), factors=ATLAS)),
    Case("scan --tf all --accessibility", 5 * MB, "bp",
         lambda at, n: in_cell_type(at, n, at.open_sites(n // 200), ATLAS)),
    Case("scan --tf all --network dssca", 500_000, "bp", part_of_chr20(factors=SHIPPED)),
    Case("scan, yeast as 2bit", 12 * MB, "bp",
         lambda at, n: scan(at.yeast, n, "--regions", at.yeast_part(n))),
    Case("scan, a new genome of scaffolds", 70_000, f"of {SCAFFOLD} bp",
         lambda at, n: unindexed(at.records(n, SCAFFOLD), n * (SCAFFOLD - 100))),
    Case("scan, scattered regions", 10_000, f"of {SITE} bp",
         lambda at, n: scan(at.chr20, n * SITE, "--regions", at.scattered(n))),
    Case("scan, a gene by name", 1, "", lambda at, _: scan(at.chr20, 5000, "--regions", "ID1+2kb")),
    Case("scan --bin 1", 20 * MB, "bp", part_of_chr20("--bin", 1)),
    Case("scan --accessibility, bigWig", 10 * MB, "bp",
         lambda at, n: in_cell_type(at, n, at.coverage(3 * n)), least=100_000),
    Case("scan --engine torchscript", 50_000, "bp", part_of_chr20("--engine", "torchscript")),
    Case("scan --motif, tracks of 2 Mb", JASPAR, "matrices",
         lambda at, n: with_matrices(at, n, 2 * MB, "--out", "{tf}.bw")),
    Case("plan, two parts, finish", 10 * MB, "bp", job_array),
    *(Case(f"export all candidates to {ending}", 30 * MB, "bp",
           from_store("export", "--out", f"e{ending}", *_ALL_PEAKS))
      for ending in (".bed", ".narrowPeak.gz", ".bb")),
    Case("export all factors to bigWig", 10 * MB, "bp",
         from_store("export", "--out", "{tf}.bw", factors=ATLAS)),
    Case("export 16 factors as a table", 2 * MB, "bp",
         from_store("export", "--out", "e.tsv.gz", factors=16)),
    Case("view --no-serve", 30 * MB, "bp", from_store("view", "--no-serve", "--out", "v")),
    Case("plot, one factor as PDF", 30 * MB, "bp", plot("p.pdf", 1)),
    Case("cobinding, 16 factors", 2 * MB, "bp",
         from_store("cobinding", "--out", "c.tsv", factors=16), least=20_000),
    Case("cobinding, all factors", 10 * MB, "bp",
         from_store("cobinding", "--out", "c.tsv", factors=ATLAS)),
    *(Case(f"annotate --by {by}, all candidates of 16 factors", 2 * MB, "bp",
           from_store("annotate", "--by", by, *_ALL_PEAKS, "--out", "a.tsv", factors=16))
      for by in ("peak", "gene")),
    Case("open_store: track, frame, peaks, dask_track", 30 * MB, "bp", in_python),
    Case("variants, unsorted, to .vcf.gz", 50_000, "variants",
         lambda at, n: variants(at, n, "unsorted", "v.vcf.gz")),
    Case("variants, 16 factors", 5000, "variants",
         lambda at, n: variants(at, n, "sorted", "v.tsv", factors=16)),
    Case("variants --accessibility", 50_000, "variants", lambda at, n: variants(
         at, n, "sorted", "v.tsv", "--accessibility", at.open_sites(3000))),
    Case("variants --best --plot, 300 variants", 300, "",
         lambda at, n: best_variants(at, n, "--plot", "p.png")),
    Case("enrich --plot, 300 regions", 300, "",
         lambda at, n: enrich(at, n, "--plot", "p.png")),
    Case("score --regions --store, all factors", 10 * MB, "bp", regions_in_store),
    Case("score, one record", 10 * MB, "bp", lambda at, n: score(at.gzipped(n), n)),
    Case("shape to a table", 10 * MB, "bp", shape("s.tsv")),
    Case("score_variants, score_sequences, shape_tracks", 30_000, "rows", frames),
    Case("explain --network atlas", 10 * MB, "bp", explain("atlas"), least=1_000_000),
    Case("explain --sites-only", 10 * MB, "bp", explain("dssca", "--sites-only")),
    Case("explain, with no genome", 1, "",
         lambda at, _: command("explain", "--tf", "CTCF", "--out", "e.html", searches=True)),
    Case("evaluate --peaks", 30 * MB, "bp", evaluate, least=3 * MB),
    Case("evaluate --sequences", 20_000, "sequences", lambda at, n: command(
         "evaluate", "--tf", "STAT3", "--sequences", at.labelled(n), windows=2 * n, read=110 * n),
         least=20),
    Case("train --sequences, one epoch", 20_000, "sequences", lambda at, n: command(
         "train", "--sequences", at.labelled(n), "--recipe", "paper", "--epochs", 1, *_TRAINED,
         searches=True), least=200),
    *(Case(f"motifs discover --method {method}", 2000, "of 100 bp", discover(method), least=20)
      for method in ("greedy", "gibbs", "pattern")),
    *(Case(f"motifs fit --method {method}", 200_000, "rows", fit(method, column), least=200)
      for method, column in [("logodds", "reads"), ("regression", "affinity"), ("beeml", "reads")]),
    Case("load_motifs, load_motif", JASPAR, "matrices", matrices),
    Case("load_model", 1, "", lambda at, _: python("scanner.load_model('CTCF')")),
    Case("models", 1, "", lambda at, _: command("models")),
    Case("models --torchscript", 1, "",
         lambda at, _: command("models", "CTCF", "--torchscript", "m.pt")),
]
# fmt: on
LONG = [Case("train --peaks", 1, "", lambda at, _: train(at, at.ctcf_peaks))]  # at any size
CASES = COMMON + OTHERS + LONG
