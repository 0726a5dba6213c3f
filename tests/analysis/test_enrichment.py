import numpy as np
import pandas as pd
import pytest
from helpers import CTCF_SITE, planted, write_fasta
from scipy import stats

import scanner
from scanner.analysis.backgrounds import composition, drawn_background
from scanner.analysis.enrichment import Comparison
from scanner.core.bases import decode
from scanner.genome.references import open_genome

SITES = np.arange(1000, 31_000, 1000)
MATRICES = "jaspar:CTCF,CTCFL,GATA1,GATA2,SP1,GATA1::TAL1,FOS::JUN,Dux"


def around(middles, lengths=200, contig="chr1"):
    starts = middles - lengths // 2
    return pd.DataFrame({"chrom": contig, "start": starts, "end": starts + lengths})


@pytest.fixture(scope="module")
def genome(tmp_path_factory):
    """CTCF's and p53's sites lie on chr1. The first kb of each ten of `islands` is rich in GC."""
    rng = np.random.default_rng(0)
    is_strong = rng.random(400_000) < np.where(np.arange(400_000) % 10_000 < 1000, 0.7, 0.4)
    islands = np.where(is_strong, *rng.choice([[1, 0], [2, 3]], 400_000).T)
    sites = dict.fromkeys(SITES, CTCF_SITE) | dict.fromkeys(SITES + 500, "GGACATGCCCGGGCATGTCC")
    contigs = {
        "chr1": planted(100_000, sites),
        "islands": decode(islands),
        "gap": "N" * 5000,
    }
    return write_fasta(tmp_path_factory.mktemp("enrichment") / "genome.fa", contigs)


@pytest.fixture(scope="module")
def matrices():
    return scanner.load_motifs(MATRICES)


def test_the_atlas_puts_the_planted_family_first_and_lists_a_cofactor_only_if_named(genome):
    options = {"genome": genome, "background": around(np.arange(40_000, 99_000, 500))}
    table = scanner.enrich(around(SITES + 500), **options)
    assert table.family[0] == "p53" and table.q[0] < 1e-4 and table.fold[0] > 5
    assert table.family.is_unique and len(table) > 100 and not {"RAD21", "EP300"} & set(table.tf)
    np.testing.assert_allclose(table.q, stats.false_discovery_control(table.p))
    named = scanner.enrich(around(SITES + 500), tf="RAD21,TP53,TP63,TP73", **options)
    assert list(named.family) == ["p53", "RAD21"]
    assert named.log10_p[0] == pytest.approx(table.log10_p[0], abs=0.01)


def test_matrices_are_grouped_by_their_factors_families(genome, matrices):
    table = scanner.enrich(around(SITES), genome=genome, model=matrices)
    members = {"CTCF": 2, "GATA": 2, "SP/KLF": 1, "AP-1": 1, "GATA1::TAL1": 1, "Dux": 1}
    assert dict(zip(table.family, table.members, strict=True)) == members
    first = table.iloc[0]
    assert (first.family, first.share) == ("CTCF", 1) and first.q < 1e-20
    assert first.fold == pytest.approx(20, abs=1) and first.model.startswith(f"{first.tf}_MA")


@pytest.mark.parametrize("given", [False, True])
def test_gc_alone_enriches_nothing(genome, matrices, given):
    """SP1's motif is nearly all G, and the background that is given is mostly poor in GC."""
    regions = around(np.arange(300, 400_000, 10_000), contig="islands")
    background = around(np.arange(800, 400_000, 500), contig="islands") if given else None
    table = scanner.enrich(regions, genome=genome, background=background, model=matrices)
    assert table.q.min() > 0.05


def test_lengths_neither_make_nor_hide_an_enrichment(genome, matrices):
    lengths, short = np.arange(300, 900, 20), around(np.arange(40_000, 69_000, 1000), 120)
    options = {"genome": genome, "model": matrices, "background": short}
    assert scanner.enrich(around(SITES + 69_000 - 500, lengths), **options).q.min() > 0.05
    table = scanner.enrich(around(SITES, lengths), **options)
    assert table.family[0] == "CTCF" and table.q[0] < 1e-6


