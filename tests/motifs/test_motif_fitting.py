"""Energy matrices fitted to simulated data, against the truth and against other solvers."""

import gzip
import itertools

import numpy as np
import pytest
from Bio import motifs as biopython
from helpers import read_rows
from scipy.optimize import approx_fprime, minimize

import scanner
from scanner.motifs import energy_fitting, energy_methods
from scanner.motifs.energy_fitting import fit_motif
from scanner.motifs.energy_methods import frequencies
from scanner.motifs.logos import decode_words

WIDTH, MU, NONSPECIFIC = 6, 3.0, 9.0
EVERY = np.array(list(itertools.product(range(4), repeat=WIDTH)), np.uint8)
WORDS = decode_words(EVERY)
TRUTH = np.random.default_rng(0).uniform(1, 4, (WIDTH, 4)) * (1 - np.eye(4)[[0, 1, 1, 2, 0, 3]])
ENERGY = TRUTH[range(WIDTH), EVERY].sum(axis=1)
AT_RICH = np.array([0.35, 0.15, 0.15, 0.35])


def occupancy(affinity):
    return 1 / (1 + np.exp(-MU) / (affinity + np.exp(-NONSPECIFIC)))


def reads(weights, count):
    return np.random.default_rng(1).multinomial(count, weights / weights.sum())


@pytest.fixture
def table(tmp_path):
    def write(*columns, header=None):
        rows = [*([header] if header else []), *zip(*columns, strict=True)]
        (tmp_path / "data.tsv").write_text("".join("\t".join(map(str, r)) + "\n" for r in rows))
        return tmp_path / "data.tsv"

    return write


def test_log_odds_are_biopythons(table, tmp_path):
    sites = decode_words(EVERY[ENERGY < 3])
    parsed = biopython.create(sites).counts.normalize(dict(zip("ACGT", AT_RICH, strict=True)))
    pssm = parsed.log_odds(dict(zip("ACGT", AT_RICH, strict=True)))
    nats = np.log(2) * np.array([pssm[base] for base in "ACGT"]).T
    (tmp_path / "sites.fa").write_text("".join(f">s\n{site}\n" for site in sites))
    for path in (table(sites), tmp_path / "sites.fa"):
        fitted = fit_motif(path, method="logodds", gc=0.3)
        np.testing.assert_allclose(fitted.energies, nats.max(axis=1)[:, None] - nats, atol=1e-9)
    fit_motif(path, method="logodds", gc=0.3, out=tmp_path / "x.meme")
    weights = scanner.load_motif(tmp_path / "x.meme", background=0.3).tensors["weights"]
    np.testing.assert_allclose(weights, nats, atol=1e-3)


def test_qp_equals_a_general_solver(table, monkeypatch):
    monkeypatch.setattr("scanner.motifs.energy_methods._QP_BATCH", 5)
    sites = EVERY[ENERGY < 5]
    fitted = fit_motif(table(decode_words(sites)), method="qp", gc=0.3)
    rules = [
        {"type": "ineq", "fun": lambda e: -1 - e.reshape(-1, 4)[range(WIDTH), sites].sum(axis=1)},
        {"type": "eq", "fun": lambda e: e.reshape(-1, 4) @ AT_RICH},
    ]
    shares = np.tile(AT_RICH, WIDTH)
    best = minimize(lambda e: shares @ e**2, 0 * shares, constraints=rules, tol=1e-12)
    centred = fitted.energies - (fitted.energies @ AT_RICH)[:, None]
    np.testing.assert_allclose(centred.ravel(), best.x / best.fun, atol=1e-3)
    assert fitted.energy(sites).max() == pytest.approx(fitted.mu)


@pytest.mark.parametrize(
    ("title", "values", "column"),
    [("Ka", None, np.exp(-ENERGY)), ("Kd (nM)", None, np.exp(ENERGY)), ("ddG", "energy", ENERGY)],
)
def test_regression_recovers_exact_energies(table, title, values, column):
    path = table(WORDS[::7], column[::7], header=["sequence", title])
    fitted = fit_motif(path, method="regression", values=values)
    np.testing.assert_allclose(fitted.energies, TRUTH, atol=1e-5)


def test_pairs_explain_what_single_bases_cannot_and_the_model_scans_so(table, tmp_path):
    energy = ENERGY + 4 * (EVERY[:, 2] == EVERY[:, 3])
    path = table(WORDS, np.exp(np.random.default_rng(0).normal(-energy, 0.1)))
    single = fit_motif(path, method="regression")
    paired = fit_motif(path, method="regression", dinucleotide=True, out=tmp_path / "x.safetensors")
    assert single.quality["r2"] < 0.9 < 0.99 < paired.quality["r2_held_out"] < paired.quality["r2"]
    assert paired.quality["rmse"] == pytest.approx(0.1, rel=0.05)
    np.testing.assert_allclose(paired.energy(EVERY), energy - energy.min(), atol=0.07)
    weights = scanner.load_model(tmp_path / "x.safetensors").tensors["weights"]
    np.testing.assert_allclose(weights, -paired.energies, atol=1e-5)
    boltzmann = AT_RICH[EVERY].prod(axis=1) * np.exp(-paired.energy(EVERY))
    shares = np.tensordot(boltzmann / boltzmann.sum(), np.eye(4)[EVERY], 1)
    np.testing.assert_allclose(frequencies(paired.energies, AT_RICH), shares)


