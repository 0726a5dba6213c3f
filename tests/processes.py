"""Real processes for the tests of faults and clusters. All listen on loopback only."""

import contextlib
import os
import subprocess
import sys
import time

from browsing import EXECUTABLE
from helpers import REFERENCE_FILE, SLICE

# Chunks enough that a run can be caught in the middle.
REGION = {"genome": SLICE, "regions": "chr20_slice:1-120,000", "threshold": 0.05, "chunk": 2000}
WORDS = ["--model", REFERENCE_FILE, *(f"--{name}={value}" for name, value in REGION.items())]
SCAN = [*WORDS, "--out", "out.bw"]
PATIENCE = 120  # seconds; only a hang should reach it


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return value


@contextlib.contextmanager
def running(*words, **options):
    with subprocess.Popen([str(word) for word in words], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def tfbs_scan(folder, *words, **options):
    return running(EXECUTABLE, *words, cwd=folder, stderr=subprocess.PIPE, text=True, **options)


def outcome(process):
    """Wait for a command, and return its status and messages."""
    messages = process.communicate(timeout=PATIENCE)[1]
    assert "Traceback" not in messages, messages
    return process.returncode, messages


def parts_done(folder):
    with contextlib.suppress(FileNotFoundError):  # a folder went while it was searched
        return list(folder.glob("*.zarr/scans/*/parts/[0-9]*"))
    return []


def outputs(folder, stem="out"):
    return [(folder / f"{stem}.{ending}").read_bytes() for ending in ("bw", "bed")]


def leftovers(folder):
    patterns = (".partial*", "*.partial", ".lock", "parts")
    return [path for pattern in patterns for path in folder.rglob(pattern)]


class Cluster:
    """`dask scheduler`, and any number of `dask worker`."""

    def __init__(self, folder, stack):
        from distributed import Client

        self.file, self._stack = folder / "scheduler.json", stack
        self.scheduler = self._start("scheduler", "--port", 0)
        self.client = stack.enter_context(
            Client(scheduler_file=str(self.file), set_as_default=False, timeout=PATIENCE)
        )

    def _start(self, role, *words, prefix=(), env=None):
        loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        command = sys.executable, "-m", "dask", role, "--scheduler-file", self.file, *loopback
        options = {"env": os.environ | (env or {}), "cwd": self.file.parent}
        return self._stack.enter_context(
            running(*prefix, *command, *words, stderr=subprocess.DEVNULL, **options)
        )

    @contextlib.contextmanager
    def worker(self, *words, **options):
        before = set(self.client.nthreads())
        process = self._start("worker", "--no-nanny", "--nthreads", 1, *words, **options)
        (address,) = wait_until(lambda: set(self.client.nthreads()) - before)
        try:
            yield process
        finally:
            process.kill()
            wait_until(lambda: address not in self.client.nthreads())
