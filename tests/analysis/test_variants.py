import gzip
import os
import random
import threading

import numpy as np
import pandas as pd
import pysam
import pysam.bcftools
import pytest
import reference
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, planted, random_model, write_fasta

import scanner
from scanner import ScanError
from scanner.analysis.variants import alleles, effects
from scanner.core.bases import encode
from scanner.core.scores import probability
from scanner.engines.base import create_engine
from scanner.formats import vcf as reader
from scanner.genome.references import open_genome
from scanner.models.weight_matrix import matrix_model

_PLANTED = planted(3000, {400: CTCF_SITE}, seed=5)
REPEAT = 1000  # where 300 CAs begin
GAP = 2000
BASES = _PLANTED[:999] + "G" + "CA" * 300 + "T" + _PLANTED[1601:GAP] + "N" + _PLANTED[GAP + 1 :]
HEADER = "##fileformat=VCFv4.2\n{}#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
DECLARED = "##contig=<ID=chr1,length=3000>\n"
SCORES = ["ref_score", "alt_score", "delta"]
ADDED = ["ref_probability", "alt_probability", "percentile"]


def other(bases):
    return bases.translate(str.maketrans("ACGT", "CATG"))


def at(start, length=1, alt=None):
    ref = BASES[start : start + length]
    return "chr1", start + 1, ref, other(ref) if alt is None else alt


def vcf_text(variants, meta=""):
    lines = (f"{chrom}\t{pos}\t.\t{ref}\t{alt}\t.\t.\t.\n" for chrom, pos, ref, alt in variants)
    return HEADER.format(meta) + "".join(lines)


@pytest.fixture
def genome(tmp_path):
    return write_fasta(tmp_path / "genome.fa", {"chr1": BASES, "chrM": BASES[:500]})


@pytest.fixture
def score(tmp_path, genome):
    def run(variants, meta="", **options):
        content = variants if isinstance(variants, bytes) else vcf_text(variants, meta).encode()
        (tmp_path / "in.vcf").write_bytes(content)
        options = {"model": REFERENCE, "workers": 1, **options}
        return scanner.score_variants(genome, vcf=tmp_path / "in.vcf", **options)

    return run


def mean_logit(start, ref, allele):
    """Scan the edited contig around the allele, a window at a time."""
    edited = BASES[:start] + allele + BASES[start + len(ref) :]
    covering = edited[start - 100 : start + len(allele) + 100]
    strands = covering, reference.reverse_complement(covering)
    return np.mean([reference.logits(REFERENCE.tensors, strand) for strand in strands])


def test_scores_are_those_of_the_edited_sequence(score):
    variants = [
        at(400),
        at(398, 3),
        at(395, 4, "TT"),
        at(REPEAT - 1, 1, "GCA"),
        at(REPEAT - 1, 131, "G"),
    ]
    table = score(variants)
    for (_, pos, ref, alt), row in zip(variants, table.itertuples(), strict=True):
        before, after = (mean_logit(pos - 1, ref, allele) for allele in (ref, alt))
        assert row.delta == pytest.approx(after - before, abs=1e-4)
        expected = reference.sigmoid(np.array([before, after]))
        assert [row.ref_score, row.alt_score] == pytest.approx(expected, rel=1e-4)
    assert table.delta[1] < -1


def test_normalising_agrees_with_bcftools(tmp_path):
    rng = random.Random(1)

    def letters(most):
        return "".join(rng.choices("AC", k=rng.randint(0, most)))

    bases = "GT" + "".join((letters(4) or "G") * rng.choice([1, 2, 5, 90]) for _ in range(60))
    genome = write_fasta(tmp_path / "repeats.fa", {"r": bases})
    variants = []
    for start in sorted(rng.choices(range(2, len(bases) - 20), k=1500)):
        ref = bases[start : start + rng.randint(1, 9)]
        cut, end = sorted(rng.choices(range(len(ref) + 1), k=2))
        alt = ref[:cut] + rng.choice(["", letters(3), ref[cut:end] * 2]) + ref[end:]
        if alt and alt != ref:
            variants.append(("r", start + 1, ref, alt))
    (tmp_path / "in.vcf").write_text(vcf_text(variants, "##contig=<ID=r>\n"))
    lines = pysam.bcftools.norm("-f", str(genome), str(tmp_path / "in.vcf")).splitlines()
    rows = [line.split("\t") for line in lines if line[0] != "#"]
    expected = [(int(row[1]) - 1, *map(alleles.to_codes, row[3:5])) for row in rows]
    contig = alleles.Contig(open_genome(genome), "r")
    found = [
        alleles.normalise(contig, pos - 1, *map(alleles.to_codes, pair))
        for _, pos, *pair in variants
    ]
    assert sorted(found) == sorted(expected)
    assert max(given[1] - start for given, (start, *_) in zip(variants, found, strict=True)) > 200


