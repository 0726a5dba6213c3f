"""Matrices as other programs and spreadsheets write them."""

import itertools
import random
from pathlib import Path

import numpy as np
import pytest
from Bio import motifs as biopython
from helpers import CTCF_SITE
from matrix_writers import WRITERS, consensus, grouped, numbered, rows, shares, survives, written

from scanner import ScanError, load_motif, load_motifs
from scanner.formats.matrix_files import read_counts, read_matrices
from scanner.motifs.jaspar import core_matrices

CASES = Path(__file__).parents[1] / "data/matrices"
BY_WIDTH = {len(it.counts): it for it in core_matrices(None)}
COUNTS = np.array([[1200, 30, 20, 0], [5, 5, 1200, 40], [250, 500, 250, 250]] * 2, float)
PAIRS = ["".join(pair) for pair in itertools.product("ACGT", repeat=2)]


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "m").write_text(text)
        return tmp_path / "m"

    return save


@pytest.mark.parametrize("layout", WRITERS)
def test_matrices_of_every_width_survive_each_layout(saved, layout):
    for matrices in ([*BY_WIDTH.values()], [BY_WIDTH[4]], [BY_WIDTH[5]], [BY_WIDTH[16]]):
        found = read_counts(saved(written(layout, matrices)))
        assert all(itertools.starmap(survives, zip(matrices, found, strict=True)))


@pytest.mark.parametrize("layout", ["jaspar", "pfm", "transfac", "clusterbuster"])
def test_biopythons_files_are_read(saved, layout):
    motif = biopython.Motif(counts=dict(zip("ACGT", COUNTS.T.tolist(), strict=True)))
    (found,) = read_counts(saved(format(motif, layout)))
    np.testing.assert_array_equal(found.table, COUNTS)


@pytest.mark.parametrize("layout", sorted(set(WRITERS) - {"uniprobe, whole"}))
def test_a_factors_name_finds_its_matrix(saved, layout):
    file = saved(written(layout, [("M1", "CTCFL", COUNTS[::-1]), ("M2", "Ctcf", COUNTS)]))
    assert consensus(load_motif(file, "CTCF").tensors["weights"]) == "AGCAGC"


@pytest.mark.parametrize(
    ("title", "name"),
    [
        ("P53.H13CORE.0.P.B", "TP53"),
        ("ZN143_HUMAN.H11MO.0.A", "Znf143"),
        ("NKX25.H12CORE.0.P.B", "NKX2-5"),
        ("AHR_si", "AHR"),
        ("AGAGGAAGTG\tPU.1(ETS)/ThioMac-PU.1-ChIP-Seq/Homer\t7.6", "SPI1"),
        ("ATGACTCATC\t1-ATGACTCATC,BestGuess:Fos(bZIP)/X/Homer(0.99)\t6.0\t-9.1\t0", "FOS"),
        ("M1_2.00 (Sox2)_(Mus_musculus)_(DBD_1.00)", "SOX2"),
        ("MA0089.1 MAFG::NFE2L1", "NFE2L1"),
    ],
)
def test_each_collection_spells_a_factor_in_its_own_way(saved, title, name):
    file = saved(f">other\n{rows(COUNTS[::-1])}>{title}\n{rows(COUNTS)}")
    assert load_motif(file, name).name != "other"


@pytest.mark.parametrize(
    ("case", "sites"),
    [
        ("bare_16bp.pfm", ["TGACCATATGCGGTCA"]),
        ("decimal_commas.csv", [CTCF_SITE]),
        ("unterminated.transfac", ["TGACTCA", "CACGTGA"]),
        ("cisbp.txt", ["TGACTCA", "CACGTGA"]),
        ("homer.motif", ["CCACCAGGGGGC"]),
        ("hocomoco.pcm", ["CCACCAGGGGGC"]),
    ],
)
def test_the_sites_of_sample_files(case, sites):
    assert [consensus(it.table) for it in read_counts(CASES / case)] == sites


def test_a_name_is_sought_in_each_file():
    found = load_motifs([CASES / "homer.motif", CASES / "hocomoco.pcm"], "CTCF")
    assert [it.name for it in found] == ["CTCF_CCACYAGGGGGC", "CTCF_HUMAN.H11MO.0.A"]


