"""Labelled sequences as people save them, and the figures measured on them."""

import gzip
import json

import numpy as np
import pytest
import reference
from helpers import CTCF_SITE, REFERENCE, REFERENCE_FILE, planted, random_sequence, write_fasta
from sklearn.metrics import accuracy_score, average_precision_score, roc_auc_score

from scanner.core.bases import encode
from scanner.core.errors import ScanError
from scanner.training.labelled_sequences import read_labelled, with_shuffles
from scanner.training.metrics import metrics

BOUND = [planted(101, {50: CTCF_SITE[: 7 + 2 * i]}, seed=i) for i in range(6)]
UNBOUND = [random_sequence(101, seed=10 + i) for i in range(5)]
ROWS = [(sequence, 1) for sequence in BOUND] + [(sequence, 0) for sequence in UNBOUND]


def lines(form, labels=("0", "1")):
    return "".join(form.format(i=i, s=s, y=labels[y]) for i, (s, y) in enumerate(ROWS))


def assert_is_the_set(data):
    assert data.codes.tolist() == [encode(sequence).tolist() for sequence, _ in ROWS]
    assert data.bound.tolist() == [bool(label) for _, label in ROWS]
    assert not data.shuffled.any()


@pytest.mark.parametrize(
    "text",
    [
        lines(">chr1:{i}-1,000 {s} {y}\n"),
        lines(">{i}  {s}  {y} \n\n").lower(),
        lines("{y}\t{s}\n", ("-1", "+1")),
        "\ufeffid,sequence,label\r\n" + lines("{i},{s},{y}\r\n", ("0.0", "1.0")) + ",,\r\n",
        '"Sites, 2024"\n\n"data";"strand";"class"\n'
        + lines('"{s}";"+";"{y}"\n', ("FALSE", "TRUE")),
        "# made by hand\n\tfold\tlabel\tseq\n" + lines("{i}\t1\t{y}\t{s}\n"),
        lines(">{y}\n{s}\n"),
        "0,1\n" + lines("{s},{y}\n"),
        '"seq" "label" "fold"\n' + lines('"{i}" "{s}" {y} 1\n'),
        "#label\tfold\tseq\n" + lines("{y}\t1\t{s}\n"),
    ],
    ids=range(10),
)
def test_every_form_of_table_gives_the_same_set(tmp_path, text):
    (tmp_path / "set.txt").write_bytes(gzip.compress(text.encode()))
    assert_is_the_set(read_labelled(tmp_path / "set.txt"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no DNA sequences"),
        (lines("{s},{y}\n").encode("utf-16-le").decode(), "UTF-16"),
        (lines("{s}\t{y}\n", ("1", "2")), "line 1: '2' is no label"),
        (lines("{s}\t{y}\n") + BOUND[0], "line 12: '' is no label"),
        (lines("{s}\n") + f"{BOUND[0]} 0\n", "line 12"),
        ("AC-GT,1\n" + lines("{s},{y}\n"), "line 1: 'AC-GT' is no DNA"),
        ("AC-GT\n" + lines("{s}\n"), "line 1: 'AC-GT' is no DNA"),
        (lines("{s},{y},1\n"), "columns 2 and 3 could each be the label"),
        (lines("{s},0\n"), "no bound sequence"),
        (lines("{s},{y}\n") + "ACGTACGT,0\n", "8 to 101 bases"),
        (lines("{s},{y}\n") + f"{BOUND[0]},-1\n", "line 12: '-1' is a third label"),
        ("ACGTAC-GT,yes\n" + lines("{s},{y}\n", ("no", "yes")), "line 1: 'ACGTAC-GT' is no DNA"),
        (lines("{s},{y},peak\n") + f"{BOUND[0]},?,peak\n", r"line 12: '\?' is no label"),
        (f"{BOUND[0]}\nmissing\n" + lines("{s}\n"), "line 2: 'missing' is no DNA"),
    ],
    ids=range(14),
)
def test_a_doubtful_table_is_refused(tmp_path, text, message):
    (tmp_path / "set.csv").write_text(text)
    with pytest.raises(ScanError, match=message):
        read_labelled(tmp_path / "set.csv")


