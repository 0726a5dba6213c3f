"""`dask scheduler` and `dask worker` as processes on loopback."""

import subprocess
import sys
from pathlib import Path


def start_dask(role: str, scheduler_file: Path, *words: object) -> subprocess.Popen[bytes]:
    own = ["--port", 0] if role == "scheduler" else ["--no-nanny", "--nthreads", 1]
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "dask", role, "--scheduler-file", scheduler_file]
    return subprocess.Popen(
        list(map(str, [*command, *own, *loopback, *words])),
        cwd=Path(__file__).parent,
        stderr=subprocess.DEVNULL,
    )