def test_every_spelling_scores_the_same_and_keeps_its_row(score):
    spellings = [
        at(REPEAT - 1, 3, "G"),
        at(REPEAT + 597, 3, "A"),
        at(REPEAT + 598, 3, "T"),
        ("1", REPEAT + 301, "cacac", "cac"),
    ]
    table = score(spellings)
    assert len(table[SCORES].drop_duplicates()) == 1
    assert set(table.status) == {"ok"}
    assert list(table[["chrom", "pos", "ref", "alt"]].itertuples(index=False)) == spellings


def test_no_bit_depends_on_order_neighbours_or_workers(score, monkeypatch):
    rng = random.Random(2)
    variants = [at(rng.randrange(200, 2900), rng.randint(1, 90), "G") for _ in range(150)]
    variants += [("chrM", *at(start)[1:]) for start in (150, 390)]
    models = [REFERENCE, random_model(1, filters=16)]
    together = score(variants, model=models)
    monkeypatch.setattr(reader, "_RECORDS_AT_ONCE", 3)
    monkeypatch.setattr(effects, "_ROWS_AT_ONCE", 2)
    apart = score(variants[::-1], model=models[::-1], workers=3)[::-1]
    pd.testing.assert_frame_equal(together, apart.reset_index(drop=True), check_exact=True)
    assert list(together.tf[:3]) == ["ref", "random", "ref"]


def test_the_reference_is_scored_to_the_bit_as_in_a_scan(score):
    engine, starts = create_engine("auto", REFERENCE), [*range(100, 200), *range(357, 2900, 163)]
    logits = engine.base_logits(encode(BASES + "N" * 40))
    covering = np.concatenate([logits[start - 50 : start + 51] for start in starts])
    expected = probability(engine.pooled(covering, np.arange(len(starts)) * 101))
    np.testing.assert_array_equal(score([at(start) for start in starts]).ref_score, expected)


def test_a_matrix_compares_the_best_sites(score):
    weights = np.array([[2.0 * (base == wanted) for base in "ACGT"] for wanted in CTCF_SITE[:18]])
    model = matrix_model("site", weights, mu=-36)
    alone = score([at(391), at(408), at(GAP - 18), at(GAP - 17)], model=model)
    assert alone.ref_score[:2].tolist() == [0.5, 0.5]
    assert alone.delta[:2].tolist() == [-2, -2]
    assert list(alone.status[2:]) == ["ok", "near_gap"]
    assert score([at(391), at(408)], model=[REFERENCE, model]).delta[1::2].tolist() == [-2, -2]
    assert score([at(390), at(409)], model=[REFERENCE, model]).ref_score[1::2].max() < 0.01