def test_the_drawn_background_is_like_the_regions_and_apart_from_them(genome):
    text = decode(open_genome(genome).read("islands", 0, 400_000))
    opened = open_genome(write_fasta(genome.with_name("one.fa"), {"islands": text}))
    starts = np.arange(100, 400_000, 20_000)
    regions = np.column_stack([starts, starts + np.tile([150, 400], 10)])
    drawn = drawn_background(opened, regions, composition(opened, regions, 1), 0, 1)
    taken = np.zeros(400_000, int)
    for start, end in [*regions, *drawn]:
        taken[start:end] += 1
    assert len(drawn) > 40 and taken.max() == 1 and set(np.diff(drawn).ravel()) == {150, 400}
    assert min(sum(map(text[a:b].count, "GC")) / (b - a) for a, b in drawn) > 0.58


def test_p_values_hold_for_rare_high_scores_that_follow_a_covariate():
    rng = np.random.default_rng(0)
    covariate = rng.normal(size=(600, 1))
    comparison = Comparison(rng.random(600) < 0.04 * np.exp(covariate[:, 0]), covariate)
    scores = 3 * covariate.T + rng.normal(size=(2000, 600)) + 20 * (rng.random((2000, 600)) < 0.01)
    p = np.exp([comparison.log_p(it) for it in scores])
    assert 0.02 < (p < 0.05).mean() < 0.065 and (p < 0.005).mean() < 0.009


def test_p_is_a_little_above_that_of_a_permutation_test():
    rng = np.random.default_rng(1)
    in_first = np.arange(300) < 30
    scores = rng.exponential(size=300) + 0.25 * in_first
    shuffled = rng.permuted(np.tile(scores, (20_000, 1)), axis=1)[:, :30].sum(axis=1)
    p = np.exp(Comparison(in_first, np.zeros((300, 1))).log_p(scores))
    assert 1 < p / (shuffled >= scores[:30].sum()).mean() < 2 and p < 0.05


def test_order_repeats_gaps_batches_and_workers_change_nothing(
    genome, matrices, monkeypatch, caplog
):
    options = {"genome": genome, "model": matrices}
    clean = scanner.enrich(around(SITES), **options, workers=1)
    assert not clean.equals(scanner.enrich(around(SITES), **options, seed=1))
    monkeypatch.setattr("scanner.analysis.backgrounds._BATCH", 70)
    repeated = pd.concat([around(SITES[::-1]), around(SITES[:5])])
    pd.testing.assert_frame_equal(scanner.enrich(repeated, **options, workers=2), clean)
    assert "joined 5 region(s)" in caplog.text
    with_gap = scanner.enrich([around(SITES), "gap:1,001-1,200"], **options)
    assert with_gap.family[0] == "CTCF" and "left out 1 region(s) in or beside gaps" in caplog.text


def test_the_command_takes_summits_and_a_background_that_holds_them(genome, command):
    around(SITES, 1).to_csv("summits.bed", sep="\t", header=False, index=False)
    around(np.arange(1000, 99_000, 1000)).to_csv("all.bed", sep="\t", header=False, index=False)
    words = "--regions", "summits.bed", "--background", "all.bed", "--motif", MATRICES
    run = command("enrich", *words, "--genome", genome, "--out", "e.tsv")
    assert run.status == 0 and "comparing 30 regions with 68 of the background" in run.err
    table = pd.read_csv("e.tsv", sep="\t")
    assert list(table)[:5] == ["family", "tf", "fold", "p", "q"] and table.family[0] == "CTCF"


def test_a_background_that_cannot_be_compared_is_reported(genome, matrices, caplog):
    rich, poor = (around(np.arange(it, 400_000, 10_000), contig="islands") for it in (500, 5000))
    table = scanner.enrich(rich, genome=genome, background=poor, model=matrices)
    assert table.q.min() > 0.05 and "few of them can be compared" in caplog.text


@pytest.mark.parametrize(
    ("regions", "background", "message"),
    [
        (around(SITES[:9]), None, "needs 10 separate regions in --regions, and there are 9"),
        (around(SITES), around(SITES), "--background apart from --regions, and there are 0"),
        (around(SITES // 10 + 100, 100, "gap"), None, "regions with sequence"),
        ([around(np.arange(500, 10**5, 1000), 1000), "islands"], None, "give --background"),
    ],
)
def test_what_cannot_be_tested_is_refused(genome, matrices, regions, background, message):
    with pytest.raises(scanner.ScanError, match=message):
        scanner.enrich(regions, genome=genome, background=background, model=matrices)
