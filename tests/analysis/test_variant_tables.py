"""Variants as other tools write them. The same variants in a plain VCF are the reference."""

import contextlib
import io
import random

import numpy as np
import pandas as pd
import pysam
import pysam.bcftools
import pytest
from helpers import random_sequence, write_fasta
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import scanner
from scanner import ScanError
from scanner.genome.contig_names import match_names
from scanner.models.weight_matrix import matrix_model

BASES = random_sequence(3000, seed=8)
MODEL = matrix_model("site", np.random.default_rng(0).normal(size=(8, 4)), mu=0)
RELEASED = ["chrom", "pos", "id", "ref", "alt", "tf", "ref_score", "alt_score", "delta", "status"]
ADDED = ["ref_probability", "alt_probability", "percentile"]
COMPARED = ["pos", "ref", "alt", "ref_score", "alt_score", "delta", "status"]
VCF = "##fileformat=VCFv4.2\n{}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
TRANSITION, COMPLEMENT = str.maketrans("ACGT", "GTAC"), str.maketrans("ACGT", "TGCA")


def snv(pos):
    return pos, BASES[pos - 1], BASES[pos - 1].translate(TRANSITION)


SNVS = [*map(snv, (401, 502, 603, 704))]
DELETION = 900, BASES[899:902], BASES[899]
INSERTION = 950, BASES[949], BASES[949] + 2 * BASES[950].translate(TRANSITION)


def table(header, row, variants=SNVS, separator="\t"):
    """In `row`, x and y are the alleles, with REF first in every other row."""
    lines = [header] if header else []
    for n, (pos, ref, alt) in enumerate(variants):
        x, y = (alt, ref) if n % 2 else (ref, alt)
        places = {"pos": pos, "pos0": pos - 1, "end": pos + len(ref) - 1, "n": n + 1}
        lines.append(row.format(ref=ref, alt=alt, x=x, y=y, low=x.lower(), **places))
    return "".join(line.replace(" ", separator) + "\n" for line in lines)


def plain_vcf(variants):
    return VCF.format("") + table("", "1 {pos} . {ref} {alt} . . .", variants)