def test_each_allele_has_a_row_and_a_reason(score, caplog):
    cases = [
        (at(99), "near_contig_end"),
        (at(100), "ok"),
        (at(2899), "ok"),
        (at(2900), "near_contig_end"),
        (at(0, 2, BASES[1]), "near_contig_end"),
        (("chr1", 0, "N", "A"), "near_contig_end"),
        (at(GAP - 101), "ok"),
        (at(GAP - 100), "near_gap"),
        (at(GAP + 100), "near_gap"),
        (at(GAP + 101), "ok"),
        (("chr1", GAP + 1, "A", "C"), "near_gap"),
        (at(GAP - 200, 400, "A"), "near_gap"),
        (at(400, 1, "*"), "spanning_deletion"),
        (("chr1", 401, "N", "<DEL>"), "symbolic_allele"),
        (at(400, 1, "G]chr2:5]"), "symbolic_allele"),
        (at(400, 1, "."), "no_alt"),
        (at(400, 1, "-"), "bad_allele"),
        (("chr1", 401, "-", "A"), "bad_allele"),
        (at(400, 1, "R"), "ambiguous_allele"),
        (at(400, 1, BASES[400]), "same_as_ref"),
        (("chr1", 401, other(BASES[400]), BASES[400]), "ref_mismatch"),
        (("chr1", 3001, "A", "C"), "past_contig_end"),
        (("chr9", 401, "A", "C"), "unknown_contig"),
        (("MT", 401, *at(400)[2:]), "other_mitochondrion"),
    ]
    table = score([variant for variant, _ in cases], "##contig=<ID=MT,length=498>\n")
    assert list(table.status) == [status for _, status in cases]
    assert all(table[column].notna().equals(table.status == "ok") for column in SCORES)
    for notice in ("chr1:3,001, but chr1 is 3,000 bp", "REF differs", "leaving out chr9"):
        assert notice in caplog.text


def test_another_assembly_is_refused_before_any_scoring(score, tmp_path, monkeypatch):
    monkeypatch.setattr(effects, "_allele_logits", None)
    shifted = [("chr1", start, *at(start)[2:]) for start in range(200, 900)] * 2
    for variants, meta, message in [
        ([*shifted, ("chr1", "never read", "A", "C")], "", "REF differs .* line 3.* another assem"),
        ([("chr1", *at(n)[1::2], BASES[n]) for n in range(200, 209)], "", "REF and ALT swapped"),
        (shifted[:20], "", "REF differs from the genome in .* of 20 variants.*count from 0"),
        ([at(400)], "##contig=<ID=chr1,length=3500>\n", "3,500 bp, but chr1 is 3,000 bp long"),
        ([("chr1", 9000, "A", "C")], "", "chr1:9,000, but chr1 is 3,000 bp long; is it from"),
        ([("II", 400, "A", "C")], "", "names II, but the genome has chr1"),
    ]:
        with pytest.raises(ScanError, match=message):
            score(variants, meta, out=tmp_path / "out.tsv")
        assert not list(tmp_path.glob("*out.tsv"))


def wrong(start):
    return "chr1", start + 1, other(BASES[start]), other(other(BASES[start]))


@pytest.mark.parametrize("right, differing", [(0, 1), (1, 2), (1, 3), (3, 4), (4, 5)])
def test_a_file_of_mostly_wrong_refs_is_refused_however_short(score, right, differing):
    variants = [*map(at, range(300, 300 + right)), *map(wrong, range(400, 400 + differing))]
    with pytest.raises(ScanError, match=r"REF differs .* another assembly"):
        score(variants)


@pytest.mark.parametrize("right", [1, 2, 30])
def test_one_wrong_ref_among_right_ones_is_only_flagged(score, right):
    table = score([wrong(400), *map(at, range(300, 300 + right))])
    assert list(table.status) == ["ref_mismatch", *["ok"] * right]


@pytest.mark.parametrize("format", ["tsv", "vcf"])
def test_no_row_is_piped_from_a_file_that_only_starts_well(score, monkeypatch, capsys, format):
    monkeypatch.setattr(reader, "_RECORDS_AT_ONCE", 3)
    monkeypatch.setattr("scanner.formats.tsv._HELD_AT_ONCE", 100)
    start = [*map(at, range(300, 330))]
    with pytest.raises(ScanError, match="another assembly"):
        score([*start, *map(wrong, range(400, 440))], out="-", format=format)
    assert capsys.readouterr().out == ""
    score(start, out="-", format=format)
    assert capsys.readouterr().out.count("\nchr1\t") == 30


