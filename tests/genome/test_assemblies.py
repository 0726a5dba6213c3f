import logging
from pathlib import Path

import pytest
from browsing import program

from scanner import ScanError
from scanner.genome.assemblies import (
    choose_assembly,
    known_assemblies,
    notice_other_species,
    recognise,
    skipped_contigs,
    ucsc_assembly,
)
from scanner.genome.regions import read_regions

HG19 = {"chr1": 249_250_621, "chr20": 63_025_520, "chrM": 16_571}
HG38 = {"chr1": 248_956_422, "chr20": 64_444_167, "chrM": 16_569}
HG38_REFSEQ = {"NC_000001.11": 248_956_422, "NC_000020.11": 64_444_167, "NC_012920.1": 16_569}
SCAFFOLDS = {f"scaffold_{number}": 200 + number for number in range(70_000)}


@pytest.mark.parametrize(
    "name", ["human.hg18", "human.hg19", "human.hg38", "mouse.mm9", "mouse.mm10"]
)
def test_the_sizes_that_come_with_bedtools_are_recognised(name):
    sizes = Path(program("bedtools")).parents[1] / f"share/bedtools/genomes/{name}.genome"
    if not sizes.exists():
        pytest.skip("this bedtools has no genome files")
    words = sizes.read_text().split()
    lengths = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    assembly = name.split(".")[1]
    assert recognise(lengths) == ucsc_assembly(lengths) == assembly
    repeats = [contig for contig in lengths if "_hap" in contig or contig.endswith("_alt")]
    assert skipped_contigs(lengths, assembly, "primary") == repeats


@pytest.mark.parametrize("assembly", known_assemblies().values(), ids=lambda it: it.name)
def test_each_assembly_is_told_from_the_others_under_any_names(assembly):
    lengths = {f"s{i}": known.length for i, known in enumerate(assembly.chromosomes)}
    assert recognise({**lengths, "extra": 5000}) == assembly.name


@pytest.mark.parametrize(
    "lengths, assembly",
    [
        ({"20": 63_025_520, "plasmid": 5000}, "hg19"),
        ({"my_copy": 63_025_520}, "hg19"),
        ({"CM000663.2": 248_956_422, "plasmid": 5000}, "hg38"),
        ({"chr1": 248_387_328}, "hs1"),
        ({"1": 195_154_279}, "mm39"),
        ({"2L": 23_513_712}, "dm6"),
        ({**HG38, "2L": 23_513_712, "2R": 25_286_936, "3L": 28_110_227}, "hg38"),
        ({"chrM": 16_569}, None),
        ({**SCAFFOLDS, "long": 63_025_520}, None),
        ({**SCAFFOLDS, "a": 230_218, "b": 813_184, "c": 316_620}, None),
    ],
)
def test_one_chromosome_is_enough_but_chance_is_not(lengths, assembly):
    assert recognise(lengths) == assembly


@pytest.mark.parametrize(
    "given, recorded",
    [
        ("GRCh38", "hg38"),
        ("grch38.p14", "hg38"),
        ("HG19", "hg19"),
        ("b37", "hg19"),
        ("T2T-CHM13v2.0", "hs1"),
        ("GRCm38.p6", "mm10"),
        ("BDGP6.46", "dm6"),
        ("myFrog1", "myFrog1"),
        (None, None),
    ],
)
def test_spellings_of_an_assembly(given, recorded):
    assert choose_assembly(given, {"a": 500}) == recorded


def test_an_assembly_that_the_lengths_contradict_gets_a_notice(caplog):
    assert choose_assembly(None, HG19) == choose_assembly("GRCh37", HG19) == "hg19"
    assert caplog.messages == []
    assert choose_assembly("GRCh38", HG19) == "hg38"
    assert "lengths are those of hg19" in caplog.text