def test_regression_says_when_the_data_leave_energies_open(table, caplog):
    fit_motif(table(WORDS[:1024], np.exp(-ENERGY[:1024])), method="regression")
    assert "leave 3 of the 18 energies open" in caplog.text


@pytest.mark.parametrize("library", ["random", "biased", "listed", "counted"])
def test_beeml_recovers_energies_near_saturation(table, library):
    shares = AT_RICH[EVERY].prod(axis=1) if library in ("biased", "counted") else np.ones(4**WIDTH)
    listed = np.random.default_rng(2).random(4**WIDTH) < (0.5 if library == "listed" else 1)
    counts = reads(shares * listed * occupancy(np.exp(-ENERGY)), 50_000)
    kept = listed if library in ("listed", "counted") else counts > 0
    columns = {"sequence": np.array(WORDS)[kept], "bound": counts[kept]}
    if library == "counted":
        columns["input"] = reads(shares, 500_000)
    path = table(*columns.values(), header=list(columns))
    fitted = fit_motif(path, method="beeml", gc=0.3 if library == "biased" else 0.5)
    np.testing.assert_allclose(fitted.energies, TRUTH, atol=0.25)
    assert fitted.mu == pytest.approx(MU, abs=0.3)
    assert fitted.quality["nonspecific_energy"] == pytest.approx(NONSPECIFIC, abs=0.5)


def test_beeml_says_when_nothing_was_selected(table, caplog):
    fit_motif(table(WORDS, reads(np.ones(4**WIDTH), 8000)), method="beeml")
    assert "do not settle the energies" in caplog.text


def test_shares_of_reads_count_as_reads_do(table):
    counts = reads(occupancy(np.exp(-ENERGY)), 5000)
    fits = [fit_motif(table(WORDS, c), method="beeml").energies for c in (counts, counts / 5000)]
    np.testing.assert_allclose(*fits, atol=0.01)


def test_beeml_finds_the_site_in_longer_reads_on_either_strand(table, monkeypatch):
    monkeypatch.setattr(energy_fitting, "_RANDOM_READS", 10_000)
    monkeypatch.setattr(energy_fitting, "_ALIGNED_READS", 300)
    rng = np.random.default_rng(0)
    pool = rng.integers(4, size=(60_000, 10), dtype=np.uint8)
    windows = np.lib.stride_tricks.sliding_window_view([pool, 3 - pool[:, ::-1]], WIDTH, axis=2)
    affinity = np.exp(-TRUTH[range(WIDTH), windows].sum(axis=3)).sum(axis=(0, 2))
    selected = pool[rng.random(len(pool)) < occupancy(affinity / 20)]
    fitted = fit_motif(table(decode_words(selected)), method="beeml", width=WIDTH).energies
    either = [np.corrcoef(m.ravel(), TRUTH.ravel())[0, 1] for m in (fitted, fitted[::-1, ::-1])]
    assert max(either) > 0.95


@pytest.mark.parametrize("mu", [-6, 0, 8])
def test_beemls_likelihoods_and_gradients_follow_their_definitions(mu):
    point, counts = np.r_[TRUTH.ravel(), mu, -5, 0.3], np.arange(1.0, 42)
    strands = EVERY[::100, None].copy()
    bound = 1 / (1 + 1 / (np.exp(mu - ENERGY) + np.exp(-5)))
    expected = counts @ np.log(bound[::100] / (AT_RICH[EVERY].prod(axis=1) @ bound))
    assert energy_methods.against_random(strands, counts, AT_RICH, point)[0] == pytest.approx(
        expected
    )
    for function in (
        lambda p: energy_methods.against_random(strands, counts, AT_RICH, p),
        lambda p: energy_methods.against_input(strands, counts, counts[::-1], p),
    ):
        slopes = approx_fprime(point, lambda p, f=function: f(p)[0], 1e-6)
        np.testing.assert_allclose(function(point)[1], slopes, atol=2e-3)


