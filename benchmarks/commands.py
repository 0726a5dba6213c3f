"""Running `tfbs-scan` as a user does, and measuring it."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

EXECUTABLE = Path(sys.executable).with_name("tfbs-scan")
_METER = Path(__file__).with_name("meter.py").absolute()
CORES = sorted(os.sched_getaffinity(0))
# Holds numba and torch to the vectors of a CPU without AVX-512.
AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    cpu_seconds: float


def on_cores(cores: list[int], *words: object) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, words)]


def measure_program(words: list[object], cores: list[int] = CORES, folder: Path = Path()) -> Cost:
    """Return the wall time, peak resident memory and CPU time of one process."""
    metered = [sys.executable, _METER, *on_cores(cores, *words)]
    done = subprocess.run(metered, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, words))} failed: {done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def measure(*words: object, cores: list[int] = CORES) -> Cost:
    return measure_program([EXECUTABLE, *words], cores)


def published_rate() -> float:
    """Return the windows/s of the published network on one core, from a process of its own."""
    baseline = on_cores(
        CORES[:1], sys.executable, "-W", "ignore", Path(__file__).with_name("baseline.py")
    )
    return float(subprocess.check_output(baseline, text=True).split()[1].replace(",", ""))
