"""Motif discovery, on planted motifs and against the definitions of its parts."""

import itertools
import math
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from Bio import motifs as biopython
from helpers import CTCF_SITE, random_sequence, read_rows, write_fasta
from reference import reverse_complement
from scipy.special import logsumexp

from scanner.core.bases import encode
from scanner.formats.matrix_files import read_counts
from scanner.motifs import discovery, discovery_methods, site_alignment
from scanner.motifs.discovery import discover_motifs
from scanner.motifs.discovery_methods import METHODS
from scanner.motifs.site_windows import NO_SITE, lay_out, repeats, word_chances

MOTIF, OTHER = "GATCCGTAAC", "TTGACGCATG"


def plant(count, length, motif=MOTIF, mutations=0, seed=0):
    """Return sequences with a site on either strand, and where each starts, from 1."""
    rng, sequences, starts = np.random.default_rng(seed), {}, {}
    for number in range(count):
        name, site = f"s{number}", list(motif)
        for column in rng.choice(len(site), mutations, replace=False):
            site[column] = rng.choice([base for base in "ACGT" if base != site[column]])
        site = "".join(site) if number % 3 else reverse_complement("".join(site))
        bases, start = random_sequence(length, [seed, number]), rng.integers(length - len(site) + 1)
        sequences[name] = bases[:start] + site + bases[start + len(site) :]
        starts[name] = start + 1
    return sequences, starts


def small(width=4, optional=True, length=12):
    return lay_out([encode(random_sequence(length, i)) for i in range(3)], width, optional, True)


@pytest.fixture
def fasta(tmp_path):
    return lambda sequences: write_fasta(tmp_path / "in.fa", sequences)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("motif", "mutations", "sites"), [(MOTIF, 1, "zoops"), (CTCF_SITE, 3, "oops")]
)
def test_a_planted_motif_is_found_where_it_was_put(fasta, method, motif, mutations, sites):
    sequences, starts = plant(21, 70, motif, mutations)
    (found,) = discover_motifs(fasta(sequences), method=method, width=len(motif), sites=sites)
    assert found.consensus == motif
    assert sum(site.start == starts[site.name] for site in found.sites) >= 20
    assert found.log10_e < -5


def test_the_command_writes_files_that_agree_and_can_be_read(fasta, command, tmp_path):
    sequences, _ = plant(15, 50, mutations=1)
    sequences["=cmd"], sequences["chr1:5-55(+)"] = sequences.pop("s0"), sequences.pop("s1")
    words = ["motifs", "discover", "--sequences", fasta(sequences), "--width", 10]
    result = command(*words, "--out", "x.meme")
    assert (result.status, result.out.split()[4:7]) == (0, ["motif_1", MOTIF, "15"])
    header, *rows = read_rows(tmp_path / "x.sites.tsv")
    assert header == ["motif", "name", "start", "end", "strand", "score", "site"]
    assert "'=cmd" in [row[1] for row in rows]
    for _, name, start, end, strand, _, site in rows:
        bases = sequences[name.replace("'=", "=")][start - 1 : end]
        assert site == (bases if strand == "+" else reverse_complement(bases))
    with (tmp_path / "x.meme").open() as file:
        (parsed,) = biopython.parse(file, "minimal")
    assert parsed.counts == biopython.create([row[-1] for row in rows]).counts
    assert [it.id for it in read_counts(tmp_path / "x.meme")] == ["motif_1"]
    assert len(ET.parse(tmp_path / "x.svg").findall(".//{*}path")) > 10

    (tmp_path / "x.meme").unlink()
    assert "x.sites.tsv exists" in command(*words, "--out", "x.meme").err
    assert command(*words, "--out", "x.meme", "--force").status == 0


