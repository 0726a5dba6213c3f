"""The GPU's kernels, beyond what `test_engines` asks of every engine. Nothing here reads files."""

import os
import re
import runpy
import subprocess
import sys
import warnings

import numpy as np
import pytest
import reference
from cubins import compile_cubin
from helpers import (
    CTCF_SITE,
    DATA,
    REFERENCE,
    planted,
    random_model,
    random_sequence,
    real_sequence,
)
from host import kernel_names
from test_engines import assert_close

from scanner import ScanError, load_model
from scanner.core.bases import encode
from scanner.core.scores import FLOOR_LOGIT, NO_VALUE
from scanner.engines.base import ALIGNMENT, CONTEXT, create_engine
from scanner.engines.cuda import lanes, source
from scanner.engines.folding import hexamer_records
from scanner.kinds.box_peaks import call_peaks
from scanner.pipeline.scorers import call_gpu_peaks

on_gpus = pytest.mark.parametrize("device", ["simulated", "gpu"], indirect=True)


@pytest.mark.parametrize("architecture", [75, 80, 90])
def test_nvrtc_compiles_the_shipped_source(architecture):
    cubin, log = compile_cubin(source.kernel_source(), source.OPTIONS, architecture)
    assert cubin.startswith(b"\x7fELF") and "warning" not in log, log
    spills = re.findall(r"(\d+) bytes stack frame", log)
    assert set(spills) == {"0"}, log


def test_half_precision_holds_the_shape_records_exactly():
    stored = lanes.record_tables()[1][:, :7].astype(np.float64)
    np.testing.assert_allclose(stored * 256 / 200, hexamer_records()[:, :7], atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    "capability, backwards", [("90", True), ("75", False), ("70", False)], ids=str
)
def test_older_gpus_and_another_order_of_warps(machine, capability, backwards):
    machine.capabilities, machine.warps_backwards = (capability,), backwards
    model, sequence = random_model(6), random_sequence(300)
    logits = create_engine("fused", model, "cuda:0").window_logits(encode(sequence))
    assert_close(logits, reference.logits(model.tensors, sequence))


@on_gpus
def test_activations_beyond_the_range_of_half_precision(device):
    model, sequence = random_model(8), random_sequence(250)
    for name, tensor in model.tensors.items():
        if re.search(r"_1\.2\.(weight|bias)|layer\.0\.bias", name):
            tensor *= 3e4
        elif re.search(r"(layer|output)\.2\.weight", name):
            tensor /= 3e4
    logits = create_engine("fused", model, device).window_logits(encode(sequence))
    np.testing.assert_allclose(logits, reference.logits(model.tensors, sequence), atol=1e-3)


@on_gpus
def test_segments_join_without_a_seam_around_one_that_is_all_gap(device):
    size, real = source.SEGMENT, real_sequence()
    sequence = real[: size + 480] + "N" * (2 * size - 400) + real[9000:9320]
    engine, codes = create_engine("fused", REFERENCE, device), encode(sequence)
    whole = engine.base_logits(codes)
    assert_close(whole, create_engine("fused", REFERENCE).base_logits(codes))

    seam = slice(size - 3 * ALIGNMENT, size + 3 * ALIGNMENT)
    expected = reference.track(REFERENCE.tensors, sequence[seam])
    np.testing.assert_allclose(reference.sigmoid(whole[seam])[50:-50], expected[50:-50], atol=1e-5)
    piece = engine.base_logits(codes[seam])
    np.testing.assert_array_equal(piece[CONTEXT:-CONTEXT], whole[seam][CONTEXT:-CONTEXT])


@pytest.fixture
def on_gpu(device):
    """Put given logits on the GPU, as if an engine had made them."""
    from scanner.engines.cuda.gpu import open_gpu
    from scanner.engines.cuda.gpu_engine import GpuCodes, GpuLogits

    gpu = open_gpu(device)
    with gpu.stream():
        yield lambda logits, codes: GpuLogits(GpuCodes(gpu, codes), gpu.upload(logits))


@on_gpus
@pytest.mark.parametrize("size, statistic", [(1, np.nanmean), (10, np.nanmean), (7, np.nanmax)])
def test_bins(on_gpu, size, statistic):
    logits = np.random.default_rng(0).normal(0, 3, 1000).astype(np.float32)
    logits[[5, 6]], logits[100:160] = [-200, 200], np.nan
    spans = np.array([[3, 403, 2], [500, 501, 410], [600, 1000, 411]])
    expected, track = np.full(820, np.nan), np.zeros(820, np.uint16)
    probabilities = reference.sigmoid(logits.astype(np.float64))
    with warnings.catch_warnings(action="ignore"):
        for start, end, first in spans:
            for index, low in enumerate(range(start, end, size), first):
                expected[index] = 1000 * statistic(probabilities[low : min(low + size, end)])

    on_gpu(logits, np.zeros(1000, np.uint8)).fill_bins(spans, size, statistic is np.nanmax, track)
    np.testing.assert_allclose(np.where(track == NO_VALUE, np.nan, track), expected, atol=0.501)


