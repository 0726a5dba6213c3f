"""Time commands and public functions at three sizes, and compare that with their due cost.

\b
python benchmarks/interfaces.py DATA                  # the twenty things that most users do
python benchmarks/interfaces.py DATA --all            # every case
python benchmarks/interfaces.py DATA --all --quick    # at the two smaller sizes
python benchmarks/interfaces.py DATA CASE…            # a CASE is any part of a case's name

The sizes are a hundredth, a tenth and the whole of a case's largest. Work should cost the start of
Python with numba, its windows at the engines' own rates, and its bytes read and written at the rate
of zlib's quickest level. These are measured first. The gap is the largest size's CPU time over
that cost, and growth is its CPU time over that of a tenth. Cases run side by side, on cores of
their own.
"""

import contextlib
import os
import queue
import sys
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
from commands import CORES, Cost, measure_program
from interface_cases import CASES, COMMON, LONG, Case, Job, size
from interface_inputs import Inputs

import scanner
from scanner.core.bases import encode
from scanner.core.cache import cache_entry

_SHARES = (0.01, 0.1, 1)
_WORTH_REPEATING = 30  # seconds
_HEADER = """\
| case | largest size | CPU s, by size | wall s | should cost, s | gap | growth | MB, by size |
|---|---|---|---|---|---|---|---|"""


class Rates(NamedTuple):
    """CPU seconds for one of each."""

    start: float
    window: float
    atlas_base: float
    site: float
    byte: float


class Row(NamedTuple):
    name: str
    largest: str
    costs: list[Cost]
    due: float | None

    @property
    def gap(self) -> float:
        return self.costs[-1].cpu_seconds / self.due if self.due else 0

    def __str__(self) -> str:
        *smaller, last = self.costs
        cells = [
            self.name,
            self.largest,
            " / ".join(f"{cost.cpu_seconds:.1f}" for cost in self.costs),
            f"{last.seconds:.1f}",
            *([f"{self.due:.1f}", f"{self.gap:.1f}"] if self.due else ["", ""]),
            f"{last.cpu_seconds / smaller[-1].cpu_seconds:.1f}" if smaller else "",
            " / ".join(f"{cost.megabytes:.0f}" for cost in self.costs),
        ]
        return f"| {' | '.join(cells)} |"


def least_seconds(work, *arguments) -> float:
    times = []
    for _ in range(4):
        began = time.process_time()
        work(*arguments)
        times.append(time.process_time() - began)
    return min(times)


def unit_costs(inputs: Inputs) -> list[float]:
    from scanner.engines.base import create_engine
    from scanner.models.model import join_factors

    text = inputs.bases[-300_000:]
    codes, (atlas,) = encode(text), join_factors(scanner.shipped_models("atlas"))
    models = scanner.load_model("CTCF"), atlas, scanner.load_motif(inputs.ctcf_matrix)
    strands, *others = (least_seconds(create_engine("auto", it).logits, codes) for it in models)
    deflating = least_seconds(zlib.compress, text.encode(), 1)
    return [seconds / len(codes) for seconds in (strands / 2, *others, deflating)]


def prepare(number: int, inputs: Inputs, amount: int, folder: Path) -> Job:
    with contextlib.chdir(folder):
        return CASES[number].job(inputs, amount)


