"""`variants --best`, the site's probability, the percentile and `--accessibility`."""

import numpy as np
import pandas as pd
import pysam
import pytest
from helpers import CTCF_SITE, planted, random_sequence, write_fasta

import scanner
from scanner.analysis.variants import chromatin, effects
from scanner.models.model import Motif
from scanner.models.weight_matrix import matrix_model

BROKEN = CTCF_SITE[:4] + "G" + CTCF_SITE[5:]
CEBP_SITE = "GATTGCACAATC"
BASES = planted(6000, {1005: CTCF_SITE, 2005: BROKEN, 3006: CEBP_SITE, 5005: CTCF_SITE}, seed=3)


def change(start, alt, length=1, chrom="chr1"):
    return chrom, start + 1, BASES[start : start + length], alt


LOSS, GAIN, CEBP_LOSS, FAR_LOSS = (
    change(1000, "G"),
    change(2000, "C"),
    change(3003, "G"),
    change(5000, "G"),
)


@pytest.fixture
def genome(tmp_path):
    return write_fasta(tmp_path / "g.fa", {"chr1": BASES, "chr2": BASES})


@pytest.fixture
def score(genome):
    def run(*variants, **options):
        frame = pd.DataFrame(variants, columns=["chrom", "pos", "ref", "alt"])
        return scanner.score_variants(genome, frame, workers=1, quiet=True, **options)

    return run


def word_model(name, word, weight, own=None, **card):
    """Each wrong base costs `weight` from a logit of 0. `own` is the word of its own motif."""

    def matches(letters):
        return np.array([[base == wanted for base in "ACGT"] for wanted in letters], float)

    if own:
        card["motif"] = Motif(matches(own), len(own)).as_card()
    return matrix_model(name, weight * matches(word), mu=-weight * len(word), **card)


def test_the_atlas_names_the_factor_of_a_planted_site(score):
    deletion, idle = change(1000, BASES[1000], 6), change(4000, "AC"[BASES[4000] == "A"])
    calls = score(LOSS, GAIN, CEBP_LOSS, deletion, idle, change(400, "*"), best=True)
    assert list(calls.call[:5]) == ["lost", "gained", "lost", "lost", "none"]
    assert [name[:4] for name in calls.tf[:4]] == ["CTCF", "CTCF", "CEBP", "CTCF"]
    assert calls.family[0] == calls.family[1] != calls.family[2]
    assert calls.iloc[5].drop(["chrom", "pos", "id", "ref", "alt", "status"]).isna().all()
    row = score(LOSS, tf=calls.tf[0], network="atlas")
    pd.testing.assert_frame_equal(calls[:1][row.columns], row)
    assert list(calls) == [*row, "family", "call", "confidence"]


def test_a_factor_is_believed_only_where_its_own_motif_agrees(score, caplog):
    own = word_model("own", CTCF_SITE, 2, CTCF_SITE)
    others = [
        word_model("partner", CTCF_SITE, 5, CEBP_SITE),
        word_model("contrary", CTCF_SITE, 5, BROKEN),
        word_model("cofactor", CTCF_SITE, 5, CTCF_SITE, binds_dna=False),
    ]
    calls = score(LOSS, GAIN, model=[*others, own], best=True)
    assert list(calls.tf) == list(calls.family) == ["own", "own"]
    assert list(calls.confidence) == pytest.approx([2 * 0.5**0.5] * 2)
    assert "passes over the cofactors: cofactor" in caplog.text
    unexplained = score(LOSS, model=others, best=True).iloc[0]
    assert (unexplained.call, unexplained.confidence, unexplained.delta) == ("none", 0, -5)
    assert score(LOSS, model=[own, word_model("plain", CTCF_SITE, 3)], best=True).tf[0] == "plain"
    assert score(LOSS, model=word_model("weak", CTCF_SITE, 0.9), best=True).call[0] == "none"
    with pytest.raises(scanner.UsageError, match="cofactor is not known to"):
        score(LOSS, model=others[2], best=True)


def test_a_vcf_gets_the_calls_of_its_own_alleles(command, genome, tmp_path):
    word_model("own", CTCF_SITE, 2, family="zinc; finger").save(tmp_path / "own.safetensors")
    (tmp_path / "in.vcf").write_text(
        "##fileformat=VCFv4.2\n##contig=<ID=chr1>\n"
        '##INFO=<ID=PR,Number=0,Type=Flag,Description="Provisional">\n'
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n"
        "chr1\t1001\t.\tC\t*,G\t.\t.\t.\nchr1\t1001\t.\tG\tC\t.\t.\tPR\n"
    )
    words = "variants", "--best", "--model", "own.safetensors", "--genome", genome, "--vcf"
    assert command(*words, "in.vcf", "--out", "out.vcf").status == 0
    with pysam.VariantFile(tmp_path / "out.vcf") as file:
        stated, swapped = (dict(it.info) for it in file)
    assert stated["TFBS_CALL"] == (".", "lost") and stated["TFBS_DELTA"] == (None, -2)
    assert swapped["TFBS_CALL"] == ("gained",) and swapped["TFBS_ALT_PROBABILITY"] == (0.5,)
    assert (swapped["TFBS_TF"], swapped["TFBS_FAMILY"]) == (("own",), ("zinc__finger",))
    assert swapped["TFBS_CONFIDENCE"] == stated["TFBS_CONFIDENCE"][1:]
    again = command(*words, "out.vcf", "--format", "vcf")
    assert again.out == (tmp_path / "out.vcf").read_text()


