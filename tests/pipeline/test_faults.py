"""Full disks, signals, crashes, stragglers, and runs that meet each other."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess

import pytest
from browsing import EXECUTABLE
from helpers import REFERENCE, REFERENCE_FILE, SLICE, random_model, snapshot, spoil
from processes import SCAN, leftovers, outcome, outputs, parts_done, running, tfbs_scan, wait_until

import scanner
from scanner.core.cache import cache_entry
from scanner.core.threads import available_cores
from scanner.pipeline import runners
from scanner.store.scans import Scan


@pytest.fixture
def resumes(command, tmp_path, undisturbed):
    """Check that the same command gives the right files and tidies up, and return its log."""

    def check():
        result = command(*SCAN, "--workers", 1)
        assert result.status == 0, result.err
        assert outputs(tmp_path) == undisturbed
        assert leftovers(tmp_path) == []
        return result.err

    return check


@pytest.fixture
def unfinished(scan, monkeypatch, tmp_path):
    """The folder of a scan whose chunks are all done."""
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Scan, "finish", lambda *_, **run: 1 / 0)
        scan(chunk=500)
    return next(tmp_path.glob("out.zarr/scans/*/parts")).parent


@pytest.mark.parametrize(
    "number, workers, status",
    [(signal.SIGINT, 2, 130), (signal.SIGTERM, 1, 130), (signal.SIGKILL, 2, -signal.SIGKILL)],
)
def test_a_signal_loses_no_finished_chunk(tmp_path, resumes, number, workers, status):
    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with tfbs_scan(tmp_path, *SCAN, "--workers", workers, preexec_fn=as_in_a_terminal) as run:
        wait_until(lambda: len(parts_done(tmp_path)) > 2)
        run.send_signal(number)
        assert outcome(run)[0] == status
    assert [path.name for path in tmp_path.iterdir()] == ["out.zarr"]
    assert (tmp_path / "out.zarr/.lock").exists() == (number == signal.SIGKILL)
    assert f"{60 - len(parts_done(tmp_path))} of 60 chunks are left" in resumes()


def test_an_interrupt_does_not_wait_for_slow_chunks(tmp_path):
    """The region's first chunk is tiny, and the next two would take minutes."""
    for name in "abcd":
        random_model(0, name=name).save(tmp_path / f"{name}.safetensors")
    words = "--genome", SLICE, "--regions", "chr20_slice:199,901-600,000", "--chunk", 200_000
    slow = "--engine", "torchscript", "--model", *tmp_path.iterdir(), "--threshold", 0.5
    with tfbs_scan(tmp_path, *words, *slow, "--out", "{tf}.bw", "--workers", 3) as run:
        wait_until(lambda: parts_done(tmp_path))
        run.terminate()
        run.wait(20)  # Dask would wait 30 s
        status, messages = outcome(run)
    assert (status, len(parts_done(tmp_path))) == (130, 1)
    assert messages.endswith("interrupted; the same command goes on from here\n")


def test_a_kill_during_an_export_leaves_no_final_file(tmp_path, resumes):
    with tfbs_scan(tmp_path, *SCAN, "--workers", 1) as run:
        wait_until(lambda: list(tmp_path.glob(".partial*out.bw")))
        run.kill()
    assert not (tmp_path / "out.bw").exists()
    assert "already has" in resumes()


def test_a_disk_that_fills_during_the_scan(tmp_path, mounted, resumes):
    (disk := tmp_path / "disk").mkdir()
    then_copy = 'cd "$0"; "$@"; status=$?; cp -a . ..; exit $status'
    words = *mounted(disk, "400k", then_copy), EXECUTABLE, *SCAN, "--quiet"
    with running(*words, stderr=subprocess.PIPE, text=True) as run:
        status, messages = outcome(run)
    assert status == 1 and len(messages.splitlines()) == 2
    assert "scanning chr20_slice:" in messages and "No space left on device" in messages
    assert not list(tmp_path.glob("out.b*"))
    assert "resuming" in resumes()