def test_a_header_is_understood_with_its_fields_in_any_order(score, tmp_path):
    earlier = '##INFO=<Number=A,Description="a \\"b\\", c>",Type=String,ID=TFBS_STATUS>\n'
    another = '##INFO=<Description="not,ID=TFBS_ref_REF,",ID=X,Number=1,Type=String>\n'
    text = score([at(400)], earlier + another, out=tmp_path / "out.vcf").read_text()
    assert text.count("ID=TFBS_STATUS") == 1 and another in text
    with pytest.raises(ScanError, match="3,500 bp"):
        score([at(400)], '##contig=<note="x,length=3000",length=3500,ID=chr1>\n')


SOME = [at(400, 1, f"{other(BASES[400])},*,{BASES[400]}TT"), at(700), at(5), at(300, 1, ".")]


def test_saved_forms_score_alike(score, tmp_path):
    text = vcf_text(SOME, DECLARED)
    (tmp_path / "plain.vcf").write_text(text)
    forms = [
        gzip.compress(text.encode()),
        ("\ufeff" + text.replace("\n", "\t\r\n\r\n")).encode(),
        text.replace("\t", " ").rstrip().encode(),
        text.replace(SOME[0][3], f'"{SOME[0][3]}"').encode(),
        "".join("\t".join(line.split()[:5]) + "\n" for line in text.splitlines()[3:]).encode(),
    ]
    for kind in "zbu":
        words = f"-O{kind}", "-o", str(tmp_path / "made"), str(tmp_path / "plain.vcf")
        pysam.bcftools.view(*words, catch_stdout=False)
        forms.append((tmp_path / "made").read_bytes())
    clean = score(text.encode())
    assert len(clean) == 6
    for form in forms:
        pd.testing.assert_frame_equal(score(form), clean)
    for whole in forms[-3:-1]:
        with pytest.raises(ScanError, match="cut short"):
            score(whole[:-28])
    assert score([]).dtypes.equals(clean.dtypes)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b">chr1\nACGT\n", "looks like FASTA"),
        (vcf_text(SOME).encode("utf-16-le"), "UTF-16"),
        (b"##fileformat=VCFv4.2\nchr1\t400\t401\n", "line 2: expected a VCF's CHROM"),
        (vcf_text([("chr1", 400, "1", "2")]).encode(), "line 3 has '1' and '2'"),
        (b"##fileformat=VCFv4.2\n#CHROM\tPOS\tREF\tALT\tID\n", "line 2: a VCF's columns must"),
        (vcf_text([("chr1", "4x", "A", "C")]).encode(), "line 3: '4x' is no position"),
        (vcf_text([at(400, 3)]).encode()[:-8], "line 3: the file ends in the middle"),
    ],
)
def test_other_files_are_refused(score, content, message):
    with pytest.raises(ScanError, match=message):
        score(content)


@pytest.mark.parametrize("name", ["out.vcf", "out.vcf.gz"])
def test_htslib_reads_the_annotated_vcf(score, tmp_path, name):
    meta = DECLARED + '##INFO=<ID=DB,Number=0,Type=Flag,Description="x">\n'
    meta += '##FORMAT=<ID=GT,Number=1,Type=String,Description="x">\n'
    text = vcf_text(sorted(SOME), meta).replace("\tINFO\n", "\tINFO\tFORMAT\tme\n")
    content = text.replace(".\t.\t.\n", "9\t.\tDB\tGT\t0/0\n").encode()
    table, out = score(content), score(content, out=tmp_path / name)
    with pysam.VariantFile(out) as file:
        records = list(file)
    assert all(
        it.info["DB"] and it.qual == 9 and it.samples["me"]["GT"] == (0, 0) for it in records
    )
    assert [status for it in records for status in it.info["TFBS_STATUS"]] == list(table.status)
    for key, column in zip(["REF", "ALT", "DELTA"], SCORES, strict=True):
        values = [value for it in records for value in it.info.get(f"TFBS_ref_{key}", [None])]
        assert np.allclose(np.array(values, float), table[column], atol=1e-6, equal_nan=True)
    assert pysam.bcftools.view("-H", "-i", "TFBS_ref_DELTA[0] != 0", str(out)).count("\n") >= 2
    assert score(out.read_bytes(), out=tmp_path / f"2{name}").read_bytes() == out.read_bytes()
    if name.endswith(".gz"):
        pysam.bcftools.index(str(out))


