"""Genes' names as regions."""

import os

import numpy as np
import pandas as pd
import pytest
from helpers import REFERENCE, REFERENCE_FILE

import scanner
from scanner import ScanError
from scanner.genome.assemblies import known_assemblies
from scanner.genome.regions import read_region_set, select_regions


def lengths_of(assembly, rename=lambda names: names[0]):
    return {rename(it.names): it.length for it in known_assemblies()[assembly].chromosomes}


HG19, HG38 = lengths_of("hg19"), lengths_of("hg38")
SMALL = {"chr1": 5000, "chr2": 5000}
GTF = "".join(
    f'{contig}\t.\tgene\t{start}\t{start + 99}\t.\t-\t.\tgene_id "{id}"; gene_name "{name}";\n'
    for contig, start, id, name in [
        ("1", 101, "ENSG00000000001.7", "dl"),
        ("1", 301, "b", "Dl"),
        ("1", 501, "c", "2"),
        ("2", 701, "d", "mt:CoI"),
        ("2", 901, "e", "HLA-A"),
        ("HSCHR6_MHC", 1, "f", "HLA-A"),
    ]
)


def place(text, lengths, genes=None):
    found = read_region_set(text, lengths, genes)
    (row,) = found.rows
    return found.contig_names[row["contig"]], row["start"], row["end"]


@pytest.fixture
def gtf(tmp_path):
    (tmp_path / "genes.gtf").write_text(GTF)
    return tmp_path / "genes.gtf"


@pytest.mark.parametrize(
    "assembly, name, expected",
    [
        ("hg19", "TP53", ("chr17", 7_565_096, 7_590_856)),
        ("hg38", "tp53", ("chr17", 7_661_778, 7_687_550)),
        ("mm10", "TRP53", ("chr11", 69_580_358, 69_591_873)),
        ("mm39", "Gt(ROSA)26Sor", ("chr6", 113_044_388, 113_054_294)),
        ("hg19", "TP53+10kb", ("chr17", 7_555_096, 7_600_856)),
        ("hg19", "DDX11L1+20000", ("chr1", 0, 34_412)),
        ("hg38", "THRA1/BTR", ("chr17", 48_294_334, 48_308_762)),
    ],
)
def test_the_genome_picks_its_own_genes(assembly, name, expected):
    assert place(name, lengths_of(assembly)) == expected


@pytest.mark.parametrize("rename", [lambda it: it[0][3:], lambda it: it[-1]], ids=["17", "NC_"])
def test_any_naming_of_the_contigs_will_do(rename):
    lengths = lengths_of("hg38", rename)
    contig, *bounds = place("TP53", lengths)
    assert (lengths[contig], *bounds) == (HG38["chr17"], 7_661_778, 7_687_550)


def test_a_name_may_look_like_a_range():
    assert place("IGHV3-30-2", HG38)[0] == "chr14"


def test_contigs_and_files_win_but_folders_do_not(tmp_path, monkeypatch, gtf):
    monkeypatch.chdir(tmp_path)
    assert place("MYC", HG19 | {"MYC": 70}) == ("MYC", 0, 70)
    assert place("2", SMALL, gtf) == ("chr2", 0, 5000)
    (tmp_path / "MYC").write_text("chr1\t5\t9\n")
    assert place("MYC", HG19) == ("chr1", 5, 9)
    (tmp_path / "TP53").mkdir()
    assert place("TP53", HG19)[0] == "chr17"


@pytest.mark.parametrize(
    "name, lengths, message",
    [
        ("GATTA1", HG19, "hg19 has no gene of that name .do you mean GATA1"),
        ("SHOX", HG19, "2 genes named SHOX, at chrX:585,079-620,146, chrY:535,079-570,146"),
        ("TP53", {"chr20": HG19["chr20"]}, "TP53 lies on chr17 of hg19, which the genome lacks"),
        ("TP53", HG19 | {"chr17": 50_000_000}, "which the genome lacks"),
        ("MT-CO1", HG19 | {"chrM": 16_571}, "which the genome lacks"),
        ("TP53", {"chr17": 50_000_000}, "match no assembly.*--genes"),
        ("TP53", lengths_of("hg18"), "the genome is hg18.*--genes"),
        ("peaks.bed", HG19, "no such BED file"),
        ("chr1:a-b", HG19, "cannot read the region"),
        ("chr99:1-5", HG19, "names chr99, but the genome has chr1"),
    ],
)
def test_nothing_is_guessed(name, lengths, message):
    with pytest.raises(ScanError, match=message):
        place(name, lengths)


