"""`--scheduler`, with a real `dask scheduler` and `dask worker` processes."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import REFERENCE, random_model, read_track, snapshot
from processes import (
    SCAN,
    Cluster,
    leftovers,
    outcome,
    outputs,
    parts_done,
    tfbs_scan,
    wait_until,
)

import scanner

TESTS = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler with one worker that lasts."""
    with contextlib.ExitStack() as stack:
        started = Cluster(tmp_path_factory.mktemp("cluster"), stack)
        stack.enter_context(started.worker())
        yield started


@pytest.fixture
def refused(scan, cluster, tmp_path):
    """Check that a scan with --force is refused with the earlier one's results intact."""
    scan()

    def check(message, **options):
        before = snapshot(tmp_path)
        with pytest.raises(scanner.ScanError, match=message):
            scan(scheduler=cluster.file, force=True, **options)
        assert snapshot(tmp_path) == before

    return check


def preload(folder, code):
    (folder / "preload.py").write_text(f"def dask_setup(worker):\n    exec({code!r}, {{}})\n")
    return "--preload", folder / "preload.py"


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(cluster, tmp_path, undisturbed):
    """The doomed worker scans its first chunk, but never reports it."""
    stall = f"""
import pathlib, time
from scanner.store.scans import Scan
write = Scan.write_chunk
def write_and_stall(*arguments):
    write(*arguments)
    pathlib.Path({str(tmp_path / "stalled")!r}).touch()
    time.sleep(1000)
Scan.write_chunk = write_and_stall
"""
    with (
        cluster.worker(*preload(tmp_path, stall)) as doomed,
        tfbs_scan(tmp_path, *SCAN, "--scheduler", cluster.client.scheduler.address) as run,
    ):
        wait_until(lambda: (tmp_path / "stalled").exists() or run.poll() is not None)
        doomed.kill()
        status, messages = outcome(run)
    assert status == 0 and "2 worker(s) on a cluster (2 × the CPU)" in messages, messages
    assert outputs(tmp_path) == undisturbed
    assert leftovers(tmp_path) == []


def test_a_killed_command_resumes_while_its_tasks_run_on(cluster, tmp_path, command, undisturbed):
    with tfbs_scan(tmp_path, *SCAN, "--scheduler", cluster.file):
        wait_until(lambda: parts_done(tmp_path))
    assert "resuming" in command(*SCAN, "--scheduler", cluster.file).err
    assert outputs(tmp_path) == undisturbed


def test_a_worker_whose_gpu_is_busy_scans_on_its_cpu(cluster, tmp_path, command, undisturbed):
    busy = preload(tmp_path, "import cupy\ncupy.machine.busy = (0,)")
    paths = os.pathsep.join(map(str, [TESTS / "cuda/stand_in", TESTS / "cuda", TESTS]))
    with cluster.worker(*busy, env={"PYTHONPATH": paths}):
        run = command(*SCAN, "--scheduler", cluster.file)
    assert "on 1 worker(s), using the CPU: cuda:0 could not start" in run.err
    assert outputs(tmp_path) == undisturbed


def test_cpu_and_gpu_workers_share_a_scan(cluster, scan, tmp_path):
    def launches():
        return "cupy" in sys.modules and len(sys.modules["cupy"].machine.launches)

    short_trial = """
from scanner.engines.cuda import check
codes = check.trial_codes()[:140]
check.trial_codes = lambda: codes
"""
    paths = os.pathsep.join(map(str, [TESTS / "cuda/stand_in", TESTS / "cuda", TESTS]))
    with cluster.worker(*preload(tmp_path, short_trial), env={"PYTHONPATH": paths}):
        mixed = scan(scheduler=cluster.client, chunk=500)
        assert sum(map(bool, cluster.client.run(launches).values())) == 1
    described = mixed.store.scans[0].record.device
    assert "1 × the CPU" in described and "1 × cuda:0 (stand-in)" in described
    expected = read_track(scan("cpu").track, "chr2")
    np.testing.assert_allclose(read_track(mixed.track, "chr2"), expected, atol=0.00101)


def test_workers_write_the_files_of_many_factors(cluster, scan, tmp_path, monkeypatch):
    models = [REFERENCE, random_model(1)]
    scan(model=models, out=tmp_path / "here-{tf}.bw")
    monkeypatch.setattr("scanner.exports.tracks.BigWig.write", None)
    monkeypatch.setattr("scanner.store.peak_tables.PeakTable.fill", None)
    monkeypatch.chdir(tmp_path)
    scan(model=models, out="{tf}.bw", scheduler=cluster.file)
    for name in ("ref", "random"):
        assert outputs(tmp_path, name) == outputs(tmp_path, f"here-{name}")
    assert leftovers(tmp_path) == []


