"""All but the scoring, on a 3.1 Gb genome and a real Dask cluster: what limits a large run.

python benchmarks/feeding.py DATA FOLDER    # FOLDER needs 5 GB, and keeps the genome
"""

import contextlib
import tempfile
import time
from pathlib import Path

import click
import psutil
import trivial_engine
from big_genome import big_genome, data_argument, disk_use, folder_argument, scale_option
from commands import CORES, measure
from dask_processes import start_dask
from distributed import Client

import scanner
from scanner.pipeline.cluster import ClusterRunner
from scanner.store.peak_tables import Parts
from scanner.store.scans import Scan

CHUNK = 1_000_000  # the smallest default for a human genome, and so the most tasks and files
GPU_BASES_PER_SECOND = 1e9  # the aim for an H100: 2 billion windows


def cpu_seconds(*pids: int | None) -> float:
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def count_files(folder: Path) -> int:
    return sum(1 for _ in folder.rglob("*"))


def seconds_per_chunk() -> float:
    """Time the real scoring, here, on the slice that the trivial engine replays."""
    trivial_engine.real_results.__wrapped__()  # compiles
    began = time.process_time()
    bases, *_ = trivial_engine.real_results()
    return (time.process_time() - began) * CHUNK / bases


@click.command(help=__doc__)
@data_argument
@folder_argument
@scale_option
def main(data: Path, folder: Path, scale: float) -> None:
    genome, scoring = big_genome(data, folder, scale), seconds_per_chunk()
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=folder))).absolute()
        file, store = work / "scheduler.json", work / "x.zarr"
        scheduler = start_dask("scheduler", file)
        workers = [start_dask("worker", file, "--preload", "trivial_engine") for _ in "ab"]
        for process in (scheduler, *workers):
            stack.callback(process.kill)
        client = stack.enter_context(Client(scheduler_file=str(file)))
        client.wait_for_workers(2)
        if not all(client.run(trivial_engine.is_in_place).values()):
            raise SystemExit("the workers did not load the trivial engine")
        roles = {"scheduler": [scheduler.pid], "command": [None]}
        roles["workers"] = [worker.pid for worker in workers]
        marks, most_files = [], []

        def mark() -> None:
            used = {role: cpu_seconds(*pids) for role, pids in roles.items()}
            marks.append({**used, "wall": time.perf_counter()})

        def marked(function):
            def run(*arguments, **keywords):
                mark()
                result = function(*arguments, **keywords)
                mark()
                return result

            return run

        delete = Parts.delete
        Parts.delete = lambda parts: (most_files.append(count_files(store)), delete(parts))
        ClusterRunner.scan_chunks = marked(ClusterRunner.scan_chunks)
        Scan.finish = marked(Scan.finish)
        (scan,) = scanner.scan(
            genome, tf="CTCF", store=store, scheduler=client, chunk=CHUNK, quiet=True
        ).scans

        chunks = len(scan.chunks)
        each = {role: (marks[1][role] - marks[0][role]) / chunks for role in marks[0]}
        print(f"{chunks:,} chunks\t{each['wall'] * chunks:.1f} s on two workers")
        for role in roles:
            print(f"CPU for a chunk, {role}\t{1000 * each[role]:.2f} ms")
        print(f"CPU for a chunk, real scoring\t{1000 * scoring:.0f} ms a factor")
        rate = 1 / max(each["scheduler"], each["command"])
        print(f"one run hands out\t{rate:,.0f} chunks/s")
        for factors, chunk in [(1, 2 * CHUNK), (1, 10 * CHUNK), (10, CHUNK), (60, CHUNK)]:
            bases = rate * factors * chunk
            cores, gpus = bases * scoring / CHUNK, bases / GPU_BASES_PER_SECOND
            print(
                f"feeds, {factors} factor(s), --chunk {chunk}\t{cores:,.0f} cores\t{gpus:.1f} GPUs"
            )
        print(f"gathering the peaks\t{marks[3]['wall'] - marks[2]['wall']:.1f} s")

        table = count_files(store / scan.key / "peaks")
        print(f"store\t{disk_use(store)}")
        print(
            f"files for 60 factors\t{most_files[0] + 59 * table + 120:,} at the most, with exports"
        )
        for ending in ("bed", "bw"):
            cost = measure("export", store, "--out", work / f"x.{ending}", "--quiet")
            print(f"export .{ending}\t{cost.seconds:.1f} s on {len(CORES)} cores")


if __name__ == "__main__":
    main()