def test_one_file_may_mix_tables(saved):
    tables = ["A C G T\n" + rows(COUNTS), rows(COUNTS.T, "ACGT"), "Ctcf_primary\n" + rows(COUNTS)]
    found = read_counts(saved("\n".join(tables)))
    np.testing.assert_array_equal([it.table for it in found], [COUNTS] * 3)


def test_a_number_of_sites_may_have_an_exponent():
    assert read_counts(CASES / "nsites_exponent.meme")[0].table[0].sum() == pytest.approx(12_000)


def test_frequencies_rounded_to_two_digits_are_still_frequencies(saved):
    (found,) = read_counts(saved(rows([[0.24, 0.24, 0.24, 0.25], [0.97, 0, 0, 0], [1, 0, 0, 0]])))
    assert found.table[:, 0] == pytest.approx([24, 97, 100])


@pytest.mark.parametrize(
    "text",
    [
        "Table S1: a matrix, 2024\n\nPosition,A,C,G,T,Total\n"
        + rows(np.c_[COUNTS, COUNTS.sum(axis=1)], [-3, -2, -1, 1, 2, 3], ","),
        '"A" "C" "G" "T"\n' + rows(COUNTS, [f'"{at}"' for at in range(1, 7)], " "),
        '"","V1","V2","V3","V4","V5","V6"\n' + rows(COUNTS.T, [f'"{b}"' for b in "ACGT"], ","),
        ",0,1,2,3\n" + rows(COUNTS, range(6), ","),
        "0,1,2,3\n" + rows(COUNTS, gap=","),
        rows(COUNTS, range(1, 7)),
        "base 1 2 3 4 5 6\n" + rows(COUNTS.T, "acgu") + "\nEnt= 1 1 1 1 1 1\n",
        rows(COUNTS.T, gap=" ", form=grouped),
        rows(COUNTS.T, "ACGT", ";", lambda it: grouped(it).replace(",", "\u202f")),
        rows(COUNTS, gap=", "),
        "freq_T freq_G freq_C freq_A\n" + rows(COUNTS[:, ::-1]),
        "Pos A C G T\n" + rows(COUNTS, [f"{at:.2E}" for at in range(6)]),
        f"//\nNA x\nP0 A C G T cons inf\n{numbered(COUNTS, end=' N 0.5')}//\n",
        f"ID x\nBF y\nP0 A C G T\n{numbered(COUNTS)}",
    ],
)
def test_a_table_may_have_more_than_its_counts(saved, text):
    (found,) = read_counts(saved(text))
    np.testing.assert_array_equal(found.table, COUNTS)


