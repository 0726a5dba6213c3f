"""Whole scans on GPUs, and the choice of device."""

import ctypes
import sys

import numpy as np
import pytest
import reference
from helpers import REFERENCE, REFERENCE_FILE, SLICE, random_model, read_rows, read_track

import scanner
from scanner.engines.cuda.check import SPOT, spot_in
from scanner.engines.devices import choose_devices
from scanner.pipeline.runners import local_cluster

on_gpus = pytest.mark.parametrize("device", ["simulated", "gpu"], indirect=True)


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def run(command, genome):
    words = "--model", REFERENCE_FILE, "--genome", genome, "--out", "x.bw", "--regions", "one"
    return lambda *options: command(*words, "--workers", 1, *options)


@on_gpus
@pytest.mark.parametrize("engine", ["fused", "torchscript"])
def test_the_track_is_the_reference_and_the_peaks_are_the_cpus(
    scan, contigs, device, engine, monkeypatch
):
    if engine == "torchscript":
        monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    names = ["chr10", "hundred", "one", "gap"]
    result = scan(device="cuda", engine=engine, bin=1, chunk=500, regions=names)
    for name in names:
        expected = reference.track(REFERENCE.tensors, contigs[name])
        np.testing.assert_allclose(read_track(result.track, name), expected, atol=0.0006)
    assert (
        read_rows(result.peaks) == read_rows(scan("cpu", device="cpu", regions=names).peaks) != []
    )
    assert result.store.scans[0].record.device.startswith("cuda:0 (")


@on_gpus
def test_files_do_not_depend_on_chunks_or_workers(scan, device):
    options = {"device": "cuda", "threshold": 0.01, "exclude": "chr2:995-997", "bin": 7}
    whole, cut = scan("whole", **options), scan("cut", chunk=900, workers=3, **options)
    assert cut.track.read_bytes() == whole.track.read_bytes()
    assert cut.peaks.read_bytes() == whole.peaks.read_bytes() != b""


def test_each_gpu_gets_a_worker_and_some_chunks(scan, machine):
    machine.capabilities = ("90", "61", "90")
    result = scan(workers=4, chunk=300, regions="chr2", strand="forward", track=False)
    assert {gpu for gpu, kernel in machine.launches if kernel == "mark_pages"} == {0, 2}
    assert result.store.scans[0].record.device == "cuda:0 (stand-in), cuda:2 (stand-in)"


@pytest.mark.parametrize(
    "workers, devices, threads",
    [(5, ["cuda:0", "cuda:1"], [3, 2]), (1, ["cuda:0", "cuda:1"], [1]), (64, ["cuda:0"], [16])],
)
def test_cores_are_dealt_to_the_gpus(workers, devices, threads):
    with local_cluster(workers, devices) as client:
        seen = {its.name: its.nthreads for its in client.cluster.scheduler.workers.values()}
    assert seen == dict(zip(devices, threads, strict=False))


def test_models_share_one_upload_and_little_comes_back(scan, machine, tmp_path, monkeypatch):
    from scanner.engines.cuda.gpu_engine import GpuCodes

    uploads, upload = [], GpuCodes.__init__

    def counted(self, gpu, codes):
        machine.bytes_copied.clear()
        uploads.append(len(codes))
        upload(self, gpu, codes)

    monkeypatch.setattr(GpuCodes, "__init__", counted)
    quiet = random_model(5, name="quiet")
    quiet.tensors["output.2.bias"] -= 20
    options = {"genome": SLICE, "regions": "chr20_slice:1-6000", "strand": "reverse"}
    options["chunk"] = 6000
    store = scan(model=[REFERENCE, quiet], out=tmp_path / "{tf}.bw", **options).store
    (bases,) = (size for size in uploads if size > 6000)
    assert machine.bytes_copied["up"] < 1.2 * bases
    assert machine.bytes_copied["down"] < 2 * 4 * (bases / 3 + 3 * SPOT)
    expected = scan("cpu", device="cpu", **options).store.track("chr20_slice")
    np.testing.assert_allclose(store.track("chr20_slice", tf="ref"), expected, atol=0.00101)