@pytest.fixture(scope="module")
def score(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    contigs = {"chr1": BASES, "chrX": BASES, "chrM": BASES[::-1]}
    genome = write_fasta(folder / "genome.fa", contigs)

    def run(content, name="variants", **options):
        if isinstance(content, str | bytes):
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
            content = folder / name
        return scanner.score_variants(genome, content, model=MODEL, workers=1, **options)

    return run


def assert_as_vcf(score, found, variants=SNVS):
    expected = score(plain_vcf(variants))
    assert set(expected.status) == {"ok"}
    pd.testing.assert_frame_equal(found[COMPARED], expected[COMPARED], check_exact=True)


WITH_EFFECT_ALLELE_X = {
    "GWAS-SSF": (
        "chromosome base_pair_location effect_allele other_allele beta rsid ref_allele",
        "1 {pos} {x} {y} 0.1 rs{n} EA",
    ),
    "harmonised": (
        "hm_variant_id hm_rsid hm_chrom hm_pos hm_other_allele hm_effect_allele chromosome "
        "base_pair_location effect_allele other_allele",
        "NA rs{n} 1 {pos} {y} {x} 1 77 {y} {x}",
    ),
    "PGS": (
        "#genome_build=GRCh38\nrsID chr_name chr_position effect_allele other_allele hm_chr hm_pos",
        "rs{n} 1 77 {x} {y} 1 {pos}",
    ),
    "assoc": (" CHR SNP BP A1 F_A F_U A2 CHISQ P OR", " 1 rs{n} {pos} {x} 0.1 0 {y} 1 0.3 NA"),
    "glm": ("#CHROM POS ID REF ALT A1 TEST P", "1 {pos} rs{n} {y} {x} {x} ADD 0.1"),
    "glm, A1 is REF": ("#CHROM POS ID REF ALT A1 TEST P", "1 {pos} rs{n} {x} {y} {x} ADD 0.1"),
    "linear": ("CHR SNP BP A1 TEST P", "1 1:{pos}:{ref}:{alt} {pos} {x} ADD 0.1"),
    "bim": ("", "1 rs{n} 0 {pos} {x} {y}"),
    "METAL": ("MarkerName Allele1 Allele2 Effect StdErr Direction", "1:{pos} {low} {y} 1 1 +-"),
    "BOLT-LMM": ("SNP CHR BP GENPOS ALLELE1 ALLELE0 A1FREQ", "rs{n} 1 {pos} 0 {x} {y} 0.1"),
    "REGENIE": ("CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ", "1 {pos} rs{n} {y} {x} 0.1"),
    "SAIGE": ("CHR POS MarkerID Allele1 Allele2 AC_Allele2", "1 {pos} rs{n} {y} {x} 9"),
    "GEMMA": ("chr rs ps n_miss allele1 allele0", "1 rs{n} {pos} 0 {x} {y}"),
    "SNPTEST": ("rsid chromosome position alleleA alleleB", "rs{n} 1 {pos} {y} {x}"),
    "GWAMA": ("rs_number reference_allele other_allele", "chr1:{pos} {x} {y}"),
    "PGC": ("##contig=<ID=1>\nCHROM ID POS A1 A2", "1 rs{n} {pos} {x} {y}"),
    "eQTLGen": ("SNPChr SNPPos AssessedAllele OtherAllele GeneChr", "1 {pos} {x} {y} 2"),
    "remarks": ("Chr Position(cM) Position(GRCh37) EA(risk) NEA", "1 0.5 {pos} {x} {y}"),
    "one cell": ("SNP Chr Position EA/NEA OR", "rs{n} 1 {pos} {x}/{y} 1.1"),
    "DIAGRAM": ("Chr:Position Allele1 Allele2 StdErr", "1:{pos} {x} {y} 0.1"),
    "TwoSampleMR": (
        "chr.exposure pos.exposure effect_allele.exposure other_allele.exposure",
        "1 {pos} {x} {y}",
    ),
    "PRS-CS": ("", "1 rs{n} {pos} {x} {y} -1.2e-04"),
    "any": ("Position_hg19 EA NEA Chr", "{pos} {x} {y} chr1"),
}
WITHOUT_EFFECT_ALLELE = {
    "BED": ("", "chr1 {pos0} {end} {x} {y} v{n}"),
    "BED with names": ("track name=x", "chr1 {pos0} {end} {n} {ref} {alt}"),
    "BED6": ("", "chr1 {pos0} {end} v{n} 0 + {ref} {alt}"),
    "titled BED": ("#chrom start end ref alt", "chr1 {pos0} {end} {ref} {alt}"),
    "ANNOVAR": ("", "1 {pos} {end} {ref} {alt} a comment"),
    "multianno": ("Chr Start End Ref Alt Location", "1 {pos} {end} {ref} {alt} exonic"),
    "VEP": ("", "1 {pos} {end} {ref}/{alt} +"),
    "ChromBPNet": ("", "chr1 {pos} {x} {y} rs{n}"),
    "titled ChromBPNet": ("chr pos allele1 allele2 variant_id", "chr1 {pos} {x} {y} rs{n}"),
    "from 0": ("CHR POS0 REF ALT", "chr1 {pos0} {ref} {alt}"),
    "said to be from 0": ("chr position(0-based) ref alt", "chr1 {pos0} {ref} {alt}"),
    "BED with joined alleles": ("", "chr1 {pos0} {end} rs{n} {ref}/{alt}"),
    "ICGC": (
        "chromosome chromosome_start chromosome_end reference_genome_allele mutated_to_allele",
        "1 {pos} {end} {ref} {alt}",
    ),
    "numeric ids": ("", "1 {pos} 88888{n} {ref} {alt}"),
    "ids first": ("", "rs{n} 1 {pos} {x} {y}"),
    "titled twice": ("chr chrom pos ref alt", "1 chr1 {pos} {ref} {alt}"),
    "GTEx": ("gene_id variant_id tss_distance", "ENSG1 chr1_{pos}_{ref}_{alt}_b38 -5"),
    "gnomAD": ("", "1-{pos}-{ref}-{alt}"),
    "titled ids": ("variant", "1:{pos}:{x}:{y}"),
    "R": ('"alt" "ref" "pos" "chr"', '"{n}" "{alt}" "{ref}" {pos} 1'),
    "pandas": (" chrom pos ref alt", "{n} 1 {pos}.0 {ref} {alt}"),
}
LAYOUTS = WITH_EFFECT_ALLELE_X | WITHOUT_EFFECT_ALLELE


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_scores_as_the_vcf_does(score, name):
    separators = {"assoc": ["   "], "BED with names": " ", "pandas": "\t,"}.get(name, "\t ,;")
    for separator in separators:
        found = score(table(*LAYOUTS[name], separator=separator))
        assert_as_vcf(score, found)
        if name in WITH_EFFECT_ALLELE_X:
            assert list(found) == [*RELEASED, "effect_allele", *ADDED]
            assert list(found.effect_allele) == [it[1 + n % 2] for n, it in enumerate(SNVS)]
        else:
            assert list(found) == [*RELEASED, *ADDED]


@pytest.mark.parametrize(
    ("header", "row", "effect"),
    [
        ("SNP CHR BP A1 A2 FRQ", "rs{n} 1 {pos} {ref} {alt} 0.1", "{alt}"),  # MungeSumstats
        ("SNP CHR BP A1 A2 FRQ", "rs{n} 1 {pos} {x} {y} 0.1", "{x}"),
        ("SNP CHR BP A1 A2 A1FREQ", "rs{n} 1 {pos} {ref} {alt} 0.1", "{ref}"),
        ("CHR SNP BP A1 A2 FRQ", "1 rs{n} {pos} {ref} {alt} 0.1", "{ref}"),
        ("chr pos ref alt beta_meta", "1 {pos} {ref} {alt} 0.1", "{alt}"),
    ],
)
def test_the_effect_allele_follows_the_header_and_the_genome(score, header, row, effect):
    variants = [*map(snv, range(400, 430))]
    found = score(table(header, row, variants))
    assert_as_vcf(score, found, variants)
    assert list(found.effect_allele) == table("", effect, variants).split()


def test_the_gwas_catalogs_associations_are_named(score):
    with pytest.raises(ScanError, match=r"GWAS Catalog's associations.*other_allele"):
        score("CHR_ID,CHR_POS,STRONGEST SNP-RISK ALLELE,SNPS\n1,401,rs1-G,rs1\n")


@pytest.mark.parametrize("name", ["GWAS-SSF", "bim", "BED", "GTEx"])
def test_a_data_frame_scores_as_its_file_does(score, name):
    header, row = LAYOUTS[name]
    text = table(header, row)
    frame = pd.read_csv(io.StringIO(text), sep="\t", header=0 if header else None)
    pd.testing.assert_frame_equal(score(frame), score(text))


def test_a_data_frame_may_have_gaps_an_index_or_no_rows(score):
    frame = pd.DataFrame(SNVS, columns=["pos", "ref", "alt"]).assign(chrom=1)
    assert_as_vcf(score, score(frame.set_index(["chrom", "pos"])))
    assert_as_vcf(score, score(score(frame)))
    assert list(score(frame.reindex(range(5))).status) == ["ok"] * 4 + ["no_position"]
    assert list(score(frame[:0])) == [*RELEASED, *ADDED]
    with pytest.raises(ScanError, match="the data frame has no two columns that name alleles"):
        score(frame.drop(columns="alt"))


@pytest.mark.parametrize(
    ("header", "deletion", "insertion"),
    [
        ("", "1 901 902 {} -", "1 950 950 - {}"),
        ("", "1 900 902 {} -", "1 950 950 - {}"),
        ("", "1 901 902 {}/- +", "1 951 950 -/{} +"),
        (
            "Chromosome Start_Position End_Position Reference_Allele Tumor_Seq_Allele2",
            "1 901 902 {} -",
            "1 950 951 - {}",
        ),
    ],
    ids=["ANNOVAR", "BED", "VEP", "MAF"],
)
def test_a_dash_is_an_empty_allele(score, header, deletion, insertion):
    text = f"{header}\n{deletion.format(DELETION[1][1:])}\n{insertion.format(INSERTION[2][1:])}\n"
    assert_as_vcf(score, score(text.replace(" ", "\t")), [DELETION, INSERTION])


def test_where_both_alleles_fit_only_evidence_decides(score):
    header, variants = "chr pos a1 a2 id", [*map(snv, range(300, 325)), INSERTION, DELETION]
    mixed = score(table(header, "1 {pos} {x} {y} .", variants))
    assert list(mixed.status[-2:]) == ["ok", "ambiguous_ref"]
    assert score(table(header, "1 {pos} {alt} {ref} .", [DELETION])).status[0] == "ambiguous_ref"
    for alleles in ("{ref} {alt} .", "{alt} {ref} .", "{x} {y} 1:{pos}_{ref}_{alt}"):
        assert_as_vcf(score, score(table(header, "1 {pos} " + alleles, variants)), variants)


def test_rows_that_cannot_be_scored_say_why_and_no_strand_is_flipped(score):
    pos, ref, alt = SNVS[0]
    rows = {
        f"1 a 0 {pos} {alt.translate(COMPLEMENT)} {ref.translate(COMPLEMENT)}": "ref_mismatch",
        f"#VALUE! f 0 {pos} {alt} {ref}": "unknown_contig",
        f"1 b 0 {pos} 0 {ref}": "no_alt",
        f"1 c 0 {pos} I D": "bad_allele",
        f"0 d 0 0 {alt} {ref}": "no_position",
        f"1 e 0 -{pos} {alt} {ref}": "no_position",
    }
    found = score("\n".join(rows) + "\n" + table(*LAYOUTS["bim"], separator=" "))
    assert list(found.status) == [*rows.values(), *["ok"] * 4]


@pytest.mark.parametrize("size", [12, 40, 3000])
def test_another_assembly_is_refused_though_half_of_it_fits(score, size):
    rng = random.Random(size)
    moved = [(pos + 57, *snv(pos)[1:]) for pos in rng.choices(range(100, 2800), k=size)]
    for name in ("GWAS-SSF", "bim"):
        with pytest.raises(ScanError, match=r"both alleles differ .* another assembly"):
            score(table(*LAYOUTS[name], moved))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table("chr pos ref alt", "1 {pos} {alt} {ref}"), "swapped .* call them allele1"),
        (table("chr pos a1 a2", "1 {pos} {x} {y}", SNVS[:1]).translate(COMPLEMENT), "minus strand"),
        (table("SNP A1 A2 Z N", "rs{n} {x} {y} 1 9"), "LDSC.* add the columns chrom and pos"),
        (table("CHR SNP BP A1 P", "1 rs{n} {pos} {x} 0.1"), "one allele.* give the .bim"),
        (table("chr start ref alt", "1 {pos} {ref} {alt}"), "from 0, as in BED, or from 1"),
        (table("chr pos_b37 pos_b38 ref alt", "1 {pos} 7 {ref} {alt}"), "posb37, posb38"),
        (table("", "1 {pos0} {pos} peak{n} 0 +"), "looks like BED, but has no alleles"),
        (table("", "rs{n}"), "rs numbers, which are not looked up"),
        (table("", "1 rs{n} 0 {pos} {x} {y} {x} {x}"), "no VCF, BCF or known table"),
        (table("", "1 {pos} {pos} {ref}/{alt} -"), "line 1: strands are never flipped"),
        (table("chr pos ref alt", "1 {pos} {ref} {alt}") + "1\t2.5E+07\tA\tC\n", "line 6: '2.5E"),
        (table("chr pos ref alt", "1 {pos} {ref} {alt}") + "1\t7\n", "line 6: too few columns"),
        (table(*LAYOUTS["REGENIE"])[:-5], "line 5: the file ends in the middle"),
        (table("chr pos ref alt", "1 NA {ref} {alt}"), "gives no variant a chromosome"),
        (b"\x6c\x1b\x01\x00\xff", r"PLINK's binary \.bed; give the \.bim"),
    ],
    ids=lambda it: it[:20],
)
def test_a_refusal_names_the_cause(score, text, message):
    with pytest.raises(ScanError, match=message):
        score(text)