@on_gpus
def test_peaks_from_stretches_are_those_of_a_whole_real_track(on_gpu):
    model, codes = load_model("CTCF"), encode(real_sequence()[:200_003])
    logits = create_engine("fused", model).base_logits(codes)
    expected = call_peaks(logits, codes, model.motif)
    assert len(expected) > 100
    np.testing.assert_array_equal(call_gpu_peaks(on_gpu(logits, codes), model.motif), expected)


@on_gpus
@pytest.mark.parametrize("length", [0, 31, 5000, 199_999])
def test_peaks_from_stretches_of_a_track_that_barely_reaches_the_floor(on_gpu, length):
    rng = np.random.default_rng(length)
    boxes = np.convolve(rng.random(length + 84) < 0.02, np.ones(85), "full")[84 : length + 84]
    logits = np.minimum(rng.normal(-8.5, 0.3, length) + boxes, FLOOR_LOGIT - 0.01).astype(
        np.float32
    )
    logits[rng.random(length) < 0.003] = FLOOR_LOGIT + 0.1
    codes = rng.choice(5, length, p=[0.249] * 4 + [0.004]).astype(np.uint8)
    motif = load_model("CTCF").motif
    motif = type(motif)(motif.log_odds, min_bits=-99)  # so that every summit moves
    expected = call_peaks(logits, codes, motif)
    assert len(expected) >= length // 1000
    np.testing.assert_array_equal(call_gpu_peaks(on_gpu(logits, codes), motif), expected)


@pytest.mark.whole_trial
def test_the_trial_passes_sound_weights_and_stops_a_slight_fault(machine, monkeypatch):
    create_engine("fused", REFERENCE, "cuda:0")
    split = lanes._split
    monkeypatch.setattr(lanes, "_split", lambda values: split(values * 1.001))
    with pytest.raises(ScanError, match=r"cuda:0 and the CPU disagree .* ref .* --device cpu"):
        create_engine("fused", REFERENCE, "cuda:0")


def test_a_failure_to_compile_is_one_line(machine, monkeypatch):
    cupy = sys.modules["cupy"]

    def refuse(kernel):
        raise cupy.CompileException(
            'fused.cu(9): error: identifier "x" is undefined\n  x;\n\n1 error detected in "k.cu".\n'
        )

    monkeypatch.setattr(cupy.RawKernel, "compile", refuse)
    with pytest.raises(ScanError, match=r"^cuda:0 could not start: .*undefined; .* cpu$"):
        create_engine("fused", REFERENCE, "cuda:0")


def test_batches_follow_free_memory_and_shrink_when_it_runs_out(machine):
    sequence = planted(400, {200: CTCF_SITE})
    expected = reference.logits(REFERENCE.tensors, sequence)
    machine.free_bytes = 2**25
    engine = create_engine("torchscript", REFERENCE, "cuda:0")
    assert engine.batch == 128

    machine.free_bytes = 200_000  # CuPy runs out
    assert_close(engine.window_logits(encode(sequence)), expected)
    assert engine.batch == 64

    def cramped(*inputs, network=engine._network):  # torch does
        if len(inputs[0]) > 20:
            raise RuntimeError("failed in the TorchScript interpreter\nCUDA out of memory.")
        return network(*inputs)

    engine._network = cramped
    assert_close(engine.window_logits(encode(sequence)), expected)
    assert engine.batch == 16

    machine.free_bytes = 2000
    with pytest.raises(ScanError, match="cuda:0 ran out of memory"):
        engine.window_logits(encode(sequence))


def run_python(*words, path=(), prefix=()):
    folders = [DATA.parent.parent, DATA.parent, *path]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders))}
    subprocess.run([*prefix, sys.executable, *words], env=environment, check=True)


def test_the_fused_engine_needs_no_file_library_or_torch():
    script = """
import sys, helpers, scanner.engines.base, scanner.pipeline.scorers
scanner.engines.base.create_engine("fused", helpers.REFERENCE, "cuda:0")
assert not {"torch", "zarr", "dask", "pysam", "isal"} & set(sys.modules)
"""
    run_python("-c", script, path=[DATA.parent / "cuda", DATA.parent / "cuda/stand_in"])


def test_the_sanitizers_exercise_launches_every_kernel(machine):
    runpy.run_path(str(DATA.parent / "cuda/exercise.py"))
    assert {kernel for _, kernel in machine.launches} == set(kernel_names(source.kernel_source()))


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer(real_gpu, tool):
    ours = "regex=" + "|".join(kernel_names(source.kernel_source()))
    sanitizer = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "1"]
    # Libraries probe for features with calls that are meant to fail.
    sanitizer += ["--kernel-name", ours, "--report-api-errors", "no"]
    run_python(DATA.parent / "cuda/exercise.py", prefix=sanitizer)