def test_alternates_are_left_out_in_every_naming(caplog):
    primary = ["1", "chr1_KI270706v1_random", "KI270706.1", "NT_187361.1", "HSCHRUN_RANDOM_102"]
    alternates = [
        *("chr10_KI270825v1_alt", "KI270825.1", "HSCHR10_1_CTG4", "CHR_HSCHR10_1_CTG4"),
        *("chr9_MU273366v1_fix", "MU273366.1", "NW_025791789.1", "HG1206_PATCH"),
        *("chrUn_JTFH01000001v1_decoy", "HLA-A*01:01:01:01"),
    ]
    lengths = dict.fromkeys(primary + alternates, 1000)
    assert skipped_contigs(lengths, "GRCh38", "all") == []
    assert skipped_contigs(lengths, None, "primary") == []
    assert caplog.messages == []
    assert skipped_contigs(lengths, "GRCh38", "primary") == alternates
    assert "leaving out 10 " in caplog.text


@pytest.mark.parametrize(
    "typed, lengths, contig",
    [
        ("NC_000020.11", HG38, "chr20"),
        ("CM000663.2", HG38, "chr1"),
        ("chr20", HG38_REFSEQ, "NC_000020.11"),
        ("MT", HG38_REFSEQ, "NC_012920.1"),
        ("KI270706.1", {"chr1_KI270706v1_random": 175_055}, "chr1_KI270706v1_random"),
        ("chrUn_gl000211", {"GL000211.1": 166_566}, "GL000211.1"),
        ("chrM", {"mitochondrion_genome": 19_524}, "mitochondrion_genome"),
    ],
)
def test_ucsc_ensembl_refseq_and_genbank_names_are_aliases(typed, lengths, contig):
    assert list(read_regions(typed, lengths)) == [contig]


def test_an_accession_of_another_assembly_is_no_alias():
    with pytest.raises(ScanError, match=r"names NC_000020\.11, but the genome has chr1"):
        read_regions("NC_000020.11", HG19)


def test_a_mismatch_names_the_assemblies_that_would_fit():
    with pytest.raises(ScanError, match=r"63,025,520 bp.*is hg19, and it would fit hg38 or hs1$"):
        read_regions("20:64,000,001-64,000,100", HG19)
    with pytest.raises(ScanError, match=r"The genome is hg19$"):
        read_regions("20:94,000,001-94,000,100", HG19)


@pytest.mark.parametrize(
    "assembly, trained_on, notice",
    [
        ("GRCh38", "hg19", None),
        ("mm10", None, None),
        ("GRCm39", "hg19", "may not hold in Mus musculus"),
        (None, "hg19", "species is not recognised"),
        ("myFrog1", "hg19", "species is not recognised"),
    ],
)
def test_the_calibration_notice(caplog, assembly, trained_on, notice):
    with caplog.at_level(logging.INFO, "scanner"):
        notice_other_species(assembly, [{"name": "CTCF", "assembly": trained_on}])
    assert notice in caplog.text if notice else caplog.messages == []


def test_the_calibration_notice_covers_every_model(caplog):
    notice_other_species("mm10", [{"name": name, "assembly": "hg19"} for name in ("CTCF", "REST")])
    assert len(caplog.messages) == 1 and "of CTCF, REST is for Homo sapiens" in caplog.text


@pytest.mark.parametrize(
    "lengths, assembly",
    [
        (HG38_REFSEQ, "hg38"),
        ({"1": 249_250_621, "MT": 16_569}, "hg19"),
        ({"my_copy": 63_025_520}, None),
        ({**HG19, "chr20": 63_025_999}, None),
        ({"Chr1": 30_427_671}, None),
    ],
)
def test_ucsc_shows_only_what_it_has_under_names_that_it_knows(lengths, assembly):
    assert ucsc_assembly(lengths) == assembly


def test_a_scan_records_the_usual_name_and_keeps_it(scan):
    assert scan(assembly="GRCh37").store.record["assembly"] == "hg19"
    assert scan().store.record["assembly"] == "hg19"
