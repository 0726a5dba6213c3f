import json
import os

import numpy as np
import pytest
import safetensors.numpy
import torch
from helpers import REFERENCE, REFERENCE_FILE, random_model

import scanner
from scanner.models.layers import build_network


def test_a_saved_model_loads_with_its_card_and_version(tmp_path):
    REFERENCE.save(tmp_path / "m.safetensors")
    model = scanner.load_model(tmp_path / "m.safetensors")
    assert (model.name, model.threshold, model.card["format_version"]) == ("ref", 0.5, 1)
    assert model.checksum == REFERENCE.checksum


def test_bare_tensors_are_named_after_the_file():
    model = scanner.load_model(str(REFERENCE_FILE))
    assert (model.name, model.threshold, model.motif) == ("reference", None, None)


def test_a_state_dict_loads(tmp_path):
    torch.save(torch.nn.DataParallel(build_network(REFERENCE)).state_dict(), tmp_path / "m.pth")
    assert scanner.load_model(tmp_path / "m.pth").checksum == REFERENCE.checksum


def test_a_pickle_with_code_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"output.2.bias": Payload()}, tmp_path / "m.pth")
    with pytest.raises(scanner.ScanError, match=r"m\.pth holds code"):
        scanner.load_model(tmp_path / "m.pth")
    assert not (tmp_path / "ran").exists()


def test_branches_of_unequal_size_make_format_2_and_a_state_dict(tmp_path):
    model = random_model(0, 48, shape_filters=16)
    model.save(tmp_path / "m.safetensors")
    torch.save(build_network(model).state_dict(), tmp_path / "m.pth")
    ours, theirs = (scanner.load_model(tmp_path / name) for name in ("m.safetensors", "m.pth"))
    assert ours.card["format_version"] == 2
    assert ours.checksum == theirs.checksum == model.checksum


@pytest.mark.parametrize("name", ["m.safetensors", "m.pth"])
@pytest.mark.parametrize("size", [0, 5, 50_000])
def test_a_truncated_file_is_refused(tmp_path, name, size):
    torch.save(build_network(REFERENCE).state_dict(), tmp_path / "m.pth")
    REFERENCE.save(tmp_path / "m.safetensors")
    os.truncate(tmp_path / name, size)
    with pytest.raises(scanner.ScanError, match=name):
        scanner.load_model(tmp_path / name)


@pytest.mark.parametrize(
    "tensors, card, message",
    [
        ({"output.2.weight": np.zeros((1, 255))}, {}, r"output.2.weight has shape \(1, 255\)"),
        ({"output.2.bias": np.array([np.nan])}, {}, "output.2.bias holds NaN"),
        ({"convolution_seq_1.2.running_var": -np.ones(128)}, {}, "negative variance"),
        ({"output.2.bias": None}, {}, "lacks the tensor output.2.bias"),
        ({"convolution_seq_2.0.bias": np.zeros(128)}, {}, "no tensor 'convolution_seq_2"),
        ({}, {"format_version": 3}, "upgrade tfbs-scan"),
        ({}, {"architecture": "other"}, "architecture 'other'"),
        ({}, {"threshold": "high"}, "'threshold' of its card"),
        ({}, {"threshold": 0.001}, "'threshold' of its card"),
        ({}, {"measured": {}}, "'measured' of its card"),
        ({}, {"cell_lines": "K562"}, "'cell_lines' of its card"),
        ({}, {"assembly": 38}, "'assembly' of its card"),
        ({}, {"motif": {"log_odds": [[1, 2]], "min_bits": 3}}, "'motif' of its card"),
    ],
)
def test_a_faulty_model_is_refused_by_name(tmp_path, tensors, card, message):
    state = {name: t for name, t in {**REFERENCE.tensors, **tensors}.items() if t is not None}
    safetensors.numpy.save_file(state, tmp_path / "m.safetensors", {"tfbs_scan": json.dumps(card)})
    with pytest.raises(scanner.ScanError, match=rf"m\.safetensors.*{message}"):
        scanner.load_model(tmp_path / "m.safetensors")