def test_the_command_writes_a_matrix_its_energies_and_a_logo(table, command, tmp_path):
    path = table(WORDS, reads(occupancy(np.exp(-ENERGY)), 20_000))
    words = ["motifs", "fit", "--data", path, "--method", "beeml", "--name", "<b>"]
    titles, cells = command(*words, "--out", "x.safetensors").out.splitlines()
    model = scanner.load_model(tmp_path / "x.safetensors")
    assert titles.split() == ["sites", "mu", "nonspecific_energy", "bits_per_read"]
    assert model.tensors["mu"].item() == pytest.approx(float(cells.split()[1]), abs=1e-3)
    energies = np.array(read_rows(tmp_path / "x.energies.tsv")[1:], float)[:, 1:]
    np.testing.assert_allclose(model.tensors["weights"], -energies, atol=1e-3)
    assert "<b>" not in (tmp_path / "x.svg").read_text()
    command(*words, "--out", "y.meme")
    with (tmp_path / "y.meme").open() as file:
        assert biopython.parse(file, "minimal")[0].consensus == "ACCGAT"


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("\ufeffsequence,Ka\r\n", "{word},{value}\r\n"),
        ("Run 3;\n;\nSequenz;Wert\n", "{word};{comma}\n"),
        ('"sequence" "Ka"\n', '"{number}" "{word}" {value}\n'),
        (",name,sequence,Ka\n", "{number},probe {number},{word},{value}\n"),
        ("", "CTCF\t{word}\t{value}\n"),
        ("", ">probe{number} {word} {value}\n"),
        ("# ACCGAT\n", "   {value}  {lower}\n\n"),
        ("sequence,Ka\n", '{word},"{value:,}"\n'),
    ],
)
def test_tables_are_read_as_people_save_them(tmp_path, head, row):
    values = (1e9 * np.exp(-ENERGY)).round(4)
    rows = [
        row.format(number=i, word=w, lower=w.lower(), value=v, comma=str(v).replace(".", ","))
        for i, (w, v) in enumerate(zip(WORDS[::7], values[::7].tolist(), strict=True))
    ]
    (tmp_path / "data").write_bytes(gzip.compress("".join([head, *rows]).encode()))
    fitted = fit_motif(tmp_path / "data", method="regression")
    np.testing.assert_allclose(fitted.energies, TRUTH, atol=1e-3)


@pytest.mark.parametrize(
    ("text", "words", "message"),
    [
        ("ACGT 1\nACGA 0\n", "regression", "line 2: '0' has no logarithm"),
        ("ACGT 1\nACGA >50\n", "regression", "line 2: '>50' is no plain number"),
        ("ACGT\t1,234\nACGA\t2\n", "regression", "line 1: '1,234' is no plain number"),
        ("ACGT 1\nACGA 1\n", "regression", "all values are equal"),
        ("seq log_Ka\nACGT 1\nACGA 2\n", "regression", "--values"),
        ("ACGT 1 2\nACGA 2 1\n", "beeml", "numbers are 2, 3; choose with --column"),
        ("ACGT;1.234\nACGA;2\n", "beeml", "line 1: '1.234' is no plain number"),
        ("seq,Kd\nnone,3\nACGT,1\nACGA,2\n", "regression", "line 2: 'none' is no DNA"),
        ("ACGT 1\nACGA -2\n", "beeml", "line 2: '-2' is no count"),
        ("ACGT\nACGTA\n", "logodds", "line 2: 'ACGTA' is not 4 bases long"),
        ("ACGT\nACXT\nACGT\nACGA\n", "logodds", "line 2: 'ACXT' is no DNA"),
        ("ACXT 1\nACGT 1\nACGA 2\n", "logodds", "line 1: 'ACXT' is no DNA"),
        ("site1,-,3\nsite2,ACGT,1\nsite3,ACGA,2\n", "regression", "line 1: '-' is no DNA"),
        ("AAAA\nCCCC\nGGGG\nTTTT\n", "qp", "no matrix sets all these sites apart"),
        ("ACGT\nACGA\n", "qp --dinucleotide", "no meaning for --method qp"),
        ("PK\3\4\0", "qp", "workbook"),
        ("", "qp", "no DNA sequences"),
    ],
)
def test_doubtful_data_is_refused_with_its_place(command, tmp_path, text, words, message):
    (tmp_path / "d").write_text(text)
    result = command("motifs", "fit", "--data", "d", "--out", "x.meme", "--method", *words.split())
    assert result.status
    assert message in result.err
    assert not list(tmp_path.glob("x.*"))


@pytest.mark.parametrize("method", ["logodds", "qp"])
def test_a_column_of_counts_stands_for_repeated_sites(table, method):
    sites, counts = ["ACGTA", "ACGTT", "TTTTT", "ACCTA"], [9, 2, 0, 1]
    counted = fit_motif(table(sites, counts, header=("site", "count")), method=method)
    repeated = fit_motif(table(np.repeat(sites, counts)), method=method)
    np.testing.assert_allclose(counted.energies, repeated.energies, atol=1e-3)