def test_an_unusable_matrix_is_left_out_with_a_notice(saved, caplog):
    assert [it.name for it in load_motifs(CASES / "one_too_wide.pfm")] == ["A1"]
    file = saved(f">odds\n{rows(COUNTS - 9)}>good\n{rows(COUNTS)}>none\nPos A C G T\n")
    assert load_motif(file, "good") and "odds" not in caplog.text
    assert [it.name for it in load_motifs(file)] == ["good"]
    assert all(words in caplog.text for words in ("WIDE", "odds holds log-odds", "none is empty"))
    with pytest.raises(ScanError, match="none is empty"):
        load_motif(file, "none")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ((CASES / "log_odds.pwm").read_text(), r"log-odds.*\.pcm"),
        ("position\tA\tC\tG\tT\n1\t0\t1.5\t2.5\t3.1\n2\t0.2\t0\t0.9\t0.4\n", "energies"),
        ("MEME version 4\nMOTIF x\nlog-odds matrix: w= 1\n1 -1 -1 -1\n", "log-odds"),
        ("MOTIF x\nletter-probability matrix: alength= 20\n" + "0.05 " * 20, "not of DNA"),
        (rows(np.ones((6, 16))), "label them AA"),
        ("Pos A C G\n" + rows(COUNTS[:, :3], range(6)), "one column for T"),
        (rows(COUNTS[:, :3], range(6)), "three numbers"),
        (2 * rows(COUNTS[:4].T, "ACGT"), "one each for A, C, G and T"),
        (rows(COUNTS) + "12 x\n", "2 cells in line 7"),
        (rows(np.eye(4)[[1, 2, 3, 0]]), "bases or positions"),
        (rows(COUNTS) + "\n" + rows(COUNTS), "one matrix or several"),
        ("A C G T\n" + 2 * rows(COUNTS, range(6)), "number its positions"),
        (rows(COUNTS + 1000, form=grouped), "decimals or thousands"),
        (rows(shares(COUNTS).T, "ACGT", ",", lambda it: f"{it:.3f}".replace(".", ",")), "line 1"),
        (rows(COUNTS) + "NA\tNA\tNA\tNA\n" + rows(COUNTS), "'NA' in line 7"),
        (rows(np.ones((15, 6)), PAIRS[:15]), "cut short"),
        (written("transfac", [("M1", "X", COUNTS)]).partition("06")[0], "cut short"),
        (written("meme's xml", [("M1", "X", COUNTS)])[:-40], "MEME's XML, but is damaged"),
        ("<!DOCTYPE MEME [<!ENTITY a 'b'>]>\n<MEME ></MEME>", "entities"),
        ("<!DOCTYPE html>\n<html>", "web page.*meme.txt"),
        ('{"pfm": {"A": [1, 2]}}', "JSON"),
        (">site1\nACGTAC\n>site2\nACGTAA\n", "motifs fit"),
        ("chr1\t5\t20\n", "--regions"),
        ("1 2 3 4\n" * 1_000_001, "limit"),
    ],
    ids=lambda it: it[:30],
)
def test_a_refusal_names_its_cause(saved, text, cause):
    with pytest.raises(ScanError, match=cause):
        load_motifs(saved(text))


def test_a_model_file_is_sent_to_its_option():
    with pytest.raises(ScanError, match="--model"):
        load_motifs(CASES.parent / "reference.safetensors")


PIECES = [*'\n\n\t ,;"[]>#-.:=<&0', "e999", "nan", "//", "XX\n", "A ", "P0 ", "MOTIF ", "\u0663"]


def damaged(rng):
    """Return a file of some layout, with a few stretches lost, repeated or replaced."""
    text = written(rng.choice([*WRITERS]), [BY_WIDTH[rng.choice([4, 5, 16])] for _ in range(2)])
    for _ in range(rng.randint(1, 6)):
        start, other = (rng.randrange(len(text) + 1) for _ in range(2))
        piece = rng.choice(["", rng.choice(PIECES), text[other : other + rng.randrange(60)]])
        text = text[:start] + piece + text[start + rng.choice([0, 0, 1, 1, 9, 80, 9999]) :]
    return text


@pytest.mark.filterwarnings("error")
def test_any_damage_gives_counts_or_a_message(saved):
    rng, outcomes = random.Random(0), set()
    for _ in range(600):
        try:
            found = read_matrices(saved(damaged(rng)))
        except ScanError:
            outcomes.add("refused")
            continue
        for it in found:
            outcomes.add("left out" if it.fault else "read")
            assert it.fault or (it.table.shape[1] in (4, 16) and 0 <= it.table.min() < np.inf)
    assert outcomes == {"refused", "left out", "read"}


def test_memes_xml_may_define_its_elements_over_several_lines(saved):
    body = written("meme's xml", [("M1", "X", COUNTS)])
    body = body[body.rindex("<MEME") :]
    definition = "<!DOCTYPE MEME[\n<!ELEMENT MEME (\n  model,\n  motifs\n)>\n]>\n"
    (plain,) = read_counts(saved(body))
    (defined,) = read_counts(saved(f"\n<?xml version='1.0'?>\n{definition}{body}"))
    np.testing.assert_array_equal(defined.table, plain.table)
    assert len(defined.table) == len(COUNTS)


def test_a_factor_finds_uniprobes_primary_and_secondary_matrices(saved):
    table = rows(shares(COUNTS).T, ["A:", "C:", "G:", "T:"])
    names = ["Nkx2-5-primary", "Nkx2-5-secondary", "Nkx2-9-primary"]
    path = saved("".join(f"Gene:  {name}  Motif:  AGCAGC\n{table}\n" for name in names))
    assert [it.name for it in load_motifs(path, "NKX2-5")] == names[:2]
