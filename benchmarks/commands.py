"""Running `tfbs-scan` as a user does, and measuring it."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

EXECUTABLE = Path(sys.executable).with_name("tfbs-scan")
CORES = sorted(os.sched_getaffinity(0))


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def on_cores(cores: list[int], *words: object) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, words)]


def measure(*words: object, cores: list[int] = CORES) -> Cost:
    """Return the wall time and peak resident memory of one command."""
    began = time.perf_counter()
    process = subprocess.Popen(on_cores(cores, EXECUTABLE, *words), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"tfbs-scan {' '.join(map(str, words))} failed")
    return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)


def published_rate() -> float:
    """Return the windows/s of the published network on one core, from a process of its own."""
    baseline = on_cores(
        CORES[:1], sys.executable, "-W", "ignore", Path(__file__).with_name("baseline.py")
    )
    return float(subprocess.check_output(baseline, text=True).split()[1].replace(",", ""))
