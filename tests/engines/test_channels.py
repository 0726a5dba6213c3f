"""What the fused engines leave out must never change a score."""

import itertools

import numpy as np
import pytest
import reference
from helpers import random_model, random_sequence, real_sequence

from scanner import load_model, shipped_models
from scanner.core.bases import HIDE, encode
from scanner.engines.base import create_engine
from scanner.engines.folding import fold
from scanner.engines.pruning import arrange_branches, prune

RARE = "GATTACAGCTCGGATC"


def assert_exact(model, sequence):
    logits = create_engine("fused", model).window_logits(encode(sequence))
    np.testing.assert_allclose(logits, reference.logits(model.tensors, sequence), atol=2e-4)


def live_channels(model, branch):
    order, count = arrange_branches(fold(model.tensors))[branch == "shape"]
    return set(order[:count])


@pytest.mark.parametrize("scale", [2, -2])
@pytest.mark.parametrize("bias, is_live", [(-15.5, True), (-16.5, False)])
def test_a_filter_that_one_sequence_in_four_billion_fires_is_kept(scale, bias, is_live):
    model = random_model(5)
    model.tensors["convolution_seq_1.0.bias"][:] = -100
    model.tensors["convolution_seq_1.0.weight"][100, 0] = np.eye(4)[encode(RARE)].T
    model.tensors["convolution_seq_1.0.bias"][100] = bias
    model.tensors["convolution_seq_1.2.weight"][100] = scale
    assert live_channels(model, "sequence") == ({100} if is_live else set())
    assert_exact(model, random_sequence(120) + RARE + random_sequence(120, 1))


@pytest.mark.parametrize("margin", [0.01, -0.01])
def test_a_shape_filter_is_dead_only_below_the_best_of_all_sequences(margin):
    """Three taps read eight bases, so every sequence can be tried."""
    model, taps = random_model(6), slice(6, 9)
    filters = model.tensors["convolution_shape_1.0.weight"][:, 0]
    filters[..., : taps.start] = filters[..., taps.stop :] = 0
    rows = [reference.PENTAMERS["".join(bases)] for bases in itertools.product("ACGT", repeat=5)]
    into, out_of = (
        np.array(
            [[row[key] for key in ("EP", f"HelT{n}", "MGW", "ProT", f"Roll{n}")] for row in rows],
            float,
        )
        for n in (1, 2)
    )
    octamers = np.arange(4**8)
    pentamers = np.stack([octamers >> 2 * (3 - i) & 1023 for i in range(4)], axis=1)
    shapes = out_of[pentamers[:, :3]]
    shapes[..., [1, 4]] = (shapes + into[pentamers[:, 1:]])[..., [1, 4]] / 2
    best = np.tensordot(shapes, filters[..., taps], axes=([2, 1], [1, 2])).max(axis=0)
    model.tensors["convolution_shape_1.0.bias"][:] = margin - best
    scaled = set(np.flatnonzero(model.tensors["convolution_shape_1.2.weight"]))
    assert live_channels(model, "shape") == (scaled if margin > 0 else set())
    assert_exact(model, random_sequence(200))


@pytest.mark.parametrize("tap", [0, 15])
def test_a_filter_that_fires_only_at_a_windows_edge_is_kept(tap):
    """No step has a twist under 20°, but the columns at a window's ends are zero."""
    model = random_model(7)
    model.tensors["convolution_shape_1.0.weight"][:] = 0
    model.tensors["convolution_shape_1.0.weight"][100, 0, 1, tap] = -0.1
    model.tensors["convolution_shape_1.0.bias"][:] = -1
    model.tensors["convolution_shape_1.0.bias"][100] = 2
    assert live_channels(model, "shape") == {100}
    assert_exact(model, random_sequence(200))


def with_live_filters(sequence, shape):
    model = random_model(8, 64, shape_filters=48)
    for branch, live in (("seq", sequence), ("shape", shape)):
        model.tensors[f"convolution_{branch}_1.0.bias"][live + 1 :] = -1000
    return model


@pytest.mark.parametrize("live", [(40, 3), (5, 0), (0, 20), (0, 0)], ids=str)
def test_dead_filters_keep_their_gates(device, live):
    model, sequence = with_live_filters(*live), random_sequence(200) + "N" + random_sequence(130, 1)
    logits = create_engine("fused", model, device).window_logits(encode(sequence))
    np.testing.assert_allclose(logits, reference.logits(model.tensors, sequence), atol=2e-4)


def test_pruning_keeps_no_group_of_channels_that_does_nothing():
    model = with_live_filters(5, 0)
    model.tensors["output.2.weight"][0, 20:64] = 0
    pruned = prune(fold(model.tensors), 16)
    sizes = [(branch.live, len(branch.output)) for branch in (pruned.sequence, pruned.shape)]
    assert sizes == [(16, 32), (0, 0)]


def test_a_gpu_runs_no_kernel_for_a_dead_branch(machine):
    create_engine("fused", with_live_filters(5, 0), "cuda:0")
    assert {"score_sequence", "score_shape"} & {name for _, name in machine.launches} == {
        "score_sequence"
    }


def test_every_shipped_model_scores_as_it_would_with_all_its_filters(monkeypatch):
    codes, models = encode(real_sequence()[:10_000]), shipped_models()
    pruned = [create_engine("fused", model).window_logits(codes) for model in models]
    monkeypatch.setattr(
        "scanner.engines.pruning.arrange_branches",
        lambda model: [(np.arange(its.live), its.live) for its in (model.sequence, model.shape)],
    )
    whole = [create_engine("fused", model).window_logits(codes) for model in models]
    np.testing.assert_allclose(pruned, whole, atol=5e-5, rtol=0)


@pytest.mark.parametrize("name", ["CTCF", "MAX"])
def test_a_window_has_the_same_bits_whichever_of_its_neighbours_are_scored(name):
    """With fewer windows in a block, more of its hidden units and gates are idle."""
    engine, codes = create_engine("fused", load_model(name)), encode(real_sequence()[:20_000])
    whole = engine.window_logits(codes)
    hidden = np.frombuffer(codes.tobytes().translate(HIDE), np.uint8)
    for period in (102, 107, 131, 293):
        some = engine.window_logits(np.where(np.arange(len(codes)) % period, codes, hidden))
        scored = np.isfinite(some)
        assert scored.sum() > 150
        np.testing.assert_array_equal(some[scored], whole[scored])