def test_sequences_without_a_site_get_one_only_on_request(fasta):
    sequences, starts = plant(15, 60, CTCF_SITE)
    path = fasta(sequences | {f"none{i}": random_sequence(60, i + 99) for i in range(15)})
    (some,), (every,) = (discover_motifs(path, width=19, sites=s) for s in ("zoops", "oops"))
    assert {site.name: site.start for site in some.sites}.items() >= starts.items()
    assert len(some.sites) <= 16
    assert len(every.sites) == 30


def test_a_second_motif_is_not_the_first_again(fasta):
    parts = [plant(15, 40, motif, seed=i)[0] for i, motif in enumerate([MOTIF, MOTIF, OTHER])]
    path = fasta({name: "".join(part[name] for part in parts) for name in parts[0]})
    found = discover_motifs(path, width=10, count=3)
    either = [{m.consensus, reverse_complement(m.consensus)} & {MOTIF, OTHER} for m in found]
    assert sorted(map(sorted, either[:2])) == [[MOTIF], [OTHER]]
    assert found[2].log10_e > -1


@pytest.mark.parametrize("method", METHODS)
def test_the_forward_strand_can_be_searched_alone(fasta, method):
    path = fasta(plant(18, 40)[0])
    (found,) = discover_motifs(path, method=method, width=10, strand="forward")
    assert found.consensus == MOTIF
    assert {site.strand for site in found.sites} == {"+"}


def test_chance_is_called_insignificant_and_a_seed_repeats_it(fasta, caplog):
    path = fasta({f"s{i}": random_sequence(60, i) for i in range(12)})
    first, again = (discover_motifs(path, method="gibbs", width=8, seed=5)[0] for _ in range(2))
    assert first.sites == again.sites
    assert "motif_1 is not significant" in caplog.text


def test_repeats_gaps_and_cpg_islands_do_not_pass_for_the_motif(fasta, caplog):
    rng, element = np.random.default_rng(0), random_sequence(60, 77)
    sequences, _ = plant(40, 40, mutations=1)
    for number, name in enumerate(sequences):
        gc = 0.85 if number % 2 else 0.15
        flank = "".join(rng.choice(list("ACGT"), 250, p=np.array([1 - gc, gc, gc, 1 - gc]) / 2))
        sequences[name] += f"NNN{'CA' * 12}{flank}{element}".lower()
    path = fasta(sequences | {"gap": "N" * 50, "short": "ACGT", "empty": ""})
    assert discover_motifs(path, width=10)[0].consensus == MOTIF
    assert "masked" in caplog.text
    assert "left out 3 sequence(s)" in caplog.text
    assert discover_motifs(path, width=10, keep_repeats=True)[0].consensus != MOTIF


def test_a_copy_on_the_other_strand_is_masked_but_not_its_original():
    element = random_sequence(40)
    text = f"{element}N{'A' * 14}N{'A' * 15}N{reverse_complement(element)}"
    assert list(np.flatnonzero(repeats(encode(text), 10))) == [*range(56, 71), *range(72, 112)]


def test_sites_in_peaks_have_the_genomes_coordinates(tmp_path, command):
    sequences, starts = plant(12, 80, CTCF_SITE)
    write_fasta(tmp_path / "g.fa", {"chr1": "".join(sequences.values())})
    rows = [f"1\t{80 * i}\t{80 * i + 80}\n" for i in range(12)]
    (tmp_path / "p.bed").write_text("".join(rows + rows[:2]))
    words = ["--peaks", "p.bed", "--genome", "g.fa", "--flank", 40, "--width", 19]
    assert command("motifs", "discover", *words, "--out", "x.meme").status == 0
    expected = [["chr1", 80 * i + start] for i, start in enumerate(starts.values())]
    assert [row[1:3] for row in read_rows(tmp_path / "x.sites.tsv")[1:]] == expected


