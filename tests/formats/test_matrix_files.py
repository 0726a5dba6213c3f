"""Weight matrices: reading, scores and p-values, against enumeration and MOODS."""

import itertools
import math

import MOODS.tools
import numpy as np
import pytest
from helpers import real_sequence
from reference import reverse_complement

import scanner
from scanner.core.bases import encode
from scanner.engines.base import create_engine
from scanner.models.weight_matrix import WeightMatrix, matrix_model
from scanner.motifs.matrix_loading import load_motif, load_motifs

BACKGROUND = (0.35, 0.15, 0.2, 0.3)
COUNTS = np.random.default_rng(0).multinomial(50, [[0.7, 0.1, 0.15, 0.05]] * 7)


def lines(rows, gap=" "):
    return "".join(gap.join(map(str, row)) + "\n" for row in rows)


def jaspar(title, counts=COUNTS):
    rows = zip("ACGT", counts.T, strict=True)
    return f">{title}\n" + lines([base, "[", *row, "]"] for base, row in rows)


def score(weights, word):
    if "N" in word:
        return math.nan
    codes = ["ACGT".index(letter) for letter in word]
    if weights.shape[1] == 16:
        codes = [4 * first + second for first, second in itertools.pairwise(codes)]
    return sum(row[code] for row, code in zip(weights, codes, strict=True))


@pytest.mark.parametrize("shape", [(1, 4), (6, 4), (19, 4), (64, 4), (1, 16), (6, 16), (19, 16)])
def test_a_base_has_the_logit_of_its_site_on_the_better_strand(shape):
    weights = np.random.default_rng(1).integers(-9000, 5000, shape) / 4096
    engine = create_engine("auto", matrix_model("m", weights, mu=-1.5))
    sequence = real_sequence()[:4090] + "N" + real_sequence()[:110]  # over a slab's end
    checked = [*range(100), *range(4000, len(sequence))]
    padded = "N" * (engine.window // 2) + sequence + "N" * engine.window
    words = [padded[base : base + engine.window] for base in checked]
    forward = [score(weights, word) - 1.5 for word in words]
    reverse = [score(weights, reverse_complement(word)) - 1.5 for word in words]
    expected = {"forward": forward, "reverse": reverse, "both": np.maximum(forward, reverse)}
    for strand, logits in expected.items():
        np.testing.assert_array_equal(engine.base_logits(encode(sequence), strand)[checked], logits)
    assert np.isnan(engine.base_logits(encode(sequence[: engine.window - 1]))).all()


@pytest.mark.parametrize("shape", [(6, 4), (5, 16)])
def test_p_values_are_those_of_all_words(shape):
    weights = np.random.default_rng(2).integers(-40, 20, shape) / 8  # with ties
    sites = WeightMatrix.of(matrix_model("m", weights, mu=2, background=BACKGROUND))
    words = list(map("".join, itertools.product("ACGT", repeat=6)))
    logits = np.array([score(weights, word) + 2 for word in words])
    chances = np.prod(list(itertools.product(BACKGROUND, repeat=6)), axis=1)
    expected = (logits >= logits[:, None]) @ chances
    np.testing.assert_allclose(sites.p_values(logits), expected, rtol=1e-6)
    for p_value in (1e-9, 1e-3, 0.02, 0.7, 1):
        assert sites.logit_at(p_value) == logits[expected <= p_value + 1e-12].min(initial=np.inf)
    assert score(weights, sites.consensus) + 2 == sites.best_logit == logits.max()


def test_log_odds_and_the_cut_off_are_those_of_moods(tmp_path):
    (tmp_path / "m").write_text(jaspar("M1", np.tile(COUNTS, (2, 1))))
    model = load_motif(tmp_path / "m", background=BACKGROUND, pseudocount=0.8)
    theirs = MOODS.tools.log_odds(np.tile(COUNTS, (2, 1)).T.tolist(), BACKGROUND, 0.8)
    np.testing.assert_allclose(model.tensors["weights"], np.transpose(theirs), atol=1e-6)
    sites, threshold = (
        WeightMatrix.of(model),
        MOODS.tools.threshold_from_p(theirs, BACKGROUND, 1e-4),
    )
    assert sites.logit_at(1e-4) - sites.mu == pytest.approx(threshold, abs=0.01)
    assert sites.logit_at(1e-5) == 0


def test_information_is_in_bits(tmp_path):
    (tmp_path / "m").write_text(lines([[9, 0, 0, 0], [0, 9, 9, 0], [5, 5, 5, 5]]))
    assert load_motif(tmp_path / "m", pseudocount=1e-9).card["information"] == 2 + 1 + 0


@pytest.mark.parametrize("by_pair", [False, True])
def test_pairs_of_independent_bases_score_as_single_bases(tmp_path, by_pair):
    pairs = np.einsum("ia,ib->iab", COUNTS[:-1] + 1, COUNTS[1:] + 1).reshape(-1, 16)
    table = [list(map("".join, itertools.product("ACGT", repeat=2))), *pairs]
    (tmp_path / "pairs").write_text(lines(zip(*table, strict=True) if by_pair else table))
    (tmp_path / "single").write_text(lines(COUNTS + 1))
    models = (load_motif(tmp_path / n, pseudocount=1e-9, mu=0) for n in ("pairs", "single"))
    codes = encode(real_sequence()[:500])
    found, expected = (create_engine("auto", model).base_logits(codes) for model in models)
    np.testing.assert_allclose(found, expected, atol=0.002)


@pytest.mark.parametrize(
    "text",
    [
        "# counts\nA,C,G,T\n" + lines(COUNTS, ","),
        lines([base, *COUNTS[:, "ACGT".index(base)]] for base in "ATGC"),
        "T\tG\tC\tA\n" + lines(COUNTS[:, ::-1], "\t"),
        "Pos\tA\tC\tG\tT\n" + lines(([i, *row] for i, row in enumerate(COUNTS, 1)), "\t"),
        lines([["", *range(7)], *([b, *r] for b, r in zip("ACGT", COUNTS.T, strict=True))], ","),
    ],
)
def test_labels_say_which_base_is_which(tmp_path, text):
    (tmp_path / "clean").write_text(jaspar("M1"))
    (tmp_path / "m").write_text(text)
    assert load_motif(tmp_path / "m").checksum == load_motif(tmp_path / "clean").checksum


MEME = "MEME version 4\nMOTIF A\nletter-probability matrix: w= 7\n" + lines(COUNTS / 50)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MEME[: MEME.rindex("\n", 0, -1)], "cut short"),
        (MEME + "MOTIF B\n", "B has no frequencies"),
        (jaspar("M1") + jaspar("M2").rpartition("T [")[0], "cut short"),
        (jaspar("M1").replace("C [", "X ["), "one each for A, C, G and T"),
        (lines(COUNTS) + "#N/A 1 2 3\n", "'#N/A' in line 8"),
        (lines(np.log2(COUNTS + 0.5) - 3), "log-odds"),
        (jaspar("M1", np.tile(COUNTS, (10, 1))), "limit of 64 bp"),
    ],
)
def test_a_file_that_would_mislead_is_refused(tmp_path, text, cause):
    (tmp_path / "m").write_text(text)
    with pytest.raises(scanner.ScanError, match=cause):
        load_motifs(tmp_path / "m")