@pytest.fixture
def open_sites(tmp_path):
    (tmp_path / "open.bed").write_text("chr1\t930\t1080\n")
    return tmp_path / "open.bed"


@pytest.mark.parametrize("network", ["dssca", "atlas"])
@pytest.mark.parametrize("in_cell_type", [False, True])
def test_the_sites_probability_is_the_peaks(score, genome, open_sites, network, in_cell_type):
    options = {"tf": "CTCF", "network": network}
    options["accessibility"] = open_sites if in_cell_type else None
    store = genome.with_suffix(".zarr")
    scanner.scan(genome, store=store, regions="chr1", workers=1, quiet=True, **options)
    peaks = scanner.open_store(store).peaks("CTCF", threshold=0.01)
    peak = peaks[abs(peaks["summit"] - 1005).argmin()]
    # At these places, the atlas's windows are those of the scan.
    rows = score(*(change(at, "AC"[BASES[at] == "A"]) for at in (980, 1020)), LOSS, **options)
    highest = rows.ref_probability[:2].max()
    assert np.log(highest / (1 - highest)) == pytest.approx(peak["logit"], abs=0.3)
    assert rows.alt_probability[2] < rows.ref_probability[2]


def test_closed_chromatin_lowers_the_confidence(score, open_sites, monkeypatch, caplog):
    variants = LOSS, FAR_LOSS, ("chr2", *LOSS[1:])
    options = {"model": word_model("own", CTCF_SITE[2:10], 4), "best": True}
    alone, in_cell = (score(*variants, **options, accessibility=it) for it in (None, open_sites))
    assert alone.confidence.nunique() == 1
    assert in_cell.confidence[0] > 2 * in_cell.confidence[1:].max()
    assert in_cell.percentile.equals(alone.percentile)
    assert "no open site on chr2; scored that as closed" in caplog.text
    monkeypatch.setattr(chromatin, "LONGEST_CLOSED_CONTIG", 5000)
    statuses = score(*variants, **options, accessibility=open_sites).status
    assert list(statuses) == ["ok", "ok", "no_accessibility"]
    with pytest.raises(scanner.ScanError, match="both an output and an input"):
        score(
            LOSS,
            **options,
            accessibility=(it := open_sites.rename(open_sites.with_suffix(".tsv"))),
            out=it,
        )


def test_percentiles_of_random_changes_are_uniform(tmp_path):
    bases, rng = random_sequence(40_000, seed=1), np.random.default_rng(1)
    rows = [
        ("c", n + 1, bases[n], rng.choice([*"ACGT".replace(bases[n], "")]))
        for n in range(20, 39_980, 20)
    ]
    model = matrix_model("any", rng.normal(size=(10, 4)), mu=0)
    frame = pd.DataFrame(rows, columns=["chrom", "pos", "ref", "alt"])
    table = scanner.score_variants(write_fasta(tmp_path / "c.fa", {"c": bases}), frame, model=model)
    shares = [(table.percentile >= it).mean() for it in (50, 90, 99)]
    assert shares == pytest.approx([0.5, 0.1, 0.01], abs=0.04)
    assert table.percentile[table.delta.abs().argsort()].is_monotonic_increasing


def test_a_damaged_cache_changes_no_percentile(score, tmp_path, monkeypatch):
    (folder := tmp_path / "cache").mkdir()
    monkeypatch.setattr(effects, "cache_entry", lambda *_: folder)
    model = matrix_model("any", np.random.default_rng(1).normal(size=(10, 4)), mu=0)
    first = score(LOSS, GAIN, model=model)
    [file] = folder.iterdir()
    for content in (whole := file.read_bytes(), b"", whole[:-3], bytes(len(whole))):
        file.write_bytes(content)
        pd.testing.assert_frame_equal(score(LOSS, GAIN, model=model), first)


def test_a_site_anywhere_in_a_long_insertion_is_gained(score):
    filler = random_sequence(300, seed=4)
    inserted = (filler[:at] + CTCF_SITE + filler[at:] for at in (0, 150, 300))
    rows = score(*(change(4000, BASES[4000] + it) for it in inserted), tf="CTCF", network="atlas")
    assert rows.alt_probability.min() > 0.5 > 10 * rows.ref_probability.max()