def plink_vcf(length=705, meta="##source=PLINKv1.90\n", info="PR"):
    meta += f"##contig=<ID=1,length={length}>\n"
    return VCF.format(meta) + table("", "1 {pos} v{n} {x} {y} . . " + info)


def test_the_genome_decides_the_provisional_refs_of_plink(score, tmp_path):
    declared = '##INFO=<ID=PR,Number=0,Type=Flag,Description="Provisional reference allele">\n'
    (tmp_path / "in.vcf").write_text(plink_vcf(meta=declared))
    words = "-Ob", "-o", str(tmp_path / "in.bcf"), str(tmp_path / "in.vcf")
    pysam.bcftools.view(*words, catch_stdout=False)
    for form in (plink_vcf(), plink_vcf(2**31 - 1, meta=""), tmp_path / "in.bcf"):
        assert_as_vcf(score, found := score(form))
    assert_as_vcf(score, score(table("#CHROM POS ID REF ALT", "1 {pos} . {x} {y}"), "a.pvar"))

    with pysam.VariantFile(score(plink_vcf(meta=declared), out=tmp_path / "out.vcf")) as file:
        written = [(it.ref, it.info["TFBS_site_DELTA"][0]) for it in file]
    assert [ref for ref, _ in written] == [it[1 + n % 2] for n, it in enumerate(SNVS)]
    assert [delta for _, delta in written] == pytest.approx(found.delta * [1, -1, 1, -1], abs=1e-5)

    other_meaning = declared.replace("Provisional reference allele", "Precious")
    for text in (plink_vcf(info="."), plink_vcf(3000, other_meaning)):
        assert list(score(text).status) == ["ok", "ref_mismatch"] * 2
    for text in (plink_vcf(3002), plink_vcf(meta="", info=".")):
        with pytest.raises(ScanError, match="declares 1 as"):
            score(text)