@pytest.mark.parametrize("share", [0.4, 1.0])
def test_a_round_of_em_follows_its_definition(share):
    windows = small(optional=share < 1)
    counts = 3 * share * np.random.default_rng(0).dirichlet(np.ones(4), 4)
    table, expected, total = site_alignment.log_frequencies(windows, counts), np.zeros((4, 4)), 0
    for first, end in itertools.pairwise(windows.bounds):
        sites = first + np.flatnonzero(np.isfinite(windows.surprise[first:end]))
        words = windows.words(sites)
        odds = np.exp(table[range(4), words].sum(axis=1) + windows.surprise[sites])
        likelihood = 1 - share + share * odds.mean()
        expected += np.tensordot(share * odds / len(odds) / likelihood, np.eye(4)[words], 1)
        total += math.log(likelihood)
    ratio, reached = discovery_methods.maximise(windows, counts, 1)
    assert ratio == pytest.approx(total, abs=1e-3)
    np.testing.assert_allclose(reached, expected, atol=1e-3)


def test_the_sampler_draws_a_site_by_its_predictive_odds():
    windows = small(optional=False)
    sites = windows.bounds[:-1].copy()
    choices = np.flatnonzero(np.isfinite(windows.surprise[: windows.bounds[1]]))
    table = site_alignment.log_frequencies(windows, windows.counts(sites[1:]))
    scores = table[range(4), windows.words(choices)].sum(axis=1) + windows.surprise[choices]
    drawn = [site_alignment.sweep(windows, sites, u)[0] for u in np.arange(0.5, 500)[:, None] / 500]
    shares = [drawn.count(choice) / 500 for choice in choices]
    np.testing.assert_allclose(shares, np.exp(scores - logsumexp(scores)), atol=0.003)


def test_evidence_averages_one_over_background_sequences():
    """That is what makes e^−evidence a bound on the probability of chance."""
    windows = small(width=2, length=2)
    log_bases, total = windows.chain[0][0], 0.0
    for bases in itertools.product(range(4), repeat=4):
        codes = np.array([*bases[:2], 4, *bases[2:], 4], np.uint8)
        nats = np.zeros(6, np.float32)
        nats[[0, 3]] = -log_bases[list(bases)].reshape(2, 2).sum(axis=1)
        data = windows.arrays._replace(codes=codes, surprise=nats, log_choices=np.zeros(3))
        total += math.exp(site_alignment.log_ratio(data, np.array([0, 3, NO_SITE])) - nats.sum())
    assert total == pytest.approx(1, abs=1e-5)


def test_the_chance_of_a_pattern_is_that_of_the_occurrences_counted():
    windows = small()
    masks, sizes = discovery_methods.mismatch_masks(6, 2)
    assert len(masks) == 1 + 6 * 3 + (15 - 3) * 9  # no two mismatches among the first three bases
    chances = word_chances(windows.chain, 6)
    for size, row in enumerate(discovery_methods.mismatch_chances(windows, 6, 2)):
        expected = chances[np.arange(4**6)[:, None] ^ masks[sizes == size]].sum(axis=1)
        np.testing.assert_allclose(row, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--sequences in.fa --width 51", 2, "--width must be a whole number from 4 to 50"),
        ("--sequences in.fa --width 45", 1, "fewer than two sequences have 45 bases"),
        ("--sequences in.fa --width 8 --out in.fa", 2, "must end in .meme"),
        ("--sequences in.fa --width 8 --out no/x.meme", 1, "does not exist"),
        ("--peaks in.fa --width 8", 2, "--peaks with --genome"),
        ("--width 8", 2, "give either"),
        ("--sequences long.fa --width 8", 1, "over the limit of 100,000 bp"),
    ],
)
def test_mistakes_are_named(fasta, command, tmp_path, words, status, message):
    fasta(plant(4, 40)[0])
    write_fasta(tmp_path / "long.fa", {"chr": "A" * (discovery.MAX_LENGTH + 1)})
    result = command("motifs", "discover", "--out", "x.meme", *words.split())
    assert (result.status, result.out) == (status, "")
    assert message in result.err
    assert not list(tmp_path.glob("x.*"))
