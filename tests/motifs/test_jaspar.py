import numpy as np
import pytest
from helpers import CTCF_SITE, jaspar

from scanner import ScanError, load_motif, load_motifs
from scanner.core.bases import decode
from scanner.motifs.jaspar import core_matrices, newest_matrices


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("MA0106.2", ["TP53_MA0106.2"]),
        ("ma0106", ["TP53_MA0106.3"]),
        ("jaspar:tp53", ["TP53_MA0106.3"]),
        ("JASPAR:MA0106.1", ["TP53_MA0106.1"]),
        ("MA0106.3,MA0531", ["TP53_MA0106.3", "CTCF_MA0531.2"]),
        ("jaspar:GATA1::TAL1,jaspar:PU.1", ["GATA1::TAL1_MA0140.3", "Spi1_MA0080.7"]),
    ],
)
def test_jaspars_matrices_need_no_file(source, names):
    assert [model.name for model in load_motifs(source)] == names


def test_a_factor_with_several_matrices_gives_one_and_names_the_rest(caplog):
    assert load_motif("jaspar:CTCF").name == "CTCF_MA0139.2"
    assert "MA1929.2 (vertebrates)" in caplog.text and "MA0531.2 (insects)" in caplog.text


def test_the_data_are_jaspars():
    assert len(newest_matrices()) == 879  # as JASPAR 2024 counts its vertebrates
    ctcf = next(it for it in core_matrices() if it.id == "MA0139.1")
    assert decode(ctcf.counts.argmax(axis=1)) == CTCF_SITE
    assert ctcf.counts[0].tolist() == [87, 291, 76, 459]
    assert ctcf.tf_class == "C2H2 zinc finger factors" and "adjacent zinc fingers" in ctcf.family
    assert load_motif("jaspar:nematodes", "skn-1").name.startswith("skn-1_MA0547")


@pytest.mark.parametrize(
    ("source", "message"),
    [("MA0106.9", "MA0106.[123]"), ("jaspar:TP533", "did you mean TP53"), ("jaspar:", "needs")],
)
def test_an_unknown_name_gets_a_hint(source, message):
    with pytest.raises(ScanError, match=message):
        load_motifs(source)


def test_a_file_comes_before_an_identifier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "MA0106.3").write_text(jaspar("mine", 9 * np.eye(4, dtype=int)[[0, 1, 1, 2, 3]]))
    assert load_motif("MA0106.3").name == "mine"