def test_a_file_may_list_names(tmp_path, caplog):
    (path := tmp_path / "hits.txt").write_text('"gene"\r\nTP53\r\n1-Mar\r\nSHOX\r\n\r\nmyc+1kb\r\n')
    found = read_region_set(path, HG19).rows
    assert found[["name", "start"]].tolist() == [("TP53", 7_565_096), ("MYC", 128_746_679)]
    assert "2 name(s) that hg19 lacks: gene, 1-Mar" in caplog.text
    assert "1 name(s) at several places, or on a contig that the genome lacks: SHOX" in caplog.text
    assert len(read_region_set(pd.DataFrame({"gene": ["MYC", "TP53"]}), HG19)) == 2
    with pytest.raises(ScanError, match=r"may list genes.*--genes"):
        read_region_set(path, SMALL)
    path.write_text("TP53\nrs123\nrs456\n")
    with pytest.raises(ScanError, match="rs123, rs456 are no genes of hg19"):
        read_region_set(path, HG19)


def test_a_file_replaces_the_packages_genes(gtf):
    starts = {"dl": 100, "Dl": 300, "ensg00000000001": 100, "MT:COI": 700, "HLA-A": 900}
    assert {name: place(name, HG19, gtf)[1] for name in starts} == starts
    for name, message in [("DL", "2 genes named DL"), ("TP53", "genes.gtf has no gene")]:
        with pytest.raises(ScanError, match=message):
            place(name, HG19, gtf)
    gtf.write_text(GTF.replace("101\t200", "11\t200"))
    assert place("dl", HG19, gtf)[1] == 10


def test_genes_of_another_assembly_or_a_wrong_path_are_refused(gtf):
    with pytest.raises(ScanError, match="another assembly"):
        place("dl", {"chr1": 5000, "chr2": 800}, gtf)
    with pytest.raises(ScanError, match="no such gene file"):
        place("chr1", SMALL, "absent.gtf")


def test_a_pipe_serves_both_regions_and_exclude():
    reader, writer = os.pipe()
    os.write(writer, GTF.encode())
    os.close(writer)
    chosen = select_regions(SMALL, "dl+10", "dl", genes=f"/dev/fd/{reader}")
    os.close(reader)
    assert chosen["chr1"].tolist() == [[90, 100], [200, 210]]


@pytest.mark.parametrize(
    "words",
    [
        "scan --model {model} --genome {genome} --out {out}.bed --no-track",
        "score --model {model} --genome {genome} --out {out}.tsv",
        "shape --genome {genome} --out {out}.tsv",
        "export out.zarr --out {out}.bed",
        "evaluate --model {model} --genome {genome} --peaks p.bed",
    ],
    ids=lambda words: words.split()[0],
)
def test_commands_take_a_name_for_its_range(command, scan, genome, tmp_path, words):
    scan()
    (tmp_path / "g.bed").write_text("2\t200\t2000\tAlpha\n")
    (tmp_path / "p.bed").write_text("chr2\t390\t410\n")
    outputs = []
    for out, region in enumerate(["alpha", "chr2:201-2000"]):
        given = words.format(model=REFERENCE_FILE, genome=genome, out=out).split()
        run = command(*given, "--regions", region, "--genes", "g.bed")
        assert run.status == 0, run.err
        files = [*tmp_path.glob(f"{out}.bed"), *tmp_path.glob(f"{out}.tsv")]
        outputs.append(files[0].read_text() if files else run.out)
    assert outputs[0].replace("Alpha", "chr2:201-2000") == outputs[1] != ""


def test_a_store_takes_a_name_and_a_scan_spares_the_gene_file(scan, genome, tmp_path):
    (genes := tmp_path / "g.bed").write_text("2\t200\t1200\tAlpha\n")
    store = scan().store
    np.testing.assert_array_equal(store.track("Alpha", genes=genes), store.track("chr2:201-1200"))
    assert store.frame("Alpha", genes=genes).equals(store.frame("chr2:201-1200"))
    with pytest.raises(ScanError, match="both an output and an input"):
        scanner.scan(genome, model=REFERENCE, genes=genes, out=tmp_path / "g.bw", force=True)
