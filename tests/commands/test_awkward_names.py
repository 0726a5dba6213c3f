"""Paths that are not UTF-8, and contig names that a spreadsheet would take for formulas."""

import os
import shutil
import sys

import numpy as np
import pyBigWig
import pysam.bcftools
import pytest
from example_files import BASES, MAKERS, SITES
from genome_files import WRITERS, two_bit
from helpers import CTCF_SITE, REFERENCE_FILE, fasta_text, read_rows, write_fasta

import scanner

E_ACUTE = os.fsdecode(b"\xe9")
GENOME = fasta_text({"chr1": BASES}).encode()
SCAN = "--model é.safetensors --genome é.fa"


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    """Run commands in which é stands for its Latin-1 byte, in a folder that is named so too."""
    (inputs := tmp_path / "inputs").mkdir()
    for ending, writer in {"fa": "plain", "fa.gz": "gzip", "fa.bgz": "bgzip"}.items():
        WRITERS[writer](inputs / f"x.{ending}", GENOME)
    (inputs / "x.2bit").write_bytes(two_bit({"chr1": BASES}))
    shutil.copy(REFERENCE_FILE, inputs / "x.safetensors")
    (inputs / "xm.pfm").write_text("9 0 0 1 0\n0 9 0 1 0\n0 0 9 1 9\n0 0 0 6 0\n")
    (inputs / "x.bed").write_text("".join(f"chr1\t{at - 50}\t{at + 50}\n" for at in SITES[:3]))
    MAKERS[r".+\.(fa|fasta)(\.gz)?"](inputs / "x.sites.fa")
    (inputs / "x.txt").write_text("ACGTA\nACGTT\nACCTA\n")
    (inputs / "x.vcf").write_text(
        "##fileformat=VCFv4.2\n##contig=<ID=chr1>\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        f"chr1\t501\t.\t{BASES[500]}\tTT\t.\t.\t.\n"
    )
    pysam.bcftools.view("-o", f"{inputs}/x.bcf", "-Ob", f"{inputs}/x.vcf", catch_stdout=False)
    with pyBigWig.open(str(inputs / "x.bw"), "w") as file:
        file.addHeader([("chr1", len(BASES))], maxZooms=0)
        signal = np.where(abs(np.arange(2000) % 100 - 50) < 5, 9.0, 1.0)
        file.addEntries("chr1", 0, values=signal.tolist(), span=10, step=10)
    for path in list(inputs.iterdir()):
        path.rename(inputs / path.name.replace("x", E_ACUTE, 1))
    monkeypatch.chdir(inputs.rename(tmp_path / E_ACUTE))

    def run_line(line):
        sys.stderr.reconfigure(errors="backslashreplace")  # as Python's own is, but not pytest's
        return command(*line.replace("é", E_ACUTE).split(), "--debug")

    return run_line


@pytest.mark.parametrize(
    "lines",
    [
        *(f"shape --genome é.{it} --out oé.tsv" for it in ("fa", "fa.gz", "fa.bgz", "2bit")),
        "shape --genome é.fa --regions é.bed --out oé.bw",
        f"variants {SCAN} --vcf é.vcf --out oé.vcf.gz",
        f"variants {SCAN} --vcf é.bcf --motif ém.pfm",
        "score --model é.safetensors --motif ém.pfm --sequences é.sites.fa --out oé.tsv",
        "models é.safetensors; models --motif ém.pfm",
        "motifs discover --sequences é.sites.fa --width 10 --out oé.meme",
        "motifs fit --data é.txt --method logodds --out oé.meme",
        "explain --motif ém.pfm --genome é.fa --regions é.bed --sites 1 --out oé.html",
        f"evaluate {SCAN} --peaks é.bed --motif ém.pfm --plot oé.png",
        f"{SCAN} --accessibility é.bw --out oé.bw",
        f"{SCAN} --motif ém.pfm --out oé{{tf}}.bw --store sé.zarr --hits hé.tsv; "
        "export sé.zarr --out té.tsv; export sé.zarr --out bé{tf}.bb; "
        "cobinding sé.zarr --out pé.tsv",
        f"{SCAN} --out oé.bw; export oé.zarr --out oé.bed.gz",
        f"{SCAN} --out oé.bw; view oé.zarr --no-serve; "
        "plot oé.zarr --regions chr1:1-900 --tracks é.bw é.bed --out oé.svg",
        f"plan {SCAN} --out oé.bw --parts 1; part oé.zarr 1; finish oé.zarr",
    ],
)
def test_any_path_may_hold_a_latin_1_byte(run, lines):
    for line in lines.split("; "):
        result = run(line)
        assert result.status == 0, result.err


def test_a_contig_name_is_no_formula_in_the_hits_or_the_bin_table(tmp_path):
    names = ["+1", "-1", "=1+2", "@a", "plain"]
    genome = write_fasta(tmp_path / "g.fa", dict.fromkeys(names, f"AA{CTCF_SITE}AA"))
    model = scanner.matrix_model("m", [[it == base for it in "ACGT"] for base in CTCF_SITE])
    hits = tmp_path / "hits.tsv"
    store = scanner.scan(genome, model=model, out=tmp_path / "o.bw", hits=hits, workers=1)
    (table,) = scanner.export(store.path, tmp_path / "bins.tsv")
    expected = {"'+1", "'-1", "'=1+2", "'@a", "plain"}
    assert {row[2] for row in read_rows(hits)[1:]} == expected
    assert {row[0] for row in read_rows(table)[1:]} == expected
    assert {row[0] for row in read_rows(tmp_path / "o.bed")} == set(names)