def test_a_chunk_with_no_window(scan, machine):
    assert np.isnan(scan(regions="hundred").store.track("hundred")).all()


def test_auto_says_which_device_it_uses(run, machine):
    assert "on cuda:0 (stand-in)" in run().err
    assert "on the CPU" in run("--force", "--device", "cpu").err
    machine.capabilities = ()
    result = run("--force")
    assert result.status == 0 and "using the CPU: CuPy finds no GPU" in result.err


def test_without_cupy(run, no_cupy, tmp_path):
    result = run("--device", "cuda")
    assert result.status == 1 and result.err.count("\n") == 1
    assert "pip install '.[cuda]'" in result.err
    assert not list(tmp_path.glob("x.*"))
    assert "on the CPU" in run().err


@pytest.mark.parametrize(
    "capabilities, engine, cure",
    [
        ((), "fused", "check nvidia-smi"),
        (("70",), "fused", "pip install '.[cuda12]'"),
        (("90",), "torchscript", "install a CUDA build"),
    ],
)
def test_cuda_that_cannot_run_is_one_line(run, machine, monkeypatch, capabilities, engine, cure):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    machine.capabilities = capabilities
    result = run("--device", "cuda", "--engine", engine)
    assert (result.status, result.err.count("\n")) == (1, 1) and cure in result.err


def test_volta_runs_with_cuda_12_beside_the_compiler_of_13(machine, monkeypatch, tmp_path):
    library = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    (package := tmp_path / "nvidia_cuda_nvrtc_cu12-12.9.dist-info").mkdir()
    (package / "RECORD").write_text(f"{library},,\n")
    (tmp_path / library).parent.mkdir(parents=True)
    (tmp_path / library).touch()
    monkeypatch.syspath_prepend(tmp_path)
    load = ctypes.CDLL

    def loaded(path, *rest, **options):
        if path != str(tmp_path / library):
            return load(path, *rest, **options)
        machine.toolkit = 12
        return None

    monkeypatch.setattr(ctypes, "CDLL", loaded)
    machine.capabilities, machine.built_for = ("70", "61"), 12
    assert choose_devices("cuda", "fused", [REFERENCE]) == ["cuda:0"]


@pytest.mark.parametrize(
    "capability, built_for, toolkit, ending",
    [
        ("70", 13, 13, "uninstall cupy-cuda13x cupy-cuda12x, and then pip install '.[cuda12]'"),
        ("70", 12, 13, "in a new environment"),
        ("61", 12, 12, "needs here"),
        ("61", 13, 13, "needs here"),
    ],
)
def test_no_advice_is_a_step_already_taken_or_of_no_use(
    machine, capability, built_for, toolkit, ending
):
    machine.capabilities, machine.built_for, machine.toolkit = (capability,), built_for, toolkit
    with pytest.raises(scanner.ScanError) as raised:
        choose_devices("cuda", "fused", [REFERENCE])
    assert str(raised.value).endswith(ending)


@pytest.mark.parametrize("fault", ["busy", "full", "wrong", "headers", "compiler"])
def test_auto_takes_the_cpu_when_the_gpu_cannot_start(run, machine, monkeypatch, tmp_path, fault):
    cupy = sys.modules["cupy"]

    def refuse(self):
        raise cupy.CompileException("error: no") if fault == "compiler" else OSError("no headers")

    if fault == "busy":
        machine.busy = (0,)
    elif fault == "full":
        machine.free_bytes = 10
    elif fault == "wrong":
        machine.spoilt = ("score_shape",)
    else:
        monkeypatch.setattr(cupy.RawKernel, "compile", refuse)
    refused = run("--device", "cuda")
    assert (refused.status, refused.err.count("\n")) == (1, 1) and not list(tmp_path.glob("x.*"))
    result = run("--quiet")
    assert result.status == 0 and "using the CPU: cuda:0 " in result.err
    assert len(read_rows(tmp_path / "x.bed")) == 1