def test_motifs_are_picked_by_factor_or_identifier(tmp_path):
    titles = ("MA1.1 Spi1", "MA1.2 Spi1", "MA2.1 A::B", "X", "X")
    file = tmp_path / "many"
    file.write_text("".join(jaspar(title, COUNTS + i) for i, title in enumerate(titles)))

    def picked(names):
        return [model.name for model in load_motifs(file, names)]

    assert picked(None) == ["Spi1_MA1.1", "Spi1_MA1.2", "A::B_MA2.1", "X", "X_2"]
    assert picked("PU.1") == picked("MA1") == picked("SPI1,ma1.2") == picked(None)[:2]
    assert picked("ma1.2, a::b") == picked(None)[1:3]
    with pytest.raises(scanner.ScanError, match="did you mean Spi1"):
        picked("SPI2")
    with pytest.raises(scanner.ScanError, match="name one"):
        load_motif(file)


def test_models_lists_several_files(tmp_path, command):
    (tmp_path / "a").write_text(MEME.replace("MOTIF A", "MOTIF MA4.1 MA4.1.Arnt"))
    (tmp_path / "b").write_text(jaspar("M1"))
    rows = command("models", "--motif", "a", "b").out.splitlines()
    assert [row.split()[0] for row in rows[1:]] == ["Arnt_MA4.1", "M1"]


def test_a_saved_matrix_is_a_model_file(tmp_path, command):
    model = matrix_model("fitted", np.log(COUNTS + 1.0), mu=-20)
    model.save(tmp_path / "m.safetensors")
    assert scanner.load_model(tmp_path / "m.safetensors").checksum == model.checksum
    assert "consensus    AAAAAAA" in command("models", "m.safetensors").out
    with pytest.raises(scanner.ScanError, match="must be numbers"):
        matrix_model("m", [[0, 1, 2, np.nan]])


def test_an_allele_has_the_logit_of_its_best_site():
    engine = create_engine("auto", matrix_model("m", COUNTS / 10))
    logits = np.array([-9, 2, -30, -1, np.nan], np.float32)
    np.testing.assert_array_equal(engine.pooled(logits, np.array([0, 2, 4])), [2, -1, np.nan])


def test_namesakes_are_numbered_without_comparing_every_pair(tmp_path, monkeypatch):
    tables = [lines([[n, 1, 2], [3, 4, 5], [6, 7, 8], [9, 9, 9]]) for n in range(200)]
    (tmp_path / "many").write_text("".join(f">M X\n{table}" for table in tables * 2))
    monkeypatch.setattr(np, "array_equal", None)
    names = [model.name for model in load_motifs(tmp_path / "many", mu=0)]
    assert names == ["X_M", *(f"X_M_{n}" for n in range(2, 201))]