def test_fasta_files_are_bound_then_unbound(tmp_path, caplog):
    bound = write_fasta(tmp_path / "a.fa", {i: f"TT{s}GG" for i, s in enumerate(BOUND)})
    unbound = write_fasta(tmp_path / "b.fa", dict(enumerate([*UNBOUND, "N" + BOUND[0][1:]])))
    assert_is_the_set(read_labelled(bound, unbound, length=101))
    assert "6 longer sequences are cut" in caplog.text
    assert "1 sequences hold letters besides ACGT" in caplog.text
    assert_is_the_set(read_labelled([bound, unbound], length=101))
    assert "a.fa as bound" in caplog.text
    with pytest.raises(ScanError, match="--negatives"):
        read_labelled([bound, bound, unbound])
    with pytest.raises(ScanError, match="has 101 bases and the model reads 103"):
        read_labelled(bound, unbound, length=103)

    alone = read_labelled(bound)
    assert alone.shuffled.tolist() == (~alone.bound).tolist() == 6 * [False] + 6 * [True]


def test_shuffles_are_told_from_real_unbound_sequences(tmp_path):
    shuffles = with_shuffles(np.stack([encode(s) for s in BOUND]), np.random.default_rng(0))[6:]
    more = "".join("".join("ACGT"[base] for base in row) + ",0\n" for row in shuffles.codes)
    (tmp_path / "set.csv").write_text(lines("{s},{y}\n") + more)
    assert read_labelled(tmp_path / "set.csv").shuffled.tolist() == 11 * [False] + 6 * [True]


def test_the_figures_are_scikit_learns_even_with_ties():
    rng = np.random.default_rng(0)
    bound = rng.random(500) < 0.3
    logits = (rng.normal(size=500) + bound).round(1)
    assert metrics(logits, bound) == pytest.approx(
        {
            "accuracy": accuracy_score(bound, logits > 0),
            "roc_auc": roc_auc_score(bound, logits),
            "pr_auc": average_precision_score(bound, logits),
        }
    )


def test_evaluate_measures_the_mean_of_both_strands(command, tmp_path):
    (tmp_path / "set.data").write_text(lines(">{i} {s} {y}\n"))
    result = command("evaluate", "--model", REFERENCE_FILE, "--sequences", "set.data", "--json")
    logits = [reference.track(REFERENCE.tensors, sequence)[50] for sequence, _ in ROWS]
    expected = average_precision_score([label for _, label in ROWS], logits)
    assert json.loads(result.out)["pr_auc"] == pytest.approx(expected, abs=1e-6)

    counts = [[20 * (base == letter) for letter in CTCF_SITE[:7]] for base in "ACGT"]
    (tmp_path / "m.pfm").write_text("\n".join(" ".join(map(str, row)) for row in counts))
    result = command("evaluate", "--motif", "m.pfm", "--sequences", "set.data", "--json")
    assert json.loads(result.out)["roc_auc"] == 1
    (tmp_path / "short.csv").write_text(lines("{s:.6},{y}\n"))
    result = command("evaluate", "--motif", "m.pfm", "--sequences", "short.csv")
    assert (result.status, "reads 7 bases, not 6" in result.err) == (1, True)


def test_two_files_in_the_wrong_order_do_not_swap_the_labels(tmp_path):
    unbound = write_fasta(tmp_path / "neg.fa", dict(enumerate(UNBOUND)))
    bound = write_fasta(tmp_path / "pos.fa", {f"s{i}": it for i, it in enumerate(BOUND)})
    with pytest.raises(ScanError, match=r"neg\.fa comes first"):
        read_labelled([unbound, bound])
    assert_is_the_set(read_labelled([bound, unbound]))