@pytest.mark.parametrize("request_", ["auto", "cuda"])
def test_a_busy_gpu_is_left_out_and_no_spare_one_is_opened(run, machine, request_):
    machine.capabilities, machine.busy = ("90",) * 3, (0,)
    result = run("--device", request_)
    assert result.status == 0 and "on cuda:1 (stand-in)" in result.err
    assert "leaving out a GPU: cuda:0 could not start" in result.err
    assert machine.opened == {1}


def test_a_slurm_job_takes_only_the_gpus_that_it_was_granted(run, machine, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert run("--device", "cuda").status == 1
    assert "using the CPU: this SLURM job was granted no GPU" in run().err
    assert not machine.opened
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    assert "on cuda:0" in run("--force").err


def test_training_takes_the_first_granted_gpu_that_starts(monkeypatch):
    import torch

    from scanner.training.optimise import choose_device

    busy, ones = {"cuda:0"}, torch.ones

    def on_gpu(*shape, device, **options):
        if device in busy:
            raise RuntimeError("CUDA error: the device is busy\nCompile with TORCH_USE_CUDA_DSA")
        return ones(*shape, **options)

    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("torch.ones", on_gpu)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert str(choose_device("auto")) == "cpu"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3")
    assert str(choose_device("auto")) == "cuda:1"
    busy.add("cuda:1")
    assert str(choose_device("auto")) == "cpu"
    with pytest.raises(scanner.ScanError, match="cuda:1 could not start: CUDA error: the device"):
        choose_device("cuda")


def test_a_model_too_wide_for_the_fused_kernels(machine):
    models = [REFERENCE, random_model(0, filters=129, name="wide")]
    assert choose_devices("auto", "fused", models) == ["cpu"]
    with pytest.raises(scanner.ScanError, match=r"wide has more than the 128 filters.*torchscript"):
        choose_devices("cuda", "fused", models)


@pytest.mark.parametrize(
    "kernel, what",
    [
        ("score_shape", "logits of ref"),
        ("apply_lines", "cell-type logits"),
        ("fill_bins", "bins"),
        ("mark_pages", "logits near peaks"),
        ("gather_pages", "logits near peaks"),
    ],
)
def test_a_gpu_that_fails_after_its_trial_writes_nothing(
    scan, machine, tmp_path, monkeypatch, kernel, what
):
    machine.spoilt, machine.sound_launches = (kernel,), 10  # two trials
    (tmp_path / "open.bed").write_text("one\t20\t80\n")
    options = {"regions": "one", "accessibility": tmp_path / "open.bed"}
    monkeypatch.setattr("scanner.pipeline.runners.ATTEMPTS", 1)
    with pytest.raises(scanner.ScanError, match=rf"one.* failed: cuda:0 .* disagree on .* {what} "):
        scan(**options)
    assert len(read_rows(scan(device="cpu", **options).peaks)) == 1


def test_spots_lie_all_over_a_chunk_but_not_in_its_gaps():
    rng, starts = np.random.default_rng(0), []
    for _ in range(50):
        codes = rng.integers(4, size=100_000, dtype=np.uint8)
        codes[:60_000] = 4
        starts.append(spot_in(codes).start)
    assert 60_000 <= min(starts) < 65_000 and max(starts) > 95_000


def test_a_scan_that_a_gpu_stops_goes_on_on_the_cpu(scan, machine, monkeypatch):
    machine.spoilt, machine.sound_launches = ("score_shape",), 10
    with pytest.raises(scanner.ScanError, match="disagree"):
        scan(workers=2, chunk=1000)
    assert len(read_rows(scan(device="cpu").peaks)) == 6
