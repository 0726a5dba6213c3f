"""Kill scans at random moments, and check that each resumes to the bytes of an undisturbed one.

python benchmarks/faults.py [--kills 100] [--seed 0]
"""

import contextlib
import itertools
import random
import signal
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
from commands import EXECUTABLE
from dask_processes import start_dask
from gpu_genome import SOURCE

SCAN = [EXECUTABLE, "--tf", "CTCF", "--genome", SOURCE, "--regions", "chr20_slice:1-300,000"]
SCAN += ["--chunk", "10000", "--out", "out.bw", "--quiet"]
OUTPUTS = ("out.bw", "out.bed")
# Each stage is known by a file that appears as it begins.
STAGES = {
    "setting up": "out.zarr",
    "scanning": "out.zarr/scans/*/parts",
    "gathering": "out.zarr/scans/*/peaks",
    "exporting": ".partial-export-*",
}
FAULTS = {
    "kill -9, one worker": (signal.SIGKILL, ["--workers", "1"]),
    "kill -9, two workers": (signal.SIGKILL, ["--workers", "2"]),
    "SIGTERM, two workers": (signal.SIGTERM, ["--workers", "2"]),
    "kill -9, on a cluster": (signal.SIGKILL, ["--scheduler", "../scheduler.json"]),
    "kill -9 of a Dask worker": (None, ["--scheduler", "../scheduler.json"]),
}


def stage_reached(folder: Path) -> int:
    found = [-1]
    for number, pattern in enumerate(STAGES.values()):
        with contextlib.suppress(FileNotFoundError):
            found += [number for _ in folder.glob(pattern)]
    return max(found)


def wait_for_stage(run: subprocess.Popen[bytes], folder: Path, stage: int) -> float:
    while run.poll() is None and stage_reached(folder) < stage:
        time.sleep(0.002)
    return time.perf_counter()


def stage_lengths(folder: Path) -> list[float]:
    with subprocess.Popen([*SCAN, "--workers", "1"], cwd=folder) as run:
        starts = [wait_for_stage(run, folder, stage) for stage in range(len(STAGES) + 1)]
    return [end - start for start, end in itertools.pairwise(starts)]


def require_right_files(folder: Path, expected: dict[str, bytes], complete: bool) -> None:
    for name, content in expected.items():
        if (complete or (folder / name).exists()) and (folder / name).read_bytes() != content:
            raise SystemExit(f"{folder / name} differs from the undisturbed run's")
    if complete and (left := [*folder.rglob(".partial*"), *folder.rglob("parts")]):
        raise SystemExit(f"{left[0]} was left behind")


@click.command(help=__doc__)
@click.option("--kills", default=100, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(kills: int, seed: int) -> None:
    rng, landed = random.Random(seed), Counter()
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(role: str) -> subprocess.Popen[bytes]:
            stack.callback((process := start_dask(role, work / "scheduler.json")).kill)
            return process

        for _ in range(2):  # the first run may compile
            lengths = stage_lengths(folder := Path(tempfile.mkdtemp(dir=work)))
        expected = {name: (folder / name).read_bytes() for name in OUTPUTS}
        start("scheduler")
        worker = start("worker")

        while landed.total() < kills:
            folder, fault = Path(tempfile.mkdtemp(dir=work)), rng.choice(list(FAULTS))
            number, options = FAULTS[fault]
            # A worker has no share in setting up, or in exporting one factor.
            stage = rng.randrange(len(STAGES)) if number else rng.choice([1, 2])
            with subprocess.Popen([*SCAN, *options], cwd=folder, stderr=subprocess.PIPE) as run:
                wait_for_stage(run, folder, stage)
                time.sleep(rng.uniform(0, lengths[stage]))
                is_over = all((folder / name).exists() for name in OUTPUTS)
                stage = stage_reached(folder)
                if number:
                    run.send_signal(number)
                else:
                    worker.kill()
                    worker = start("worker")
                messages = run.communicate(timeout=120)[1].decode()
            if run.returncode not in ((0, 130, -number) if number else (0,)):
                raise SystemExit(f"{fault} ended with status {run.returncode}: {messages}")
            require_right_files(folder, expected, complete=False)
            if number:
                subprocess.run([*SCAN, *options], cwd=folder, check=True)
            require_right_files(folder, expected, complete=True)
            if not is_over:
                landed[fault, list(STAGES)[stage]] += 1

    print("fault", *STAGES, sep="\t")
    for fault in FAULTS:
        print(fault, *(landed[fault, stage] for stage in STAGES), sep="\t")
    print(f"all {kills} resumed to the same bytes")


if __name__ == "__main__":
    main()
