import json
import tomllib
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import real_sequence

import scanner
from scanner.core.bases import encode
from scanner.engines.base import create_engine
from scanner.models.cutoffs import CutOff
from scanner.motifs.jaspar import factor_matrices

SHIPPED = scanner.shipped_models()


def test_the_well_known_factors_are_there_by_any_usual_name():
    assert len(SHIPPED) >= 60
    names = {"ctcf": "CTCF", "NRSF": "REST", "PU.1": "SPI1", "Max": "MAX", "c-Fos": "FOS"}
    names |= {"C/EBPbeta": "CEBPB", "MafK": "MAFK", "USF-1": "USF1"}
    assert {given: scanner.load_model(given).name for given in names} == names


@pytest.mark.parametrize("model", SHIPPED, ids=lambda model: model.name)
def test_each_beats_its_matrix_and_is_scored_exactly(model):
    measured = model.card["measured"]
    assert measured["average_precision"] > measured.get("matrix_average_precision", 0)
    assert measured["average_precision"] > 10 * measured["chance"]
    rows = model.card.get("indirect_cut_offs") or model.card["cut_offs"]
    assert CutOff().for_model(model) in [row["threshold"] for row in rows]

    sequence = real_sequence()[5000:5120] + "CG" * 20
    logits = create_engine("fused", model).window_logits(encode(sequence))
    np.testing.assert_allclose(logits, reference.logits(model.tensors, sequence), atol=4e-4)


def test_a_factors_matrices_are_all_that_name_it():
    def ids(tf, **options):
        return {matrix.name for matrix in factor_matrices(tf, **options)}

    assert ids("Oct-4") == ids("POU5F1") == {"MA0142.1", "MA1115.1", "MA1115.2"}
    assert ids("POU5F1", composites=False) == {"MA1115.1", "MA1115.2"}
    assert ids("tal1") == {"MA0091.1", "MA0091.2", "MA0140.1", "MA0140.2", "MA0140.3"}
    assert "MA0149.1" in ids("FLI1")  # EWSR1-FLI1
    assert ids("NKX2-5") and not ids("NKX2")


def test_cards_name_a_rival_whenever_jaspar_has_one():
    rivals = {model.name: model.card["measured"].get("matrix") for model in SHIPPED}
    for tf, rival in rivals.items():
        assert rival in ([matrix.name for matrix in factor_matrices(tf)] or [None])
    assert (rivals["POU5F1"], rivals["TAL1"]) == ("MA0142.1", "MA0140.1")


def test_cards(command):
    cards = json.loads(command("models", "--json").out)
    table = [line.split("\t") for line in command("models").out.splitlines()]
    assert [row[0] for row in table[1:]] == [card["name"] for card in cards]
    text = command("models", "rad21").out
    for phrase in ("ENCODE", "a fifth", "no cell type", "95% interval", "chr20", "other factors"):
        assert phrase in text
    assert "MA0139" in command("models", "CTCF").out


def test_every_package_is_in_the_wheel():
    root = Path(__file__).parents[2]
    listed = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(path.parent.relative_to(root).parts) for path in root.glob("scanner/**/*.py")}
    assert set(listed) == found | {"scanner.cli"}
