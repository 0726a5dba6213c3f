import warnings

import numpy as np
import pandas as pd
import pytest
import reference
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, planted, random_sequence, write_fasta
from reference import reverse_complement

import scanner
from scanner.core.bases import encode
from scanner.models.model import Model
from scanner.models.network_spec import Design, weights_of
from scanner.models.weight_matrix import matrix_model

SITE = planted(240, {130: CTCF_SITE}, seed=7)


def test_each_record_has_its_best_window():
    sequences = [SITE, reverse_complement(SITE), SITE[:101].lower(), SITE[:20] + "N" + SITE[:110]]
    table = scanner.score_sequences(sequences, model=REFERENCE, workers=1)
    for sequence, row in zip(sequences, table.itertuples(), strict=True):
        track = reference.track(REFERENCE.tensors, sequence)
        assert row.score == pytest.approx(np.nanmax(track), rel=1e-4)
        assert row.position == np.nanargmax(track)
        window = sequence[row.position - 50 : row.position + 51]
        strands = {"+": window, "-": reverse_complement(window)}
        logits = {key: reference.logit(REFERENCE.tensors, it) for key, it in strands.items()}
        assert row.strand == max(logits, key=logits.get)
    assert scanner.score_sequences(SITE, model=REFERENCE, workers=1).equals(table[:1])


def test_a_motif_gives_the_strand_and_a_matrix_its_own_window():
    weights = [[2.0 * (base == wanted) for base in "ACGT"] for wanted in CTCF_SITE]
    sequences = {"along": SITE, "against": reverse_complement(SITE), "bare": CTCF_SITE}
    matrix = matrix_model("site", weights, mu=-38)
    table = scanner.score_sequences(sequences, tf="CTCF", model=matrix, workers=1)
    assert list(table.strand.fillna("none")) == ["+", "+", "-", "-", "none", "+"]
    assert list(table.position[1::2]) == [130, 109, 9]
    assert list(table.score[1::2]) == [0.5] * 3


def test_a_network_of_another_length_slides_too(tmp_path):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    design = Design("deepbind", 30, {})
    model = Model(weights_of(design.build()), {"name": "short", **design.as_card()})
    table = scanner.score_sequences([SITE[:29], "N" + SITE[:60]], model=model, workers=1)
    with warnings.catch_warnings(action="ignore"):
        network = torch.jit.load(scanner.export_torchscript(model, tmp_path / "short.pt"))
    scores = network(torch.tensor(encode(SITE[:60])).unfold(0, 30, 1)).sigmoid()
    assert list(table.status) == ["too_short", "ok"]
    assert table.score[1] == pytest.approx(scores.max().item(), abs=1e-6)
    assert table.position[1] == 1 + scores.argmax().item() + 15


def test_long_records_are_cut_without_losing_a_window(tmp_path, monkeypatch):
    records = {f"r{n}": random_sequence(n, n) for n in [0, 100, 101, 260, 261, 420, 421, 2000]}
    records["late"] = "N" * 700 + SITE
    for shift in range(158, 163):  # the only window, on each side of a cut
        records[f"only{shift}"] = "N" * shift + SITE[:101] + "N" * 200
    whole = scanner.score_sequences(records, model=REFERENCE, tf="MAX", workers=1)
    monkeypatch.setattr("scanner.analysis.best_windows._PART", 160)
    monkeypatch.setattr("scanner.analysis.best_windows._ROWS_AT_ONCE", 1)
    monkeypatch.setattr("scanner.formats.fasta._BLOCK", 500)
    fasta = write_fasta(tmp_path / "in.fa", records)
    cut = scanner.score_sequences(fasta, model=REFERENCE, tf="MAX", workers=3)
    pd.testing.assert_frame_equal(cut, whole, rtol=1e-4)
    assert list(cut.position[-10::2]) == list(range(208, 213))


def test_the_command_gives_a_reason_for_no_score(command, tmp_path):
    records = {"short": SITE[:100], "=gap": SITE[:90] + "N" + SITE[:90], "site described": SITE}
    write_fasta(tmp_path / "in.fa", records)
    words = "score", "--model", REFERENCE_FILE, "--sequences", "in.fa", "--workers", 1
    assert command(*words, "--out", "out.tsv.gz").status == 0
    table = pd.read_csv(tmp_path / "out.tsv.gz", sep="\t")
    assert list(table) == ["name", "tf", "score", "position", "strand", "status"]
    assert list(table.name) == ["short", "'=gap", "site"]
    assert list(table.status) == ["too_short", "no_window_without_n", "ok"]
    assert command(*words).out.splitlines()[1].endswith("\tNA\tNA\tNA\ttoo_short")
    assert "an input" in command(*words, "--out", "in.fa", "--force").err
    odd = scanner.score_sequences({"a\tb\n": SITE}, model=REFERENCE, out=tmp_path / "odd.tsv")
    assert pd.read_csv(odd, sep="\t")[["name", "tf"]].to_numpy().tolist() == [["a b ", "ref"]]
    with pytest.raises(scanner.ScanError, match="sequence 1 must be a string of letters"):
        scanner.score_sequences([SITE, "in/a.fa"], model=REFERENCE)