def test_a_quota_that_stops_an_export(tmp_path, resumes, undisturbed):
    resumes()
    (tmp_path / "out.bw").unlink()
    limit = (len(undisturbed[0]) // 2,) * 2
    options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)}
    with tfbs_scan(tmp_path, *SCAN, "--quiet", **options) as run:
        status, messages = outcome(run)
    assert status == 1 and "out.bw: File too large" in messages
    assert not (tmp_path / "out.bw").exists() and leftovers(tmp_path) == []
    resumes()


def test_a_second_process_is_refused_while_the_first_lives(tmp_path, command, undisturbed):
    with tfbs_scan(tmp_path, *SCAN, "--workers", 1) as first:
        wait_until(lambda: parts_done(tmp_path))
        first.send_signal(signal.SIGSTOP)
        second = command(*SCAN, "--force")
        first.send_signal(signal.SIGCONT)
        assert outcome(first)[0] == 0
    assert second.status == 1 and "another run is using out.zarr" in second.err
    assert outputs(tmp_path) == undisturbed


def test_ten_runs_share_a_home(tmp_path):
    """The genome is not yet indexed there. Compiled code is, or this would take minutes."""
    cache = tmp_path / "home/.cache/tfbs-scan"
    cache.mkdir(parents=True)
    options = {"genome": SLICE, "regions": "chr20_slice:1-5000", "threshold": 0.01, "workers": 1}
    scanner.scan(model=REFERENCE_FILE, out=tmp_path / "alone.bw", **options)
    shutil.copytree(f"{os.environ['TFBS_SCAN_CACHE']}/tfbs-scan/code", cache / "code")
    env = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    env["HOME"] = str(tmp_path / "home")
    words = "--model", REFERENCE_FILE, *(f"--{name}={value}" for name, value in options.items())
    with contextlib.ExitStack() as stack:
        runs = [
            stack.enter_context(tfbs_scan(tmp_path, *words, "--out", f"{number}.bw", env=env))
            for number in range(10)
        ]
        statuses, logs = zip(*map(outcome, runs), strict=True)
    assert statuses == (0,) * 10
    assert sum("indexing" in log for log in logs) == 1
    assert all(outputs(tmp_path, number) == outputs(tmp_path, "alone") for number in range(10))


@pytest.mark.parametrize("limit", ["affinity", "SLURM_CPUS_PER_TASK", "NSLOTS", "LSB_DJOB_NUMPROC"])
def test_a_job_with_2_cores_of_128_uses_2(scan, monkeypatch, limit):
    def cores(count):
        monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(count)))
        monkeypatch.setattr("psutil.Process.cpu_affinity", lambda _: list(range(count)))

    monkeypatch.setattr("dask.system._try_extract_cgroup_cpu_quota", lambda: (None, None))
    monkeypatch.setattr("os.cpu_count", lambda: 128)
    monkeypatch.setattr("os.environ", {"TFBS_SCAN_CACHE": os.environ["TFBS_SCAN_CACHE"]})
    cores(128)
    assert available_cores() == 128
    cores(2) if limit == "affinity" else os.environ.update({limit: "2"})
    assert scan(workers=None).store.scans[0].record.workers == 2


@pytest.mark.parametrize("failures, workers", [(2, 1), (3, 1), (3, 2)])
def test_a_chunk_has_three_attempts(scan, monkeypatch, failures, workers):
    write, errors = Scan.write_chunk, [OSError(116, "Stale file handle")] * failures

    def flaky(self, chunk, *results):
        if chunk == 2 and errors:
            raise errors.pop()
        write(self, chunk, *results)

    monkeypatch.setattr(Scan, "write_chunk", flaky)
    failure = pytest.raises(scanner.ScanError, match=r"chr2:351-850 failed: .*Stale file handle")
    with failure if failures == 3 else contextlib.nullcontext():
        scan(chunk=500, workers=workers)
    assert errors == []


