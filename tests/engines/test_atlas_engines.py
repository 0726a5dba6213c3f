"""The atlas's engines, against a float64 reference."""

import functools
import pkgutil
import subprocess
import sys

import numpy as np
import pytest
from atlas_reference import WINDOW, random_weights, reference_logits
from helpers import real_sequence
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

import scanner
from scanner.core.bases import N, encode, reverse_complement
from scanner.core.errors import ScanError
from scanner.engines.atlas import CpuAtlas
from scanner.engines.base import fill_slots
from scanner.models.atlas_layout import MAX_WEIGHT, bare_atlas
from scanner.models.model import join_factors

WEIGHTS = random_weights()
ATLAS = bare_atlas(WEIGHTS)
CODES = np.random.default_rng(1).integers(4, size=17_000, dtype=np.uint8)
CODES[[700, 3901]], CODES[7000:12_500], CODES[15_000] = N, N, 9


@pytest.fixture(params=["atlas.CpuAtlas", "atlas_torchscript.TorchScriptAtlas", "cuda"])
def engine_class(request):
    if request.param != "atlas.CpuAtlas":
        torch = pytest.importorskip("torch")
    if request.param != "cuda":
        return pkgutil.resolve_name(f"scanner.engines.{request.param}")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    on_gpu = pkgutil.resolve_name("scanner.engines.atlas_torchscript.GpuAtlas")
    return functools.partial(on_gpu, device="cuda:0")


def placed(engine, windows):
    codes, starts, _ = fill_slots([row.tobytes() for row in windows], 40)
    return engine.logits(codes)[:, (starts + 181) // 40]


def test_a_scan_scores_the_window_at_the_middle_of_each_step(engine_class):
    logits = engine_class(ATLAS).logits(CODES)
    padded = np.pad(CODES, 181, constant_values=N)
    windows = sliding_window_view(padded, WINDOW)[20::40]
    assert_array_equal(np.isnan(logits), np.tile(windows[:, 80:-80].max(1) >= N, (37, 1)))
    for step in [3, 4, 13, 14, 94, 101, 102, 103, 171, 315, 383, 421]:
        assert_allclose(logits[:, step], reference_logits(WEIGHTS, windows[step]), atol=1e-4)
    assert np.nanstd(logits, axis=1).min() > 0.1


def test_placed_windows_match_the_reference_on_either_strand(engine_class):
    windows = sliding_window_view(CODES, WINDOW)[:1100:83]
    expected = np.transpose([reference_logits(WEIGHTS, window) for window in windows])
    for strand in (windows, reverse_complement(windows)):
        assert_allclose(placed(engine_class(ATLAS), strand), expected, atol=1e-4)


def test_the_strongest_filters_do_not_overflow(engine_class):
    filters = np.full_like(WEIGHTS["filters"], -MAX_WEIGHT)
    filters[::2, :, 0] = MAX_WEIGHT
    weights, window = {**WEIGHTS, "filters": filters}, np.zeros(WINDOW, np.uint8)
    found = placed(engine_class(bare_atlas(weights)), window[None])[:, 0]
    assert_allclose(found, reference_logits(weights, window), atol=1e-3)


def test_a_choice_of_outputs_changes_no_bit(engine_class):
    chosen = engine_class(*join_factors(ATLAS.factors[i] for i in (36, 2, 17))).logits(CODES[:5000])
    assert_array_equal(chosen, engine_class(ATLAS).logits(CODES[:5000])[[36, 2, 17]])


@pytest.mark.parametrize("length", [0, 39, 202, 241, 242])
def test_a_short_sequence_has_a_score_only_where_a_window_fits(engine_class, length):
    engine = engine_class(ATLAS.factors[0])
    logits = engine.logits(CODES[:length])
    assert logits.shape == (1, length // 40)
    assert np.isfinite(logits).sum() == (length == 242)


def test_chunks_and_placed_windows_have_the_bits_of_a_whole_scan():
    engine, rng = CpuAtlas(ATLAS), np.random.default_rng(2)
    whole = engine.logits(CODES)
    for first, last in np.sort(rng.choice(425, (10, 2))):
        chunk = engine.logits(CODES[first * 40 : last * 40])
        assert_array_equal(chunk[:, 5:-5], whole[:, first:last][:, 5:-5])
    windows = sliding_window_view(CODES, WINDOW)[39::40]
    assert_array_equal(placed(engine, windows), whole[:, 5 : 5 + len(windows)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"words": WEIGHTS["words"][:-1]}, "not those of an atlas"),
        (random_weights(filters=40), "whole groups"),
        ({"cell": WEIGHTS["cell"] * np.nan}, "not numbers"),
        ({"filters": WEIGHTS["filters"] * 8}, "multiples"),
        ({"filters": WEIGHTS["filters"] / 3}, "multiples"),
    ],
)
def test_unsound_weights_are_refused(change, message):
    with pytest.raises(ScanError, match=message):
        CpuAtlas(bare_atlas({**WEIGHTS, **change}))


def test_torchscript_rounds_a_window_alike_in_any_chunk():
    pytest.importorskip("torch")
    from scanner.engines.atlas_torchscript import TorchScriptAtlas

    engine = TorchScriptAtlas(scanner.load_model("CTCF", "atlas"))
    whole = engine.logits(CODES[:7000])
    for first in (2, 10, 46):
        assert_array_equal(engine.logits(CODES[first * 40 : 7000])[:, 5:], whole[:, first + 5 :])


def test_a_device_that_disagrees_with_the_cpu_is_refused(monkeypatch):
    pytest.importorskip("torch")
    from scanner.engines.atlas_torchscript import GpuAtlas

    engine = GpuAtlas(ATLAS, "cpu")
    assert_allclose(engine.logits(CODES), CpuAtlas(ATLAS).logits(CODES), atol=1e-4)
    other = bare_atlas({**WEIGHTS, "output_bias": WEIGHTS["output_bias"] + 0.01})
    monkeypatch.setattr("scanner.engines.atlas_torchscript.CpuAtlas", lambda _: CpuAtlas(other))
    with pytest.raises(ScanError, match="disagree"):
        GpuAtlas(ATLAS, "cpu")


def test_the_shipped_atlas_matches_the_reference_on_real_sequence(engine_class):
    (atlas,), codes = join_factors(scanner.shipped_models("atlas")), encode(real_sequence()[:8000])
    logits = engine_class(atlas).logits(codes)
    for step in (5, 77, int(np.nanmax(logits[:, 5:-5], axis=0).argmax()) + 5):
        expected = reference_logits(atlas.tensors, codes[step * 40 - 161 :][:WINDOW])
        assert_allclose(logits[:, step], expected[atlas.outputs], atol=1e-3)


def test_the_cpu_engine_needs_no_torch():
    code = "import sys, scanner.engines.atlas; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
