import csv
import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest
import reference
from helpers import (
    CTCF_SITE,
    DATA,
    REFERENCE,
    planted,
    random_model,
    random_sequence,
    real_sequence,
)

from scanner import load_model
from scanner.core.bases import encode
from scanner.engines.base import ALIGNMENT, CONTEXT, create_engine
from scanner.models.model import Model

LOGIT_TOLERANCE = 2e-4  # 0.00005 in probability, a twentieth of what is promised


@pytest.fixture(params=["fused", "torchscript"])
def engine_name(request):
    return request.param


@pytest.fixture
def engine_for(engine_name, device):
    return lambda model: create_engine(engine_name, model, device)


def assert_close(logits, expected):
    np.testing.assert_allclose(logits, expected, atol=LOGIT_TOLERANCE, rtol=0)


def published_scores():
    with (DATA / "reference_scores.tsv").open() as table:
        rows = list(csv.reader(table, delimiter="\t"))[1:]
    return [row[0] for row in rows], np.array([row[1:] for row in rows], float)


def test_the_float64_reference_gives_the_published_logits():
    windows, expected = published_scores()
    logits = [
        [
            reference.logit(REFERENCE.tensors, strand)
            for strand in (w, reference.reverse_complement(w))
        ]
        for w in windows
    ]
    np.testing.assert_allclose(logits, expected, atol=2e-5)


def test_published_logits(engine_for, device):
    step = 1 if device == "cpu" else 8  # a simulated GPU is slow
    windows, expected = (column[::step] for column in published_scores())
    engine, codes = engine_for(REFERENCE), encode("".join(windows))
    for column, strand in enumerate(["forward", "reverse"]):
        assert_close(engine.base_logits(codes, strand)[50::101], expected[:, column])
    assert_close(engine.base_logits(codes)[50::101], expected.mean(axis=1))


@pytest.mark.parametrize(
    "seed, filters, of_shape, hidden",
    [(0, 128, 128, 8), (1, 64, 16, 8), (2, 7, 32, 2), (3, 100, 100, 6)],
)
def test_random_weights(engine_for, seed, filters, of_shape, hidden):
    model = random_model(seed, filters, hidden, shape_filters=of_shape)
    sequence = random_sequence(450, seed)
    expected = reference.logits(model.tensors, sequence)
    assert expected.std() > 0.05
    assert_close(engine_for(model).window_logits(encode(sequence)), expected)


def test_weights_far_larger_than_the_references(engine_for):
    grown = ("attention", "convolution_seq_1.2.weight", "convolution_shape_1.2.weight")
    tensors = {
        key: its * (3 if key.startswith(grown) else 1) for key, its in REFERENCE.tensors.items()
    }
    sequence = planted(300, {150: CTCF_SITE}) + "A" * 110 + "CAG" * 40
    logits = engine_for(Model(tensors, REFERENCE.card)).window_logits(encode(sequence))
    np.testing.assert_allclose(logits, reference.logits(tensors, sequence), atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(12))
def test_probabilities_hold_for_weights_of_very_unlike_sizes(seed):
    """The last bias puts the scores around 0.5, where an error in the logit counts most."""
    rng, sequence = np.random.default_rng(seed), random_sequence(150, seed) + "A" * 30 + "CG" * 20
    model = random_model(seed, rng.integers(2, 129), shape_filters=rng.integers(2, 129))
    for name, tensor in model.tensors.items():
        if not re.search(r"_1\.0\.", name):  # a shape filter's bias offsets its weights
            tensor *= 10 ** rng.uniform(-1, 0.7, tensor.shape)
    model.tensors["output.2.bias"] -= np.median(reference.logits(model.tensors, sequence))
    logits = create_engine("fused", model).window_logits(encode(sequence))
    expected = reference.sigmoid(reference.logits(model.tensors, sequence))
    np.testing.assert_allclose(reference.sigmoid(logits), expected, atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", ["CTCF", "MAX"])
def test_shipped_models_with_their_dead_channels(engine_for, name):
    model, sequence = load_model(name), planted(400, {200: CTCF_SITE})
    expected = reference.logits(model.tensors, sequence)
    assert_close(engine_for(model).window_logits(encode(sequence)), expected)


def test_a_saturated_gate_stays_finite(engine_for):
    model, sequence = random_model(4), random_sequence(200)
    model.tensors["attention_seq.shared_layer.2.bias"][::2] = 1e6
    logits = engine_for(model).window_logits(encode(sequence))
    assert_close(logits, reference.logits(model.tensors, sequence))


def test_gaps_case_and_repeats(engine_for):
    real = real_sequence()
    sequence = (
        f"NN{real[:150].lower()}N{real[150:250]}Y{real[250:351]}{'N' * 400}"
        f"{'A' * 130}{'CG' * 70}{real[400:520]}n"
    )
    logits = engine_for(REFERENCE).window_logits(encode(sequence))
    assert_close(logits, reference.logits(REFERENCE.tensors, sequence))
    assert np.isfinite(logits).sum() == 50 + 0 + 1 + 290


@pytest.mark.parametrize("length", [0, 1, 100, 101, 102, 180, 181])
def test_short_sequences(engine_for, length):
    sequence = random_sequence(length)
    logits = engine_for(REFERENCE).base_logits(encode(sequence))
    np.testing.assert_allclose(
        reference.sigmoid(logits), reference.track(REFERENCE.tensors, sequence), atol=1e-4
    )
    assert np.isfinite(logits).sum() == max(length - 100, 0)


def test_error_does_not_grow_along_a_sequence():
    sequence = real_sequence()[:1_000_000]
    logits = create_engine("fused", REFERENCE).window_logits(encode(sequence))
    assert_close(logits[-200:], reference.logits(REFERENCE.tensors, sequence[-300:]))


def test_aligned_pieces_give_the_same_bits(engine_for, engine_name, device):
    tolerance = LOGIT_TOLERANCE if engine_name == "torchscript" and device != "cpu" else 0
    engine, codes = engine_for(REFERENCE), encode(real_sequence()[: 30 * ALIGNMENT])
    whole = engine.base_logits(codes)
    for start, end in [(ALIGNMENT, 9 * ALIGNMENT), (7 * ALIGNMENT, 26 * ALIGNMENT)]:
        piece = engine.base_logits(codes[start:end])[CONTEXT:-CONTEXT]
        np.testing.assert_allclose(piece, whole[start + CONTEXT : end - CONTEXT], 0, tolerance)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 instruction sets")
@pytest.mark.parametrize(
    "cpu, features, tile", [("haswell", "+avx,+avx2,+fma", 16), ("generic", "", 8)]
)
def test_narrower_vectors(cpu, features, tile):
    script = f"""
import test_engines as tests
from scanner.engines.cpu.vectors import TILE
assert TILE == {tile}
tests.test_random_weights(lambda model: tests.create_engine("fused", model), 3, 100, 100, 6)
"""
    environment = {**os.environ, "NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    environment["PYTHONPATH"] = str(DATA.parent / "engines")
    subprocess.run([sys.executable, "-c", script], cwd=DATA.parent, env=environment, check=True)


def test_the_fused_engine_needs_no_file_library_or_torch():
    script = """
import sys, scanner.engines.base, helpers
scanner.engines.base.create_engine("fused", helpers.REFERENCE)
assert not {"torch", "zarr", "dask", "pysam", "isal"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=DATA.parent, check=True)