@pytest.mark.parametrize("name", ["parts/2", "track/c.0.2"])
@pytest.mark.parametrize("state", ["empty", "zeros", "gone", "short", "flipped", "another's"])
def test_a_file_that_a_crash_spoilt_is_made_again(scan, unfinished, caplog, name, state):
    file = unfinished / name
    spoil(file, state, another=unfinished / name.replace("2", "3"))
    with caplog.at_level("INFO", "scanner"):
        scan()
    assert "1 of 8 chunks are left" in caplog.text
    scan("fresh")
    assert outputs(unfinished.parents[2]) == outputs(unfinished.parents[2], "fresh")


def test_cached_files_that_a_crash_emptied_are_made_again(scan, tmp_path, monkeypatch):
    scan()  # compiles
    monkeypatch.setenv("TFBS_SCAN_CACHE", str(tmp_path))
    scan("before")
    (index,) = tmp_path.rglob("*.fai")
    index.write_text("")
    scan("after")
    assert outputs(tmp_path, "after") == outputs(tmp_path)

    (module := cache_entry("code", "key") / "module").mkdir()
    (module / "empty.nbi").touch()
    (module / "whole.nbi").write_text("code")
    cache_entry("code", "key")
    assert [path.name for path in module.iterdir()] == ["whole.nbi"]


def test_files_reach_the_disk_before_they_take_their_names(scan, monkeypatch, tmp_path):
    flushed, fsync = set(), os.fsync
    monkeypatch.setattr("os.fsync", lambda it: (flushed.add(os.fstat(it).st_ino), fsync(it)))
    scan(chunk=500)
    files = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "genome.fa"]
    assert len(files) > 30 and all(path.stat().st_ino in flushed for path in files)


def test_what_killed_runs_left_is_swept_up(scan, tmp_path):
    store = scan().store
    before, key = snapshot(tmp_path).keys(), store.scans[0].key
    for name in (f"{key}/parts/0", f"{key}/track/.partial-1-c.0.0", f"scans/{'0' * 32}/parts/1"):
        (store.path / name).parent.mkdir(parents=True, exist_ok=True)
        (store.path / name).touch()
    (tmp_path / ".partial-export-0123abcd-out.bw").touch()
    (another := tmp_path / ".partial-export-0123abcd-other.bw").touch()
    scan()
    assert snapshot(tmp_path).keys() == {*before, another}


@pytest.mark.parametrize("event", ["finished", "forced", "deleted"])
@pytest.mark.parametrize("checked_before", [False, True])
def test_a_straggler_does_no_harm(scan, tmp_path, monkeypatch, event, checked_before):
    """It may have looked at the store just before the event, and write just after."""
    jobs, scan_chunk = [], runners.scan_chunk
    monkeypatch.setattr(runners, "scan_chunk", lambda *task: jobs.append(task) or scan_chunk(*task))
    store, model = scan(chunk=500).store, REFERENCE
    if event == "forced":
        scan(model=(model := random_model(1, name="ref")), chunk=500, force=True)
    if event == "deleted":
        shutil.rmtree(store.path)
    if checked_before:
        monkeypatch.setattr(Scan, "_still_wants", lambda self, chunk: True)
    refusal = pytest.raises(scanner.ScanError, match=r"deleted|No such file")
    is_refused = event == "deleted" or (event == "forced" and not checked_before)
    with refusal if is_refused else contextlib.nullcontext():
        scan_chunk(*jobs[2])
    assert store.path.exists() == (event != "deleted")

    for ending in ("bw", "bed"):
        (tmp_path / f"out.{ending}").unlink()
    scan(model=model), scan("fresh", model=model)
    assert outputs(tmp_path) == outputs(tmp_path, "fresh")
    assert leftovers(tmp_path) == []


def test_a_genome_that_changes_during_the_scan_stops_it(scan, genome, monkeypatch):
    write = Scan.write_chunk

    def then_edit(*arguments):
        write(*arguments)
        genome.write_text(genome.read_text().replace("A", "C") + "\n")

    monkeypatch.setattr(Scan, "write_chunk", then_edit)
    with pytest.raises(scanner.ScanError, match="changed during the scan"):
        scan(chunk=500)