def test_an_annotated_vcf_keeps_bytes_that_are_not_utf8(score, tmp_path, capfdbinary):
    meta = DECLARED + '##INFO=<ID=BY,Number=1,Type=String,Description="Universit\xe9">\n'
    meta += '##FORMAT=<ID=GT,Number=1,Type=String,Description="x">\n'
    text = vcf_text([at(400)], meta).replace("\tINFO\n", "\tINFO\tFORMAT\tJos\xe9\n")
    text = text.replace("401\t.", "401\tn\xb01").replace(".\n", "BY=M\xfcller\tGT\t0/1\n")
    (tmp_path / "latin.vcf").write_bytes(content := text.encode("latin-1"))
    words = "-Ob", "--no-version", "-o", str(tmp_path / "latin.bcf"), str(tmp_path / "latin.vcf")
    pysam.bcftools.view(*words, catch_stdout=False)
    for form in (content, (tmp_path / "latin.bcf").read_bytes()):
        written = score(form, out=tmp_path / "out.vcf.gz", force=True).read_bytes()
        score(form, out="-", format="vcf")
        assert (piped := capfdbinary.readouterr().out) == gzip.decompress(written)
        for kept in ("Universit\xe9", "\tJos\xe9\n", "\tn\xb01\t", "\tBY=M\xfcller;"):
            assert kept.encode("latin-1") in piped
        assert score(form).id[0] == "n\ufffd1"


def test_genotypes_never_stand_under_another_name(score, tmp_path):
    def called(sample):
        text = vcf_text([at(400)]).replace("\tINFO\n", f"\tINFO\tFORMAT\t{sample}\n")
        return text.replace(".\n", ".\tGT\t0/1\n").encode()

    for content, message in [
        (called("one") + called("two"), "line 5: a second VCF begins, with other samples"),
        (called("one").splitlines()[-1], "line 1: no #CHROM line names the columns after INFO"),
    ]:
        assert set(score(content).status) == {"ok"}
        with pytest.raises(ScanError, match=message):
            score(content, out=tmp_path / "out.vcf")
    assert score(2 * called("one"), out=tmp_path / "out.vcf").read_text().count("0/1") == 2


def test_a_pipe_is_written_into_and_not_replaced(score, tmp_path, capsys):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reading:
        score(SOME, out=pipe)
        assert pipe.is_fifo()
        assert reading.read() == score(SOME, out=tmp_path / "out.tsv").read_bytes()
    score(SOME, out="/dev/stdout")
    assert capsys.readouterr().out == (tmp_path / "out.tsv").read_text()


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.XLSX", "out.vcf.bz2"])
def test_no_table_goes_under_the_name_of_another_format(score, tmp_path, name):
    with pytest.raises(scanner.UsageError, match=r"is not written here; .* \.vcf"):
        score(SOME, out=tmp_path / name)


def test_the_command_reads_a_pipe_and_guards_its_output(command, genome, tmp_path):
    text = vcf_text(SOME).replace("\t701\t.", "\t701\t=1+1")
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[text], daemon=True).start()
    (tmp_path / "in.vcf").write_text(text)
    words = "variants", "--model", REFERENCE_FILE, "--genome", genome, "--workers", 1, "--vcf"
    piped = command(*words, "pipe")
    rows = [line.split("\t") for line in piped.out.splitlines()]
    assert rows[0] == ["chrom", "pos", "id", "ref", "alt", "tf", *SCORES, "status", *ADDED]
    assert rows[2][6:] == ["NA", "NA", "NA", "spanning_deletion", "NA", "NA", "NA"]
    assert rows[4][2] == "'=1+1"
    assert "scored 3 of 6 alleles" in piped.err
    assert command(*words, "in.vcf", "--out", "out.tsv").status == 0
    assert (tmp_path / "out.tsv").read_text() == piped.out
    assert command(*words, "in.vcf", "--format", "vcf").out.startswith("##fileformat=VCFv4.2\n")
    assert "exists" in command(*words, "in.vcf", "--out", "out.tsv").err
    assert "an input" in command(*words, "in.vcf", "--out", "in.vcf", "--force").err
    assert command(*words, "in.vcf", "--out", "out.bcf").status == 2
