"""Whole scans on GPUs, and the choice of device."""

import sys

import numpy as np
import pytest
import reference
from helpers import REFERENCE, REFERENCE_FILE, SLICE, random_model, read_rows, read_track

import scanner
from scanner.engines.cuda.check import SPOT, spot_in
from scanner.engines.devices import choose_devices
from scanner.pipeline.runners import local_cluster

on_cards = pytest.mark.parametrize("device", ["simulated", "card"], indirect=True)


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def run(command, genome):
    words = "--model", REFERENCE_FILE, "--genome", genome, "--out", "x.bw", "--regions", "one"
    return lambda *options: command(*words, "--workers", 1, *options)


@on_cards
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
    assert result.store.scans[0].record["device"].startswith("cuda:0 (")


@on_cards
def test_files_do_not_depend_on_chunks_or_workers(scan, device):
    options = {"device": "cuda", "threshold": 0.01, "exclude": "chr2:995-997", "bin": 7}
    whole, cut = scan("whole", **options), scan("cut", chunk=900, workers=3, **options)
    assert cut.track.read_bytes() == whole.track.read_bytes()
    assert cut.peaks.read_bytes() == whole.peaks.read_bytes() != b""


def test_each_card_gets_a_worker_and_some_chunks(scan, machine):
    machine.capabilities = ("90", "61", "90")
    result = scan(workers=4, chunk=300, regions="chr2", strand="forward", track=False)
    assert {card for card, kernel in machine.launches if kernel == "mark_pages"} == {0, 2}
    assert result.store.scans[0].record["device"] == "cuda:0 (stand-in), cuda:2 (stand-in)"


@pytest.mark.parametrize(
    "workers, devices, threads",
    [(5, ["cuda:0", "cuda:1"], [3, 2]), (1, ["cuda:0", "cuda:1"], [1]), (64, ["cuda:0"], [16])],
)
def test_cores_are_dealt_to_the_cards(workers, devices, threads):
    with local_cluster(workers, devices) as client:
        seen = {its.name: its.nthreads for its in client.cluster.scheduler.workers.values()}
    assert seen == dict(zip(devices, threads, strict=False))


def test_models_share_one_upload_and_little_comes_back(scan, machine, tmp_path, monkeypatch):
    from scanner.engines.cuda.logits import CardCodes

    uploads, upload = [], CardCodes.__init__

    def counted(self, card, codes):
        machine.bytes_copied.clear()
        uploads.append(len(codes))
        upload(self, card, codes)

    monkeypatch.setattr(CardCodes, "__init__", counted)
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
        ((), "fused", "pip install '.[cuda]'"),
        (("70",), "fused", "pip install '.[cuda12]'"),
        (("90",), "torchscript", "install a CUDA build"),
    ],
)
def test_cuda_that_cannot_run_is_one_line(run, machine, monkeypatch, capabilities, engine, cure):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    machine.capabilities = capabilities
    result = run("--device", "cuda", "--engine", engine)
    assert (result.status, result.err.count("\n")) == (1, 1) and cure in result.err


def test_volta_runs_with_cuda_12(machine):
    machine.capabilities, machine.toolkit = ("70", "61"), 12
    assert choose_devices("cuda", "fused", [REFERENCE]) == ["cuda:0"]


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
def test_a_card_that_fails_after_its_trial_writes_nothing(
    scan, machine, tmp_path, monkeypatch, kernel, what
):
    machine.spoilt, machine.sound_launches = (kernel,), 5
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


def test_a_scan_that_a_card_stops_goes_on_on_the_cpu(scan, machine, monkeypatch):
    monkeypatch.setattr("scanner.engines.cuda.check.LOGIT_TOLERANCE", -1)
    with pytest.raises(scanner.ScanError, match="disagree"):
        scan(workers=2, chunk=1000)
    assert len(read_rows(scan(device="cpu").peaks)) == 6