def test_nodes_with_disks_of_their_own(scan, tmp_path, genome, mounted):
    """The worker has a copy of the genome at the same path, and no view of the outputs."""
    (own := tmp_path / "own").mkdir()
    copy, models = shutil.copy(genome, own / "genome.fa"), [REFERENCE, random_model(1)]
    (own / "other.fa").write_text(genome.read_text())
    (own / "unseen.fa").write_text(genome.read_text())
    fill = 'cd "$0"; cp ../genome.fa .; sed s/A/C/ ../genome.fa > other.fa; exec "$@"'
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        stack.enter_context(cluster.worker(prefix=mounted(own, "1m", fill)))
        for options, message in [
            ({"genome": own / "other.fa"}, "other.fa is not the file that the scan began with"),
            ({"genome": own / "unseen.fa"}, "unseen.fa: no such genome file"),
            ({"store": own / "x.zarr"}, "put x.zarr where every node can write it"),
        ]:
            with pytest.raises(scanner.ScanError, match=f"tcp://.* cannot take part: .*{message}"):
                scan(scheduler=cluster.file, **options)
        assert not list(tmp_path.rglob("*.zarr"))
        places = {"out": own / "{tf}.bw", "store": tmp_path / "shared.zarr"}
        scan(genome=copy, model=models, scheduler=cluster.file, **places)
    scan()
    assert outputs(own, "ref") == outputs(tmp_path)


def test_a_worker_of_another_version_is_named(cluster, refused, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "tfbs_scan-0.0.1.dist-info").mkdir()
    (site / "tfbs_scan-0.0.1.dist-info/METADATA").write_text("Name: tfbs-scan\nVersion: 0.0.1\n")
    with cluster.worker(env={"PYTHONPATH": str(site)}):
        refused(r"the worker tcp://127\.0\.0\.1:\d+ has tfbs-scan 0\.0\.1")


@pytest.mark.filterwarnings("ignore:Mismatched versions")
def test_a_worker_without_the_package_is_named(cluster, refused, tmp_path_factory):
    hide = "import importlib.metadata as m; m.Distribution.discover = lambda **_: iter(())"
    with cluster.worker(*preload(tmp_path_factory.mktemp("bare"), hide)):
        refused("the worker .* has no tfbs-scan; start it with")


def test_device_cuda_needs_a_gpu_on_every_worker(cluster, refused):
    cluster.client.run(lambda: sys.modules.update(cupy=None))
    refused("cannot take part: --device cuda needs cupy", device="cuda")


def test_a_chunk_that_keeps_failing_ends_the_run(cluster, scan, genome, tmp_path):
    lines = genome.read_text().splitlines()
    lines[20] = "?" + lines[20][1:]
    genome.write_text("\n".join(lines))
    with pytest.raises(scanner.ScanError, match=r"chr2:[\d,-]+ failed: .* no base at chr2:1141"):
        scan(scheduler=cluster.file, chunk=500)
    assert not (tmp_path / "out.bw").exists()


def test_a_chunk_that_kills_its_workers_and_a_lost_scheduler(scan, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "3s")
    die = "import os, scanner.store.scans as s; s.Scan.write_chunk = lambda *_: os._exit(1)"
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack)
        with cluster.worker(*preload(tmp_path, die)), pytest.raises(scanner.ScanError) as failure:
            scan("doomed", scheduler=cluster.file, regions="chr10")
        assert "chr10:1-650 failed: every worker that took the task died" in str(failure.value)

        run = stack.enter_context(tfbs_scan(tmp_path, *SCAN, "--scheduler", cluster.file))
        assert any("no worker yet" in line for line in run.stderr)
        cluster._start("worker", "--no-nanny", "--nthreads", 1)
        wait_until(lambda: parts_done(tmp_path))
        cluster.client.close()
        cluster.scheduler.kill()
        status, messages = outcome(run)
    assert status == 1 and "scheduler was lost" in messages.splitlines()[-1]


def test_no_scheduler_is_one_line_and_a_finished_scan_needs_none(command, tmp_path):
    result = command(*SCAN, "--scheduler", "gone.json", "--quiet")
    assert result.status == 1 and "gone.json: no such scheduler file" in result.err
    assert not (tmp_path / "out.zarr").exists()
    assert command(*SCAN, "--workers", 1).status == 0
    assert command(*SCAN, "--scheduler", "gone.json").status == 0