def test_a_table_becomes_a_vcf_that_htslib_reads(score, tmp_path):
    text = table(*LAYOUTS["GWAS-SSF"])
    with pysam.VariantFile(score(text, out=tmp_path / "out.vcf")) as file:
        written = [
            (it.ref, it.info["TFBS_EFFECT_ALLELE"], *it.info["TFBS_site_DELTA"]) for it in file
        ]
    for found, row in zip(written, score(text).itertuples(), strict=True):
        assert found == (row.ref, row.effect_allele, pytest.approx(row.delta, abs=1e-5))


def test_chromosome_codes_are_those_of_human_and_of_the_format(score):
    hg19 = {"chrX": 155_270_560, "chrY": 59_373_566, "chrM": 16_571}
    codes = {"23": "chrX", "24": "chrY", "25": "chrX", "26": "chrM", "XY": "chrX", "chr23": "chrX"}
    assert match_names(codes, hg19, "x") == codes
    with pytest.raises(ScanError, match="names 23"):
        match_names(["23"], {"chrX": 171_031_299}, "mouse")
    assert_as_vcf(score, score(table("", "25 . 0 {pos} {x} {y}"), assembly="hg38"))
    on_m = [(pos, BASES[-pos], BASES[-pos].translate(TRANSITION)) for pos in range(100, 130)]
    header, row = LAYOUTS["GWAS-SSF"]
    assert set(score(table(header, "25" + row[1:], on_m), assembly="hg38").status) == {"ok"}


_PIECES = [
    *'\t\n ,;"#-./:_0A',
    "NA",
    "1e3",
    "9" * 30,
    "\xe9",
    "pos",
    "ref",
    "<DEL>",
    "PR",
    "\r",
    "",
]
_SEEDS = [table(*it, [*SNVS[:2], DELETION]) for it in LAYOUTS.values()] + [plink_vcf()]


@settings(max_examples=200, derandomize=True, deadline=None, suppress_health_check=[*HealthCheck])
@given(
    st.sampled_from(_SEEDS),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 6), st.sampled_from(_PIECES)), max_size=4),
    st.sampled_from(["tsv", "vcf"]),
)
def test_damaged_files_give_the_genomes_refs_or_a_clear_error(score, tmp_path, text, edits, form):
    for share, length, piece in edits:
        at = int(share * len(text))
        text = text[:at] + piece + text[at + length :]
    with contextlib.suppress(ScanError):
        if form == "vcf":
            score(text, out=tmp_path / "out.vcf", force=True)
        for row in score(text).query("status == 'ok'").itertuples():
            assert BASES.startswith(row.ref.upper(), row.pos - 1)