class Bench:
    def __init__(self, inputs: Inputs, apart: ProcessPoolExecutor, workers: int) -> None:
        # Preparing a job changes the working folder, which threads share, so it is done `apart`.
        self._inputs, self._apart = inputs, apart
        self._free_cores = queue.SimpleQueue()
        for lane in range(len(CORES) // workers):
            self._free_cores.put(CORES[lane * workers :][:workers])
        start = [sys.executable, "-c", "import numba"]
        seconds = min(measure_program(start).cpu_seconds for _ in range(2))
        self.rates = Rates(seconds, *apart.submit(unit_costs, inputs).result())

    def _run(self, case: Case, amount: int, cores: list[int]) -> tuple[Cost, float | None]:
        with tempfile.TemporaryDirectory(dir=self._inputs.folder) as name:
            (out := Path(name, "out")).mkdir()
            job = self._apart.submit(prepare, CASES.index(case), self._inputs, amount, out).result()
            wall, memory, cpu = zip(
                *(measure_program(words, cores, out) for words in job.commands), strict=True
            )
            amounts = (
                len(job.commands),
                job.windows,
                job.atlas_bases,
                job.sites,
                job.read + size(out),
            )
        due = sum(rate * count for rate, count in zip(self.rates, amounts, strict=True))
        return Cost(sum(wall), max(memory), sum(cpu)), None if job.searches else due

    def row(self, case: Case, shares: list[float]) -> Row:
        scaled = {max(round(case.largest * share), case.least) for share in shares}
        amounts = sorted(scaled) if case.unit else [case.largest]
        cores, code = self._free_cores.get(), cache_entry("code", "")
        try:
            runs = []
            for amount in amounts:
                compiled, run = set(code.rglob("*.nbc")), self._run(case, amount, cores)
                has_compiled = compiled != set(code.rglob("*.nbc"))  # it, or a case beside it
                again = has_compiled and run[0].cpu_seconds < _WORTH_REPEATING
                runs.append(self._run(case, amount, cores) if again else run)
        finally:
            self._free_cores.put(cores)
        largest = f"{amounts[-1]:,} {case.unit}" if case.unit else ""
        row = Row(case.name, largest, [cost for cost, _ in runs], runs[-1][1])
        print(row, file=sys.stderr, flush=True)
        return row


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("names", nargs=-1, metavar="[CASE]…")
@click.option("--all", "every", is_flag=True, help="Add a second table, of all other cases.")
@click.option("--quick", is_flag=True, help="Leave out the largest size, and train --peaks.")
@click.option("--scale", default=1.0, help="Multiplies every size.")
@click.option("--workers", default=1, help="Cores for each case.")
@click.option("--keep", type=click.Path(exists=True, path_type=Path), help="A folder for inputs.")
def main(
    data: Path,
    names: tuple[str, ...],
    every: bool,
    quick: bool,
    scale: float,
    workers: int,
    keep: Path | None,
) -> None:
    cases = [case for case in CASES if not (quick and case in LONG)] if every else COMMON
    if names:
        cases = [case for case in CASES if any(name in case.name for name in names)]
    lanes, shares = len(CORES) // workers, [scale * it for it in _SHARES[: -1 if quick else None]]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(lanes) as apart:
        # The user's compiled code serves, but the genomes made here leave nothing in their cache.
        Path(folder, "tfbs-scan").mkdir()
        Path(folder, "tfbs-scan/code").symlink_to(cache_entry("code", ""))
        os.environ.update(TFBS_SCAN_CACHE=folder, OPENBLAS_NUM_THREADS="1")
        bench = Bench(Inputs(data, keep or Path(folder)), apart, workers)
        with ThreadPoolExecutor(lanes) as pool:
            runs = {case: pool.submit(bench.row, case, shares) for case in cases}
    start, window, atlas_base, site, byte = bench.rates
    print(
        f"A start costs {start:.2f} s, a window {1e9 * window:.0f} ns, a base of the atlas "
        f"{1e9 * atlas_base:.0f} ns, a matrix's site {1e9 * site:.2f} ns and a byte "
        f"{1e9 * byte:.0f} ns."
    )
    rows = {case: run.result() for case, run in runs.items() if not run.exception()}
    common = [row for case, row in rows.items() if case in COMMON]
    others = sorted((row for row in rows.values() if row not in common), key=lambda row: -row.gap)
    for table in filter(None, [common, others]):
        print("", _HEADER, *table, sep="\n")
    if failures := [f"{it.name}: {runs[it].exception()}" for it in cases if it not in rows]:
        raise SystemExit("\n".join(failures))


if __name__ == "__main__":
    main()
