import io
import math
import subprocess

import numpy as np
import pandas as pd
import pytest
from browsing import program
from helpers import CTCF_SITE, REFERENCE, planted, write_fasta

import scanner
from scanner.core.bases import encode

LENGTH = 20_000
MODELS = [REFERENCE, scanner.matrix_model("matrix", np.eye(4)[encode(CTCF_SITE)])]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Sites on three contigs. The middle one will have no gene."""
    folder, sites = tmp_path_factory.mktemp("annotation"), range(300, LENGTH, 900)
    contigs = {f"chr{n}": planted(LENGTH, dict.fromkeys(sites, CTCF_SITE), n) for n in (3, 1, 2)}
    genome = write_fasta(folder / "genome.fa", contigs)
    return scanner.scan(genome, model=MODELS, store=folder / "x.zarr", workers=1, quiet=True)


@pytest.fixture
def genes(tmp_path, monkeypatch):
    monkeypatch.setattr("scanner.analysis.annotation._ROWS_AT_ONCE", 7)
    rng = np.random.default_rng(0)
    starts = rng.integers(1000, LENGTH - 3000, 30)
    table = pd.DataFrame({"chrom": rng.choice([1, 3], 30), "start": starts})
    table["end"], table["name"] = starts + rng.integers(1, 2000, 30), [f"g{n}" for n in range(30)]
    table["score"], table["strand"] = 0, rng.choice([*"+-"], 30)
    table.to_csv(tmp_path / "genes.bed", sep="\t", header=False, index=False)
    tss = np.where(table.strand == "+", table.start, table.end - 1)
    return table.assign(chrom=[f"chr{it}" for it in table.chrom], start=tss, end=tss + 1)


def test_peaks_are_the_exported_ones_with_the_genes_of_bedtools_closest(store, genes, tmp_path):
    found = scanner.annotate(store, genes=tmp_path / "genes.bed")
    files = scanner.export(store.path, tmp_path / "{tf}.bed")
    exported = pd.concat(pd.read_table(path, header=None) for path in files)
    columns = ["chrom", "start", "end", "name", "strand", "summit"]
    assert found[columns].to_numpy().tolist() == exported[[0, 1, 2, 3, 5, 6]].to_numpy().tolist()

    summits = found.assign(end=found.summit + 1)[["chrom", "summit", "end", "name"]]
    for name, table in ("a", summits), ("b", genes):
        ordered = table.sort_values(list(table)[:2])
        ordered.to_csv(tmp_path / name, sep="\t", header=False, index=False)
    words = [program("bedtools"), "closest", "-D", "b", "-t", "first", "-a", "a", "-b", "b"]
    text = subprocess.check_output(words, cwd=tmp_path, text=True)
    expected = pd.read_table(io.StringIO(text), header=None, index_col=3).loc[found.name]
    assert found.gene.fillna(".").tolist() == expected[7].tolist()
    assert found.distance.fillna(-1).tolist() == expected[10].tolist()
    assert (found.gene.isna() == (found.chrom == "chr2")).all()
    assert found.distance.min() < -1 and set(found.tf) == {"ref", "matrix"}


@pytest.mark.parametrize("distance", [None, 300])
def test_targets_are_ranked_by_betas_score(store, genes, tmp_path, distance):
    table = scanner.annotate(store, by="gene", genes=tmp_path / "genes.bed", distance=distance)
    reach = distance or 100_000
    for tf in store.factors:
        found, peaks, expected = table[table.tf == tf], store.peaks(tf), {}
        for gene in genes.itertuples():
            gaps = peaks["summit"][peaks["contig"] == gene.chrom] - gene.start
            if near := [it * int(f"{gene.strand}1") for it in gaps if abs(it) <= reach]:
                score = pytest.approx(sum(math.exp(-(0.5 + 4 * abs(it) / reach)) for it in near))
                expected[gene.name] = [score, len(near), min(near, key=abs), gene.chrom, gene.start]
        rows = found[["score", "peaks", "distance", "chrom", "tss"]].to_numpy().tolist()
        assert dict(zip(found.gene, rows, strict=True)) == expected != {}
        assert found["rank"].tolist() == list(range(1, len(found) + 1))
        assert found.score.is_monotonic_decreasing


def test_the_command_chooses_peaks_and_keeps_names_as_text(command, store, tmp_path):
    (tmp_path / "g.bed").write_text("chr1\t1000\t3000\t=cmd()\t0\t-\nchr1\t9\t99\tloose\t0\t.\n")
    words = "annotate", store.path, "--genes", "g.bed", "--tf", "REF"
    run = command(*words, "--threshold", 0.02, "--out", "x.tsv.gz")
    assert "leaving out 1 gene(s) with no strand: loose" in run.err
    found = pd.read_table("x.tsv.gz")
    assert found.summit.tolist() == store.peaks("ref", threshold=0.02)["summit"].tolist()
    assert set(found.gene.dropna()) == {"'=cmd()"}
    assert "exists" in command(*words, "--out", "x.tsv.gz").err

    within = pd.read_table(io.StringIO(command(*words, "--regions", "=cmd()").out))
    assert len(within) > 1 and within.distance.between(0, 1999).all()
    assert command(*words, "--by", "gene", "--threshold", 1).out.count("\n") == 1


def test_genes_that_cannot_be_placed_are_refused(command, store, tmp_path):
    (tmp_path / "g.bed").write_text("chr1\t1000\t3000\tAlpha\n")
    assert "gives no strand" in command("annotate", store.path, "--genes", "g.bed").err
    assert "give its genes with --genes" in command("annotate", store.path).err
    assert command("annotate", store.path, "--distance", 5).status == 2


def test_network_picks_among_the_stores_factors(command, genome, tmp_path):
    (tmp_path / "g.bed").write_text("chr2\t1000\t2000\tAlpha\t0\t+\n")
    for tf, network in ("RAD21", "dssca"), ("CTCF", "atlas"):
        scanner.scan(genome, tf=tf, network=network, store="x.zarr", workers=1, quiet=True)
    run = command("annotate", "x.zarr", "--genes", "g.bed", "--by", "gene", "--network", "atlas")
    assert [line.split("\t")[:3] for line in run.out.splitlines()[1:]] == [["CTCF", "1", "Alpha"]]
